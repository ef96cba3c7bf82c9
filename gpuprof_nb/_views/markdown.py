"""Keeps users' text as text in Markdown, with GitHub's extensions."""

import re

_MARKUP = re.compile(r"[\\`*_\[\]<>&~$|!#]")
# An escape does not keep GitHub from mentioning a user, linking an issue or drawing an emoji.
_REFERENCE = re.compile(r"[@#:](?=[\w/])")


def prose(text: str) -> str:
    text = _REFERENCE.sub("\\g<0>\N{WORD JOINER}", " ".join(text.split()))
    return _MARKUP.sub(r"\\\g<0>", text)


def fenced(lines: list[str]) -> str:
    body = "\n".join(map(str.rstrip, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"
