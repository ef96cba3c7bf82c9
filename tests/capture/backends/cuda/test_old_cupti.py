"""What CUPTI before 13.5 must be kept from, as it would hang or crash a program's graphs."""

import sys
from types import SimpleNamespace

import pytest
from stand_in_processes import variable

import gpuprof_nb as gp

pytestmark = pytest.mark.own_process

# As many of the collector's buffers as hold the 200,000 records that CUPTI surely has room for.
ROOM = 41
VERSIONS = pytest.mark.parametrize(("version", "is_safe"), [(130001, False), (130500, True)])


@VERSIONS
def test_recording_ends_before_unfinished_records_fill_the_room(driver, version, is_safe):
    variable(driver, "version").value, variable(driver, "is_blocking").value = version, 1
    driver.capture(b"node")
    with gp.Session() as session:
        for _ in range(60):
            driver.replay()
    assert (variable(driver, "most_blocked").value > ROOM) == is_safe
    assert (len(session.profile.kernels) == 60) == is_safe
    assert any("recorded only until" in note for note in session.profile.notes) != is_safe
    with gp.Session() as session:
        driver.replay()
    assert len(session.profile.kernels) == 1


@VERSIONS
def test_no_work_is_recorded_beside_a_jax_program_that_branches(driver, version, is_safe):
    variable(driver, "version").value = version
    module = SimpleNamespace(to_string=lambda: "x = f32[] conditional(p, a, b)")
    programs = [SimpleNamespace(fingerprint=b"1", hlo_modules=lambda: [module])]
    client = SimpleNamespace(platform="gpu", live_executables=lambda: programs)
    sys.modules["jax._src.xla_bridge"] = SimpleNamespace(_backends={"cuda": client})
    with gp.Session() as session:
        driver.launch(b"f")
    profile = session.profile
    assert (len(profile.kernels), profile.dropped) == ((1, 0) if is_safe else (0, 1))
    assert any("lax.cond" in note for note in profile.notes) != is_safe
    programs.clear()
    with gp.Session() as session:
        driver.launch(b"f")
    assert len(session.profile.kernels) == 1


def test_recording_ends_as_such_a_program_is_compiled(driver):
    compiler = SimpleNamespace(compile_or_get_cached=lambda client, computation: None)
    sys.modules["jax._src.compiler"] = compiler
    with gp.Session() as session:
        for text in ("stablehlo.add", "stablehlo.case"):
            operation = SimpleNamespace(get_asm=lambda text=text, **_: text)
            computation = SimpleNamespace(operation=operation)
            compiler.compile_or_get_cached(SimpleNamespace(platform="gpu"), computation)
            driver.launch(text.encode())
    assert session.profile.kernels["name"].tolist() == ["stablehlo.add"]
