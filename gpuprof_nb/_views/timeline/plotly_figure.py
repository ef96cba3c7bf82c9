"""A timeline as a plotly figure of its own, outside the explorer."""

from plotly.graph_objects import Figure

from .figure import figure_json
from .tracks import Timeline

_LINE_PIXELS = 16


def plotly_figure(timeline: Timeline) -> Figure:
    figure = Figure(figure_json(timeline))
    figure.layout.template = "none"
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
        room = _LINE_PIXELS * len(timeline.folded)
        figure.layout.margin.b += room
        figure.layout.height += room
    return figure
