"""Spreading work over this process's devices and cores, and compiling it."""

from ._blas import without_blas_threads
from ._compiled import compiled_for_few_shapes
from ._spread import overlapped, replicated, resident, sharded, spread

__all__ = [
    "compiled_for_few_shapes",
    "overlapped",
    "replicated",
    "resident",
    "sharded",
    "spread",
    "without_blas_threads",
]
