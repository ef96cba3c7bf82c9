"""What `--every` and the live panel cost GPT-2's decoding, on an NVIDIA GPU.

    python benchmarks/live.py [--cpu] [--after-input] [PART ...]

A launch-bound process drifts by far more than 1%. So each window, reading and update of the panel
is timed against the tokens on either side of it, and the costs are added up. `--cpu` tries the
script on a tiny model with OpenCL launches. `--after-input` imports all, and then waits for the end
of its input, so that it can follow other work in a pipe.
"""

import argparse
import gc
import resource
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from tools import floor
from transformers import GPT2Config, GPT2LMHeadModel
from workers import spread
from workloads import on_one_core

import gpuprof_nb as gp
from gpuprof_nb._capture import native
from gpuprof_nb._capture.history import loops
from gpuprof_nb._capture.history.schedule import Schedule
from gpuprof_nb._capture.history.sink import HistorySink
from gpuprof_nb._capture.live import watch

Spans = list[tuple[float, float]]
DAY_NS, EVERY_NS, CONTEXT = 24 * 3600 * 10**9, 10 * 10**9, 64
PACE_SESSIONS = 16


class Decoder:
    def __init__(self, *, on_cpu: bool) -> None:
        self.on_cpu, self._device = on_cpu, "cpu" if on_cpu else "cuda"
        config = GPT2Config(n_embd=24, vocab_size=64) if on_cpu else GPT2Config()
        with torch.device(self._device):
            self.model = GPT2LMHeadModel(config).eval()
        if on_cpu:
            sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
            from opencl_work import Work

            torch.set_num_threads(1)
            self._work = Work()
            for layer in self.model.modules():
                layer.register_forward_hook(lambda *_: self._work.add() and None)

    @torch.inference_mode()
    def run(self, goes_on: Callable[[], bool]) -> np.ndarray:
        """When each token ended."""
        token, past, ends = torch.zeros(1, 1, dtype=torch.long, device=self._device), None, []
        with on_one_core():
            while goes_on():
                output = self.model(token, past_key_values=past if len(ends) % CONTEXT else None)
                token, past = output.logits.argmax(-1), output.past_key_values
                self._work.read() if self.on_cpu else token.item()
                ends.append(time.monotonic())
        return np.array(ends)

    def run_for(self, seconds: float) -> np.ndarray:
        deadline = time.monotonic() + seconds
        return self.run(lambda: time.monotonic() < deadline)


@contextmanager
def timed(owner: type, name: str) -> Iterator[Spans]:
    spans, function = Spans(), getattr(owner, name)

    def wrapper(*arguments: Any, **options: Any) -> Any:
        began = time.monotonic()
        try:
            return function(*arguments, **options)
        finally:
            spans.append((began, time.monotonic()))

    with patch.object(owner, name, wrapper):
        yield spans


def costs(ends: np.ndarray, spans: Spans, others: Spans = (), near_s: float = 0.3) -> np.ndarray:
    """For each span, in ms: the time that it added, its longest hold-up, and a token beside it."""
    starts, ends, rows = ends[:-1], ends[1:], []
    spent, is_calm = ends - starts, np.ones(len(ends), bool)
    for began, ended in (*spans, *others):
        is_calm &= (ends < began) | (starts > ended)
    for began, ended in spans:
        own = spent[(ends >= began) & (starts <= ended)]
        beside = spent[is_calm & (ends > began - near_s) & (starts < ended + near_s)]
        if len(own) and len(beside):
            usual = beside.mean()
            rows.append((own.sum() - len(own) * usual, own.max() - usual, usual))
    return np.array(rows).reshape(-1, 3) * 1e3


def percent_over(inside: float, before: float, after: float) -> float:
    return 200 * inside / (before + after) - 100


def with_error(values: np.ndarray) -> str:
    return f"{values.mean():.2f} ± {values.std() / max(len(values) - 1, 1) ** 0.5:.2f}"


