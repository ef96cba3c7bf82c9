"""What can be wrong with a trace, and the note that each kind of fault gets."""

from collections import Counter
from enum import Enum

MOST_DEPTH = 256
MOST_DAMAGED = 100_000
MOST_VALUE_BYTES = 64 << 20


class UnreadableError(Exception):
    """The message gives the cause and the fix, as sentences."""


TOO_DEEP = f"Its JSON is nested over {MOST_DEPTH} levels deep, which no real trace is."
TOO_DAMAGED = f"Over {MOST_DAMAGED:,} of its events are beyond repair. Copy or record it again."
TOO_LARGE = (
    f"It has an event or a property of over {MOST_VALUE_BYTES >> 20} MiB. If it is a real trace, "
    "remove that part first."
)


class Fault(Enum):
    CUT = "The trace is cut off in mid-event. That event and any after it are missing."
    UNCLOSED = "The trace has no closing bracket, so events may be missing from its end."
    MARK = "The byte-order mark at the start of the trace was ignored."
    COMMA = "Stray or missing commas in the trace were mended."
    ENCODING = "Invalid Unicode was replaced with \ufffd in {} of the trace's strings."
    CONTROL = "Raw control characters were kept as they are in {} of the trace's strings."
    BACKSLASH = "Unescaped backslashes were kept as they are in {} of the trace's strings."
    QUOTE = "Unescaped quotes were kept as they are in {} of the trace's strings."
    WORD = "JSON does not allow {} of the trace's values, such as NaN. They were read as null."
    QUOTED = "Times that the trace has as strings were read as numbers."
    NANOSECONDS = "Timestamps too large to be microseconds were read as nanoseconds."
    DAMAGED = "Skipped {} of the trace's events, which were damaged beyond repair."
    UNTIMED = "Skipped {} of the trace's events, which have no valid time or duration."
    UNSUPPORTED = "Skipped {} of the trace's events, of types that are not read, such as async."
    FOREIGN = "Skipped {} of the trace's events, which were added to it after the export."
    PROPERTY = "Damaged text outside the trace's list of events was skipped."
    UNENDED = "No end was recorded for {} of the trace's calls and ranges. They end with the trace."
    UNENDED_WORK = "Skipped {} of the trace's kernels and transfers, which begin but never end."
    UNBEGUN = "Skipped {} of the trace's end events, which have no beginning."


class Faults(Counter[Fault]):
    def notes(self) -> list[str]:
        return [fault.value.format(f"{self[fault]:,}") for fault in Fault if self[fault]]

    def lost(self) -> int:
        """How many events are known to be missing."""
        kinds = (Fault.CUT, Fault.DAMAGED, Fault.UNTIMED, Fault.UNENDED_WORK, Fault.UNBEGUN)
        return sum(self[fault] for fault in kinds)
