"""Cubins that real compilers build during the test. None of it needs a GPU."""

import ctypes
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuprof_nb._capture.backends.cuda.cubins import read_cubin, sass
from gpuprof_nb._capture.backends.cuda.cubins.elf import Cubin
from gpuprof_nb._capture.backends.cuda.cubins.line_table import LineTable
from gpuprof_nb._capture.origin import label

HEADER = """\
__device__ __forceinline__ float library(float x) { return __expf(x); }
"""
SOURCE = """\
#include "library.cuh"
__device__ __forceinline__ float mine(float x) {
  return library(x);
}
extern "C" __global__ void inlines(float* p) {
  p[0] = mine(p[1]);
}
__device__ __noinline__ float apart(float x) { return sinf(x); }
extern "C" __global__ void calls(float* p) {
  for (int i = 0; i < p[0]; i++) p[i] = apart(p[i]);
}
"""
RAW = """
extern "C" __global__
void scale(float* p) {
  p[0] *= 3;
}
"""
CUPY_FILE = f"/gone/{'0a' * 20}.cubin.cu"


@pytest.fixture(scope="module")
def nvrtc():
    pathfinder = pytest.importorskip("cuda.pathfinder")
    try:
        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except RuntimeError:
        pytest.skip("needs nvidia-cuda-nvrtc")

    def compile_(source, name, *options, arch="sm_90"):
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        flags = [flag.encode() for flag in (f"-arch={arch}", *options)]
        library.nvrtcCreateProgram(
            ctypes.byref(program), source.encode(), str(name).encode(), 0, None, None
        )
        array = (ctypes.c_char_p * len(flags))(*flags)
        assert library.nvrtcCompileProgram(program, len(flags), array) == 0
        library.nvrtcGetCUBINSize(program, ctypes.byref(size))
        image = ctypes.create_string_buffer(size.value)
        library.nvrtcGetCUBIN(program, image)
        library.nvrtcDestroyProgram(ctypes.byref(program))
        return image.raw

    return compile_


@pytest.fixture(scope="module")
def nvdisasm():
    return sass.find_nvdisasm() or pytest.skip("needs nvidia-cuda-nvdisasm")


@pytest.fixture
def read(tmp_path, nvdisasm):
    def read_(image, *symbols, pcs=(0,)):
        (tmp_path / "module.cubin").write_bytes(image)
        return read_cubin(tmp_path / "module.cubin", dict.fromkeys(symbols, pcs))

    return read_


@pytest.fixture
def build(tmp_path, nvrtc):
    include = tmp_path / "cuda/include"
    include.mkdir(parents=True)
    (include / "library.cuh").write_text(HEADER)
    file = tmp_path / "kernels.cu"
    file.write_text(SOURCE)
    return lambda *options, **arch: nvrtc(SOURCE, file, f"-I{include}", *options, **arch)


@pytest.fixture
def raw_kernel(monkeypatch):
    """Stands in for CuPy's class, with the two public attributes that are read."""

    class RawKernel:
        def __init__(self, code, options=()):
            self.code, self.options = code, options

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(RawKernel=RawKernel))
    return RawKernel


def source_of(code, symbol, opcode):
    """The file's label and the line's text, for each instruction of that kind."""
    return {
        (label(each.file), code.files[each.file][each.line - 1].strip())
        for each in code.instructions[symbol]
        if opcode in each.text
    }


def test_lists_every_instruction_of_the_sampled_function_only(build, read):
    code = read(build("-lineinfo"), "inlines")
    assert not code.notes
    assert list(code.instructions) == ["inlines"]
    listing = code.instructions["inlines"]
    assert [each.pc for each in listing] == list(range(0, 16 * len(listing), 16))
    assert source_of(code, "inlines", "STG") == {("kernels.cu", "p[0] = mine(p[1]);")}


def test_inlined_library_code_goes_to_the_users_innermost_line(build, read):
    code = read(build("-lineinfo"), "inlines")
    assert source_of(code, "inlines", "MUFU") == {("kernels.cu", "return library(x);")}