def history(decoder: Decoder, seconds: float, **options: Any) -> tuple[float, float]:
    """Prints what each window cost. Returns the ms that a later one adds, and a reading."""
    with ExitStack() as stack:
        attaching, following, finding, ticks = (
            stack.enter_context(timed(HistorySink, name))
            for name in ("_attach", "_follow", "_find_a_loop", "_tick")
        )
        with gp.Session(**options) as session:
            ends = decoder.run_for(seconds)
    later = [(began, ended) for (began, _), (_, ended) in zip(attaching, following, strict=False)]
    windows = finding[:1] + later
    ticks = [each for each in ticks if not any(a <= each[0] <= b for a, b in windows)]
    found, read = costs(ends, windows, ticks), costs(ends, ticks, windows)
    kept = session.profile.past.windows
    print("  window  steps  added ms  longest hold-up ms  token beside ms  stated ms  traced ms")
    for (added, held, usual), each in zip(found, kept, strict=False):
        stated, traced = (each.untraced_step_ns or 0) / 1e6, (each.step_ns or 0) / 1e6
        print(
            f"  {each.number:6} {each.steps:6} {added:9.1f} {held:19.1f} {usual:16.2f}"
            f" {stated:10.2f} {traced:10.2f}"
        )
    ratios = [(x.untraced_step_ns or 0) / 1e6 / y for x, y in zip(kept, found[:, 2], strict=False)]
    print(f"  Stated step to the untraced one beside it: median {np.median(ratios):.3f}")
    print(f"  A reading adds {with_error(read[:, 0])} ms, at most {read[:, 1].max():.1f} ms")
    print(f"  Longest hold-up in a later window: {found[1:, 1].max(initial=0):.1f} ms")
    print("  " + repr(session.profile).split("\nWhat follows")[0].replace("\n", "\n  "))
    print("  Last level:", session.profile.past.levels[-1:])
    return float(found[1:, 0].mean()), float(read[:, 0].mean())


def every(decoder: Decoder) -> None:
    """--every 10s itself, and then more windows of the same size at a quicker pace."""
    one_ms, read_ms = history(decoder, 11.2, every="10s")
    print(f"--every 10s, from its second window: {(one_ms + 10 * read_ms) / 100:.2f}%", flush=True)
    window_ms, _ = history(decoder, 6.5, every="700ms")
    print(f"--every 10s, from these windows: {(window_ms + 10 * read_ms) / 100:.2f}%", flush=True)


def saved(decoder: Decoder) -> None:
    with tempfile.TemporaryDirectory() as folder:
        window_ms, _ = history(decoder, 6, every="800ms", save=Path(folder, "history.gpuprof"))
    print(f"With --save, the windows of --every 10s add {window_ms / 100:.2f}%")


def sampler(decoder: Decoder) -> None:
    """The slow samples take no lock, so all that they can cost is their thread's time."""
    with gp.Session(every="1h", paused=True):
        decoder.run_for(1)
        tasks = Path("/proc/self/task").iterdir()
        own = [each for each in tasks if (each / "comm").read_text().startswith("gpuprof-host")]
        spent = sum(int((each / "schedstat").read_text().split()[0]) for each in own)
    print(f"The slow sampler's thread uses {spent / 1e7:.2f}% of another core")


def floors(decoder: Decoder) -> None:
    tools: dict[str, Callable[[], AbstractContextManager[object]]] = {"The default": gp.Session}
    tools["CUPTI's floor"] = nullcontext if decoder.on_cpu else floor
    added: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(5):
        for name, tool in tools.items():
            before = np.median(np.diff(decoder.run_for(0.08)))
            with tool():
                inside = np.median(np.diff(decoder.run_for(0.15)))
            after = np.median(np.diff(decoder.run_for(0.08)))
            added[name].append(percent_over(inside, before, after))
    for name, values in added.items():
        print(f"{name} adds {with_error(np.array(values))}%")


def panel(decoder: Decoder) -> None:
    """Tokens of the default session beside each update stand for that session with no panel."""
    from gpuprof_nb._capture.options import Options
    from gpuprof_nb._frontends.live.panel import LivePanel
    from gpuprof_nb._frontends.live.terminal import TerminalDisplay

    with timed(LivePanel, "_show_status") as updates, patch.object(TerminalDisplay, "show_status"):
        session = gp.Session()
        live = LivePanel(session, Options(), TerminalDisplay(), has_status=True)
        live.open()
        with session:
            live.count_from_now()
            ends = decoder.run_for(30)
            live.end_session()
    found = costs(ends, updates)
    print("  Each update adds, in ms:", np.round(found[:, 0], 1).tolist())
    print(f"  Longest hold-up: {found[:, 1].max():.1f} ms")
    for seconds in (10, 30):
        added_ms = found[: sum(began < ends[0] + seconds for began, _ in updates), 0].sum()
        print(f"Over {seconds} s, the panel adds {added_ms / seconds / 10:.2f} points")


