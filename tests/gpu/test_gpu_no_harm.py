"""Programs end, with the results and the reports that they give unprofiled."""

import json
import os
import subprocess
import sys
import threading
import time
from importlib.util import find_spec

import jax_trace
import numpy as np
import pytest
from library_uses import USES
from paths import IMPORTABLE

import gpuprof_nb as gp

# The thread method ends a process that hangs inside a driver.
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.own_process,
    pytest.mark.timeout(150, method="thread"),
]

NUTS = """
import jax, jax.numpy as jnp, numpy as np, numpyro, numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
rng, n = np.random.default_rng(0), 20_000
data = jnp.asarray(rng.normal(size=(n, 20))), rng.integers(8, size=n), rng.random(n) < 0.5
def model(x, groups, y):
    a = numpyro.sample("a", dist.Normal(0, 1).expand([8]))
    b = numpyro.sample("b", dist.Normal(0, 1).expand([20]))
    numpyro.sample("y", dist.Bernoulli(logits=a[groups] + x @ b), obs=y)
mcmc = MCMC(NUTS(model), num_warmup=50, num_samples=50, num_chains=4, chain_method="sequential")
def sample(times=1):
    for _ in range(times):
        mcmc.run(jax.random.key(0), *map(jnp.asarray, data))
    return np.asarray(mcmc.get_samples()["b"])
"""


def needs(module):
    if not find_spec(module.partition(".")[0]):
        pytest.skip(f"needs {module}")


def is_traced_or_says_why(profile):
    return len(profile.kernels) > 0 or any("lax.cond" in note for note in profile.notes)


@pytest.mark.parametrize("library", USES)
def test_a_librarys_ordinary_use_gives_what_it_does_unprofiled(notebook, library):
    needs(library)
    results = []
    for _ in ("cold", "warm"):
        profile = notebook.profile(USES[library])
        assert is_traced_or_says_why(profile)
        assert [note for note in profile.notes if "has no hook" in note] == []
        assert "in all" in profile.report()
        results.append(notebook["result"])
    notebook.run("%unload_ext gpuprof_nb")
    notebook.run(USES[library])
    for result in results:
        np.testing.assert_allclose(result, notebook["result"], rtol=1e-3, atol=1e-4)


@pytest.mark.alone
@pytest.mark.timeout(280, method="thread")
def test_nuts_ends_from_cold_five_times_over_and_at_ten_times_the_length(notebook):
    needs("numpyro")
    notebook.run(NUTS)
    for times in (1, 1, 1, 1, 1, 10):
        profile = notebook.profile(f"drawn = sample({times})")
        print(f"{(profile.end_ns - profile.start_ns) / 1e9:.1f} s, {len(profile.kernels)} kernels")
        assert is_traced_or_says_why(profile)
        # Its sums are atomic, so no two runs draw alike. The data have no trend.
        assert np.abs(notebook["drawn"].mean(0)).max() < 0.1


def test_sessions_that_end_under_running_graphs_leave_them_running(torch):
    x, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(50):
            x.copy_(x + 1)
    stop, replays, kernels = threading.Event(), [], []

    def replay():
        while not stop.wait(0.0005 if len(replays) % 50 else 0.03):
            replays.append(graph.replay())

    (thread := threading.Thread(target=replay)).start()
    for _ in range(20):
        with gp.Session() as session:
            time.sleep(0.05)
        starts = session.profile.kernels["start_ns"]
        kernels.append((len(starts), np.count_nonzero(abs(starts - time.monotonic_ns()) > 60e9)))
    stop.set()
    thread.join()
    assert x[0].item() == 50 * len(replays)
    # CUPTI stays attached throughout, and each session must still get records with true times.
    assert all(count and not mistimed for count, mistimed in kernels), kernels


def test_jax_profiler_reports_the_same_with_the_extension():
    needs("jax")
    environment = os.environ | {"PYTHONPATH": f"{IMPORTABLE}:{os.environ.get('PYTHONPATH', '')}"}
    runs = [
        subprocess.Popen(
            [sys.executable, jax_trace.__file__, when], stdout=subprocess.PIPE, env=environment
        )
        for when in ("never", "early", "cold")
    ]
    plain, *loaded = (json.loads(run.communicate()[0].splitlines()[-1]) for run in runs)
    assert any("alone" in (scope or "") for _, scope, _, _ in plain["first"])
    for found in loaded:
        assert found["first"] == found["in a session"] == found["last"] == plain["first"]
        assert (sorted(found["scopes"]), found["notes"]) == (["first", "second"], [])


@pytest.mark.alone
def test_thirty_million_graph_kernels_stream_with_valid_times_and_level_memory(torch, tmp_path):
    x, graph, free = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for _ in range(1000):
            x.add_(1)
    began = time.monotonic()
    with gp.Session(save=tmp_path / "long.gpuprof", flush_every=1) as session:
        for replay in range(30_000):
            graph.replay()
            if replay % 1000 == 999:
                free.append(torch.cuda.mem_get_info()[0])
    print(f"{time.monotonic() - began:.0f} s, {(free[0] - min(free)) / 1e6:.1f} MB grown")
    kernels = session.profile.kernels
    times = kernels["end_ns"] - kernels["start_ns"]
    assert (len(kernels), session.profile.dropped) == (30_000_000, 0)
    assert 0 < times.min() <= np.median(times[-1_000_000:]) < 1.5 * np.median(times[:1_000_000])
    assert session.profile.start_ns < kernels["start_ns"].min()
    assert kernels["end_ns"].max() <= session.profile.end_ns
    assert free[0] - min(free) < 8e6
