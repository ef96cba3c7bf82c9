"""Turns users' bytes into text."""

import math
from dataclasses import dataclass

from charset_normalizer import from_bytes

# What tools, shells and spreadsheets save in. Any bytes at all are Latin-1.
_WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32")
_WESTERN = ("cp1252", "latin_1")


@dataclass(frozen=True)
class Encoding:
    codec: str

    @classmethod
    def of(cls, data: bytes) -> "Encoding":
        # The padding completes the last character of UTF-16 that was cut off.
        [match, *_] = from_bytes(
            data + b"\n" if len(data) % 2 else data,
            cp_isolation=["utf_8", *_WIDE, *_WESTERN],
            threshold=math.inf,
            preemptive_behaviour=False,
        )
        return cls(match.encoding)

    @property
    def is_wide(self) -> bool:
        return self.codec in _WIDE

    @property
    def is_western(self) -> bool:
        return self.codec in _WESTERN


def text_of(data: bytes) -> str:
    return data.decode(Encoding.of(data).codec, "replace").removeprefix("\ufeff")
