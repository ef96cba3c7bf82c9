"""The whole result as one offline page."""

import json

from plotly.offline import get_plotlyjs

from gpuprof_nb._model import Profile
from gpuprof_nb._model.templates import asset, render
from .explorer.offline import offline_answers
from .explorer.requests import Explorer, explorer_script
from .result import result_of
from .section import as_html


def page_of(profile: Profile) -> bytes:
    sections, report = result_of(profile)
    page = render(
        "page.html",
        result=as_html(sections),
        answers=report and json.dumps(offline_answers(Explorer(profile, report.timeline))),
        plotly=report and get_plotlyjs(),
        script=explorer_script() + asset("explorer/page.js"),
    )
    return page.encode("utf-8", "replace")
