"""`gp.Session`, and the same session made from options that a front end has read already."""

from inspect import Parameter, Signature
from typing import Any

from .base_session import BaseSession
from .options import OPTIONS, Options
from .origin import Origin
from .sinks import SinkFactory, own_sink

_KEYWORDS = [
    Parameter(option.keyword, Parameter.KEYWORD_ONLY, default=option.default)
    for option in OPTIONS.values()
]


class Session(BaseSession):
    """Collects the device work that the process launches between `start()` and `stop()`.

    Each keyword matches a flag of `%%gpuprofile`. Sessions may overlap, on any threads.
    """

    __signature__ = Signature(_KEYWORDS)

    def __init__(self, **keywords: Any) -> None:
        options = Options.of(self.__signature__.bind(**keywords).arguments)
        super().__init__(options, sink_for=_sink_factory(options))


def session_for(options: Options, origin: Origin, *, is_cell: bool = False) -> BaseSession:
    return BaseSession(options, origin, is_cell=is_cell, sink_for=_sink_factory(options))


def _sink_factory(options: Options) -> SinkFactory:
    if not options.children:
        return own_sink
    from .children.sink import ChildrenSink

    return ChildrenSink
