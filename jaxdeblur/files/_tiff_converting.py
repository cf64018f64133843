"""The directories of a TIFF that is made from another format."""

import dataclasses
import struct

from . import _exif
from . import _tiff_layout as tiff
from ._directories import BYTE, RATIONAL, UNDEFINED, Tag, text_tag
from ._ome_writing import ome_xml
from ._pages import like
from ._picture import Picture
from ._tiff_layout import Image, TiffLayout


def new_layout(picture: Picture, notes: list[str], *, ome: bool) -> TiffLayout:
    first = picture.pages[0]
    metadata, _ = picture.metadata.refreshed(first.pixels, first.white)
    notes += picture.metadata.turning_notes
    exif = _exif.parse(metadata.exif)
    order, tags = (exif.order, _exif.portable(exif.main)) if exif else ("<", {})
    if metadata.exif and (exif is None or exif.thumbnail):
        notes.append("The EXIF thumbnail was dropped." if exif else "Its EXIF is damaged, and was dropped.")
    if metadata.dpi and 282 not in tags:
        for code, value in zip((282, 283), metadata.dpi, strict=True):
            tags[code] = Tag(RATIONAL, 1, struct.pack(f"{order}II", min(round(100 * value), 2**32 - 1), 100))
    for code, kind, block in (tiff.XMP, BYTE, metadata.xmp), (tiff.IPTC, UNDEFINED, metadata.iptc):
        tags |= {code: Tag(kind, len(block), block)} if block else {}
    if ome:
        tags[tiff.DESCRIPTION] = text_tag(ome_xml(picture, in_tiff=True))
    elif len(picture.stack) > 1 or picture.axes[0] in "ZTC":
        axes = [length for _, length in picture.stack] + list(first.samples.shape)
        text = f'{{"shape": {axes}, "axes": "{picture.axes[: len(picture.stack)]}{"YXS"[: first.samples.ndim]}"}}'
        tags.setdefault(tiff.DESCRIPTION, text_tag(text.encode()))
    profile = {tiff.ICC: Tag(UNDEFINED, len(metadata.icc), metadata.icc)} if metadata.icc else {}
    images = []
    for number in range(len(picture.pages)):
        page = like(picture.pages, number)
        photometric = tiff.INKS if page.cmyk else tiff.RGB if page.channels == 3 else tiff.BLACK_IS_ZERO
        extras = (0,) * (page.channels - 1 if photometric == tiff.BLACK_IS_ZERO else 0)
        extras += () if page.alpha is None else (tiff.PREMULTIPLIED if page.premultiplied else tiff.STRAIGHT,)
        shape = (1, page.pixels.shape[0], page.pixels.shape[1], page.channels + (page.alpha is not None))
        # The profile is the first page's, and a reader would reject it on a page of another kind.
        own = (tags if number == 0 else {}) | (profile if page.channels == first.channels else {})
        own |= {} if page.no_data is None else {tiff.NO_DATA: text_tag(b"%r" % page.no_data)}
        # The predictor for floats defeats common scientific readers.
        storage = {"compression": tiff.DEFLATE, "predictor": page.dtype.kind in "iu" and page.dtype.itemsize <= 4}
        storage["planarconfig"] = 1 if shape[3] > 1 else None
        image = Image(
            own, shape, page.dtype, 8 * page.dtype.itemsize, photometric, extras, storage=storage, page=number
        )
        images.append(dataclasses.replace(image, alpha=None if page.alpha is None else page.channels))
    return TiffLayout(images, order)
