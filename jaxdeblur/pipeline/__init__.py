"""The front door: check, measure once, estimate, tile, solve, join."""

from ._checks import MAX_FRAMES, MAX_PIXELS
from ._deblur import deblur
from ._methods import METHODS, choose, load, solver_for
from ._result import ExampleUse, Result

__all__ = ["MAX_FRAMES", "MAX_PIXELS", "METHODS", "ExampleUse", "Result", "choose", "deblur", "load", "solver_for"]
