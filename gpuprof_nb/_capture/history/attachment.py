"""The native session of one window."""

import time
from collections.abc import Sequence

import numpy as np

from gpuprof_nb._model import Array
from .. import device_waits, memory_cap, native
from ..backends.base import Backend
from ..frameworks import compilations
from ..options import Options, mode_bits
from ..steady.launches import NEVER

_NO_SITE = np.uint32(2**32 - 1)


class Attachment:
    """It collects from the start. The call tree and the line watch are the outer session's."""

    def __init__(self, backends: Sequence[Backend], options: Options, *, strict: bool) -> None:
        self._backends, self.opened_ns = backends, time.monotonic_ns()
        self.id = native.create_session(
            backends=[backend.name for backend in backends],
            calls=options.native_calls(backends),
            host_interval_ns=options.host_interval_ns,
            modes=mode_bits(options.modes),
            strict=strict,
            **memory_cap.native_options(options.max_bytes),
        )
        try:
            compilations.listen(self.id)
            device_waits.call("session_start", self.id)
            self.refusal = native.refusal(self.id)
        except BaseException:
            self.release()
            raise
        self._whole_ns = [time.monotonic_ns(), NEVER]

    def sites_of(self, launches: Array) -> Array:
        """Calls are reported for longer than their work is. Those at either end get no site."""
        times, (first_ns, last_ns) = launches["start_ns"], self._whole_ns
        return np.where((times > first_ns) & (times < last_ns), launches["site"], _NO_SITE)

    def detach(self) -> list[str]:
        """Waits for the work that was launched, and returns the back ends' notes."""
        self._whole_ns[1] = time.monotonic_ns()
        try:
            return [
                note
                for backend in self._backends
                for note in (*backend.before_waiting(), *backend.notes())
            ]
        finally:
            device_waits.call("session_stop", self.id)

    def release(self) -> None:
        compilations.forget(self.id)
        device_waits.call("session_destroy", self.id)
