"""What `deblur` returns, and what it says of a given PSF."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import numpy as np
from jaxtyping import Array

from ..optics import AbstractPSF, float_dtype, is_concrete
from ..sensor import Curve, Noise, Statistics
from ._problem import Problem


@dataclasses.dataclass(frozen=True)
class ExampleUse:
    """What became of one example."""

    index: int
    coverage: float
    """The share of the frame that it served; 0 if it was not used."""
    note: str

    @staticmethod
    def best(uses: Sequence[Sequence["ExampleUse"]]) -> tuple["ExampleUse", ...]:
        """For each example, its best use among those in several channels or planes."""
        return tuple(max(across, key=lambda use: use.coverage) for across in zip(*uses, strict=True))


class Result(eqx.Module):
    """What `deblur` returns. Independent channels, and the pictures of a stack, have their own noise and PSF error.

    Attributes:
        image: the restored picture, with the input's shape and units, as floats that may pass its range.
        psf: the PSF, cleaned and normalised: the one given, or the estimate.
        noise: a typical standard deviation of the input's noise, in the picture's units: as given, or the estimate.
        noise_model: how that noise grows with the light. Under a tone curve it is that of the linear light.
        psf_error: how far the PSF was taken to be off.
        response: the tone curve that was undone, as `deblur` takes it.
        examples: what became of each example.
        notes: sentences on what was found, such as why a photo was left alone.
        verdict: "restored"; "sharp" if it was left alone; or "doubtful", and then a note says what to try. Under `jit`
            nothing can be said of the values, so only `psf_error` shows a PSF that does not fit.
    """

    image: Array | np.ndarray
    psf: Any
    noise: Array | np.ndarray
    noise_model: Noise
    psf_error: Array | np.ndarray
    examples: tuple[ExampleUse, ...] = eqx.field(static=True, default=())
    notes: tuple[str, ...] = eqx.field(static=True, default=())
    verdict: Literal["restored", "sharp", "doubtful"] = eqx.field(static=True, default="restored")
    response: Curve = eqx.field(static=True, default="linear")

    @staticmethod
    def of(problem: Problem, image: Any, psf: Any, found: Statistics, examples: tuple[ExampleUse, ...]) -> "Result":
        model = found.noise_model.in_units(-found.median / found.scale, 1 / found.scale).in_units(
            np.float64(-problem.pedestal), 1
        )
        dtype = np.result_type(image.dtype, np.float32) if isinstance(image, np.ndarray) else float_dtype(image)
        image, curve = image.astype(dtype, copy=image is problem.image), problem.known.response
        name: Any = "linear" if curve is None else curve.name or round(float(curve.gamma), 6)
        return Result(image, psf, found.noise, model, found.psf_error, examples, response=name)


def notes_on_psf(psf: AbstractPSF, found: Statistics) -> tuple[tuple[str, ...], bool]:
    """Sentences on a PSF that the user gave, and whether the picture contradicts it."""
    notes, contradicted = [], is_concrete(found) and bool(np.any(found.contradicted))
    if contradicted:
        zoom = float(np.min(found.psf_zoom))
        used = f"A copy {zoom:.0%} as wide was used" if zoom < 1 else "It was trusted less"
        notes.append(
            f"The PSF does not fit: the picture has detail that it would have removed. {used}. "
            "Check the PSF's size, or leave it out to have it estimated."
        )
    if is_concrete(found, psf):
        kernel = psf.mean_kernel()
        places = np.indices(kernel.shape).reshape(2, -1) - len(kernel) // 2
        down, right = centroid = places @ kernel.ravel()
        width = np.sqrt(np.maximum(np.sum((places - centroid[:, None]) ** 2 @ kernel.ravel()), 0))
        # A shake's centroid is seldom at its centre, but it is well within its own width of it.
        if np.hypot(down, right) > max(1.5, width):
            notes.append(
                f"The PSF's light is {down:+.1f} rows and {right:+.1f} columns from its centre, "
                "so the result is shifted by as much the other way."
            )
    return tuple(notes), contradicted