def pace(decoder: Decoder) -> None:
    """The panel's step time in short sessions, each beside the tokens before and after it."""

    def unprofiled_ns() -> float:
        return float(np.diff(decoder.run_for(0.25)[1:]).mean()) * 1e9

    def last_step_ns(session: gp.Session) -> float:
        """The last look sees neither the attaching nor the analysis."""
        native.declare_own_thread()
        source = session.live_source()
        for seconds in (0.2, 0.1, 0.25):
            time.sleep(seconds)
            status = source()
        return status.step_ns[-1][1]

    stated, traced, after_ns = [], [], unprofiled_ns()
    for _ in range(PACE_SESSIONS):
        with (
            patch.object(watch, "_EARLIEST_NS", 0),
            gp.Session() as session,
            ThreadPoolExecutor(1) as thread,
        ):
            looks = thread.submit(last_step_ns, session)
            ends = decoder.run(lambda looks=looks: not looks.done())
        step_ns, traced_ns = looks.result(), np.diff(ends[ends > ends[-1] - 0.25]).mean() * 1e9
        before_ns, after_ns = after_ns, unprofiled_ns()
        stated.append(percent_over(step_ns, before_ns, after_ns))
        traced.append(percent_over(traced_ns, before_ns, after_ns))
    print("  Each session's, in %:", np.round(stated, 1).tolist())
    print(
        f"The panel's step is {spread(stated, 1)}% over the unprofiled one, and the traced step "
        f"{spread(traced, 1)}%"
    )


def day(decoder: Decoder) -> None:
    """As many windows as a day can have, back to back. The last 32, which are kept, are whole."""
    schedule, now_ns, count = Schedule(EVERY_NS, 0, thins=True), 0, 0
    for now_ns in range(0, DAY_NS, EVERY_NS):
        if schedule.is_due(now_ns, is_urgent=True):
            schedule.add(now_ns, now_ns)
            count += 1

    def memory() -> np.ndarray:
        gc.collect()
        host = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        return np.array([host, 0 if decoder.on_cpu else -torch.cuda.mem_get_info()[0]]) / 1e6

    before, deadline = memory(), time.monotonic() + 30
    with (
        patch.object(Schedule, "is_due", lambda *_, **__: True),
        gp.Session(every="10s") as session,
    ):
        chronicle = vars(session)["_sink"].keeper.chronicle
        for until, shortest_ns in ((count - 32, 0), (count, 10**8)):
            with patch.object(loops, "_SHORTEST_NS", shortest_ns):
                limit = deadline - 7 * (not shortest_ns)
                decoder.run(lambda n=until, s=limit: chronicle.opened < n and time.monotonic() < s)
        host, gpu = memory() - before
    past = session.profile.past
    print(
        f"{past.opened} windows, of a day's {count} at most, add {host:.0f} MB on the host and "
        f"{gpu:.0f} MB on the GPU. {len(session.profile.history())} are kept, "
        f"{sum(not each.steps for each in past.windows)} have no steps, and the claims are "
        f"{list(session.profile.changes()['text'])}. Notes: {past.notes}"
    )


PARTS = {each.__name__: each for each in (every, saved, sampler, panel, pace, day, floors)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--after-input", action="store_true")
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="|".join(PARTS))
    given = parser.parse_args()
    for line in sys.stdin if given.after_input else ():
        print(line, end="", flush=True)
    decoder = Decoder(on_cpu=given.cpu)
    print(f"Unprofiled, a token takes {np.median(np.diff(decoder.run_for(2))) * 1e3:.2f} ms")
    for name in given.parts:
        began = time.monotonic()
        print(f"\n== {name}", flush=True)
        try:
            PARTS[name](decoder)
        except Exception:
            traceback.print_exc(file=sys.stdout)
        print(f"({time.monotonic() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
