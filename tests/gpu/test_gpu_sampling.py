import itertools
import shutil
import subprocess

import pytest
from shell import faults

import gpuprof_nb as gp

# A GPU's sampling hardware serves one process at a time.
pytestmark = [pytest.mark.gpu, pytest.mark.alone]

CUDA_C = """\
extern "C" __global__ void planted(float* values) {
  float x = values[threadIdx.x];
  for (int i = 0; i < 20000; ++i) {
    x = sinf(x) + expf(-x * x) + sqrtf(x + 3);  // hot
  }
  values[threadIdx.x] = x;
}
extern "C" __global__ void chase(const int* next, int* out) {
  int place = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = 0; i < 2000; ++i) place = next[place];
  out[0] = place;
}
extern "C" __global__ void uneven(float* values) {
  float x = values[threadIdx.x];
  for (int i = 0; threadIdx.x < 32 && i < 500000; ++i) x = x * 0.5f + 1;
  __syncthreads();
  values[threadIdx.x] = x + values[0];
}
"""


@pytest.fixture
def cuda_c(late_notebook):
    """A shell in which the kernels above were compiled, loaded and run in an earlier cell."""
    late_notebook["cupy"], late_notebook["source"] = pytest.importorskip("cupy"), CUDA_C
    late_notebook.run("""
        module = cupy.RawModule(code=source, options=("-lineinfo",))
        values = cupy.asarray(x)
        def planted(): module.get_function("planted")((264,), (256,), (values,))
        planted()
    """)
    return late_notebook


def hottest(profile):
    print(profile)
    return profile.hot_lines()["source"][0]


def top_reason(profile):
    return profile.samples.to_pandas().groupby("reason")["count"].sum().idxmax()


def test_a_planted_line_comes_first_in_cupy(cuda_c):
    profile = cuda_c.profile("planted()", "--pc")
    assert hottest(profile).endswith("sqrtf(x + 3);")
    assert (len(profile.kernels), faults(profile.notes)) == (1, [])
    assert any("MUFU" in text for text in profile.instructions["text"])


