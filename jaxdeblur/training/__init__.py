"""Synthetic data, losses, and the one optax loop."""

from ._direct import train_direct
from ._gmm import train_gmm
from ._gradnet import train_gradnet
from ._loop import fit
from ._unrolled import train_unrolled
from ._volume import train_volume

__all__ = ["fit", "train_direct", "train_gmm", "train_gradnet", "train_unrolled", "train_volume"]
