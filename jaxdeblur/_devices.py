"""Spreading a batch over this process's devices."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jax.sharding import Mesh, PartitionSpec


def spread(function: Callable[[Any, Any], Any], shared: Any, batch: Any, *, chunk: int | None = None) -> Any:
    """`function(shared, item)` for each item along the first axis of `batch`, a multiple of the device count long.

    Each device takes an equal part, and works through it `chunk` items at a time under `vmap`, or one by one.
    """
    arrays, static = eqx.partition(shared, eqx.is_array)

    def part(arrays: Any, items: Any) -> Any:
        return jax.lax.map(functools.partial(function, eqx.combine(arrays, static)), items, batch_size=chunk)

    if jax.local_device_count() == 1:
        return part(arrays, batch)
    whole, split = PartitionSpec(), PartitionSpec("batch")
    mesh = Mesh(jax.local_devices(), ("batch",))
    return jax.shard_map(part, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False)(arrays, batch)
