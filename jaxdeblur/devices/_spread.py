"""Spreading a batch over this process's devices and cores."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import equinox as eqx
import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def _mesh() -> Mesh:
    return Mesh(jax.local_devices(), ("batch",))


def replicated(tree: Any) -> Any:
    """A copy of each array on every device."""
    return tree if jax.local_device_count() == 1 else jax.device_put(tree, NamedSharding(_mesh(), PartitionSpec()))


def resident(tree: Any) -> Any:
    """With its arrays on the default device, so that an accelerator is not sent the weights again for each tile."""
    return jax.tree.map(lambda leaf: jax.device_put(leaf) if eqx.is_array(leaf) else leaf, tree)


def sharded(function: Callable[[Any, Any], Any], shared: Any, batch: Any) -> Any:
    """`function(shared, part)` on each device, for equal parts of `batch`. The results are joined likewise."""
    if jax.local_device_count() == 1:
        return function(shared, batch)
    arrays, static = eqx.partition(shared, eqx.is_array)
    whole, split = PartitionSpec(), PartitionSpec("batch")
    return jax.shard_map(
        lambda arrays, part: function(eqx.combine(arrays, static), part),
        mesh=_mesh(),
        in_specs=(whole, split),
        out_specs=split,
        check_vma=False,
    )(arrays, batch)


def spread(function: Callable[[Any, Any], Any], shared: Any, batch: Any, *, chunk: int | None = None) -> Any:
    """`function(shared, item)` for each item of `batch`. A device takes `chunk` at a time under `vmap`, or one."""
    return sharded(
        lambda shared, part: jax.lax.map(functools.partial(function, shared), part, batch_size=chunk), shared, batch
    )


def overlapped(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """`map`, with two calls in flight: one solve keeps little more than one of a CPU's cores busy.

    Several devices are busy enough with one, and must all be given their work in the same order.
    """
    # JAX's context managers hold for their own thread alone.
    x64, device = jax.enable_x64.value, jax.default_device.value

    def call(item: Any) -> Any:
        with jax.enable_x64(x64), jax.default_device(device):
            return function(item)

    with ThreadPoolExecutor(2 if jax.local_device_count() == 1 else 1) as pool:
        yield from pool.map(call, items)
