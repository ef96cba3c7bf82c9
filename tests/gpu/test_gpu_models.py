"""Each test leaves its profiles in its temporary folder, for a look at them afterwards."""

from collections import Counter

import pytest
from real_workloads import JAX_STEP
from shell import faults

import gpuprof_nb as gp
from gpuprof_nb._analysis.modules.times import ModelTimes

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]

TRANSFORMERS = {
    "bert": "BertForMaskedLM(BertConfig())",
    "llama": "LlamaForCausalLM(LlamaConfig(hidden_size=1024, intermediate_size=2816, "
    "num_hidden_layers=8, num_attention_heads=16))",
}
TRAINING = """
import torch
from transformers import BertConfig, BertForMaskedLM, LlamaConfig, LlamaForCausalLM
with torch.device("cuda"):
    model, batch = {}.train(), torch.randint(1000, 30000, (16, 512))
optimiser = torch.optim.AdamW(model.parameters())
def step():
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(batch, labels=batch).loss
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
step(); step()
"""
PEERS = """
from torch.utils.flop_counter import FlopCounterMode
with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
    step(); step(); step()
    torch.cuda.synchronize()
with FlopCounterMode(display=False) as counter:
    step()
"""
PLANTED = """
import torch
from torch import nn
class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(512)
        self.up, self.down = nn.Linear(512, width), nn.Linear(width, 512)
    def forward(self, x):
        hidden = self.up(self.norm(x)).relu()
        return x + self.down(hidden)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block(256) for _ in range(4))
        self.slow, self.head = nn.Linear(512, 8192), nn.Linear(512, 8)
    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        wide = self.slow(x)
        return self.head(wide[:, :512].tanh())
model, x = Net().cuda(), torch.randn(4096, 512, device="cuda")
def step(run):
    model.zero_grad()
    run(x).square().mean().backward()
"""
CAPTURE = """
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    step(model)
torch.cuda.synchronize()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    step(model)
"""
WAYS = {
    "eager": ("run = model", "step(run)"),
    "compiled": ("run = torch.compile(model, fullgraph=True)", "step(run)"),
    "reduce-overhead": ('run = torch.compile(model, mode="reduce-overhead")', "step(run)"),
    "captured": (CAPTURE, "graph.replay()"),
}
FLAX = f"""
import os
os.environ["XLA_FLAGS"] = "{{}}"
import flax.linen as nn, jax, jax.numpy as jnp, optax
class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = nn.relu(nn.Dense(256)(nn.LayerNorm()(x)))
        return x + nn.Dense(512)(hidden)
class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(3):
            x = Block()(x)
        wide = nn.Dense(16384, name="slow")(x)
        return nn.Dense(8)(jnp.tanh(wide.reshape(-1, 32, 512).max(1)))
net, adam, x = Net(), optax.adam(1e-4), jnp.ones((4096, 512))
params = jax.jit(net.init)(jax.random.key(0), x)
state = adam.init(params)
{JAX_STEP}"""
FLAX_LOOP = """for _ in range(3):
    params, state, loss = step(params, state, x)
loss.block_until_ready();"""


