"""Spreading work over this process's devices and cores."""

from ._spread import overlapped, replicated, sharded, spread

__all__ = ["overlapped", "replicated", "sharded", "spread"]
