"""PBM, PGM and PPM. Pillow and OpenCV both rescale or drop the level of white, and so would change the counts."""

import re
from typing import IO

import numpy as np
from PIL import PpmImagePlugin

from ._picture import Page, Picture, check_size, squeezed

_NUMBER = rb"(?:\s|#[^\r\n]*[\r\n])+(\d+)"
_HEADER = re.compile(rb"P([2356])" + 3 * _NUMBER + rb"\s")
_COMMENT = re.compile(rb"#[^\r\n]*")


def read_pnm(file: IO[bytes]) -> Picture:
    data = file.read()
    if (header := _HEADER.match(data)) is None:
        file.seek(0)
        image = PpmImagePlugin.PpmImageFile(file)
        check_size(image.height, image.width)
        return Picture([Page.of(np.asarray(image).astype(bool))])
    kind, width, height, top = map(int, header.groups())
    shape, dtype = (height, width, 3 if kind in (3, 6) else 1), np.dtype(np.uint8 if top < 256 else np.uint16)
    check_size(*shape)
    body, count = data[header.end() :], int(np.prod(shape))
    if kind in (2, 3):
        values, rest = np.array(_COMMENT.sub(b"", body).split()[:count], dtype), b""
    else:
        values, rest = (
            np.frombuffer(body[: count * dtype.itemsize], dtype.newbyteorder(">")),
            body[count * dtype.itemsize :],
        )
    if values.size < count:
        raise ValueError("it is truncated")
    comments = _COMMENT.findall(header[0])
    return Picture(
        [Page(squeezed(values.astype(dtype).reshape(shape)), dtype, top=top)],
        photographic=top < 256,
        counts=top >= 256,
        layout=comments,
        native=("the comment",) if comments else (),
        notes=("Only the first of its pictures was read.",) if rest.lstrip().startswith(b"P") else (),
    )


def write_pnm(file: IO[bytes], picture: Picture, name: str) -> list[str]:
    page = picture.pages[0]
    height, width = page.pixels.shape[:2]
    if page.dtype == bool:
        file.write(b"P4\n%d %d\n" % (width, height) + np.packbits(~page.pixels, axis=1).tobytes())
        return []
    lines = [b"P5" if page.channels == 1 else b"P6", *(picture.layout or []), b"%d %d" % (width, height)]
    file.write(b"\n".join([*lines, b"%d\n" % page.white]))
    file.write(page.pixels.astype(page.dtype.newbyteorder(">")).tobytes())
    return []
