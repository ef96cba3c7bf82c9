"""Shows a history in IPython. Its chart has a picture as its twin, for where plotly is not."""

import json

from gpuprof_nb._model.history import HistoryData
from .history import history_sections
from .history.chart import Chart
from .notebook import in_notebook, show, show_static
from .notebook_outputs import display
from .picture import PNG_PIXELS
from .section import as_html, as_text


def show_history(data: HistoryData) -> None:
    first, *rest = sections = history_sections(data)
    has_kernel = in_notebook()
    show_static([first] if has_kernel else sections)
    for section in rest if has_kernel else ():
        if not isinstance(section, Chart):
            texts = {"text/html": str(as_html([section])), "text/plain": as_text([section])}
            display(texts)
        else:
            forms = {
                "application/vnd.plotly.v1+json": json.loads(section.figure_json),
                "image/png": section.png,
                "text/plain": "",
            }
            display(forms, metadata={"image/png": {"width": PNG_PIXELS}})
    show(data.with_changes())
