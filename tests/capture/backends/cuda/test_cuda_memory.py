"""Plain allocations and faults through the stand-in driver, with pools above it."""

import ctypes
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from paths import SUPPORT
from stand_in_processes import built, variable

from gpuprof_nb._analysis.memory import Memory

pytestmark = pytest.mark.own_process
MIB = 2**20
ASSERT, ILLEGAL_ADDRESS = 710, 700
ASYNC = pytest.mark.own_process(PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")


@pytest.fixture
def notebook(driver, notebook):
    def allocate(size):
        address = ctypes.c_uint64()
        assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
        return address

    notebook["driver"], notebook["allocate"] = driver, allocate
    return notebook


def blocks(profile):
    rows = profile.allocations.rows()
    return [(row["line"], row["allocator"], row["bytes"], row["end_ns"] is None) for row in rows]


def test_plain_allocations_have_their_lines_and_ends(notebook):
    notebook.run("old = allocate(7)")
    cell = "a = allocate(1000)\ndriver.cuMemFree_v2(old)\nb = allocate(50)\ndriver.cuMemFree_v2(a);"
    profile = notebook.profile(cell, "--memory")
    assert blocks(profile) == [(2, "CUDA", 1000, False), (4, "CUDA", 50, True)]
    assert "Memory: 50 B in use · peak 1.05 kB" in profile.report()
    assert blocks(notebook.profile(cell)) == []


class Cupy(SimpleNamespace):
    """Calls hooks as cupy/cuda/memory.pyx does, for a pool of one segment."""

    def __init__(self, allocate):
        self.hooks, self.segment, self.used, self.allocate = {}, None, 0, allocate
        hooks = SimpleNamespace(get_memory_hooks=lambda: self.hooks)
        self.cuda = SimpleNamespace(memory_hook=hooks, Device=lambda _: memoryview(b""))
        self._core = SimpleNamespace(core=SimpleNamespace(_ndarray_base=type("ndarray", (), {})))
        self.cuda.MemoryPointer = type("MemoryPointer", (), {})

    def get_default_memory_pool(self):
        total = lambda: MIB if self.segment else 0  # noqa: E731
        return SimpleNamespace(used_bytes=lambda: self.used, total_bytes=total)

    def call(self, name, **keywords):
        for hook in self.hooks.values():
            getattr(hook, name)(device_id=0, **keywords)

    def empty(self, size):
        self.call("malloc_preprocess", size=size, mem_size=size)
        self.segment = self.segment or self.allocate(MIB).value
        address, self.used = self.segment + self.used, self.used + size
        self.call("malloc_postprocess", size=size, mem_size=size, mem_ptr=address, pmem_id=1)
        return address

    def free(self, address, size):
        self.used -= size
        self.call("free_postprocess", mem_size=size, mem_ptr=address, pmem_id=1)


def test_a_pools_segment_is_not_counted_beside_its_blocks(notebook, monkeypatch):
    notebook["cupy"] = cupy = Cupy(notebook["allocate"])
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    cell = "a = cupy.empty(512)\nb = cupy.empty(1024)\ncupy.free(b, 1024)\nplain = allocate(99)"
    profile = notebook.profile(cell, "--memory")
    assert blocks(profile) == [
        (2, "CuPy", 512, True),
        (3, "CuPy", 1024, False),
        (5, "CUDA", 99, True),
    ]
    [device] = Memory(profile).devices
    assert (device.peak, device.reserved.max(), cupy.hooks) == (1536, MIB + 99, {})
    assert profile.call_tree()["function"][profile.allocations["stack"][0]].endswith("call")


FORWARD = """
def embedding(): driver.launch(b"index")
def linear(): driver.launch(b"matmul")
"""


def fail_with(notebook, error):
    notebook["fault"] = variable(notebook["driver"], "fault")
    notebook.run(FORWARD)
    return f"fault.value = {error}"


@pytest.mark.parametrize("wait", ["driver.cuCtxSynchronize();", ""])
def test_an_assert_names_the_launches_since_the_last_wait_with_the_checking_ones_first(
    notebook, wait
):
    cell = f"""
        driver.launch(b"earlier"); driver.cuCtxSynchronize()
        for _ in range(3): linear()
        driver.launch(b"a")
        driver.launch(b"b")
        rows = [0]; driver.launch(b"gather"); rows[rows[0]]
        {fail_with(notebook, ASSERT)}
        {wait}
    """
    [finding] = notebook.profile(cell).findings()
    assert (finding.kind, finding.line) == ("device_fault", 6)
    assert finding.evidence.startswith("The device stopped with a device-side assert.")
    assert "one of the 6 launches" in finding.evidence
    assert "earlier" not in finding.evidence
    later = notebook.profile("driver.cuCtxSynchronize();")
    assert "The device failed" in later.report()
    assert "an earlier one caused it" in later.findings()[0].evidence


def test_an_illegal_address_names_them_in_order(notebook):
    cell = f"linear()\nembedding()\n{fail_with(notebook, ILLEGAL_ADDRESS)}"
    [finding] = notebook.profile(cell).findings()
    assert (finding.line, "illegal memory access" in finding.evidence) == (2, True)


@pytest.fixture
def pytorch(notebook, driver, tmp_path_factory, cuda_headers):
    """PyTorch's real caching allocator, on a stand-in device of 1 GiB."""
    spec = find_spec("torch")
    if not spec or not Path(spec.origin).with_name("lib").joinpath("libc10_cuda.so").exists():
        pytest.skip("needs a CUDA build of PyTorch")
    sources = {"libruntime.so": SUPPORT / "stand_ins/cuda_runtime.cpp"}
    runtime = built(tmp_path_factory, sources, f"-I{cuda_headers}") / "libruntime.so"
    for library in (driver._name, str(runtime)):
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    notebook.run("""
        import gc, random, torch
        def make(mib):
            tensor = torch.empty(int(mib * 2**20), dtype=torch.uint8, device="cuda")
            driver.launch(b"fill")
            return tensor
        weights = make(100)
    """)
    return notebook


def test_the_peak_is_pytorchs_and_the_users_history_is_untouched(pytorch):
    cuda = pytorch["torch"].cuda
    cuda.memory._record_memory_history(context=None)
    cell = """
        sizes, live = random.Random(0), {}
        for step in range(300):
            live[sizes.randrange(12)] = make(sizes.uniform(0.001, 3) ** 3)
    """
    profile = pytorch.profile(cell, "--memory")
    [device] = Memory(profile).devices
    assert (device.peak, device.reserved.max()) == (
        cuda.max_memory_allocated(),
        cuda.max_memory_reserved(),
    )
    [line] = profile.memory().rows()
    assert line["at_peak_bytes"] == device.peak - 100 * MIB
    assert line["kept_bytes"] == cuda.memory_allocated() - 100 * MIB
    assert (set(profile.allocations["allocator"]), line["blocks"]) == ({"PyTorch"}, 300)
    pytorch.run("make(1);")
    actions = [each["action"] for each in cuda.memory._snapshot()["device_traces"][0]]
    assert actions.count("alloc") == 301


def failure(notebook, cell, flags=""):
    result = notebook.attempt(f"%%gpuprofile -o failed --quiet {flags}\n{cell}")
    assert isinstance(result.error_in_exec, notebook["torch"].OutOfMemoryError)
    [finding] = notebook["failed"].findings()
    return finding


@pytest.mark.parametrize("flags", ["", "--memory"])
def test_a_leak_is_named_as_growth(pytorch, flags):
    finding = failure(pytorch, "kept = []\nwhile True:\n    kept.append(make(20))", flags)
    assert (finding.cause, finding.line) == ("growth", 4)
    assert "A request for 21 MB in make" in finding.evidence
    assert "The largest holders: kept (965 MB of tensors)" in finding.evidence


@ASYNC
def test_the_async_allocators_blocks_are_pytorchs_and_count_once(pytorch):
    cuda = pytorch["torch"].cuda
    assert cuda.get_allocator_backend() == "cudaMallocAsync"
    profile = pytorch.profile("a = make(3)\ndel weights\nb = make(200)\ndel b", "--memory")
    assert blocks(profile) == [(2, "PyTorch", 3 * MIB, True), (4, "PyTorch", 200 * MIB, False)]
    assert Memory(profile).devices[0].peak == cuda.max_memory_allocated() == 203 * MIB
    assert "Memory: 3.15 MB in use" in profile.report()
    assert blocks(pytorch.profile("make(1);")) == []


@ASYNC
def test_what_the_async_allocator_gives_a_capture_has_a_note(pytorch):
    variable(ctypes.CDLL(None), "capture_status").value = 1
    profile = pytorch.profile("a = make(3)", "--memory")
    assert "PyTorch" not in profile.allocations["allocator"]
    assert "while a CUDA graph is captured" in profile.report()


@ASYNC
@pytest.mark.parametrize("flags", ["", "--memory"])
def test_the_async_allocators_error_is_explained(pytorch, flags):
    finding = failure(pytorch, "kept = []\nwhile True:\n    kept.append(make(20))", flags)
    assert (finding.cause, finding.line) == ("growth", 4)
    assert "A request for 21 MB in make" in finding.evidence
    assert "with 1.07 GB in use of the device's 1.07 GB" in finding.evidence


def test_a_librarys_error_gets_the_figures_of_the_pools_and_the_device(pytorch):
    cell = "make(500)\nallocate(400 * 2**20)\nraise RuntimeError('CUBLAS_STATUS_ALLOC_FAILED')"
    pytorch.attempt(f"%%gpuprofile -o failed\n{cell}")
    [finding], [row] = pytorch["failed"].findings(), pytorch["failed"].failed_allocations.rows()
    assert (finding.kind, finding.line, row["allocator"]) == ("out_of_memory", 4, "cuBLAS")
    sizes = [row[name] // MIB for name in ("used", "reserved", "free", "capacity")]
    assert (sizes, row["requested"]) == ([100, 600, 24, 1024], None)
    assert "Other processes and libraries have 419 MB" in finding.evidence
    assert finding.title == "Empty the cache first"
    assert ("by cuBLAS" in finding.evidence, "empty_cache" in finding.advice) == (True, True)


def test_a_fragmenting_loop_is_named_as_that(pytorch):
    cell = "kept = [make(90) for _ in range(9)]\nkept = None\n"
    finding = failure(pytorch, cell + "kept = [make(46) for _ in range(9)]\nmake(200)")
    assert (finding.cause, finding.line) == ("fragmentation", 5)
    assert "expandable_segments" in finding.advice


@pytest.mark.parametrize(
    ("earlier", "holder"),
    [
        ("def f():\n    x = make(600)\n    1 / 0\nf()", "the last error's traceback"),
        ("iter([make(600)])", "Out["),  # The stand-in device has no values to print.
    ],
)
def test_what_an_earlier_cell_left_is_named_first_and_frees_what_was_promised(
    pytorch, earlier, holder
):
    pytorch.attempt(earlier)
    finding = failure(pytorch, "make(600)")
    assert finding.title == "Free what an earlier cell left"
    assert f"The largest holders: {holder}" in finding.evidence
    row, cuda = pytorch["failed"].holders.rows()[0], pytorch["torch"].cuda
    assert row["to_free"] in finding.advice
    pytorch.attempt(row["to_free"] if holder == "Out[" else "1/0")
    pytorch.run("gc.collect();")
    assert (row["freed_bytes"], cuda.memory_allocated()) == (600 * MIB, 100 * MIB)


def test_retries_are_reported_with_no_flag_and_no_statistic_is_reset(pytorch):
    profile, cuda = pytorch.profile("for n in range(100, 700, 20): make(n);"), pytorch["torch"].cuda
    retries = cuda.memory_stats()["num_alloc_retries"]
    assert f"peak 818 MB · {retries} allocator retries" in profile.report().replace(
        " · 818 MB reserved", ""
    )
    assert (profile.findings()[0].kind, cuda.max_memory_allocated()) == ("fragmentation", 780 * MIB)
    assert "peak" not in re.search("(?m)^Memory.*", pytorch.profile("make(1);").report())[0]
    rows = {row["name"]: row["bytes"] for row in pytorch.run("%gpumemory").rows()}
    assert rows == {"weights": 100 * MIB, "PyTorch's cache": cuda.memory_reserved() - 100 * MIB}
