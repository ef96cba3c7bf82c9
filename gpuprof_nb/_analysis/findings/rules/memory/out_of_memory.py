"""The finding for a refused request, and what to do about each of its causes."""

from collections.abc import Iterator
from typing import Any

from gpuprof_nb._analysis.changes import Change, Framework, Library, declare
from gpuprof_nb._analysis.memory_fit import SPARE, caveats, largest_batch, variant_name
from gpuprof_nb._analysis.steps import Steps
from gpuprof_nb._analysis.wording import Figures, Wording, sentences
from gpuprof_nb._model import Source
from gpuprof_nb._model.memory import (
    CHECKPOINTING,
    CUDA,
    CUPY,
    FAILED_CALL,
    GARBAGE,
    GRAPH,
    JAX,
    TORCH,
    TRACEBACK,
    asks_driver,
)
from gpuprof_nb._model.units import in_bytes
from ...evidence import Evidence
from ...location import moment
from ...program import Program
from ...rule import Result, Rule, Stage
from .shortage import NOTABLE, Shortage
from .use import DEFRAGMENT, grew, growth_advice

_NAMED_HOLDERS = 3
_ACTIONS = {
    "one_request": "make that array smaller",
    "growth": "stop keeping each step's tensors",
    "fragmentation": "keep the sizes the same",
    "full_cache": "empty the cache first",
    "outside_pools": "leave room outside the pools",
    "held_by_others": "free what other processes hold",
    "garbage": "run gc.collect()",
    "no_holder": "free what earlier code left",
}
_RETRY = (
    "Python holds the failed call's memory until the next error. So before trying again, raise a "
    "harmless one (run 1/0), then run gc.collect()."
)
_CAPS = {
    TORCH: "torch.cuda.set_per_process_memory_fraction",
    CUPY: "the pool's set_limit",
    JAX: "XLA_PYTHON_CLIENT_MEM_FRACTION",
}
_OTHERS = (
    "nvidia-smi or amd-smi lists them. Shut down the kernels of notebooks that you are not using, "
    "or choose another GPU. If it lists this process alone, look for a library with an "
    "allocator of its own, as TensorFlow has."
)
_PINNED = "The error is the same if it was pinned memory on the host that ran out."
_Row = dict[str, Any]

declare(
    "checkpoint_layers",
    Framework.OTHER,
    "Checkpoint each layer.",
    "torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)  # For each layer(x)",
)
declare(
    "transformers_checkpoint_layers",
    Framework.OTHER,
    "Checkpoint each layer.",
    "{model}.gradient_checkpointing_enable()  # To keep the whole batch, in training mode",
    trainer="TrainingArguments(..., gradient_checkpointing=True)",
)


class OutOfMemory(Rule, stage=Stage.FAILURE, order=10):
    kinds = ("out_of_memory",)

    def find(self, evidence: Evidence) -> Iterator[Result]:
        profile = evidence.memory.profile
        for row in profile.failed_allocations.rows()[-1:]:
            failure = Shortage(evidence.memory, row)
            is_late = _follows(profile.source, evidence.steps, row["line"])
            cause, figures, change = failure.cause(evidence.growth, is_late=is_late)
            if _smaller(figures) and any(e["variant"] == CHECKPOINTING for e in _that_fit(figures)):
                change = _checkpointing(evidence.program)
            yield Result(
                cause=cause,
                subject=figures.get("holder", ""),
                figures=failure.figures() | figures,
                location=moment(row["line"], profile.start_ns, row["time_ns"]),
                change=change,
            )

    def describe(self, result: Result) -> Wording:
        figures, (shown, advice) = result.figures, _of_cause(result)
        others, action = figures["others_bytes"], _ACTIONS.get(result.cause)
        if figures.get("cached_by") == JAX:  # Its cache cannot be emptied.
            action = "stop JAX from reserving the device"
        action = action or _size_action(figures)
        outside = others and f"Other processes and libraries have {in_bytes(others)} of the device."
        return Wording(
            action[0].upper() + action[1:],
            sentences(_request(figures), shown, _largest(figures), outside),
            advice,
        )


def _checkpointing(program: Program) -> Change:
    """Under Lightning, the model that has a name is not transformers' own."""
    own, names = program.change("transformers_checkpoint_layers"), program.names
    fits = program.has_transformers_layers and names.library is not Library.LIGHTNING
    return own if fits and own.code(names) else program.change("checkpoint_layers")


