"""The length-and-name boxes in which JPEG 2000, JPEG XL and AVIF keep their parts. Their codecs do not list them."""

import struct
from collections.abc import Iterable

Box = tuple[bytes, bytes]


def boxes(data: bytes) -> list[Box]:
    found, position = [], 0
    while position + 8 <= len(data):
        (length, name), header = struct.unpack_from(">I4s", data, position), 8
        if length == 1:
            (length,), header = struct.unpack_from(">Q", data, position + 8), 16
        end = position + max(length, header) if length else len(data)
        found.append((name, data[position + header : end]))
        position = end
    return found


def joined(parts: Iterable[Box]) -> bytes:
    return b"".join(struct.pack(">I4s", len(body) + 8, name) + body for name, body in parts)
