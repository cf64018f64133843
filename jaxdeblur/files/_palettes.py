"""Storing colours through a palette again, after restoration has made new ones."""

import numpy as np
from PIL import Image

REMADE = "The palette was chosen afresh, since the picture now has more colours than it holds."


def index_colours(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Indices and at most 256 colours for 8-bit RGB or RGBA, and whether they are exact.

    They are inexact only in colour: if there are too many, alpha must be 0 or 255.
    """
    opaque = np.full(samples.shape[:2], 255, np.uint8)
    rgba = np.ascontiguousarray(samples if samples.shape[2] == 4 else np.dstack([samples, opaque]))
    colours, indices = np.unique(rgba.view(np.uint32), return_inverse=True)
    if len(colours) <= 256:
        return indices.reshape(opaque.shape).astype(np.uint8), colours.view(np.uint8).reshape(-1, 4), True
    seen = rgba[..., 3] > 0
    # Dithering would add back noise that restoration has just removed.
    reduced = Image.fromarray(rgba[seen][None, :, :3] if seen.any() else rgba[:1, :1, :3]).quantize(
        256 if seen.all() else 255, kmeans=1, dither=Image.Dither.NONE
    )
    palette = np.insert(np.array(reduced.getpalette(), np.uint8).reshape(-1, 3), 3, 255, axis=1)
    indices = np.full(opaque.shape, min(len(palette), 255), np.uint8)
    indices[seen] = np.asarray(reduced)[0]
    return indices, palette if seen.all() else np.vstack([palette, np.zeros(4, np.uint8)]), False


def palette_image(samples: np.ndarray) -> tuple[Image.Image, bool]:
    """Grey or RGB, with or without alpha, as an image of Pillow's mode P, and whether that is exact."""
    samples = np.atleast_3d(samples)
    indices, palette, exact = index_colours(
        samples[..., [0, 0, 0, 1][: 2 + samples.shape[2]]] if samples.shape[2] < 3 else samples
    )
    image = Image.fromarray(indices)
    image.putpalette(palette[:, :3].tobytes())
    if palette[:, 3].min() < 255:
        image.info["transparency"] = palette[:, 3].tobytes()
    return image, exact
