"""What solvers know of sharp pictures: mixtures of patches, gradient priors, networks, and guides."""

from ._direct import CELL, COARSER, DirectNetwork, Finished, Judgement
from ._em import fit_gmm
from ._family import (
    AbstractConcavePrior,
    AbstractGradientPrior,
    Gaussian,
    Gumbel,
    HyperLaplacian,
    Sparsity,
    TotalVariation,
)
from ._filters import FilterPrior, RadialBasis, dct_atoms
from ._gmm import GMM
from ._guide import Guide, guide_evidence
from ._layers import Block, Convolution, GatedBlock
from ._local_priors import CROP, LocalPriors
from ._network import Features, StageNetwork
from ._patch_prior import PatchPrior
from ._patches import PatchShape
from ._volume_network import VolumeBlock, VolumeStageNetwork, fold_volumes, pointwise

__all__ = [
    "CELL",
    "COARSER",
    "CROP",
    "GMM",
    "AbstractConcavePrior",
    "AbstractGradientPrior",
    "Block",
    "Convolution",
    "DirectNetwork",
    "Features",
    "FilterPrior",
    "Finished",
    "GatedBlock",
    "Gaussian",
    "Guide",
    "Gumbel",
    "HyperLaplacian",
    "Judgement",
    "LocalPriors",
    "PatchPrior",
    "PatchShape",
    "RadialBasis",
    "Sparsity",
    "StageNetwork",
    "TotalVariation",
    "VolumeBlock",
    "VolumeStageNetwork",
    "dct_atoms",
    "fit_gmm",
    "fold_volumes",
    "guide_evidence",
    "pointwise",
]
