"""Whole synthetic photos: a scene in depth, a camera that moves and misfocuses, and its processing."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from ..sensor import from_linear, to_linear
from . import _flaws as flaws
from . import _scenes as scenes
from ._depth_layers import Defocus, Layer, Motion
from ._scenes import log_uniform, smooth_field
from ._specimens import specimen


class Shot(NamedTuple):
    """Pictures are (side, side, 3), in displayed values from 0 to 1."""

    photo: np.ndarray
    sharp: np.ndarray
    """Without the noise and the motion, and if `focus` is set, without the defocus."""
    focus: bool
    sizes: np.ndarray
    """(side, side, 3): the motion's length, the defocus's diameter, and how sharp the scene is without them."""
    kernel: np.ndarray
    """What takes `sharp` to the photo in the middle of the farther layer."""
    linear: bool
    grey: bool


@dataclasses.dataclass(frozen=True)
class Camera:
    curve: str | np.float32
    shoulder: float
    """Highlights up to this many times white are squeezed into the top of the range."""
    noise: float
    """At mid-grey, in stored values."""
    processed: bool
    """Whether it demosaics, reduces noise and compresses."""
    sharpening: tuple[float, float] = (0.0, 1.0)
    """The amount and the deviation of an unsharp mask. It is the camera's look, so the sharp picture has it too."""

    @staticmethod
    def draw(rng: Generator, linear: float) -> "Camera":
        """`linear` is the share of cameras that have no tone curve."""
        if rng.random() < linear:
            return Camera("linear", 1.0, log_uniform(rng, 0.001, 0.025), processed=rng.random() < 0.4)
        curve = "srgb" if rng.random() < 0.5 else np.float32(rng.uniform(1.6, 2.6))
        noise = log_uniform(rng, 0.0007, 0.01) if rng.random() < 0.8 else log_uniform(rng, 0.008, 0.04)
        sharpening = rng.uniform(0.1, 0.7) * (rng.random() < 0.3), rng.uniform(0.7, 2)
        return Camera(curve, rng.choice([1, log_uniform(rng, 1.1, 3)]), noise, rng.random() < 0.85, sharpening)

    def light(self, values: np.ndarray) -> np.ndarray:
        light, squeeze = to_linear(values, self.curve), np.float32(1 - 1 / self.shoulder)
        return light / (1 - squeeze * np.minimum(light, 1) ** 2)

    def values(self, light: np.ndarray) -> np.ndarray:
        light, squeeze = np.clip(light, 0, np.float32(self.shoulder)), np.float32(1 - 1 / self.shoulder)
        return from_linear(2 * light / (1 + np.sqrt(1 + 4 * squeeze * light**2)), self.curve)

    def sharpened(self, values: np.ndarray) -> np.ndarray:
        amount, sigma = self.sharpening
        return np.clip(values + amount * (values - cv2.GaussianBlur(values, (0, 0), sigma).reshape(values.shape)), 0, 1)

    def record(self, rng: Generator, light: np.ndarray) -> np.ndarray:
        values = self.values(light)
        correlated = self.processed and rng.random() < 0.75
        grain = (
            1.6 * flaws.correlated_noise(rng, light.shape)
            if correlated
            else rng.standard_normal(light.shape, np.float32)
        )
        # Photon noise grows with the light, and read noise is raised in the shadows by the curve.
        trend = rng.choice([0, 0.5]) if self.curve == "linear" else rng.uniform(-0.5, 0.2)
        values += (
            np.float32(self.noise) * (2 * values + 0.1) ** np.float32(trend) * grain * (light < 1.05 * self.shoulder)
        )
        if self.processed and rng.random() < 0.25:
            values = cv2.bilateralFilter(values, 5, 3 * self.noise, 2).reshape(light.shape)
        values = self.sharpened(values)
        if self.processed and rng.random() < 0.55:
            quality = rng.integers(80, 100) if rng.random() < 0.85 else rng.integers(40, 80)
            return flaws.compressed(values, int(quality), 0, 1)
        return np.round(255 * values) / 255 if self.processed else values


