"""What recording OpenCL buffers costs, and how soon a million of them show. It needs no GPU."""

import time

import pyopencl as cl

import gpuprof_nb as gp
from gpuprof_nb._views.explorer.packing import packed
from gpuprof_nb._views.explorer.requests import Explorer
from gpuprof_nb._views.result import result_of
from gpuprof_nb._views.section import as_html, as_text

BLOCKS = 1_000_000


def allocate(context: cl.Context, count: int) -> float:
    """Microseconds for each."""
    began, live = time.perf_counter(), [None] * 100
    for index in range(count):
        live[index % 100] = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64 + index % 1000)
    return (time.perf_counter() - began) / count * 1e6


def least(context: cl.Context) -> float:
    return min(allocate(context, 20_000) for _ in range(15))


if __name__ == "__main__":
    context = cl.create_some_context(interactive=False)
    print(f"A buffer takes {least(context):.2f} µs before the collectors are loaded,")
    gp.devices()
    print(f"{least(context):.2f} µs after,")
    with gp.Session(memory=True):
        print(f"and {least(context):.2f} µs with --memory.")
    with gp.Session(memory=True) as session:
        allocate(context, BLOCKS)
        ended = time.perf_counter()
    sections, report = result_of(session.profile)
    as_html(sections), as_text(sections), [each.picture.png() for each in sections if each.picture]
    packed(Explorer(session.profile, report).opening())
    print(f"{len(session.profile.allocations):,} show in {time.perf_counter() - ended:.2f} s.")
