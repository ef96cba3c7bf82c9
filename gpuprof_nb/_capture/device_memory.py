"""What a framework or a back end says about the device memory that its objects hold."""

from collections.abc import Callable, Iterable
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

HOST_DEVICES = ("cpu", "meta")
"""A framework's arrays on these hold no device memory."""


class Block(NamedTuple):
    """One allocation, which all its views share."""

    device: str
    address: int
    bytes: int


class Link(NamedTuple):
    """A reference that the garbage collector cannot see, or that has a better name."""

    target: object
    label: str = ""
    """How it is written after its owner, such as `.grad`."""
    role: str = ""
    """What the memory behind it is for."""


class Pool(NamedTuple):
    """An allocator's own figures for one device."""

    owner: str
    device: str
    used: int
    reserved: int
    to_free: str = ""
    """The call that gives its cache back."""
    peak: int | None = None
    """Of `used`, since the process began or the user reset it."""
    retries: int | None = None
    """Likewise, how often it emptied its cache to meet a request."""
    limit: int | None = None
    """The most that it may reserve, if its errors do not say."""


Links = Callable[[Any], Iterable[Link]]


class MemoryReader:
    """Lives for one survey. It must not run a user's code, or change what it reads."""

    name: str
    module: str
    """It is used only if this has been imported."""

    def links_of(self, kind: type) -> Links | None:
        """How to read objects of this class, if they are this framework's."""
        raise NotImplementedError

    def pools(self) -> Iterable[Pool]:
        """Every session asks twice, so it must be quick, and start no runtime."""
        return ()

    def caches(self) -> Iterable[Pool]:
        """Those that the survey came upon, whose memory `pools` counts as in use."""
        return ()

    def device_used(self, device: str) -> int:
        """By all processes, on the device of one of its pools, or 0 if it cannot tell."""
        return 0

    def device_capacity(self, device: str) -> int:
        """Likewise, all that it has."""
        return 0

    def notes(self) -> list[str]:
        return []


def extends(kind: type, base: type) -> bool:
    """As `issubclass`, but no metaclass has a say."""
    return type.__subclasscheck__(base, kind)


def slot(base: type, name: str, instance: object) -> Any:
    """An attribute as the base class implements it, whatever a subclass overrides."""
    return vars(base)[name].__get__(instance)


def attributes(instance: object) -> dict[str, Any]:
    """As `vars`, but it is empty where reading it would run the class's code."""
    for base in slot(type, "__mro__", type(instance)):
        getter = slot(type, "__dict__", base).get("__dict__")
        if type(getter) is GetSetDescriptorType or type(getter) is MemberDescriptorType:
            return dict(getter.__get__(instance))
    return {}
