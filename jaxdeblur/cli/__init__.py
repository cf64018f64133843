"""Arguments, progress and reports. JAX is imported only once a command runs, so that `--help` is instant."""

from ._app import main

__all__ = ["main"]
