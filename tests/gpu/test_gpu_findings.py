import pytest
from planted import PLANTED, SETUP, check, profiles

pytestmark = [pytest.mark.gpu, pytest.mark.alone]


@pytest.mark.own_process
def test_each_planted_fault_comes_first_and_is_absent_from_its_twin(notebook, torch):
    pytest.importorskip("cupy")
    notebook.run(SETUP)
    for kind in PLANTED:
        check(kind, *profiles(notebook, kind))
