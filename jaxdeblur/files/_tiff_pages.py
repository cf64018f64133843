"""What each of a TIFF's directories is, and the pages that its planes make."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _tiff_layout as tiff
from ._metadata import upright
from ._pages import Lazy
from ._picture import Page, squeezed
from ._tiff_layout import Image

_REDUCED, _MASK = 1, 4
_POINTING = {33628: "MetaMorph's", 33629: "MetaMorph's", 33630: "MetaMorph's", 33631: "MetaMorph's", 34412: "Zeiss's"}
"""Private tags that hold offsets into the file, and so cannot move."""
BRIGHTNESS_FIRST = (tiff.YCBCR, tiff.LAB, 9, 10)
"""YCbCr and the three codings of Lab, of which only the brightness is restored."""
_LAYERS = 37724

Planes = Sequence[np.ndarray]


def make_pages(
    images: list[Image], sources: list[Any], arrays: list[Planes], scientific: bool
) -> tuple[Sequence[Page], list[str]]:
    """Decide what each directory is, and make pages of the pictures. Several are read only when they are needed."""
    flags = [int(source.subfiletype) & (_REDUCED | _MASK) for source in sources]
    if all(flags):
        flags[max(range(len(images)), key=lambda n: images[n].shape[1])] = 0
    run, copies, pages, kinds = [flags.index(0)], 0, [], []
    for number, (image, source, array) in enumerate(zip(images, sources, arrays, strict=True)):
        # Levels follow their own page, or follow a run of pages in the same order.
        parent = run[copies % len(run)]
        if _is_copy(image, array, images[parent], arrays[parent], flagged=flags[number] == _REDUCED):
            image.copy_of, copies = images[parent], copies + 1
        elif flags[number]:
            image.carried = np.asarray(array[:])
        else:
            run = [*run, number] if pages and not copies else [number]
            copies, image.page = 0, len(pages)
            no_data = source.nodata if tiff.NO_DATA in image.tags else None
            page_of, indexed = _splitter(image, array, no_data, scientific)
            pages += [functools.partial(page_of, plane) for plane in range(len(array))]
            look = image.photometric, image.extras, image.orientation, indexed, str(no_data), image.carried is None
            kinds += [(image.shape[1:], image.dtype, image.bits, *look)] * len(array)
    owners = sorted({_POINTING[code] for image in images for code in image.tags if code in _POINTING})
    for image in images:
        image.tags = {
            code: tag for code, tag in image.tags.items() if code not in _POINTING and tag.kind not in (13, 18)
        }
    notes = [f"{owner} private tags were dropped, since they point into the old file." for owner in owners]
    if _LAYERS in images[0].tags:
        notes.append(
            "Photoshop's layers are not restored, and it shows them in place of the picture; flatten it first."
        )
    return Lazy(lambda number: pages[number](), kinds) if len(pages) > 1 else [pages[0]()], notes


def _is_copy(image: Image, array: Planes, parent: Image, full: Planes, *, flagged: bool) -> bool:
    """Whether this is a thumbnail or a pyramid level that can be made again from `parent`. Not all are flagged."""
    (planes, height, width, samples), (_, down, across, _) = image.shape, parent.shape
    alike = (planes, samples, image.photometric) == (parent.shape[0], parent.shape[3], parent.photometric)
    if not alike or image.dtype != parent.dtype or width >= across or abs(height - down * width / across) > 1.5:
        return False
    if flagged or 1.9 * width > across:
        return flagged
    small = shrunk(full[0], height, width).astype(np.float32).ravel()
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(small, array[0].ravel())[0, 1] > 0.9)


def shrunk(plane: np.ndarray, height: int, width: int, *, average: bool = True) -> np.ndarray:
    import cv2

    way = cv2.INTER_AREA if average else cv2.INTER_NEAREST
    working = plane.dtype if plane.dtype in (np.uint8, np.uint16, np.float32) else np.float64
    small = np.dstack(
        [cv2.resize(each.astype(working), (width, height), interpolation=way) for each in plane.transpose(2, 0, 1)]
    )
    return (small if plane.dtype.kind == "f" else np.rint(small)).astype(plane.dtype)


def _splitter(
    image: Image, array: Planes, no_data: float | None, scientific: bool
) -> tuple[Callable[[int], Page], bool]:
    """Divide the samples among colour, alpha, and what is only carried. Also gives whether the pages are indexed."""
    count, dtype = image.shape[3], image.dtype
    first_extra = count - len(image.extras)
    image.alpha = next((first_extra + n for n, kind in enumerate(image.extras) if kind), None)
    colours = [n for n in range(count) if n != image.alpha]
    if image.photometric in (*BRIGHTNESS_FIRST, tiff.PALETTE):
        colours = colours[:1]
    elif tiff.PHOTOSHOP in image.tags:
        # Its extra channels are saved selections, where other programs' are further bands of light.
        colours = colours[:first_extra]
    if others := [n for n in range(count) if n not in colours and n != image.alpha]:
        image.carried = np.stack([plane[..., others] for plane in array])
    top = 2.0**image.bits - 1 if dtype.kind == "u" and image.bits != 8 * dtype.itemsize else None
    lut = image.colormap.T if image.photometric == tiff.PALETTE and image.colormap is not None else None
    if lut is not None and lut.max() < 256:
        # Some writers leave the colours at eight bits.
        lut = lut * np.uint16(257)
    indexed = (
        lut is not None and count == 1 and image.bits <= 8 and not (scientific or _is_ramp(lut, np.asarray(array)))
    )

    def page_of(number: int) -> Page:
        plane = upright(array[number], image.orientation)
        if lut is not None and indexed:
            return Page.of((lut >> 8).astype(np.uint8)[plane[..., 0].astype(np.uint8)], indexed=True)
        pixels, absent = squeezed(plane if len(colours) == count else plane[..., colours]), no_data
        if image.photometric == tiff.WHITE_IS_ZERO:
            white = top or (np.iinfo(dtype).max if dtype.kind in "iu" else 1)
            pixels = tiff.inverted(pixels, white)
            absent = None if no_data is None else tiff.inverted(np.array(no_data, dtype), white).item()
        return Page(
            pixels,
            dtype,
            alpha=None if image.alpha is None else plane[..., image.alpha],
            premultiplied=image.alpha is not None and image.extras[image.alpha - first_extra] == tiff.PREMULTIPLIED,
            top=top,
            no_data=absent,
            cmyk=image.photometric == tiff.INKS and len(colours) == 4,
            mosaic=image.photometric == tiff.MOSAIC,
            lut=lut,
        )

    return page_of, indexed


def _is_ramp(lut: np.ndarray, indices: np.ndarray) -> bool:
    """Whether neighbouring indices have like colours, so that the indices are levels and not arbitrary labels."""
    steps = np.abs(np.diff(lut[int(indices.min()) : int(indices.max()) + 1].astype(int), axis=0)).max(1)
    return len(steps) >= 15 and np.quantile(steps, 0.95) <= 20 * 257
