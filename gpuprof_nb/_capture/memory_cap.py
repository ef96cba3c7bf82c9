"""How much host memory a session may take."""

from gpuprof_nb._files.host_memory import available
from gpuprof_nb._model.notes import STOPPED_EARLY
from gpuprof_nb._model.units import quantity
from . import native

_LEAST_BY_DEFAULT = 32 * 10**6
# The rest is for the user's code, and for the sessions of its other processes.
_SHARE_OF_AVAILABLE = 1 / 4
# At the peak, tables and views take up to twice as much as the records.
_SHARE_FOR_RECORDS = 1 / 3
_FIX = "Raise --max-memory, or stream to a file with --save and --flush-every."


def native_options(chosen: int | None) -> dict[str, object]:
    """What tells the collectors of the chosen cap, or of the default."""
    most_bytes, note = _cap(chosen, _FIX)
    return {"most_bytes": most_bytes, "full_note": note}


def impose(session: int, held_bytes: int) -> None:
    """Gives the default cap to a session whose file has failed, and which holds some records."""
    renew(session, None, held_bytes, "It applied once the file could not be written.")


def renew(session: int, chosen: int | None, held_bytes: int, advice: str = _FIX) -> None:
    """For a session that has let go of all its records but these."""
    most_bytes, note = _cap(chosen, advice)
    # 0 would mean no cap.
    native.call("session_cap", session, max(most_bytes - held_bytes, 1), native.encode(note))


def _cap(chosen: int | None, advice: str) -> tuple[int, str]:
    """The bytes that the records may take, and the note for when they do."""
    cap, whose = chosen, ""
    if cap is None:
        cap = max(int(available() * _SHARE_OF_AVAILABLE), _LEAST_BY_DEFAULT)
        whose = " (by default, a share of the memory available)"
    note = (
        f"{STOPPED_EARLY}, at the memory cap of {quantity(cap, 'byte')}{whose}, so later "
        f"work is missing. {advice}"
    )
    return int(cap * _SHARE_FOR_RECORDS), note
