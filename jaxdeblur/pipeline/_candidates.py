"""The blurs that a photo may have: a free-form kernel, a light trail, a line or a disc, before its curve or after."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from .. import estimation
from ..devices import overlapped
from ..estimation import Photo, Reading, in_light, photo_of
from ..optics import psf
from ._trials import Candidate

_NIGHT = 0.3
"""The brightest median of a scene with lamps. By day, thin bright marks are the scene's own."""


@dataclasses.dataclass(frozen=True)
class Proposer:
    shown: np.ndarray
    reading: Reading
    size: int | None
    """The caller's bound on the blur."""
    photos: dict[float, Photo] = dataclasses.field(default_factory=dict)

    def photo(self, gamma: float) -> Photo:
        if gamma not in self.photos:
            self.photos[gamma] = photo_of(self.shown, gamma)
        return self.photos[gamma]

    def likely(self, gammas: tuple[float, ...], kind: str | None) -> list[Candidate]:
        """Those that fit most photos. Shapes are in the last of `gammas`, which is the likeliest."""
        defocused = kind == "focus" or (kind is None and self.reading.defocused > 0.3 * self.reading.moved)
        # Where the depth varies, a free-form kernel fits the scene's own patterns, and the result can look plausible.
        found = (
            [] if kind == "focus" else self._in_each_light(functools.partial(estimation.climb, size=self.size), gammas)
        )
        return found + (self._discs(gammas[-1]) if defocused else [])

    def far(self, gammas: tuple[float, ...], kind: str | None) -> list[Candidate]:
        """Left to itself the pyramid allows for an eighth of the picture, and a reading may be half the truth."""
        sides = self.shown.shape[:2]
        if self.size is not None or not self._moved(kind) or 13 * self.reading.size < np.prod(sides) ** 0.5:
            return []
        longest = int(min(2.2 * self.reading.size, *sides))
        found = self._in_each_light(functools.partial(estimation.climb_far, size=longest), gammas)
        # A fit that fails ends as a spike in a haze. That only raises contrast, which the judge takes for a gain.
        return [candidate for candidate in found if estimation.core_share(candidate.psf) < 1 / 3]

    def unusual(self, gamma: float, kind: str | None) -> list[Candidate]:
        """For when none of those fits."""
        return self._trail(gamma) + self._line(gamma) if self._moved(kind) else []

    def _moved(self, kind: str | None) -> bool:
        # Tangled shake passes for defocus, so only a free-form kernel can rule it out.
        return kind == "motion" or (kind is None and self.reading.moved > 0.1 * self.reading.defocused)

    def _in_each_light(self, climb: Callable[[Photo], estimation.Level], gammas: tuple[float, ...]) -> list[Candidate]:
        """A kernel from the wrong light has its weight in the wrong places."""
        by_light = overlapped(lambda gamma: self._free_form(gamma, climb, gamma == gammas[-1]), gammas)
        return [candidate for found in by_light for candidate in found]

    def _free_form(self, gamma: float, climb: Callable[[Photo], estimation.Level], with_shape: bool) -> list[Candidate]:
        level = climb(self.photo(gamma))
        simpler = estimation.simpler_shape(estimation.Spectrum(level.window, level.noise), level.kernel)
        kind = "shake" if simpler is None or self.reading.moved > self.reading.defocused else "defocus"
        shapes = [] if simpler is None else [Candidate(kind, level._replace(kernel=simpler).psf, gamma)]
        return [Candidate(kind, level.psf, gamma, level), *shapes * with_shape]

    def _spectrum(self, gamma: float, factor: float) -> estimation.Spectrum:
        view = self.photo(gamma).reduced(factor)
        return estimation.Spectrum(view.window(view.best_place(640), 640), view.noise)

    def _discs(self, gamma: float) -> list[Candidate]:
        factor = max(self.reading.size / 12, 1)
        discs = estimation.sweep_discs(self._spectrum(gamma, factor), self.reading.size / 2 / factor)
        # A spectrum without rings still has the size that was read.
        discs = [*discs[:2], psf.disc(max(self.reading.size / factor / 2.3, 1))]
        return [Candidate("defocus", estimation.zoomed(disc, factor), gamma) for disc in discs]

    def _line(self, gamma: float) -> list[Candidate]:
        factor = max(self.reading.size / 25, 1)
        spectrum = self._spectrum(gamma, factor)
        line = estimation.sweep_lines(spectrum)
        explains = spectrum.cost(line) < spectrum.cost(np.ones((1, 1)))
        return [Candidate("steady motion", estimation.zoomed(line, factor), gamma)] * explains

    def _trail(self, gamma: float) -> list[Candidate]:
        if np.nanmedian(self.shown[::8, ::8]) > _NIGHT:
            return []
        factor = max(max(self.shown.shape) / 1500, 1)
        trail = estimation.find_trail(in_light(estimation.shrunk_by(self.shown, factor), gamma))
        if trail is None:
            return []
        # Clipping flattens a trail, so it gives the path, and the rest of the photo gives the speed along it.
        trail = estimation.zoomed(trail, factor)
        level = estimation.settle(self.photo(gamma), trail)
        return [Candidate("shake", level.psf, gamma, level), Candidate("shake", trail, gamma)]
