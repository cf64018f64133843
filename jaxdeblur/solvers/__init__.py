"""One equinox module a file: observation in, restoration out."""

from ._base import AbstractSolver, Restoration, iterate
from ._gradnet import GRADNET_PARTS, GradNet, GradNetParameters, GradNetStage
from ._majorisation import Majorisation
from ._wiener import Wiener
from ._epll import EPLL, Schedule
from ._unrolled import NETWORK_PARTS, Unrolled, UnrolledNetwork

__all__ = ['AbstractSolver', 'EPLL', 'GRADNET_PARTS', 'GradNet', 'GradNetParameters', 'GradNetStage', 'Majorisation', 'NETWORK_PARTS', 'Restoration', 'Schedule', 'Unrolled', 'UnrolledNetwork', 'Wiener', 'iterate']
