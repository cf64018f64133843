"""What solvers know of sharp pictures: mixtures of patches, gradient priors, networks, and guides."""

from ._direct import CELL, DirectNetwork, Finished, Judgement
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

__all__ = [
    "CELL",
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
    "dct_atoms",
    "fit_gmm",
    "guide_evidence",
]
