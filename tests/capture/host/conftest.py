import sys
from textwrap import dedent

import pytest


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module, in the working folder or as if installed, that a cell can import."""
    made = []
    monkeypatch.chdir(tmp_path)

    def write(name, source, installed=False):
        folder = tmp_path / "site-packages" if installed else tmp_path
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.py").write_text(dedent(source).lstrip("\n"))
        monkeypatch.syspath_prepend(folder)
        made.append(name)

    yield write
    for name in made:
        sys.modules.pop(name, None)
