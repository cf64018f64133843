"""The observation and the data step."""

from ._adaptive_noise import AdaptiveNoise
from ._data_step import data_step
from ._merging import Merged, merge
from ._observation import Observation

__all__ = ["AdaptiveNoise", "Merged", "Observation", "data_step", "merge"]
