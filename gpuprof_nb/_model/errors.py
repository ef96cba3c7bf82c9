"""The one exception that gpuprof-nb raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class ProfilerError(Exception):
    """Something could not be profiled or shown. The message names the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        # IPython prints this in place of a traceback through our frames.
        return [f"ProfilerError: {self}"]


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known names if any are near."""
    nearest = get_close_matches(name, list(known))
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
