"""PC sampling against the stand-in, and the reading of code objects."""

import ctypes
import os
import shutil
import subprocess
from collections import Counter
from urllib.parse import quote

import pytest
from rocm_machine import on_stand_in, session

import gpuprof_nb as gp
from gpuprof_nb._capture.backends.rocm.code_object import read_code_object
from gpuprof_nb._views.sections.samples.stall_reasons import meaning

KERNEL = """
.file 1 "{source}"
.type scale,@function
scale:
.loc 1 1
  v_mul_f32 v0, v0, v1
.loc 1 2
  s_waitcnt vmcnt(0)
  s_endpgm
.size scale, 12
.section .debug_abbrev
  .byte 1, 0x11, 0, 0x10, 0x17, 0, 0, 0  // A compile unit that has only a line table.
.section .debug_info
  .long 12
  .short 4
  .long 0
  .byte 8, 1
  .long 0
"""


COLUMNS = ("name", "reason", "count")


def counts(profile):
    found = Counter()
    for name, reason, count in zip(*map(profile.samples.__getitem__, COLUMNS), strict=True):
        found[name, reason] += count
    return found


@on_stand_in()
def test_overlapping_sessions_share_the_samples_and_stop_apart(machine):
    machine.load_extension()
    hip = machine.import_hip()
    first = session(pc=5000).start()
    hip.launch(b"a", 0, 0, 64)
    second = session(pc="1ms").start()
    hip.launch(b"b", 0, 0, 64)
    first.stop()
    hip.launch(b"c", 0, 0, 64)
    second.pause("pc")
    hip.launch(b"paused", 0, 0, 64)
    second.stop()
    assert machine["sampling_interval"] == 4096
    for running, names in ((first, "ab"), (second, "bc")):
        expected = {(name, "selected"): 1 for name in names}
        assert counts(running.profile) == expected | {(name, "waitcnt"): 2 for name in names}
        assert any("every 4,096 cycles" in note for note in running.profile.notes)
    assert machine["running_contexts"] == 1


@on_stand_in()
def test_host_trap_samples_reach_their_line_and_lost_ones_are_counted(machine):
    source, binary = machine.folder / "kernel.c", machine.folder / "kernel.so"
    source.write_text("\nint scale(int x) { return 2 * x; }\n")
    subprocess.run(["cc", "-g", "-shared", source, "-o", binary], check=True)
    symbols = subprocess.check_output(["nm", binary], text=True).split()
    image = binary.read_bytes()
    os.environ["GPUPROF_ROCM"] = "pc:250us"
    hip = machine.start()
    machine.variable("image", ctypes.c_char_p).value = image
    machine.variable("image_size", ctypes.c_uint64).value = len(image)
    address = int(symbols[symbols.index("scale") - 2], 16)
    machine.variable("sampled_address", ctypes.c_uint64).value = address
    machine["room_for_records"] = 2
    with session(pc=True) as running:
        hip.launch(b"scale", 0, 0, 64)
        hip.launch(b"scale", 1, 0, 64)
    profile, notes = running.profile, " ".join(running.profile.notes)
    assert machine["sampling_interval"] == 250
    assert counts(profile) == {("scale", "running"): 2}
    assert profile.samples["line"].tolist() == [2]
    assert "1 samples were lost" in notes
    assert "gfx1100. This GPU has no PC sampling" in notes


@on_stand_in()
def test_methods_are_listed_and_a_driver_that_cannot_sample_says_so(machine):
    machine.load_extension()
    methods = next(each for each in gp.devices() if each.backend == "rocm").sampling
    assert [(each.name, each.unit, each.shortest, each.default) for each in methods] == [
        ("stochastic", "cycles", 256, 2**20),
        ("host trap", "ns", 1000, 10**6),
    ]
    with pytest.raises(gp.ProfilerError, match="from 256 to"):
        session(pc=3).start()
    machine["sampling_status"] = 28
    with session(pc=True) as running:
        machine.import_hip().launch(b"f", 0, 0, 64)
    assert len(running.profile.kernels) == 1
    assert ["driver is too old" in note for note in running.profile.notes] == [True]


def test_each_of_the_sdks_stall_reasons_has_a_meaning_of_its_own():
    reasons = """none no_instruction_available alu_dependency waitcnt internal_instruction
    barrier_wait arbiter_not_win arbiter_win_ex_stall other_wait sleep_wait"""
    assert len({meaning(reason) for reason in reasons.split()} - {meaning("unknown")}) == 10


def test_an_amd_code_object_inside_a_library_gives_instructions_and_lines(tmp_path):
    if not (shutil.which("llvm-mc") and shutil.which("llvm-objdump")):
        pytest.skip("needs llvm-mc and llvm-objdump")
    source, library = tmp_path / "scale.hip", tmp_path / "a library.so"
    source.write_text("multiply\nwait\n")
    command = ["llvm-mc", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-filetype=obj"]
    image = subprocess.check_output(command, input=KERNEL.format(source=source).encode())
    library.write_bytes(bytes(32) + image + bytes(8))
    uri = f"file://{quote(str(library))}#offset=0x20&size={len(image)}"
    code = read_code_object(uri, tmp_path / "spare", {"scale": [4]}, tmp_path)
    assert [(each.pc, each.text, each.line) for each in code.instructions["scale"]] == [
        (0, "v_mul_f32_e32 v0, v0, v1", 1),
        (4, "s_waitcnt vmcnt(0)", 2),
        (8, "s_endpgm", 2),
    ]
    assert code.files[str(source)][:2] == ["multiply", "wait"]


@pytest.mark.parametrize("uri", ["", "memory://1#offset=1&size=1", "file:///gone", "file://{}"])
def test_an_unreadable_code_object_leaves_a_note(uri, tmp_path):
    code = read_code_object(uri.format(__file__), tmp_path / "spare", {"f": [0]}, tmp_path)
    assert ["cannot be read" in note for note in code.notes] == [True]