def test_a_device_functions_addresses_and_branches_count_from_its_own_start(build, read):
    symbol = "$calls$_Z5apartf"
    listing = read(build("-lineinfo"), symbol).instructions[symbol]
    assert (listing[0].pc, listing[0].line) == (0, 8)
    targets = {int(each.text.split()[-1], 16) for each in listing if "BRA" in each.text}
    assert targets
    assert targets <= {each.pc for each in listing}


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_lines_and_call_sites_agree_with_nvdisasm(build, nvdisasm, tmp_path, arch):
    image = build("-lineinfo", arch=arch)
    (path := tmp_path / "module.cubin").write_bytes(image)
    cubin = Cubin(image)
    for function in cubin.functions(["inlines", "calls"]).values():
        table = LineTable(cubin, [function.section])
        command = [nvdisasm, "-c", "-gi", "-fun", str(function.symbol_index), path]
        listing = subprocess.check_output(command, text=True)
        rows = re.findall(r"((?:\s*//## File.*\n)+)\s*/\*(\w+)\*/", listing)
        assert rows
        for comments, address in rows:
            place = table.at(function.section, int(address, 16))
            ours = [(each.file.path, str(each.line)) for each in place.outwards()]
            assert ours == re.findall(r'File "(.*?)", line (\d+)', comments)


def test_lines_work_without_nvdisasm(build, read, monkeypatch):
    image = build("-lineinfo")
    lines = {each.pc: each.line for each in read(image, "inlines").instructions["inlines"]}
    monkeypatch.setattr(sass, "find_nvdisasm", lambda: None)
    code = read(image, "inlines", pcs=list(lines))
    assert {each.pc: each.line for each in code.instructions["inlines"]} == lines
    assert "nvidia-cuda-nvdisasm" in code.notes[0]


@pytest.mark.parametrize(
    ("script", "expected"),
    [("exec sleep 60", "took over"), ("echo too old >&2; exit 1", "too old")],
)
def test_a_failing_nvdisasm_leaves_the_lines(build, read, monkeypatch, tmp_path, script, expected):
    (program := tmp_path / "nvdisasm").write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o700)
    monkeypatch.setattr(sass, "find_nvdisasm", lambda: str(program))
    monkeypatch.setattr(sass, "_TIME_LIMIT_S", 1)
    code = read(build("-lineinfo"), "inlines")
    assert expected in code.notes[0]
    assert code.instructions["inlines"][0].line == 5


def test_an_edited_file_is_not_shown_against_old_line_numbers(read, tmp_path):
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc:
        pytest.skip("needs nvcc, as NVRTC records no file sizes")
    (file := tmp_path / "kernels.cu").write_text(RAW)
    subprocess.run([nvcc, "-cubin", "-arch=sm_90", "-lineinfo", file], cwd=tmp_path, check=True)
    image = (tmp_path / "kernels.cubin").read_bytes()
    assert source_of(read(image, "scale"), "scale", "FMUL") == {("kernels.cu", "p[0] *= 3;")}
    file.write_text("// A new first line.\n" + RAW)
    code = read(image, "scale")
    assert not code.files
    assert "has changed" in code.notes[0]


@pytest.mark.parametrize("name", ["/dev/zero", "/gone/kernels.cu"])
def test_only_regular_files_are_read(nvrtc, read, name):
    code = read(nvrtc(f'#line 1 "{name}"{RAW}', "kernels.cu", "-lineinfo"), "scale")
    assert not code.files
    assert "only its line numbers" in code.notes[0]


def test_a_cell_is_found_though_the_compiler_puts_a_folder_before_it(nvrtc, read, bare_notebook):
    name = bare_notebook.run("import sys\npass\npass\nsys._getframe().f_code.co_filename")
    code = read(nvrtc(RAW, f"/folder/{name}", "-lineinfo"), "scale")
    assert source_of(code, "scale", "STG") == {("In[1]", "sys._getframe().f_code.co_filename")}


