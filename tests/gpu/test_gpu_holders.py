import pytest
from holder_rows import TRAINING, by_name

import gpuprof_nb as gp

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]


def test_kept_losses_come_first_and_free_what_was_promised(notebook, torch):
    notebook.run("device = 'cuda'" + TRAINING + "kept = [loss_of() for _ in range(20)]")
    table = gp.memory()
    rows = by_name(table)
    assert (table["name"][0], table["holds"][0]) == ("kept", "autograd graph")
    assert "could not be read" not in repr(table)
    before = torch.cuda.memory_allocated()
    assert rows["PyTorch's cache"]["bytes"] == torch.cuda.memory_reserved() - before
    assert rows["outside the pools"]["bytes"] > 0
    notebook.run("del kept")
    # The allocator rounds each block up.
    freed = before - torch.cuda.memory_allocated()
    assert rows["kept"]["freed_bytes"] == pytest.approx(freed, rel=0.001)


def test_cupys_arrays_agree_with_its_pool(notebook):
    pool = pytest.importorskip("cupy").get_default_memory_pool()
    notebook.run("import cupy\nkept = {'view': cupy.zeros(10**6)[:10]}\ncupy.zeros(10**7);")
    rows, before = by_name(gp.memory()), pool.used_bytes()
    assert rows["CuPy's cache"]["bytes"] == pool.free_bytes()
    notebook.run("del kept")
    assert rows["kept"]["freed_bytes"] == before - pool.used_bytes()


def test_jaxs_arrays_agree_with_its_statistics(notebook):
    [device, *_] = pytest.importorskip("jax").devices("gpu")
    notebook.run("import jax.numpy as jnp\nkept = [jnp.ones(2**20).block_until_ready()]")
    row, before = by_name(gp.memory())["kept"], device.memory_stats()["bytes_in_use"]
    notebook.run("del kept")
    assert row["device"] == "cuda:0"
    assert row["freed_bytes"] == before - device.memory_stats()["bytes_in_use"]