@pytest.fixture
def profiled(notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")

    def profile(cell, flags=""):
        made = notebook.profile(cell, flags)
        made.save(tmp_path / f"{len([*tmp_path.glob('*.gpuprof')])}.gpuprof")
        print(made)
        return made

    return profile


def by(table, key):
    return {row[key]: row for row in table.rows()}


def share_in_modules(profile):
    """Of forward and backward time."""
    rows = [row for row in profile.modules().rows() if row["path"] != "(optimiser)"]
    return sum(row["own_ns"] for row in rows if row["model"]) / sum(row["own_ns"] for row in rows)


@pytest.mark.alone
@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_training_step_is_explained_as_torchs_own_tools_count_it(
    notebook, profiled, name, tmp_path
):
    pytest.importorskip("transformers")
    notebook.run(TRAINING.format(TRANSFORMERS[name]))
    profile = profiled("step(); step(); step()", "--ops")
    plain = profiled("step(); step(); step()")
    notebook.run(PEERS)
    notebook["profiler"].export_chrome_trace(str(tmp_path / "trace.json.gz"))
    imported = gp.load(tmp_path / "trace.json.gz")

    theirs = {
        row.key: row.self_device_time_total * 1e3
        for row in notebook["profiler"].key_averages()
        if row.key.startswith("aten::") and row.self_device_time_total
    }
    ours = by(profile.operators(), "name")
    gaps = [abs(ours[key]["share"] - ns / sum(theirs.values())) for key, ns in theirs.items()]
    counted = Counter()
    for row in profile.operators(shapes=True).rows():
        counted[row["name"].replace("::", ".")] += row["flops"] or 0
    flops = {str(key): 3 * n for key, n in notebook["counter"].get_flop_counts()["Global"].items()}
    print("In modules:", share_in_modules(profile), "imported:", share_in_modules(imported))
    print("Largest gap in share:", max(gaps), "in all:", sum(gaps), +counted, flops)

    assert faults(profile.notes) == []
    assert min(share_in_modules(profile), share_in_modules(imported)) >= 0.95
    assert sum(gaps) < 0.03
    assert {key: counted[key] for key in flops} == flops
    assert profile.modules()["flops"][0] == imported.modules()["flops"][0] == counted.total()
    assert profile.modules()["share"].sum() == pytest.approx(1)
    paths = {path for path, _ in notebook["model"].named_modules()}
    own = {row["path"] for row in profile.modules().rows() if row["model"]}
    assert own - paths <= {"CrossEntropyLoss"}
    forward = [by(each.modules(), "path")[""]["forward_ns"] for each in (profile, plain)]
    assert forward[0] == pytest.approx(forward[1], rel=0.1)


@pytest.mark.parametrize("way", WAYS)
def test_a_slow_layers_line_comes_first_however_the_model_runs(notebook, profiled, way):
    notebook.run(PLANTED)
    set_up, cell = WAYS[way]
    notebook.run(set_up)
    notebook.run(f"for _ in range(4):\n    {cell}")
    profiles = [profiled(f"for _ in range(3):\n    {cell}", flags) for flags in ("", "--ops")]
    for profile in profiles:
        assert ModelTimes(profile).lines["source"][0] == "wide = self.slow(x)"
        assert profile.modules()["path"][:2].tolist() == ["", "slow"]
        assert set(profile.kernels["line"]) == {3}
        assert profile.kernels["graph"].any() == (way in ("captured", "reduce-overhead"))
        assert [note for note in faults(profile.notes) if "replays its kernels" not in note] == []
    slow = by(profiles[1].modules(), "path")["slow"]
    assert slow["backward_ns"] > slow["forward_ns"] > 0
    assert share_in_modules(profiles[1]) > 0.9


def test_a_capture_in_the_cell_is_seen_and_one_before_loading_gets_a_note(bare_notebook):
    bare_notebook.run(PLANTED + CAPTURE)
    bare_notebook.run("%load_ext gpuprof_nb")
    unseen = bare_notebook.profile("graph.replay()")
    assert ["capture was not seen" in note for note in faults(unseen.notes)] == [True]
    assert len(unseen.modules()) == 0
    seen = bare_notebook.profile(CAPTURE + "graph.replay()")
    replayed = bare_notebook.profile("graph.replay()")
    assert faults(seen.notes) == faults(replayed.notes) == []
    assert by(replayed.modules(), "path")["slow"]["backward_ns"] > 0


def test_a_graph_that_cupy_captured_has_its_lines(notebook, profiled):
    pytest.importorskip("cupy")
    notebook.run(
        """
        import cupy
        x, stream = cupy.ones(64), cupy.cuda.Stream(non_blocking=True)
        x += 1
        with stream:
            stream.begin_capture()
            x += 1
            graph = stream.end_capture()
        """
    )
    kernels = profiled("graph.launch()").kernels
    assert (kernels["line"].tolist(), kernels["inner_line"].tolist()) == ([2], [6])


def test_torchs_profiler_still_works_after_a_capture_was_watched(notebook):
    notebook.run(PLANTED + CAPTURE)
    notebook.run(
        """
        with torch.profiler.profile() as profiler:
            graph.replay()
            torch.cuda.synchronize()
        """
    )
    assert sum(row.self_device_time_total for row in notebook["profiler"].key_averages()) > 0


@pytest.mark.parametrize("flags", ["--xla_gpu_enable_command_buffer=", ""])
def test_a_slow_layers_line_comes_first_in_flax(notebook, profiled, flags):
    pytest.importorskip("flax")
    notebook.run(FLAX.format(flags))
    notebook.run(FLAX_LOOP)
    profile = profiled(FLAX_LOOP)
    again = profiled("x = x[:2048]\n" + FLAX_LOOP)
    assert profile.kernels["graph"].any() == (not flags)
    assert "step" in again.compilations["name"]
    for each in (profile, again):
        assert ModelTimes(each).lines["source"][0].startswith("wide = ")
        assert faults(each.notes) == []
        slow = by(each.modules(), "path")["Net/slow"]
        assert min(slow["forward_ns"], slow["backward_ns"]) > 0


def test_convolutions_have_the_flops_that_torch_counts(notebook, profiled):
    pytest.importorskip("torchvision")
    notebook.run(
        """
        import torch, torchvision
        from torch.utils.flop_counter import FlopCounterMode
        model, x = torchvision.models.resnet18().cuda(), torch.randn(32, 3, 224, 224).cuda()
        with FlopCounterMode(display=False) as counter:
            model(x).sum().backward()
        model.zero_grad()
        """
    )
    profile = profiled("model(x).sum().backward()", "--ops")
    assert profile.modules()["flops"][0] == notebook["counter"].get_total_flops()
