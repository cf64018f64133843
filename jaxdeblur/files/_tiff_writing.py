"""Writing TIFF: each directory again, with its own tags around new pixels."""

import dataclasses
import re
import struct
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import tifffile

from . import _exif
from . import _tiff_layout as tiff
from ._directories import (
    EXIF,
    LONG,
    ORIENTATION,
    RATIONAL,
    REPEAT,
    SHORT,
    Directory,
    Tag,
    append_directory,
    pointer_to,
    text_tag,
)
from ._metadata import as_stored, upright_xmp
from ._pages import like, mapped
from ._palettes import REMADE, index_colours
from ._picture import Page, Picture
from ._series import Optics
from ._tiff_converting import new_layout
from ._tiff_descriptions import true_descriptions
from ._tiff_layout import Image, TiffLayout
from ._tiff_pages import shrunk
from ._tiff_reading import AXES, carried_names

CLASSIC_LIMIT = 2**32 - 2**25
"""The most bytes of pixels that 32-bit offsets reach, with room for the tags."""
_LEVEL = 4
_RESOLUTION = (282, 283, 296)
_RANGES = (280, 281, 340, 341)
"""The least and greatest values of a sample."""


def check_tiff(picture: Picture, dtype: np.dtype) -> None:
    images = tiff.every(picture.layout.images) if isinstance(picture.layout, TiffLayout) else []
    if dtype != picture.pages[0].dtype and any(i.page is not None and i.carried is not None for i in images):
        raise ValueError("it has channels that are only carried, so its depth cannot change; leave out --depth")


