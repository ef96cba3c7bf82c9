"""What the tests of `gp.memory()` share, on the CPU and on a GPU."""

TRAINING = """
import gc, torch
from torch import nn
model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 256)).to(device)
optimiser = torch.optim.Adam(model.parameters())
def loss_of(rows=1024):
    return model(torch.ones(rows, 256, device=device)).square().mean()
loss_of().backward()
optimiser.step()
"""
PARAMETER_BYTES = 2 * (256 * 256 + 256) * 4


def by_name(table):
    return {row["name"]: row for row in table.to_arrow().to_pylist()}