def shoot(rng: Generator, pictures: Sequence[np.ndarray], side: int, longest: float, *, blurred: bool = False) -> Shot:
    """Blur is up to `longest` pixels. With `blurred`, the farther layer always has blur to remove."""
    margin = int(longest / 3)
    whole, inside = side + 2 * margin, np.s_[margin:-margin, margin:-margin]
    camera, grey = Camera.draw(rng, 0.3 if blurred else 0.12), rng.random() < 0.12
    grey |= camera.curve == "linear" and rng.random() < 0.3
    layers, focus = _draw_layers(rng, whole, longest, blurred)
    blurry = sharp = sizes = np.zeros((whole, whole, 1), np.float32)
    exposure = log_uniform(rng, 0.85, 1.1) if rng.random() < 0.7 else log_uniform(rng, 0.25, 1)
    for index, layer in enumerate(layers):
        values, detail = _scene(rng, pictures, side, margin)
        light = _lit(rng, camera, exposure * (scenes.to_grey(values) if grey else values), exposure)
        cover = _silhouette(rng, whole) if index else np.ones((whole, whole, 1), np.float32)
        plate = np.concatenate([light * cover, cover], -1) if index else light
        still = layer.still(plate)
        blurry, sharp = _over(layer.moved(still), blurry, index), _over(plate if focus else still, sharp, index)
        sizes = np.where(cover > 0.5, np.dstack([layer.sizes(whole), detail]), sizes)
    photo, sharp = camera.record(rng, blurry[inside]), camera.sharpened(camera.values(sharp[inside]))
    photo, sharp = (np.broadcast_to(picture, (side, side, 3)) for picture in (photo, sharp))
    return Shot(photo, sharp, focus, sizes[inside], layers[0].kernel(focus), camera.curve == "linear", grey)


def _over(plate: np.ndarray, behind: np.ndarray, index: int) -> np.ndarray:
    return plate[..., :-1] + (1 - plate[..., -1:]) * behind if index else plate


def _draw_layers(rng: Generator, side: int, longest: float, blurred: bool) -> tuple[list[Layer], bool]:
    """From far to near, and whether their defocus is to be removed."""

    def moving(varying: bool) -> Motion:
        length = rng.uniform(longest / 6, longest) if rng.random() < 0.6 else log_uniform(rng, 2, longest)
        return Motion.draw(rng, side, min(length, 36) if varying else length, varying)

    def soft(varying: bool) -> Defocus:
        radius = log_uniform(rng, 1, longest / 2.3) if rng.random() < 0.85 else rng.uniform(2, longest / 2.3)
        return Defocus.draw(rng, side, radius, varying)

    def crisp() -> Defocus | None:
        return Defocus.draw(rng, side, rng.uniform(0.5, 1.2), False) if rng.random() < 0.3 else None

    kinds = {"shake": (0.04, 0.3), "flow": (0.18, 0.24), "subject": (0.08, 0.16), "missed": (0.26, 0.12)}
    kinds |= {"depth": (0.33, 0.11), "both": (0.02, 0.05), "sharp": (0.09, 0.02)}
    either = bool(rng.random() < 0.5)
    match rng.choice(list(kinds), p=[shares[blurred] for shares in kinds.values()]):
        case "shake":
            return [Layer(moving(False), crisp())], True if either else blurred and rng.random() < 0.6
        case "flow":
            return [Layer(moving(True), crisp() if rng.random() < 0.3 else None)], either
        case "subject":
            behind = moving(True) if blurred or rng.random() < 0.6 else None
            return [Layer(behind), Layer(moving(True) if behind is None or rng.random() < 0.6 else None)], either
        case "missed":
            return [Layer(None, soft(rng.random() < 0.6))], True
        case "depth":
            layers = [Layer(None, soft(True)), Layer(None, soft(False) if rng.random() < 0.3 else crisp())]
            return layers if blurred or either else layers[::-1], blurred or bool(rng.random() < 0.8)
        case "both":
            motion = moving(rng.random() < 0.5)
            return [Layer(motion, soft(False)), Layer(motion, crisp())][: 1 + either], not either
        case _:
            return [Layer(None, crisp())], either


