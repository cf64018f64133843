"""Fitting a picture to a format: what must be refused, what is converted, and what is named as lost."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ._depths import DTYPES, Clipping, Depth, quantised
from ._formats import Format
from ._metadata import NAMES, Metadata
from ._pages import each_kind, like, mapped
from ._picture import Page, Picture, full_scale
from ._profiles import inks_to_rgb, profile_for, profile_space


def is_own(picture: Picture, target: Format) -> bool:
    return picture.source is not None and picture.source.format == target.name


def check_fit(picture: Picture, target: Format, suffix: str, depth: Depth | None) -> None:
    pages, count, own = each_kind(picture.pages), len(picture.pages), is_own(picture, target)
    if not (own or target.converts):
        raise ValueError(f"cannot write this format except from a {target.name} file; write a .png or .tif")
    if not (own or picture.convertible):
        raise ValueError("the picture's colours cannot be converted; write it in its own format")
    animated = target.has("animation") and pages[-1].seconds is not None
    if count > 1 and not (target.has("pages") or animated or (own and target.name == "JPEG")):
        raise ValueError(f"{suffix} cannot hold {count} pages; write a .tif")
    if target.has("units") and not own and len({page.samples.shape for page in pages}) > 1:
        raise ValueError(f"{suffix} cannot hold pages of several sizes; write a .tif")
    for page in pages:
        if page.pixels.ndim > 3 and not target.has("units"):
            raise ValueError(f"{suffix} cannot hold pixels of shape {page.pixels.shape}; write a .npy")
        if page.channels not in (1, 3) and not (page.cmyk or target.has("channels")):
            raise ValueError(f"{suffix} cannot hold pixels of shape {page.pixels.shape}; write a .tif")
        if page.alpha is not None and not target.has("alpha") and page.alpha.min() < page.white:
            raise ValueError(f"{target.name} cannot hold the picture's transparency; write a .png or .tif")
        if max(page.pixels.shape[:2]) > target.longest_side:
            raise ValueError(f"{target.name} cannot hold more than {target.longest_side:,} pixels a side; write a .tif")
        dtype = _dtype_for(page, target, depth, own)
        if dtype.kind != "f" and dtype != page.dtype and not _has_white(page):
            raise ValueError(f"{page.dtype} values of this size have no white to map to; write a .tif or .npy")
        target.check(picture, dtype)


def holds_floats(picture: Picture, target: Format) -> bool:
    """Whether writing the picture's short integers as floats would keep their values, and all else."""
    pages = each_kind(picture.pages)
    return picture.counts and target.has("counts") and all(page.dtype.itemsize <= 2 for page in pages)


