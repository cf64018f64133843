"""One equinox module a file: observation in, restoration out."""

from ._base import TYPICAL_NOISE, AbstractSolver, Restoration
from ._epll import EPLL, Schedule
from ._gradnet import GradNet, GradNetParameters, GradNetStage
from ._local_epll import LocalEPLL
from ._majorisation import Majorisation
from ._plug_and_play import PlugAndPlay
from ._richardson_lucy import RichardsonLucy
from ._unrolled import Stage, Unrolled, UnrolledNetwork
from ._unrolled_volume import UnrolledVolume, VolumeNetwork, VolumeStage
from ._wiener import Wiener

__all__ = [
    "EPLL",
    "TYPICAL_NOISE",
    "AbstractSolver",
    "GradNet",
    "GradNetParameters",
    "GradNetStage",
    "LocalEPLL",
    "Majorisation",
    "PlugAndPlay",
    "Restoration",
    "RichardsonLucy",
    "Schedule",
    "Stage",
    "Unrolled",
    "UnrolledNetwork",
    "UnrolledVolume",
    "VolumeNetwork",
    "VolumeStage",
    "Wiener",
]