@pytest.mark.parametrize("name", [CUPY_FILE, ""])
def test_cupy_source_comes_from_the_matching_live_kernel(nvrtc, read, raw_kernel, name):
    _live = [
        raw_kernel(RAW, ("-lineinfo",)),
        raw_kernel(RAW.replace("3", "4")),
        raw_kernel("\n" * 5 + RAW, ("-lineinfo",)),
    ]
    code = read(nvrtc(RAW, name, "-lineinfo"), "scale")
    assert source_of(code, "scale", "FMUL") == {("scale.cu", "p[0] *= 3;")}


def test_a_binary_is_read_without_the_last_byte_which_cupy_drops(build, read):
    image = build("-lineinfo")
    assert read(image[:-1], "inlines") == read(image, "inlines")


def test_cupy_source_is_not_guessed_between_two_candidates(nvrtc, read, raw_kernel):
    _live = [raw_kernel(text, ("-lineinfo",)) for text in (RAW, RAW.replace("3", "4"))]
    code = read(nvrtc(RAW, CUPY_FILE, "-lineinfo"), "scale")
    assert not code.files
    assert "Several" in code.notes[0]


@pytest.mark.parametrize(
    ("symbol", "advice"),
    [
        ("scale", 'options=("-lineinfo",)'),
        ("_ZN8__main__5scaleB2v1B4cw51E5ArrayIfE", "lineinfo=True"),
        ("triton_poi_fused_0", "TRITON_DISABLE_LINE_INFO"),
        ("_ZN2at6native5scaleEPf", "ship without line"),
        ("extension", "extra_cuda_cflags"),
    ],
)
def test_without_lines_the_note_names_the_switch(nvrtc, read, raw_kernel, symbol, advice):
    _live = raw_kernel(RAW)
    code = read(nvrtc(RAW.replace("scale", symbol), "kernels.cu"), symbol)
    assert all(each.text and not each.line for each in code.instructions[symbol])
    assert advice in code.notes[0]


def test_triton_library_calls_go_to_the_cell_that_made_them(
    read, bare_notebook, monkeypatch, tmp_path
):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    pytest.importorskip("triton.language")
    triton = pytest.importorskip("triton")
    bare_notebook.run("""
        import triton, triton.language as tl
        @triton.jit
        def squash(x):
            return tl.sigmoid(x)
    """)
    bare_notebook.run("""
        @triton.jit
        def total(p):
            x = squash(tl.load(p + tl.arange(0, 1024)))
            tl.store(p, tl.sum(x))
    """)
    source = triton.compiler.ASTSource(bare_notebook["total"], {"p": "*fp32"})
    kernel = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
    code = read(kernel.asm["cubin"], "total")
    assert source_of(code, "total", "MUFU") == {("In[1]", "return tl.sigmoid(x)")}
    assert source_of(code, "total", "SHFL") == {("In[2]", "tl.store(p, tl.sum(x))")}


def test_a_missing_binary_or_symbol_gives_a_note(build, read, tmp_path):
    for code in read_cubin(tmp_path / "absent", {"other": [0]}), read(build(), "other"):
        assert code.notes
        assert [each.pc for each in code.instructions["other"]] == [0]


def test_a_damaged_binary_keeps_the_sampled_addresses(build, read, monkeypatch):
    monkeypatch.setattr(sass, "find_nvdisasm", lambda: None)
    image = build("-lineinfo")
    table = Cubin(image).section(".debug_line")
    start = image.index(table)
    offsets = st.integers(start, start + len(table)) | st.integers(0, len(image) - 1)

    @given(st.dictionaries(offsets, st.integers(0, 255)), st.none() | offsets)
    def check(changes, length):
        damaged = bytes(changes.get(offset, byte) for offset, byte in enumerate(image))
        code = read(damaged[:length], "inlines", pcs=[0, 64])
        assert [each.pc for each in code.instructions["inlines"]] == [0, 64]

    check()
