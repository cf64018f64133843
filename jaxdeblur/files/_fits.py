"""FITS, also gzipped or tile-compressed. Units that are not restored are copied byte for byte."""

import gzip
import io
import re
import warnings
from typing import IO, Any, NamedTuple

import numpy as np

from ._npy import as_array
from ._picture import Page, Picture, check_size
from ._series import Series

_AUXILIARY = re.compile(r"ERR|DQ|VAR|WHT|WEIGHT|MASK|FLAG|UNCERT|SIGMA|RMS|QUAL|BPM|CTX|^CON$|EXP|PSF|THUMB|PREVIEW")
"""Names of units that describe the picture, and were not blurred with it."""
_SENSOR = ("ROWORDER", "BAYERPAT")
_STALE = ("BZERO", "BSCALE", "BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX")
_DESCRIBED = ("SIMPLE", "XTENSION", "BITPIX", "NAXIS", "EXTEND", "PCOUNT", "GCOUNT", "ROWORDER", *_STALE)


class Science(NamedTuple):
    """A unit whose planes are pages."""

    header: Any
    shape: tuple[int, ...]
    row_step: int = 1
    compressed: bool = False
    checksum: Any = False
    """True, False, or "datasum" for the sum of the data alone."""
    accented: tuple[bytes, ...] = ()
    """Cards with bytes outside ASCII, each of which astropy turns into a question mark."""


class FitsLayout(NamedTuple):
    units: list[Science | bytes]
    carried: list[str]
    """The names of the pictures among the units that are bytes."""
    packed: bool = False
    """Whether the file's name said that it is tile-compressed."""


def read_fits(file: IO[bytes]) -> Picture:
    from astropy.io import fits  # It takes a third of a second to import.

    opened: Any
    data = file.read()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    units, pages, carried, others = [], [], [], []
    with warnings.catch_warnings(action="ignore"), fits.open(io.BytesIO(data), lazy_load_hdus=False) as opened:
        # Copies, since reading scaled data rewrites a header.
        headers = [unit.header.copy() for unit in opened]
        places = [unit.fileinfo() for unit in opened]
        science = _science(opened)
        ends = [*(place["hdrLoc"] for place in places[1:]), len(data)]
        for number, (unit, header, place, end) in enumerate(zip(opened, headers, places, ends, strict=True)):
            raw, label = data[place["hdrLoc"] : end], f"unit {number}" + (f" ({unit.name})" if unit.name else "")
            if number in science:
                # A card in the primary header speaks for every unit that lacks it.
                order, pattern = (str(header.get(key, headers[0].get(key, ""))).strip().upper() for key in _SENSOR)
                step = -1 if order == "BOTTOM-UP" else 1
                pages += _pages(_values(data, number, unit, header), header, step, pattern)
                cards = [raw[start : start + 80] for start in range(0, place["datLoc"] - place["hdrLoc"], 80)]
                keys = {card[:9] for card in cards}
                summed = b"CHECKSUM=" in keys or (b"DATASUM =" in keys and "datasum")
                accented = tuple(card for card in cards if not card.isascii())
                units.append(Science(header, unit.shape, step, isinstance(unit, fits.CompImageHDU), summed, accented))
                continue
            if end - place["datLoc"] < place["datSpan"] - 2880:
                raise ValueError(f"it is truncated in {label}")
            units.append(raw)
            carried += [label] if _is_picture(unit) else []
            others += [label] if place["datSpan"] else []
    described = any(not key.startswith(_DESCRIBED) for header in headers for key in header)
    leading = units[science[0]].shape[:-2] if len(science) == 1 else ()
    return Picture(
        pages,
        counts=True,
        independent=True,
        series=(Series(tuple(("Q", length) for length in leading), range(len(pages))),) if leading else (),
        layout=FitsLayout(units, carried, file.name.lower().endswith(".fz")),
        native=(*["the FITS header"] * described, *others),
    )


def _is_picture(unit: Any) -> bool:
    return unit.is_image and len(unit.shape) >= 2 and 0 not in unit.shape


def _science(units: Any) -> list[int]:
    """The units named SCI or CCD1.SCI; or else the first picture and those like it, such as CCD1 and CCD2."""
    names = {n: re.sub(r"[^A-Z]+", " ", unit.name.upper()).strip() for n, unit in enumerate(units) if _is_picture(unit)}
    if not names:
        raise ValueError("it holds no picture")
    if named := [n for n, name in names.items() if re.search(r"\bSCI(ENCE)?$", name) and not _AUXILIARY.search(name)]:
        return named
    first = next((n for n, name in names.items() if not _AUXILIARY.search(name)), min(names))
    return [n for n in names if (names[n], units[n].header["BITPIX"]) == (names[first], units[first].header["BITPIX"])]


