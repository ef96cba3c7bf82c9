"""Hooks for PyTorch."""

import sys


def distributed_rank() -> int | None:
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_initialized() and torch.get_world_size() > 1:
        return int(torch.get_rank())
    return None
