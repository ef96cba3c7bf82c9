import gc
import sys
import weakref
from types import SimpleNamespace

import pytest

from gpuprof_nb._capture.frameworks.live_objects import instances
from gpuprof_nb._capture.memory.garbage import collector_off


class Model:
    pass


class Encoder(Model):
    pass


@pytest.mark.parametrize("others", [0, 20, 100, 1000])
def test_what_was_found_or_passed_over_is_freed_when_the_user_drops_it(monkeypatch, others):
    monkeypatch.setitem(sys.modules, "framework", SimpleNamespace(Encoder=Encoder))
    # Servers do this. The collector then lists little but the objects of the search itself.
    gc.freeze()
    with collector_off():
        owned = [Encoder(), *(Model() for _ in range(others))]
        weak = [weakref.ref(each) for each in owned]
        assert instances("framework", "Encoder") == owned[:1]
        del owned
        assert not any(each() for each in weak)
