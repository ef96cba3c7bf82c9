"""Tab completion on the magic's line."""

import re
import sys

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)
from IPython.core.interactiveshell import InteractiveShell

from gpuprof_nb._capture.options import OPTIONS
from gpuprof_nb._model import ProfilerError
from ..flags import magic_parser, parse_magic

_MAGIC = re.compile(r"\s*%%?gpuprofile\s")
_LAST_WORDS = re.compile(r"(?:(--[\w-]+)(?:=| +)(?:\S*,)?)?([^\s,=]*)$")
_MOST = 500


def _choices(flag: str | None, word: str) -> list[str]:
    if word.startswith("-"):
        return list(magic_parser()._option_string_actions)
    if flag == "--cluster":
        ipp, shell = sys.modules.get("ipyparallel"), InteractiveShell.instance()
        kinds = (ipp.Client, ipp.DirectView, ipp.LoadBalancedView) if ipp else ()
        return [name for name, value in shell.user_ns.items() if isinstance(value, kinds)]
    return [word for each in OPTIONS.values() if each.flag == flag for word in each.choices()]


def _has_statement(line: str) -> bool:
    try:
        return bool(parse_magic(line, has_statement=False)[1])
    except ProfilerError:
        return False


def _complete(context: CompletionContext) -> SimpleMatcherResult:
    line = context.text_until_cursor
    magic, last = _MAGIC.match(line), _LAST_WORDS.search(line)
    if not magic or not last or _has_statement(line[magic.end() : last.start()]):
        return {"completions": []}
    flag, word = last.groups()
    found = [choice for choice in dict.fromkeys(_choices(flag, word)) if choice.startswith(word)]
    return {
        "completions": [SimpleCompletion(choice, type="param") for choice in found[:_MOST]],
        "matched_fragment": word,
        "suppress": bool(found),
    }


def register_completion(shell: InteractiveShell) -> None:
    matchers = shell.Completer.custom_matchers
    matchers[:] = [old for old in matchers if getattr(old, "__module__", "") != __name__]
    matchers.append(context_matcher(identifier="gpuprof_nb", priority=100)(_complete))
