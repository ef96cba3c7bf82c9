"""The memory behind JAX's arrays."""

import sys
from collections.abc import Iterator
from typing import Any

from gpuprof_nb._capture import device_memory
from gpuprof_nb._capture.device_memory import Block, Link, Links, MemoryReader, Pool
from gpuprof_nb._model.memory import JAX


class JaxMemory(MemoryReader):
    name, module = JAX, "jax._src.array"

    def links_of(self, kind: type) -> Links | None:
        return _shards if kind is sys.modules[self.module].ArrayImpl else None

    def pools(self) -> Iterator[Pool]:
        # `jax.devices()` would start the runtime.
        for client in list(sys.modules["jax._src.xla_bridge"]._backends.values()):
            for device in client.local_devices():
                if stats := device.memory_stats():
                    used, peak = stats["bytes_in_use"], stats.get("peak_bytes_in_use")
                    reserved, limit = stats.get("pool_bytes", used), stats.get("bytes_limit")
                    yield Pool(self.name, str(device), used, reserved, peak=peak, limit=limit)


def _shards(array: Any) -> Iterator[Link]:
    for shard in () if array.is_deleted() else array._arrays:
        [device] = shard.devices()
        if device.platform not in device_memory.HOST_DEVICES:
            address, size = shard.unsafe_buffer_pointer(), shard.on_device_size_in_bytes()
            yield Link(Block(str(device), address, size), role="arrays")