def write_tiff(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    layout, notes = picture.layout, []
    if layout is not None and not _fits(layout, picture.pages):
        if picture.native:
            notes.append(f"Not kept, since the picture's size has changed: {', '.join(picture.native)}.")
        layout = None
    ome = ".ome." in name.lower()
    if ome and layout is not None and not layout.ome and picture.convertible:
        lost = [each for each in picture.native if each != AXES] + ["its LUT"] * (picture.pages[0].lut is not None)
        notes += [f"Not kept in OME-TIFF: {', '.join(lost)}."] * bool(lost)
        layout = None
    if layout is None:
        layout = new_layout(picture, notes, ome=ome or any(each.optics != Optics() for each in picture.series))
    elif carried := carried_names(layout):
        notes.append(f"Carried through as they were: {', '.join(carried)}.")
    images = tiff.every(layout.images)
    forms = (like(picture.pages, number) for number in range(len(picture.pages)))
    size = sum(page.pixels.nbytes + getattr(page.alpha, "nbytes", 0) for page in forms)
    if layout.imagej and size > CLASSIC_LIMIT and len(images) == len(picture.pages) > 1:
        # ImageJ has no BigTIFF. It reads a long stack from one directory, with the planes end to end.
        storage = {"truncate": True, "planarconfig": images[0].storage["planarconfig"]}
        images = [dataclasses.replace(images[0], shape=(len(images), *images[0].shape[1:]), storage=storage)]
        layout = dataclasses.replace(layout, images=images)
    # Noise can grow by half under LZW, and a pyramid adds a third.
    size *= 1.5 if images[0].storage.get("compression") == tiff.LZW else 1
    size *= 1.4 if any(image.copy_of for image in images) else 1
    big = layout.big or (size > CLASSIC_LIMIT and not images[0].storage.get("truncate"))
    with tifffile.TiffWriter(file, bigtiff=big, byteorder=layout.order, shaped=False, ome=False) as writer:  # pyright: ignore[reportArgumentType]
        _Writing(writer, picture, layout, name, notes).run()
    return list(dict.fromkeys(notes))


def _fits(layout: TiffLayout, pages: Sequence[Page]) -> bool:
    return all(
        like(pages, image.page).pixels.shape[:2] == image.shape[1:3][:: -1 if 5 <= image.orientation <= 8 else 1]
        for image in tiff.every(layout.images)
        if image.page is not None
    )


@dataclasses.dataclass
class _Writing:
    writer: tifffile.TiffWriter
    picture: Picture
    layout: TiffLayout
    name: str
    notes: list[str]

    def run(self) -> None:
        images = tiff.every(self.layout.images)
        # ImageJ reads an uncompressed stack without its directories, and so needs the planes end to end.
        bare = all(
            image.storage.get("compression") == tiff.UNCOMPRESSED and "tile" not in image.storage for image in images
        )
        if self.layout.imagej and bare and len(images) == len(self.picture.pages):
            images = [dataclasses.replace(images[0], shape=(len(images), *images[0].shape[1:]))]
        for number, image in enumerate(images):
            self._write(image, first=number == 0)

    def _write(self, image: Image, *, first: bool) -> None:
        planes, look = self._planes(image)
        dtype, storage = planes[0].dtype, dict(image.storage)
        one_directory = storage.pop("truncate", False)
        if dtype != image.dtype and (dtype.kind == "f" or image.dtype.kind == "b"):
            storage["predictor"] = False
        if dtype == image.dtype and dtype.kind == "u" and image.bits % 8 and look.pop("packed", True):
            # tifffile packs odd widths only without compression.
            storage = {"bitspersample": image.bits, "planarconfig": storage["planarconfig"]}
        look.pop("packed", None)
        if storage.get("compression") in (tiff.DEFLATE, 32946):
            storage["compressionargs"] = {"level": _LEVEL}
        tags = self._tags(image, planes[0], first=first)
        options = storage | look | _resolution(tags, self.layout.order) | {"metadata": None, "software": False}
        options["extratags"] = [
            _extra(code % REPEAT, tag, self.layout.order) for code, tag in tags.items() if code not in _RESOLUTION
        ]
        separate = storage.get("planarconfig") == 2
        if storage.get("volumetric"):
            planes = [np.stack(list(planes))]
        for number, plane in enumerate(planes):
            plane = plane[..., 0] if plane.shape[-1] == 1 else np.moveaxis(plane, -1, 0) if separate else plane
            if one_directory and number:
                self.writer.filehandle.write_array(plane, self.layout.order + dtype.char)
                continue
            together = len(planes) > 1 and storage.get("compression", tiff.UNCOMPRESSED) == tiff.UNCOMPRESSED
            self.writer.write(plane, subifds=len(image.children) or None, contiguous=together and number > 0, **options)

    def _planes(self, image: Image) -> tuple[Sequence[np.ndarray], dict[str, Any]]:
        """A directory's planes as they are stored, (H, W, samples), and the options that say how they look."""
        look: dict[str, Any] = {"photometric": image.photometric, "extrasamples": image.extras or None}
        if image.copy_of is not None:
            planes, look = self._planes(image.copy_of)
            average = look["photometric"] != tiff.PALETTE
            return mapped(lambda _, plane: shrunk(plane, *image.shape[1:3], average=average), planes), look
        look["colormap"] = image.colormap
        if image.page is None:
            assert image.carried is not None
            return list(image.carried), look
        pages = self.picture.pages[image.page : image.page + image.shape[0]]
        if image.photometric == tiff.PALETTE and pages[0].indexed and len(pages) == 1:
            indices, colours, exact = index_colours(pages[0].pixels)
            self.notes += [] if exact else [REMADE]
            colormap = np.pad(colours[:, :3].T * np.uint16(257), ((0, 0), (0, 256 - len(colours))))
            return [self._stored(indices[..., None], image)], look | {"colormap": colormap, "packed": False}
        if image.colormap is not None and (pages[0].dtype != image.dtype or pages[0].channels == 3):
            self.notes += ["Its LUT was dropped, since it does not fit this depth."] * (pages[0].channels == 1)
            look |= {"photometric": tiff.RGB if pages[0].channels == 3 else tiff.BLACK_IS_ZERO, "colormap": None}
        look["packed"] = pages[0].top is not None
        return mapped(lambda n, page: self._stored(self._samples(image, page, n), image), pages), look

    def _samples(self, image: Image, page: Page, number: int) -> np.ndarray:
        samples = np.atleast_3d(page.pixels)
        if image.photometric == tiff.WHITE_IS_ZERO:
            samples = tiff.inverted(samples, -1 if image.dtype.kind == "i" else page.white)
        if image.carried is not None:
            samples = np.dstack([samples, image.carried[number]])
        return samples if page.alpha is None else np.insert(samples, image.alpha or 0, page.alpha, axis=2)

    def _stored(self, samples: np.ndarray, image: Image) -> np.ndarray:
        return samples if self.layout.plain else as_stored(samples, image.orientation)

    def _tags(self, image: Image, plane: np.ndarray, *, first: bool) -> Directory:
        tags, order = dict(image.tags), self.layout.order
        page = None if image.page is None else self.picture.pages[image.page]
        if self.layout.plain and image.orientation != 1:
            tags[ORIENTATION] = Tag(SHORT, 1, struct.pack(f"{order}H", 1))
            if tiff.XMP in tags:
                xmp = upright_xmp(tags[tiff.XMP].value, plane.shape[:2])
                tags[tiff.XMP] = tags[tiff.XMP]._replace(value=xmp, length=len(xmp))
            if image.orientation > 4 and EXIF in tags and (camera := dict(tags[EXIF].nested or {})):
                sizes = {40962: plane.shape[1], 40963: plane.shape[0]}
                camera |= {code: camera[code].with_number(n, order) for code, n in sizes.items() if code in camera}
                tags[EXIF] = tags[EXIF]._replace(nested=camera)
        if plane.dtype != image.dtype:
            tags = {code: tag for code, tag in tags.items() if code not in _RANGES}
            if page is not None and page.no_data is not None and image.photometric != tiff.WHITE_IS_ZERO:
                tags[tiff.NO_DATA] = text_tag(b"%r" % page.no_data)
        if tiff.GDAL in tags:
            # GDAL takes stored statistics on trust, and computes them if there are none.
            tags[tiff.GDAL] = text_tag(
                re.sub(rb'\s*<Item name="STATISTICS_.*?</Item>', b"", tags[tiff.GDAL].value.rstrip(b"\0"))
            )
        if first and page is not None and tiff.DESCRIPTION in tags:
            tags |= true_descriptions(self.layout, image, page, self.name)
        return self._with_pointers(tags, first=first)

    def _with_pointers(self, tags: Directory, *, first: bool) -> Directory:
        """Write the EXIF and GPS directories, which tifffile cannot, and point to them."""
        nested = {code: tag.nested for code, tag in tags.items() if tag.nested is not None}
        if not nested:
            return tags
        handle, form = self.writer.filehandle, self.writer.tiff
        base = handle.seek(0, 2) or handle.tell()
        block = bytearray(_exif.maker_note_in_place(tags)[base:] if first else b"")
        pointers = {code: pointer_to(append_directory(block, each, form, base), form) for code, each in nested.items()}
        handle.write(bytes(block))
        return tags | pointers


def _resolution(tags: Directory, order: str) -> dict[str, Any]:
    """tifffile always writes these three tags, and takes them only as options."""
    ratios = [
        np.frombuffer(tags[code].value, f"{order}u4").tolist()
        for code in (282, 283)
        if code in tags and tags[code].kind == RATIONAL
    ]
    if len(ratios) < 2 or not all(len(ratio) == 2 and ratio[1] for ratio in ratios):
        return {}
    unit = tags[296].number(order) if 296 in tags else 2
    return {"resolution": tuple(map(tuple, ratios)), "resolutionunit": unit if 1 <= unit <= 5 else 1}


def _extra(code: int, tag: Tag, order: str) -> tuple[Any, ...]:
    value: Any = tag.value
    if tag.kind in (RATIONAL, 10):
        # tifffile counts the two halves of a packed fraction as two values.
        value = np.frombuffer(value, f"{order}{'u' if tag.kind == RATIONAL else 'i'}4").tolist()
    # It writes a pointer to a directory only if the tag is given by name.
    name = tifffile.TIFF.TAGS[code] if code in tifffile.TIFF.TAG_FILTERED and tag.kind in (LONG, 16) else code
    return name, tag.kind, tag.length, value, True
