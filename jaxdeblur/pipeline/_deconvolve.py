"""Restoring a picture whose PSF is known, with its channels together or apart."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from ..optics import is_concrete
from ..sensor import Statistics
from ..solvers import AbstractSolver
from ._problem import Problem
from ._restore import Progress, restore, share_of
from ._result import ExampleUse, Result, notes_on_psf


def is_joint(count: int, channels: Any) -> bool:
    """Whether so many channels are restored as one picture."""
    if channels not in (None, "colour", "independent") or (channels == "colour" and count not in (1, 3)):
        raise ValueError(f'channels must be "independent", or "colour" for three of them, not {channels!r} for {count}')
    return count == 1 or (count == 3 and channels != "independent")


def deconvolve(
    problem: Problem, solver: AbstractSolver, examples: Sequence[ArrayLike], joint: bool, progress: Progress | None
) -> Result:
    copies = 1
    if joint and problem.image.shape[2] == 3 and problem.is_grey():
        problem, copies = problem.channels(slice(0, 1)), 3
    restored, statistics, uses = (_restore_together if joint else _restore_apart)(problem, solver, examples, progress)
    if isinstance(problem.image, np.ndarray) and is_concrete(restored):
        restored = np.asarray(restored, np.result_type(problem.image.dtype, np.float32))
    restored = restored + problem.pedestal if problem.pedestal else restored
    restored = restored.repeat(copies, -1) if copies > 1 else restored
    notes, contradicted = notes_on_psf(problem.psf, statistics)
    result = Result.of(problem, restored, problem.psf.public(), statistics, uses)
    return dataclasses.replace(result, notes=notes, verdict="doubtful" if contradicted else "restored")


_Outcome = tuple[Any, Statistics, tuple[ExampleUse, ...]]
"""The restored picture less its pedestal, its statistics, and what became of the examples."""


def _restore_together(
    problem: Problem,
    solver: AbstractSolver,
    examples: Sequence[ArrayLike],
    progress: Progress | None,
    channel: tuple[int, int] | None = None,
) -> _Outcome:
    if not len(examples):
        return restore(problem, solver, progress=progress), problem.statistics, ()
    from ._by_example import restore_by_example

    restored, uses = restore_by_example(problem, solver, examples, channel=channel, progress=progress)
    return restored, problem.statistics, tuple(ExampleUse(index, *use) for index, use in enumerate(uses))


def _restore_apart(
    problem: Problem, solver: AbstractSolver, examples: Sequence[ArrayLike], progress: Progress | None
) -> _Outcome:
    count = problem.image.shape[2]

    def restore_channel(n: int) -> _Outcome:
        own = problem.channels(slice(n, n + 1))
        return _restore_together(own, solver, examples, share_of(progress, n, count), (n, count))

    images, statistics, uses = zip(*map(restore_channel, range(count)), strict=True)
    xp = np if is_concrete(images, statistics) else jnp
    return (
        xp.concatenate(images, -1),
        jax.tree.map(lambda *leaves: xp.stack(leaves), *statistics),
        ExampleUse.best(uses),
    )