def _has_white(page: Page) -> bool:
    if page.dtype.kind != "f":
        return page.dtype.itemsize <= 2
    sample = page.pixels[:: len(page.pixels) // 256 + 1].astype(np.float32)
    return not np.isfinite(sample).any() or float(np.quantile(sample[np.isfinite(sample)], 0.75)) <= 1.5 * page.white


def _dtype_for(page: Page, target: Format, depth: Depth | None, own: bool) -> np.dtype:
    if depth is not None:
        return DTYPES[depth]
    if target.has("units"):
        return np.result_type(page.dtype, np.float32)
    if page.dtype == bool and not own:
        return np.dtype(np.uint8)
    names = target.dtypes.split()
    return page.dtype if page.dtype.name in names else np.dtype(names[-1])


def _top_for(page: Page, picture: Picture, target: Format, dtype: np.dtype, own: bool) -> float | None:
    """The value that white will have, if it is not the type's own."""
    if dtype.kind == "f":
        return page.white if target.has("units") or (picture.counts and target.has("counts")) else None
    if own and dtype == page.dtype:
        return page.top
    if target.name == "AVIF" and dtype == np.uint16:
        return 4095
    # Measurements of twelve bits, say, keep their values in sixteen.
    return page.top if picture.counts and dtype == page.dtype and target.has("counts") else None


def fitted(picture: Picture, target: Format, depth: Depth | None) -> tuple[Picture, Callable[[], Clipping], list[str]]:
    """The picture in a form that the format's writer can store as it is, and what was clipped once it has done so."""
    own, clippings, notes = is_own(picture, target), {}, []

    def fit(number: int, page: Page) -> Page:
        dtype = _dtype_for(page, target, depth, own)
        if not own:
            page = _translated(page, picture, target, notes)
        # Asking for a depth is asking for full colour.
        indexed = page.indexed and ((own and depth is None) or target.name == "GIF")
        page, clippings[number] = quantised(page, dtype, top := _top_for(page, picture, target, dtype, own))
        return dataclasses.replace(page, indexed=indexed, top=None if top == full_scale(dtype) else top)

    def clipping() -> Clipping:
        counts, lost, overshoots = zip(*clippings.values(), strict=True)
        return Clipping(sum(counts), max(lost), max(overshoots))

    pages = mapped(fit, picture.pages)
    # Pages that are alike have the same notes.
    each_kind(pages)
    stored = dataclasses.replace(picture, pages=pages) if own else _foreign(picture, pages, target, notes)
    return stored, clipping, list(dict.fromkeys(notes))


def _translated(page: Page, picture: Picture, target: Format, notes: list[str]) -> Page:
    """A page that looks the same in a format that lacks one of its features. Arrays keep the numbers."""
    if target.has("units"):
        return page
    if page.alpha is not None and not target.has("alpha"):
        page = dataclasses.replace(page, alpha=None, premultiplied=False)
    wanted = target.name == "EXR" or (page.premultiplied and target.has("premultiplied"))
    if page.alpha is not None and page.premultiplied != wanted:
        page = with_premultiplication(page, wanted)
    if page.lut is not None and picture.counts and target.has("counts"):
        notes.append("Its LUT was dropped, and its values were kept.")
    elif page.lut is not None:
        indices = np.rint(np.nan_to_num(page.pixels)).clip(0, len(page.lut) - 1).astype(np.intp)
        page = dataclasses.replace(page, pixels=page.lut[indices] * np.float32(page.white / 65535), lut=None)
        notes.append("Its values were turned into the colours of its LUT.")
    if page.cmyk and not target.has("cmyk"):
        page = without_inks(page, picture.metadata.icc)
        notes.append("CMYK was converted to RGB.")
    if page.channels == 1 and (target.name == "WebP" or (target.name == "BMP" and page.alpha is not None)):
        page = dataclasses.replace(page, pixels=np.dstack([page.pixels] * 3))
    return page


def without_inks(page: Page, icc: bytes | None = None) -> Page:
    """A CMYK page as RGB, and any other as it is."""
    if not page.cmyk:
        return page
    rgb = inks_to_rgb(page.pixels / np.float32(page.white), icc)
    return dataclasses.replace(page, pixels=rgb * page.white, cmyk=False)


def with_premultiplication(page: Page, premultiplied: bool) -> Page:
    assert page.alpha is not None
    cover = (page.alpha / np.float32(page.white)).reshape(page.alpha.shape + (1,) * (page.pixels.ndim - 2))
    pixels = page.pixels * cover if premultiplied else page.pixels / np.where(cover > 0, cover, 1)
    return dataclasses.replace(page, pixels=pixels, premultiplied=premultiplied)


def _foreign(picture: Picture, pages: Sequence[Page], target: Format, notes: list[str]) -> Picture:
    """The picture with only the metadata that another format holds."""
    metadata, page, lost = picture.metadata, pages[0], list(picture.native)
    space = "cmyk" if page.cmyk else "gray" if page.channels == 1 else "rgb"
    inked = picture.pages[0].cmyk and not page.cmyk
    coloured = page.channels > picture.pages[0].channels and profile_space(metadata.icc or b"") != space
    if metadata.icc and (inked or coloured):
        metadata = dataclasses.replace(metadata, icc=None)
        lost += [] if inked else [NAMES["icc"]]
    if metadata.icc is None and page.dtype.kind == "u" and target.has("icc") and not inked:
        metadata = _with_profile(metadata, picture, target, grey=space == "gray")
    lost += [name for field, name in NAMES.items() if getattr(metadata, field) and not target.has(field)]
    lost += ["the animation's timing"] * (like(pages, -1).seconds is not None and not target.has("animation"))
    lost += ["the pattern of colour filters"] * page.mosaic
    lost += ["the tone curve (the values still have it)"] * (target.name == "EXR" and picture.encoded)
    if lost:
        notes.append(f"Not kept in {target.name}: {', '.join(lost)}.")
    if metadata.cicp and metadata.cicp[1] == 2:
        # An unspecified curve would override the profile.
        metadata = dataclasses.replace(metadata, cicp=None)
    kept = dataclasses.replace(metadata, **{field: None for field in (*NAMES, "cicp") if not target.has(field)})
    return dataclasses.replace(picture, pages=pages, metadata=kept, layout=None, native=())


def _with_profile(metadata: Metadata, picture: Picture, target: Format, *, grey: bool) -> Metadata:
    """A profile for a colour space that the source named in its own way, unless that is sRGB, which goes unsaid."""
    primaries = metadata.cicp[0] if metadata.cicp and metadata.cicp[0] != 2 else 1
    curve = picture.curve or "srgb"
    if (curve, primaries) == ("srgb", 1) or (target.name == "AVIF" and metadata.cicp):
        return metadata
    return dataclasses.replace(metadata, icc=profile_for(curve, primaries, grey=grey))
