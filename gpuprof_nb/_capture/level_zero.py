"""Finds Intel's PTI library, and gets it ready for a session."""

import os
import sys
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from typing import Any

from .._errors import ProfilerError
from . import cupti_rivals, native
from .backend import Backend
from .import_watch import after_import
from .options import MODES

# By the end of each of these, its package has loaded the SYCL runtime and launched nothing.
_RUNTIME_MODULES = ("torch.profiler", "dpctl._sycl_queue")
_TORCH_PROFILER = "torch.profiler"


class LevelZero(Backend):
    name = "level_zero"

    def prepare(self, *, chosen: bool) -> None:
        if chosen or native.ask(self.name, "loaded"):
            self._choose_pti()

    def before_start(self) -> None:
        self._watch_rivals()
        for module in _RUNTIME_MODULES:
            after_import(module, self._imported)

    def libraries(self) -> list[str]:
        return [path] if (path := native.ask(self.name, "pti")) else []

    def why_not(self, index: int, kind: str) -> dict[str, str]:
        try:
            native.ask(self.name, "usable")
        except ProfilerError as error:
            return dict.fromkeys(MODES, str(error))
        return {
            mode: f"gpuprof-nb only traces Intel GPUs. Leave out --{mode}, or use Intel's VTune."
            for mode in MODES
            if mode != "trace"
        }

    def _choose_pti(self) -> None:
        """Starts Level Zero, and raises if it has no GPU."""
        from .level_zero_files import NEEDED_BY_PTI, installed_pti, load_companions

        native.ask(self.name, "devices")
        path = os.environ.get("GPUPROF_PTI") or native.ask(self.name, "pti") or installed_pti()
        native.tell(self.name, "pti", path)
        if path:
            folder = Path(path).absolute().parent
            load_companions(folder, NEEDED_BY_PTI)
            with suppress(ProfilerError):  # The session fails in the same way, and says why.
                # Before 1.0, PTI looks for its other half by name alone.
                native.ask(self.name, "open")
                load_companions(folder, ("libpti.so",))

    def _imported(self) -> None:
        # A failure here must not break the user's import.
        with suppress(ProfilerError):
            self._watch_rivals()
            if native.ask(self.name, "loaded"):
                self._choose_pti()
                native.tell(self.name, "imported", "")

    def _watch_rivals(self) -> None:
        """Has the collector let go of PTI before torch.profiler takes its callbacks."""
        torch_runs = cupti_rivals.running() == _TORCH_PROFILER
        native.tell(self.name, "rival", _TORCH_PROFILER if torch_runs else "")
        module: Any = sys.modules.get("torch.autograd.profiler")
        prepare = getattr(module, "_prepare_profiler", None)
        if prepare is None or hasattr(prepare, "frees_pti") or not native.ask(self.name, "loaded"):
            return

        def prepare_after_making_way(*arguments: Any, **options: Any) -> Any:
            native.tell(self.name, "rival", _TORCH_PROFILER)
            return prepare(*arguments, **options)

        # The CUDA back end wraps this function too, unless it has a `__wrapped__`.
        marks = vars(update_wrapper(prepare_after_making_way, prepare))
        marks["frees_pti"] = True
        if not hasattr(prepare, "__wrapped__"):
            del marks["__wrapped__"]
        module._prepare_profiler = prepare_after_making_way
