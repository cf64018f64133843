"""The light about an objective's focus, as a function of radius and of where the objective is focused.

This is the vector integral of Richards and Wolf (1959), through one flat interface (Török et al. 1995):

    intensity = |I₀|² + 2|I₁|² + |I₂|²,    Iₘ = ∫ √cos θ · sin θ · Aₘ · Jₘ(k r n sin θ) · exp(i k W) dθ,
    A₀, A₂ = tₛ ± tₚ cos θ′,    A₁ = tₚ sin θ′,    W = depth · n′ cos θ′ − focus · n cos θ.

Primes mark the sample, and tₛ and tₚ are Fresnel's coefficients. By reciprocity it is both the focus of circularly
polarised light and the picture of a freely turning dye. Lengths are in micrometres.
"""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

# Sixteen Gauss nodes integrate this many radians of a wave to one part in 10⁷.
_NODES, _PANEL_PHASE = 16, 24.0
_MAX_PANELS = 600  # A few seconds' work.


class Objective(NamedTuple):
    """An objective, corrected for its immersion medium and coverslip, and a point `depth` into the sample."""

    na: float
    immersion_index: float
    sample_index: float
    depth: float

    @property
    def aperture(self) -> float:
        """The NA that light from deep in the sample can fill."""
        return min(self.na, self.sample_index)

    def depth_of_field(self, wavelength: float) -> float:
        """From the focus to the first dark point on the axis."""
        return float(wavelength / (self.immersion_index - np.sqrt(self.immersion_index**2 - self.aperture**2)))

    def rays(self) -> tuple[np.ndarray, np.ndarray]:
        """For rays in the inner four fifths of the pupil's area: their slopes, and the focus at which each is sharp."""
        heights = np.linspace(0, 0.9 * self.aperture, 16)
        along, along_sample = (np.sqrt(n**2 - heights**2) for n in (self.immersion_index, self.sample_index))
        return heights / along, self.depth * along / along_sample

    def intensity(
        self, wavelength: float, radii: Float[np.ndarray, " r"], foci: Float[np.ndarray, " z"]
    ) -> Float[np.ndarray, "r z"]:
        k = 2 * np.pi / wavelength
        angles, weights = self._quadrature(k, radii.max(), foci)
        heights, along, along_sample = self._directions(angles)
        cosine, sine = along_sample / self.sample_index, heights / self.sample_index
        t_s = 2 * along / (along + along_sample)
        t_p = 2 * along / (self.sample_index * np.cos(angles) + self.immersion_index * cosine)
        waves = np.exp(1j * k * (self.depth * along_sample[:, None] - along[:, None] * foci))
        waves *= (weights * np.sqrt(np.cos(angles)) * np.sin(angles))[:, None]

        x = np.maximum(k * radii[:, None] * heights, 1e-9)
        j0, j1 = scipy.special.j0(x), scipy.special.j1(x)
        terms = ((j0, t_s + t_p * cosine), (j1, np.sqrt(2) * t_p * sine), (2 * j1 / x - j0, t_s - t_p * cosine))
        total = np.zeros((len(radii), len(foci)))
        for bessel, amplitude in terms:
            # Real and imaginary parts as columns of one real product, which is half the work of a complex one.
            parts = (bessel @ (amplitude[:, None] * waves).view(np.float64)) ** 2
            total += parts[:, ::2] + parts[:, 1::2]
        return total

    def _directions(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """n sin θ, n cos θ and n′ cos θ′. Past the critical angle the last is imaginary, and the wave dies away."""
        heights = self.immersion_index * np.sin(angles)
        return heights, self.immersion_index * np.cos(angles), np.sqrt(self.sample_index**2 - heights**2 + 0j)

    def _quadrature(self, k: float, radius: float, foci: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Angles and weights, on panels that each span the same phase of the fastest wave."""
        angles = np.linspace(0, np.arcsin(self.na / self.immersion_index), 2048)
        heights, along, along_sample = (np.diff(each) for each in self._directions(angles))
        defocus = np.abs(self.depth * np.real(along_sample) - np.outer([foci.min(), foci.max()], along)).max(0)
        # The last term crowds the panels about the critical angle, where the integrand has a kink.
        phase = np.append(0, np.cumsum(k * (radius * heights + defocus) + 4 * _PANEL_PHASE * np.abs(along_sample)))
        panels = int(phase[-1] / _PANEL_PHASE) + 1
        if panels > _MAX_PANELS:
            raise ValueError(
                f"the PSF is too far out of focus to compute, at a depth of {self.depth:g} µm and over "
                f"{np.ptp(foci):.0f} µm of focus; give the depth and the voxel in micrometres, or a smaller shape"
            )
        edges = np.interp(np.linspace(0, phase[-1], panels + 1), phase, angles)
        edges = np.union1d(edges, [np.arcsin(self.aperture / self.immersion_index)])
        nodes, weights = gauss_nodes(_NODES)
        widths = np.diff(edges)[:, None]
        return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def gauss_nodes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss and Legendre's places and weights for a mean over [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2
