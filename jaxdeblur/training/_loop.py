"""The one optax loop, with checkpoints from which a run ends as an unbroken one would."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from optax.contrib import MuonDimensionNumbers

from ..devices import replicated, sharded
from ..storage import replacing

CHECKPOINT_SECONDS = 60

Progress = Callable[[int, int, float], None]
"""Called after each step with the steps done, the steps in all, and the loss."""


def fit[Model: eqx.Module](
    model: Model,
    loss: Callable[[Model, Any], Array],
    batch: Callable[[int], Any],
    optimiser: optax.GradientTransformation,
    *,
    steps: int,
    checkpoint: Path | None = None,
    run: str = "",
    progress: Progress | None = None,
) -> Model:
    """Minimise `loss(model, batch(step))` for `steps` steps.

    `batch` must depend on the step alone: that is what makes a resumed run equal an unbroken one. Its arrays are
    spread over the local devices by their first axis. `run` names the settings and data, so that a checkpoint of
    another run, or from another `model`, is refused.
    """
    parameters, static = eqx.partition(model, eqx.is_inexact_array)
    state = (parameters, optimiser.init(parameters))  # pyright: ignore[reportArgumentType]
    # Even brief training moves the weights' sum, so it tells starting models apart. Rounding hides machines' errors.
    run, done = f"{run}, {steps} steps from weights that sum to {optax.tree.sum(parameters):.4g}", 0
    if checkpoint is not None and checkpoint.exists():
        state, done = _read_checkpoint(checkpoint, state, run)

    def own_gradient(parameters: Any, data: Any) -> Any:
        result = jax.value_and_grad(lambda p: loss(eqx.combine(p, static), data))(parameters)
        return jax.tree.map(lambda leaf: leaf[None], result)

    @jax.jit
    def update(state: tuple[Any, Any], data: Any) -> tuple[tuple[Any, Any], Array]:
        parameters, memory = state
        value, gradient = jax.tree.map(lambda leaf: leaf.mean(0), sharded(own_gradient, parameters, data))
        # One freak sample must not end hours of training.
        usable = jnp.isfinite(optax.tree.norm(gradient))
        gradient = jax.tree.map(lambda leaf: jnp.where(usable, leaf, 0), gradient)
        updates, memory = optimiser.update(gradient, memory, parameters)
        return (optax.apply_updates(parameters, updates), memory), value

    # Placed as a step leaves it, or the second step would compile again.
    state, saved_at = replicated(state), time.monotonic()
    for step in range(done, steps):
        state, value = update(state, batch(step))
        if checkpoint is not None and (step + 1 == steps or time.monotonic() - saved_at >= CHECKPOINT_SECONDS):
            _write_checkpoint(checkpoint, state, run, step + 1)
            saved_at = time.monotonic()
        if progress is not None:
            progress(step + 1, steps, float(value))
    return eqx.combine(jax.device_get(state[0]), static)


def stacked(samples: Sequence[Any]) -> Any:
    """Like pytrees as one batch."""
    return jax.tree.map(lambda *leaves: np.array(leaves, np.float32), *samples)


def muon(rate: float, steps: int) -> optax.GradientTransformation:
    """Muon for the convolutions and Adam for the rest, with a short warm-up and a linear decay to zero."""
    warm_up = min(100, steps // 10)
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, rate, warm_up), optax.linear_schedule(rate, 0, steps - warm_up)], [warm_up]
    )

    def matrices(parameters: optax.Params) -> optax.Params:
        def axes(leaf: Array) -> MuonDimensionNumbers | None:
            return MuonDimensionNumbers((-4, -3, -2), -1) if leaf.ndim >= 4 else None

        return jax.tree.map(axes, parameters)

    steps_taken = optax.contrib.muon(
        schedule, ns_steps=4, weight_decay=0.05, adam_b2=0.99, muon_weight_dimension_numbers=matrices
    )
    return optax.chain(optax.clip_by_global_norm(5.0), steps_taken)


def _write_checkpoint(path: Path, state: Any, run: str, done: int) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, *jax.tree.leaves(state), run=run, done=done)


def _read_checkpoint(path: Path, like: Any, run: str) -> tuple[Any, int]:
    structure = jax.tree.structure(like)
    with np.load(path) as saved:
        if saved["run"] != run:
            raise ValueError(f"{path} belongs to another run ({saved['run']}); delete it, or repeat those settings")
        leaves = [saved[f"arr_{n}"] for n in range(structure.num_leaves)]
        return jax.tree.unflatten(structure, leaves), int(saved["done"])