def _values(data: bytes, number: int, unit: Any, header: Any) -> np.ndarray:
    from astropy.io import fits

    *stack, height, width = unit.shape
    check_size(height, width, int(np.prod(stack)))
    zero, scale = header.get("BZERO", 0), header.get("BSCALE", 1)
    if header["BITPIX"] not in (8, 16) or abs(zero) <= 2**20 * abs(scale):
        return unit.data
    # astropy scales short integers in float32, whose steps on so high a pedestal are coarser than theirs.
    opened: Any
    with fits.open(io.BytesIO(data), do_not_scale_image_data=True) as opened:
        stored = opened[number].data
        return np.where(stored == header.get("BLANK"), np.nan, stored * np.float64(scale) + zero)


def _pages(values: np.ndarray, header: Any, row_step: int, pattern: str) -> list[Page]:
    *stack, height, width = values.shape
    # Programs that make a cube of three colours from a mosaic often leave its card behind.
    pattern = "" if stack == [3] else pattern
    if len(pattern) > 4 and set(pattern) <= set("RGB"):
        raise ValueError("its colour filters are not a 2×2 pattern; demosaic it first")
    data = values.astype(values.dtype.newbyteorder("=")).reshape(-1, height, width)
    no_data = None
    if "BLANK" in header and header["BITPIX"] > 0:
        no_data = np.nan if data.dtype.kind == "f" else header["BLANK"] + header.get("BZERO", 0)
    mosaic = len(pattern) == 4 and pattern != "NONE"
    return [Page(plane[::row_step], data.dtype, no_data=no_data, mosaic=mosaic) for plane in data]


def write_fits(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    from astropy.io import fits

    planes = [_planes(page) for page in picture.pages]
    layout = picture.layout
    if layout is None:
        # Without this card, viewers would show a photo upside down.
        header = fits.Header({"ROWORDER": "TOP-DOWN"})
        planes = [as_array(picture, planes)]
        layout, leading = FitsLayout([Science(header, planes[0].shape)], []), [1]
    else:
        leading = [int(np.prod(unit.shape[:-2])) for unit in layout.units if isinstance(unit, Science)]
    counts, packed, parts = iter(leading), name.lower().endswith(".fz"), []
    for number, unit in enumerate(layout.units):
        if isinstance(unit, Science):
            count = next(counts)
            data, planes = np.reshape(planes[:count], (*unit.shape[:-2], *planes[0].shape[-2:])), planes[count:]
            compress = packed or (unit.compressed and not layout.packed)
            unit = _encoded(unit, data, picture, primary=number == 0, compress=compress)
        parts.append(unit)
    if name.lower().endswith(".gz"):
        parts = [gzip.compress(b"".join(parts), 6, mtime=0)]
    file.writelines(parts)
    return [f"Carried through as they were: {', '.join(layout.carried)}."] if layout.carried else []


def _planes(page: Page) -> np.ndarray:
    samples = page.samples
    if page.no_data is not None:
        samples = np.where(samples == page.no_data, np.nan, samples)
    return samples if samples.ndim == 2 else np.moveaxis(samples, -1, 0)


def _encoded(unit: Science, data: np.ndarray, picture: Picture, *, primary: bool, compress: bool) -> bytes:
    from astropy.io import fits

    header, data = unit.header.copy(), data[..., :: unit.row_step, :]
    for stale in _STALE:
        header.remove(stale, ignore_missing=True, remove_all=True)
    for key, extreme in ("DATAMIN", np.nanmin), ("DATAMAX", np.nanmax):
        if key in unit.header and np.isfinite(data).any():
            header[key] = float(extreme(data[np.isfinite(data)]))
    for key, old, new in zip(("CRPIX2", "CRPIX1"), unit.shape[-2:], data.shape[-2:], strict=True):
        if key in header and old != new:
            # Blurring trims the frame about its middle.
            header[key] -= (old - new) // 2
    if picture.history:
        header.add_history(picture.history.encode("ascii", "replace").decode())
    with warnings.catch_warnings(action="ignore"):
        made: Any
        if compress:
            # Without quantising, which is the default, floats are compressed losslessly.
            made = fits.CompImageHDU(data, header, compression_type="GZIP_2", quantize_level=0)
        else:
            made = (fits.PrimaryHDU if primary else fits.ImageHDU)(data, header)
        if primary and not compress and "EXTEND" in header:
            made.header.set("EXTEND", header["EXTEND"], after=f"NAXIS{data.ndim}")
        alone = primary and not compress
        fits.HDUList([made] if alone else [fits.PrimaryHDU(), made]).writeto(
            encoded := io.BytesIO(), output_verify="silentfix+ignore", checksum=unit.checksum
        )
    # An extension cannot be written without a primary unit before it, which takes one block.
    written = encoded.getvalue()[0 if primary else 2880 :]
    # A checksum would no longer hold.
    for card in () if unit.checksum is True else unit.accented:
        written = written.replace(re.sub(rb"[\x80-\xff]", b"?", card), card, 1)
    return written