def test_a_planted_line_comes_first_in_a_library_built_by_nvcc(late_notebook, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    source, library = tmp_path / "planted.cu", tmp_path / "planted.so"
    source.write_text(CUDA_C + 'extern "C" void run(float* v) { planted<<<264, 256>>>(v); }')
    flags = ["-lineinfo", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
    subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    late_notebook.run(f"import ctypes; run = ctypes.CDLL({str(library)!r}).run")
    launch = "run(ctypes.c_void_p(x.data_ptr()))"
    late_notebook.run(launch)
    assert hottest(late_notebook.profile(launch, "--pc")).endswith("sqrtf(x + 3);")


@pytest.mark.own_process
def test_planted_lines_in_triton_and_numba_loaded_before_the_extension(
    bare_notebook, torch, numba_cuda
):
    bare_notebook.run("""
        import math, torch, triton, triton.language as tl
        from numba import cuda

        @triton.jit
        def in_triton(values):
            places = values + tl.arange(0, 256)
            x = tl.load(places)
            for _ in range(20000):
                x = tl.sin(x) + tl.exp(-x * x)  # hot
            tl.store(places, x)

        @cuda.jit(lineinfo=True)
        def in_numba(values):
            x = values[cuda.threadIdx.x]
            for _ in range(20000):
                x = math.sin(x) + math.exp(-x * x)  # hot
            values[cuda.threadIdx.x] = x

        x = torch.zeros(256, device="cuda")
        launches = [lambda: in_triton[(264,)](x), lambda: in_numba[264, 256](x)]
        for launch in launches: launch()
    """)
    bare_notebook.run("%load_ext gpuprof_nb")
    for index in (0, 1):
        profile = bare_notebook.profile(f"launches[{index}]()", "--pc")
        assert hottest(profile).endswith("exp(-x * x)")
        assert profile.hot_lines()["file"][0].startswith("In[")


def test_stall_reasons_name_the_planted_cause(cuda_c):
    cuda_c.run("links = cupy.asarray(torch.randperm(1 << 26, device='cuda').int())")
    chase = "module.get_function('chase')((132,), (64,), (links, cupy.asarray(x)))"
    assert top_reason(cuda_c.profile(chase, "--pc")) == "long_scoreboard"
    uneven = "module.get_function('uneven')((132,), (512,), (values,))"
    assert top_reason(cuda_c.profile(uneven, "--pc")) == "barrier"


def test_a_kernel_without_line_information_has_instructions_and_the_fix(cuda_c):
    cuda_c.run("plain = cupy.RawKernel(source, 'planted')")
    profile = cuda_c.profile("plain((264,), (256,), (values,))", "--pc")
    assert set(profile.samples["line"]) == {0}
    code, hottest_pc = (
        profile.instructions,
        profile.samples["pc"][profile.samples["count"].argmax()],
    )
    assert code["text"][code["pc"] == hottest_pc][0].split()[0] in profile.report()
    assert "lineinfo" in " ".join(faults(profile.notes))


def test_modes_follow_one_another_in_any_order(cuda_c):
    for flags in itertools.chain(*itertools.permutations(("", "--counters warps", "--pc"))):
        profile = cuda_c.profile("planted()", flags)
        assert (len(profile.kernels), profile.dropped) == (1, 0)
        assert (len(profile.counters) > 0) == ("counters" in flags)
        assert (len(profile.samples) > 0) == ("pc" in flags)


def test_overlapping_sessions_share_the_samples_of_their_own_windows(cuda_c):
    def total(session):
        return session.profile.samples["count"].sum()

    with gp.Session(pc=True) as outer:
        cuda_c["planted"]()
        with gp.Session(pc=True) as inner:
            cuda_c["planted"]()
        cuda_c["planted"]()
        outer.pause("pc")
        cuda_c["planted"]()
    assert total(outer) / total(inner) == pytest.approx(3, rel=0.1)
    assert len(outer.profile.kernels) == 4


def test_the_device_reports_its_intervals_and_refuses_others(late_notebook):
    (method,) = gp.devices()[0].sampling
    assert (method.unit, method.shortest, method.longest) == ("cycles", 32, 2**31)
    with pytest.raises(gp.ProfilerError, match="from 32 to 2,147,483,648 cycles"):
        gp.Session(backend="cuda", pc=16).start()


def test_sampling_inside_a_tracing_session_still_finds_the_source(cuda_c):
    with gp.Session():
        cuda_c["planted"]()
        with gp.Session(pc=True) as inner:
            cuda_c["planted"]()
    assert hottest(inner.profile).endswith("sqrtf(x + 3);")


@pytest.mark.parametrize("wait", ["", "; torch.cuda.synchronize()"])
def test_timers_switch_the_sampler_while_the_cell_keeps_launching(cuda_c, wait):
    cuda_c.run("import time\nuntil = time.monotonic() + 2.5\nx = torch.zeros(1 << 24).cuda()")
    body = f"while time.monotonic() < until: x.add_(1){wait}"
    profile = cuda_c.profile(body, "--pc --delay 20ms --duration 1.5s")
    assert len(profile.kernels) > 100
    assert (len(profile.samples) > 0, profile.dropped) == (True, 0)


@pytest.mark.own_process
def test_samples_come_back_once_the_graph_that_kept_cupti_attached_is_traced(cuda_c):
    cuda_c.run("with torch.cuda.graph(graph := torch.cuda.CUDAGraph()): x.add_(1)\nimport time")
    body = "for _ in range(300): graph.replay(); time.sleep(0.001)"
    body += "\nfor _ in range(999): graph.replay()"
    assert cuda_c.profile(body, "--duration 50ms").kernels["graph"].any()
    cuda_c.run("planted()")
    notes = cuda_c.profile("planted(); graph.replay()", "--pc").notes
    assert any("CUPTI stayed attached" in note for note in notes)
    cuda_c.run("planted()")
    profile = cuda_c.profile("planted()", "--pc")
    assert (hottest(profile).endswith("sqrtf(x + 3);"), faults(profile.notes)) == (True, [])


def test_a_kernel_that_ran_during_the_opening_pause_is_sampled_after_it(cuda_c):
    body = "planted()\ngp.resume()\nplanted()\ngp.pause()\nplanted()"
    profile = cuda_c.profile(body, "--pc --paused")
    assert hottest(profile).endswith("sqrtf(x + 3);")
    assert (len(profile.kernels), profile.dropped) == (1, 0)
