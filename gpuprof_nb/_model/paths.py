"""Names source files for a profile that may be shared: with no home folder or user name."""

import re

_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\]|.*[/\\]lib[/\\]python3\.\d+[/\\]")


def library_path(file: str) -> str | None:
    """A library's file, relative to where it is installed. None for any other file."""
    if installed := _INSTALLED.match(file):
        return file[installed.end() :]
    return None
