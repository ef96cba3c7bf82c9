"""Makes users' text short and printable. Escaping it for markup is each view's job."""

import re
from functools import lru_cache

_NAME_WIDTH = 72
# numba puts its compiler flags in ABI tags.
_ROUTINE = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
_FUNCTION = re.compile(r"(?:void )?(?:\w+::)*(\w+)([<(].*)", re.DOTALL)
_INNERMOST_PARENTHESES = re.compile(r"\([^()]*\)")
_UNQUALIFIED = re.compile(r"\b[A-Za-z_]\w*\b(?!::)")
# Template arguments that many kernels share, and so tell none apart.
_PLUMBING = re.compile(
    r"bool|char|short|int|long|unsigned|signed|const|void|true|false|lambda|operator"
    r"|(?:float|double|u?int|_*[hH]alf)\d*|BFloat16|__nv_bfloat16|[aA]rray|tuple"
    r"|gpu_\w*kernel\w*|[AB]?(?:Unary|Binary)Functor|ReduceOp|func_wrapper_t|TensorListMetadata"
    r"|\w*OffsetCalculator|(?:Load|Store)With(?:out)?Cast|CUDAGeneratorImpl"
)


def printable(text: str) -> str:
    """The text with control characters spelt out, so that none can steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def clipped(text: str, width: int) -> str:
    """Printable text of at most `width` characters."""
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"


@lru_cache(maxsize=1024)
def short_name(kernel: str) -> str:
    """A kernel's name without namespaces, parameters or routine template arguments."""
    name = _abridged(_ROUTINE.sub("", kernel))
    if len(name) > _NAME_WIDTH:
        # Generated names tend to differ at the end, so the middle is what goes.
        tail = _NAME_WIDTH // 3
        name = f"{name[: _NAME_WIDTH - tail - 1]}…{name[-tail:]}"
    return clipped(name, _NAME_WIDTH)


def _abridged(name: str) -> str:
    match = _FUNCTION.fullmatch(name)
    if not match or not name.endswith((")", ">")):
        return name
    function, arguments = match.groups()
    removed = 1
    # The space keeps a function that encloses a lambda, `relu(…)::`, from passing for a namespace.
    while removed:
        arguments, removed = _INNERMOST_PARENTHESES.subn(" ", arguments)
    words = dict.fromkeys(_UNQUALIFIED.findall(arguments))
    telling = [word for word in words if not _PLUMBING.fullmatch(word)]
    if telling:
        return f"{function}<{', '.join(telling[:2])}>"
    return function + " ".join(re.sub(r"\w+::", "", arguments).split())
