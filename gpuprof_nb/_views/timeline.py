"""The timeline as a plotly figure, and the whole result as one offline page."""

import json

from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from .._profile import Profile
from .explorer import Explorer, explorer_script
from .figure import figure_json
from .html_report import as_html
from .markup import Fragments, Markup, asset
from .offline import offline_answers
from .report import report_of
from .tracks import timeline_of


def timeline_figure(profile: Profile) -> Figure:
    timeline = timeline_of(profile)
    figure = Figure(figure_json(timeline))
    if timeline.folded:
        figure.add_annotation(
            text="<br>".join(timeline.folded),
            align="left",
            showarrow=False,
            xref="paper",
            yref="paper",
            x=0,
            y=0,
            yanchor="top",
            yshift=-figure.layout.margin.b,
        )
        room = 16 * len(timeline.folded)
        figure.layout.margin.b += room
        figure.layout.height += room
    figure.layout.template = "none"
    return figure


def timeline_page(profile: Profile) -> str:
    timeline = timeline_of(profile)
    answers = json.dumps(offline_answers(Explorer(profile, timeline)))
    html = Fragments("page.html")
    scripts = html(
        "scripts",
        answers=Markup(answers.replace("<", "\\u003c")),
        plotly=Markup(get_plotlyjs()),
        script=Markup(explorer_script() + asset("page.js")),
    )
    report = as_html(report_of(profile), timeline)
    return str(html("page", style=asset("page.css"), report=report, scripts=scripts))
