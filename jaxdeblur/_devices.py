"""Spreading a batch over this process's devices."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jax.sharding import Mesh, PartitionSpec


def sharded(function: Callable[[Any, Any], Any], shared: Any, batch: Any) -> Any:
    """`function(shared, part)` on each device, for equal parts of `batch`. The results are joined likewise."""
    if jax.local_device_count() == 1:
        return function(shared, batch)
    arrays, static = eqx.partition(shared, eqx.is_array)
    whole, split = PartitionSpec(), PartitionSpec("batch")
    return jax.shard_map(
        lambda arrays, part: function(eqx.combine(arrays, static), part),
        mesh=Mesh(jax.local_devices(), ("batch",)),
        in_specs=(whole, split),
        out_specs=split,
        check_vma=False,
    )(arrays, batch)


def spread(function: Callable[[Any, Any], Any], shared: Any, batch: Any, *, chunk: int | None = None) -> Any:
    """`function(shared, item)` for each item of `batch`. A device takes `chunk` at a time under `vmap`, or one."""
    return sharded(
        lambda shared, part: jax.lax.map(functools.partial(function, shared), part, batch_size=chunk), shared, batch
    )