def _scene(rng: Generator, pictures: Sequence[np.ndarray], side: int, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """Displayed values, mirrored into the margin, and where they have fine detail of their own."""
    match rng.choice(["photo", "panels", "text", "graphics", "specimen"], p=[0.8, 0.1, 0.065, 0.02, 0.015]):
        case "photo":
            # Many sharp photos have soft backgrounds, which would teach that blur is there to stay.
            crops = [scenes.crop(rng, pictures, side, 0.8) for _ in range(1 + (rng.random() < 0.7))]
            values = max(crops, key=lambda crop: _detail(crop).mean())
            values = scenes.recoloured(rng, values) if rng.random() < 0.15 else values
            values = values * scenes.shading(rng, side) if rng.random() < 0.3 else values
        case "panels":
            values = scenes.panels(rng, pictures, side)
        case "text":
            values = scenes.text(rng, side, tallest=50) * np.float32(rng.uniform(0.5, 0.8))
        case "graphics":
            values = scenes.graphics(rng, side)
        case _:
            values = specimen(rng, pictures, side)[..., None] * rng.uniform(0.4, 1, 3).astype(np.float32)
    values = np.pad(np.clip(values, 0, 1, dtype=np.float32), [(margin, margin)] * 2 + [(0, 0)], "symmetric")
    # No lens resolves every pixel, and a photo that is only as soft as that needs nothing done.
    softened = cv2.GaussianBlur(values, (0, 0), rng.uniform(0.3, 0.6)) if rng.random() < 0.5 else values
    return softened, _detail(values, plain=0.5)


def _detail(values: np.ndarray, plain: float = 0.0) -> np.ndarray:
    """From 0, where a picture is soft, to 1 where it is sharp. Where it is empty, this is `plain`."""
    green = np.ascontiguousarray(values[..., 1])
    smooth = cv2.GaussianBlur(green, (0, 0), 1)
    fine, coarse = (cv2.blur(band**2, (25, 25)) for band in (green - smooth, smooth - cv2.blur(smooth, (9, 9))))
    return np.clip((fine + plain * 1e-4) / (0.12 * coarse + 1e-4), 0, 1) ** 2


def _lit(rng: Generator, camera: Camera, values: np.ndarray, exposure: float) -> np.ndarray:
    """What was clipped in the sharp picture was brighter than it looks, and night scenes have lamps."""
    light, side = camera.light(values), len(values)
    if rng.random() < (0.1 if camera.curve == "linear" else 0.35):
        light = light * (
            1 + np.float32(rng.uniform(0.5, 5)) * np.clip(8 * (values / np.float32(exposure) - 0.87), 0, 1)
        )
    if rng.random() < (0.45 if exposure < 0.7 else 0.06):
        fluxes = np.exp(rng.uniform(0.5, 6, int(log_uniform(rng, 1, 3 + side**2 / 2500))))
        lamps = scenes.lights(rng, side, fluxes, log_uniform(rng, 0.4, 2.2))[..., : light.shape[2]]
        light = light + lamps * np.exp(rng.normal(0, 0.5, light.shape[2])).astype(np.float32)
    return light.astype(np.float32)


def _silhouette(rng: Generator, side: int) -> np.ndarray:
    """How much of each pixel a nearer layer covers: bodies, or thin things such as railings, wire and twigs."""
    return (_bars if rng.random() < 0.3 else _bodies)(rng, side)[..., None]


def _bars(rng: Generator, side: int) -> np.ndarray:
    places, cover = np.indices((side, side), np.float32), np.zeros((side, side), np.float32)
    for _ in range(rng.integers(1, 3)):
        angle, spacing = rng.uniform(0, np.pi), log_uniform(rng, 20, 160)
        across = np.tensordot([np.cos(angle), np.sin(angle)], places, 1) + rng.uniform(0, 6) * smooth_field(
            rng, side, 3
        )
        distance = np.abs((across + rng.uniform(0, spacing)) % spacing - spacing / 2)
        cover = np.maximum(cover, np.clip(spacing * log_uniform(rng, 0.03, 0.2) + 0.5 - distance, 0, 1))
    return cover.astype(np.float32)


def _bodies(rng: Generator, side: int) -> np.ndarray:
    outline = smooth_field(rng, side, 2 + side // 100) + rng.uniform(0, 0.3) * smooth_field(rng, side, side // 12)
    outline -= np.quantile(outline[::4, ::4], rng.uniform(0.4, 0.85))
    return np.clip(0.5 + outline / (np.linalg.norm(np.gradient(outline), axis=0) + 1e-6), 0, 1, dtype=np.float32)
