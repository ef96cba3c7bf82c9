"""Kernels with one planted cause each, and their fixed twins, in CUDA C and in Triton."""

import re
from dataclasses import dataclass

from paths import DATA

import gpuprof_nb as gp

PREFIX = """extern "C" __global__ void planted(float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, n = gridDim.x * blockDim.x;
"""
CHAIN = "for (int k = 0; k < {}; ++k) v = v * v + 0.1f;"
VALUES = 1 << 26


@dataclass(frozen=True)
class Cuda:
    """`FIXED` is 0 in the slow kernel and 1 in its twin. Pairs are likewise."""

    kind: str
    body: str
    blocks: tuple[int, int] = (VALUES // 256,) * 2
    threads: tuple[int, int] = (256, 256)
    shared: tuple[int, int] = (0, 0)

    def source(self, fixed):
        return f"#define FIXED {fixed}\n{PREFIX}{self.body}\n}}"

    def cell(self, fixed):
        return (
            f"kernel = cupy.RawKernel({self.source(fixed)!r}, 'planted')\n"
            "kernel.max_dynamic_shared_size_bytes = 100_000\n"
            f"run = lambda: kernel(({self.blocks[fixed]},), ({self.threads[fixed]},), "
            f"(x.data_ptr(), y.data_ptr()), shared_mem={self.shared[fixed]})"
        )


@dataclass(frozen=True)
class Triton:
    kind: str
    body: str
    warps: tuple[int, int] = (8, 8)
    size: int = 8192

    def cell(self, fixed):
        return (
            "@triton.jit\ndef planted(x, y, FIXED: tl.constexpr, N: tl.constexpr):\n"
            "    row, places = tl.program_id(0), tl.arange(0, N)\n"
            + "".join(f"    {line}\n" for line in self.body.splitlines())
            + f"run = lambda: planted[({VALUES // self.size},)]"
            f"(x, y, {fixed}, {self.size}, num_warps={self.warps[fixed]})"
        )


SET_UP = f"""
import cupy, torch, triton, triton.language as tl
x, y = torch.rand({VALUES}, device="cuda") / 10, torch.zeros({VALUES}, device="cuda")
"""
_TRANSPOSED = "(FIXED ? i : i % 8192 * 8192 + i / 8192)"
SLOW_KERNELS = {
    "strided loads": Cuda("uncoalesced_access", f"y[i] = x[{_TRANSPOSED}];"),
    "strided stores": Cuda("uncoalesced_access", f"y[{_TRANSPOSED}] = x[i];"),
    "an unpadded tile": Cuda(
        "bank_conflicts",
        """__shared__ float tile[256][32 + FIXED];
        for (int k = 0; k < 32; ++k) tile[threadIdx.x][k] = x[i] + k;
        __syncthreads();
        float v = 0;
        for (int k = 0; k < 32; ++k) v += tile[threadIdx.x ^ 1][k];
        y[i] = v;""",
    ),
    "an indexed array": Cuda(
        "local_memory",
        """float own[64], v = x[i];
        for (int k = 0; k < 64; ++k) own[k] = v * k;
        for (int k = 0; k < 64; ++k) v += own[FIXED ? k : (k + blockIdx.x) % 64];
        y[i] = v;""",
    ),
    "a double literal": Cuda(
        "fp64_arithmetic",
        """float v = x[i];
        for (int k = 0; k < 8; ++k) v = FIXED ? expf(v * -0.3f) : (float)exp(v * -0.3);
        y[i] = v;""",
    ),
    "a branch by lane": Cuda(
        "divergence",
        f"""float v = x[i];
        if ((FIXED ? i / 32 : i) % 4 == 0) {CHAIN.format(1024)}
        y[i] = v;""",
    ),
    "a few counters": Cuda(
        "atomic_contention",
        """float v = x[i];
        if (FIXED) for (int k = 16; k; k /= 2) v += __shfl_down_sync(~0u, v, k);
        if (!FIXED || i % 32 == 0) atomicAdd(y + blockIdx.x % 128 * 1056, v);""",
    ),
    "a block too many": Cuda(
        "partial_wave",
        f"for (int j = i; j < {VALUES}; j += n) {{ float v = x[j];"
        f" {CHAIN.format(256)} y[j] = v; }}",
        blocks=(2 * 132 + 4, 2 * 132),
        threads=(1024, 1024),
    ),
    "unused shared memory": Cuda("low_occupancy", "y[i] = x[i];", shared=(100_000, 40_000)),
    "Triton, by columns": Triton(
        "uncoalesced_access",
        "at = row * N + places if FIXED else places * N + row\ntl.store(y + at, tl.load(x + at))",
    ),
    "Triton, too few warps": Triton(
        "local_memory",
        "v = tl.load(x + row * N + places)\ntl.store(y + row * N + places, v / tl.sum(v))",
        warps=(1, 16),
        size=16384,
    ),
}


def profiles(notebook, kernel):
    """Of the slow kernel and of its twin, in a notebook that has run SET_UP."""
    for fixed in (0, 1):
        notebook.run(f"{kernel.cell(fixed)}\nrun();")
        yield notebook.profile("run();", "--counters")


def files_of(name):
    """The names of their recordings in tests/data/kernels, which the GPU's test makes."""
    stem = re.sub(r"\W+", "-", name.lower())
    return f"{stem}-slow.gpuprof", f"{stem}-twin.gpuprof"


def recorded(name):
    """The slow kernel and its twin, on an H100."""
    return [gp.load(DATA / "kernels" / file) for file in files_of(name)]
