"""Shows a result that has no widget: as HTML in a notebook, and as text elsewhere."""

from collections.abc import Callable


def show_static(text: str, html: Callable[[], str]) -> None:
    from IPython.core.getipython import get_ipython
    from IPython.display import display

    if getattr(get_ipython(), "kernel", None) is None:
        print(text)
    else:
        display({"text/html": str(html()), "text/plain": text}, raw=True)