def _follows(source: Source, steps: Steps, line: int) -> bool:
    """Whether the line is a later statement than the loop, which has therefore stopped growing."""
    if not len(steps.firsts):
        return False
    # A script has no chosen lines, and its statements start at the margin.
    texts = [text for text in map(source.text, source.shown) if text.strip()] or [""]
    depths = [len(text) - len(text.lstrip()) for text in (source.text(line), *texts)]
    last = steps.order.column("line")[steps.firsts[-1] : steps.stops[-1]].max()
    return bool(source.text(line) and line > last and depths[0] == min(depths))


def _request(figures: Figures) -> str:
    requested, used, limit = (figures[f"{name}_bytes"] for name in ("requested", "used", "limit"))
    size = "A request" if requested is None else f"A request for {in_bytes(requested)}"
    if asks_driver(figures["allocator"]):
        size += f" by {figures['allocator']}"
    where = f" in {figures['place']}" if figures["place"] else ""
    state = f", with {in_bytes(used)} in use" if used else ""
    if most := limit or figures["capacity_bytes"]:
        whole = f"the {in_bytes(most)} allowed" if limit else f"the device's {in_bytes(most)}"
        state += f" of {whole}" if state else f", against {whole}"
    return f"{size}{where} failed{state}."


def _largest(figures: Figures) -> str:
    named = [
        f"{each['name']} ({in_bytes(each['bytes'])} of {each['holds']}"
        + (f", in {each['path']})" if each["name"] in (FAILED_CALL, TRACEBACK) else ")")
        for each in figures["holders"][:_NAMED_HOLDERS]
    ]
    return f"The largest holders: {'; '.join(named)}." if named else ""


def _of_cause(result: Result) -> tuple[str, str]:
    """The evidence and the advice."""
    figures, pieces = result.figures, ""
    if unused := figures.get("fragmented_bytes"):
        pieces = f"Another {in_bytes(unused)} was reserved and unused, in pieces too small."
    match result.cause:
        case "one_request":
            is_known = figures["limit_bytes"] or figures["capacity_bytes"]
            alone = "That alone is more than there is." if is_known else ""
            return alone, "Make that array smaller, or work on it in pieces."
        case "garbage":
            return (
                f"{in_bytes(figures['garbage_bytes'])} is held only by objects that refer to each "
                "other, as a failed cell's do once another error has replaced its traceback. "
                "Python does not collect them when the device is full.",
                sentences(result.advice, _RETRY if _has_failed_call(figures) else ""),
            )
        case "no_holder":
            shown = f"{in_bytes(figures['unheld_bytes'])} is from earlier code, and has no holder."
            if figures["garbage_was_searched"]:
                return shown, (
                    "Look for what Python cannot see: a CUDA graph's pool, a function that is "
                    "still running, or an extension."
                )
            return (
                f"{shown} This profile was recorded with no search for garbage in reference "
                "cycles, which a failed cell leaves.",
                "Run gc.collect(). %gpumemory then shows what is left.",
            )
        case "full_cache":
            return (
                f"Another {in_bytes(figures['cached_bytes'])} was reserved and unused, most of all "
                f"by {figures['cached_by']}, whose pool {figures['allocator']} cannot draw on.",
                result.advice,
            )
        case "growth" if "steps" in figures:
            return sentences(grew(figures), pieces), growth_advice(figures)
        case "growth":
            shown = (
                f"Use grew by {in_bytes(figures['grown_bytes'])} as the code ran, and "
                f"{figures['holder']} has {in_bytes(figures['held_bytes'])} in "
                f"{figures['entries']:,} entries."
            )
            return sentences(shown, pieces), growth_advice(figures)
        case "fragmentation":
            return pieces, sentences(DEFRAGMENT, result.advice)
    shown, advice = _predicted(figures), _size_advice(figures)
    if result.cause == "held_by_others":
        is_small = figures["used_bytes"] <= figures["capacity_bytes"] * NOTABLE
        own = f"To share it instead: {advice[0].lower()}{advice[1:]}"
        return shown, sentences(_OTHERS, "" if is_small else own)
    if asks_driver(figures["allocator"]):
        pinned = _PINNED if figures["allocator"] in (CUDA, "HIP") else ""
        return "The error does not say how much it asked for.", sentences(advice, pinned)
    return shown, advice


def _has_failed_call(figures: Figures) -> bool:
    return any(each["name"] == FAILED_CALL and each["freed_bytes"] for each in _notable(figures))


def _notable(figures: Figures) -> list[_Row]:
    return [each for each in figures["holders"] if each["bytes"] >= figures["used_bytes"] * NOTABLE]


