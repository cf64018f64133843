"""Sun's by-example method (§4): the EPLL solver, with a prior learned for each crop from its nearest example crops."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..inverse import Observation
from ..priors import CROP, GMM, LocalPriors, PatchPrior, PatchShape, fit_gmm
from ._base import AbstractSolver, Restoration
from ._epll import EPLL, Schedule


class LocalEPLL(AbstractSolver):
    """The solver, and how its local priors are learned. Without examples it is `epll`.

    Args:
        epll: the solver. Its generic prior fixes the patches' shape, and its stride must divide 32.
        neighbours: example crops for each crop of the photo.
        components: the fewest and the most for a crop; its neighbours' edge count chooses between them.
        spacing: of the training patches within a neighbour.
        em_iterations: EM steps for each crop.
        shrinkage: each component starts as one of the generic prior's, which counts as this many patches.
        additions: False turns off all that is not the paper's: the generic prior as a start and as a candidate, hard
            EM, matching on the generic prior's restoration, matching the neighbours' contrast, leaving the coarse first
            iterations to the generic prior, and the aligned example as a candidate.
    """

    epll: EPLL = eqx.field(default_factory=EPLL)
    neighbours: int = eqx.field(static=True, default=20, kw_only=True)
    components: tuple[int, int] = eqx.field(static=True, default=(5, 24), kw_only=True)
    spacing: int = eqx.field(static=True, default=4, kw_only=True)
    em_iterations: int = eqx.field(static=True, default=2, kw_only=True)
    shrinkage: float = eqx.field(static=True, default=10.0, kw_only=True)
    additions: bool = eqx.field(static=True, default=True, kw_only=True)
    uses_examples: ClassVar = "local priors"

    def __check_init__(self) -> None:
        if CROP // 2 % self.epll.stride:
            raise ValueError(f"local priors need a stride that divides {CROP // 2}, not {self.epll.stride}")
        if not (1 <= self.components[0] <= self.components[1] and min(self.neighbours, self.spacing) >= 1):
            raise ValueError("components must be (fewest, most), and they, neighbours and spacing at least 1")

    @staticmethod
    def paper(
        *, width: int = 7, layers: int = 2, stride: int = 1, spacing: int = 2, em_iterations: int = 10
    ) -> "LocalEPLL":
        """The paper's settings. It does not state `spacing` or `em_iterations`; a larger `stride` saves time."""
        shape = PatchShape(width, layers)
        basis = scipy.linalg.null_space(np.kron(np.eye(layers), np.ones(width**2))).astype(np.float32)
        size = basis.shape[1]
        # One broad Gaussian, for patches beyond the frame, which no crop covers.
        broad = GMM(
            *(jnp.asarray(a, jnp.float32) for a in (np.zeros(1), np.zeros((1, size)), 0.03 * np.eye(size)[None]))
        )
        epll = EPLL(PatchPrior(broad, basis, shape), stride=stride, schedule=Schedule.paper(), taper=0.0)
        return LocalEPLL(
            epll, components=(5, 50), spacing=spacing, em_iterations=em_iterations, shrinkage=0.0, additions=False
        )

    def __call__(self, observation: Observation, local: LocalPriors | None = None) -> Restoration:
        return self.epll(observation, local)

    def learn(self, crops: Float[Array, "neighbours side side"], active: Int[Array, ""], key: PRNGKeyArray) -> GMM:
        """One crop's prior, with `active` components, from neighbours that have a margin of the patches' reach."""
        prior = self.epll.prior
        shape = prior.shape
        lattice = shape.reach + jnp.arange(0, CROP - self.spacing + 1, self.spacing)
        shifts = jax.random.randint(key, (len(crops), 2), 0, self.spacing)
        patches = jax.vmap(
            lambda crop, shift: shape.cut(shape.pyramid(crop[None]), lattice + shift[0], lattice + shift[1])
        )(crops, shifts)
        points = prior.coordinates(shape.without_means(patches.reshape(-1, shape.size)))
        start = prior.commonest(points, self.components[1]) if self.additions else None
        count = self.components[1] if start is None else len(start.logits)
        return fit_gmm(
            points,
            count,
            key=key,
            iterations=self.em_iterations,
            hard=self.additions,
            active=active,
            start=start,
            shrinkage=self.shrinkage,
            ridge=1e-5,
        )
