"""The session of a followed process."""

import json
import os
import pickle
import sys
import traceback
from importlib import import_module

from ..base_session import BaseSession
from ..identity import clock_token, declared_rank
from ..origin import Origin, source_lines
from .mailbox import OPTIONS, Mailbox

_PLUMBING = {*sys.stdlib_module_names, "gpuprof_nb", "_gpuprof_capture", "sitecustomize"}


class Collector:
    def __init__(self, mailbox: Mailbox, name: str, origin: Origin | None) -> None:
        self._mailbox, self._name = mailbox, name
        self.origin = origin or _own_script()
        # The writers are imported only if there is work to write, which may be as Python exits.
        # They need this module, which cannot be imported by then.
        import_module("concurrent.futures.thread")
        # Only this user can write to the folder.
        self._session = BaseSession(pickle.loads(mailbox.read(OPTIONS)), self.origin)
        self._session.start()

    def deliver(self, *, last: bool, used_device: bool) -> None:
        if last:
            self._session.close()
        profile = self._session.profile if last else self._session.flush()
        notes = []
        if len(profile.kernels) or len(profile.transfers):
            from gpuprof_nb._files.archive import to_bytes

            self._mailbox.write(f"{self._name}.gpuprof", to_bytes(profile))
        elif used_device:
            notes = [note for note in profile.notes if "not traced" in note]
        report = {
            "rank": declared_rank(),
            "clock": clock_token(),
            "script": self.origin.file,
            "notes": notes,
        }
        self._mailbox.write(f"{self._name}.report", json.dumps(report).encode())


def _own_script() -> Origin:
    """The outermost file of the user's that is running: a script, or a worker's module."""
    files = [
        frame.f_code.co_filename
        for frame, _ in traceback.walk_stack(sys._getframe())
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _PLUMBING
    ]
    main = getattr(sys.modules.get("__main__"), "__file__", None) or "<string>"
    file = next(filter(os.path.isfile, reversed(files)), main)
    return Origin(file, [], source_lines(file), range(0))