def _left_over(figures: Figures) -> list[_Row]:
    earlier = (TRACEBACK, GARBAGE, "Out[")
    return [e for e in _notable(figures) if e["freed_bytes"] and e["name"].startswith(earlier)][:2]


def _that_fit(figures: Figures) -> list[_Row]:
    """The changes with which the whole batch would, the leanest first."""
    rows = [e for e in figures.get("predictions", [])[1:] if (e["largest_multiple"] or 0) >= 1]
    return sorted(rows, key=lambda each: each["peak_bytes"])


def _smaller(figures: Figures) -> _Row | None:
    """The step as it is, if it needs a smaller batch."""
    own = next(iter(figures.get("predictions", [])), None)
    return (
        own if own and own["largest_multiple"] is not None and own["largest_multiple"] < 1 else None
    )


def _size_action(figures: Figures) -> str:
    if own := _smaller(figures):
        if own["largest_batch"]:
            return f"use a batch of {own['largest_batch']:,} or less"
        if own["largest_multiple"] >= 0.01:
            return f"use {int(own['largest_multiple'] * 100)}% of this batch or less"
        if fitting := _that_fit(figures):
            return f"run it {variant_name(fitting[0]['variant'])}"
        return "use a smaller model"
    if _left_over(figures):
        return "free what an earlier cell left"
    return "free what is not needed" if figures.get("predictions") else "make the work smaller"


def _predicted(figures: Figures) -> str:
    if "predictions" not in figures:
        return ""
    peaks = [
        f"{in_bytes(each['peak_bytes'])} {variant_name(each['variant'], each['subject'])}"
        for each in figures["predictions"]
    ]
    batch = f"a batch of {figures['batch']:,}" if figures["batch"] else "this batch"
    said = [f"Predicted peaks for {batch}: {', '.join(peaks)}."] if peaks else []
    if _smaller(figures):
        available = in_bytes(figures["available_bytes"])
        said.append(f"What fits leaves {SPARE:.0%} of the {available} available for fragmentation.")
    return sentences(*said, caveats(figures["not_predicted"], assumes_adam=figures["assumes_adam"]))


def _size_advice(figures: Figures) -> str:
    advice = [
        f"{each['name'][0].upper()}{each['name'][1:]} is left over from an earlier cell. To "
        f"free its {in_bytes(each['freed_bytes'])}: {each['to_free']}."
        for each in _left_over(figures)
    ]
    if own := _smaller(figures):
        advice.append(_what_fits(figures, own))
    elif figures.get("predictions"):
        advice.append("The step itself is predicted to fit, so delete what it does not need.")
    else:
        advice.append(_smaller_work(figures))
    advice.append(_cap(figures))
    if figures.get("predictions") and _has_failed_call(figures):
        advice.append(_RETRY)
    return sentences(*advice)


def _cap(figures: Figures) -> str:
    """Empty unless a limit keeps a notable part of the device from the process."""
    limit, capacity = figures["limit_bytes"], figures["capacity_bytes"]
    if not (limit and capacity and limit <= capacity * (1 - NOTABLE)):
        return ""
    setting = _CAPS.get(figures["allocator"], "a limit")
    return f"The cap is set by {setting}, and the device has {in_bytes(capacity)}."


def _what_fits(figures: Figures, own: _Row) -> str:
    fits = [
        f"{variant_name(each['variant'], each['subject'])} ({in_bytes(each['peak_bytes'])})"
        for each in _that_fit(figures)
    ]
    whole = f"the whole batch {' or '.join(fits)}" if fits else ""
    if not own["largest_multiple"]:
        return f"No batch is predicted to fit as it is{f', but {whole} is' if whole else ''}."
    smaller = f"a batch of {largest_batch(own)} ({in_bytes(own['largest_peak_bytes'])})"
    needs = f"This batch would peak at {in_bytes(own['peak_bytes'])}."
    return f"{needs} Predicted to fit: {smaller}{f', or {whole}' if whole else ''}."


def _smaller_work(figures: Figures) -> str:
    advice = ["Use a smaller batch or a narrower type, or delete what is not needed."]
    if any(GRAPH in each["holds"] for each in _notable(figures)):
        advice.append(
            "For inference use torch.no_grad(), and for training checkpoint the activations."
        )
    if "predictions" in figures:
        advice.append("--memory on a batch that fits shows the room to grow.")
    elif not figures["has_allocations"] and figures["allocator"] != JAX:
        advice.append("--memory shows which lines allocated it, and any growth by step.")
    return " ".join(advice)
