"""The fields at the start of a JPEG XL codestream, which imagecodecs applies or ignores but does not report.

They are packed from the lowest bit up. Most numbers are two bits that choose among four (offset, width) pairs.
"""

from typing import NamedTuple

from ..sensor import Curve
from ._profiles import Cicp, stated_curve

_Choices = tuple[tuple[int, int], ...]
_SIDE = (1, 9), (1, 13), (1, 18), (1, 30)
_ENUM = (0, 0), (1, 0), (2, 4), (18, 6)
_CHROMATICITY = (0, 19), (0, 19), (0, 20), (0, 21)
_RATIOS = 1, 12 / 10, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2
_ALPHA, _SPOT, _MOSAIC, _GREY, _XYB, _CUSTOM, _P3 = 0, 2, 5, 1, 2, 2, 11


class Header(NamedTuple):
    height: int
    width: int
    bits: int = 8
    floats: bool = False
    animated: bool = False
    premultiplied: bool = False
    other_channels: bool = False
    perceptual: bool = True
    """Whether it is coded in XYB, as lossy files are, and not in its own colour space."""
    cicp: Cicp | None = (1, 13)
    """None for an ICC profile, or for primaries that have no code."""
    curve: Curve | None = "srgb"


class _Bits:
    def __init__(self, data: bytes) -> None:
        self.rest = int.from_bytes(data, "little")

    def take(self, count: int = 1) -> int:
        value, self.rest = self.rest & ((1 << count) - 1), self.rest >> count
        return value

    def number(self, choices: _Choices) -> int:
        offset, width = choices[self.take(2)]
        return offset + self.take(width)

    def size(self, small: _Choices | None = None, large: _Choices = _SIDE) -> tuple[int, int]:
        eighths = self.take()

        def side() -> int:
            return 8 * (self.number(small) if small else 1 + self.take(5)) if eighths else self.number(large)

        height, ratio = side(), self.take(3)
        return height, int(height * _RATIOS[ratio - 1]) if ratio else side()

    def depth(self) -> tuple[int, bool]:
        if not self.take():
            return self.number(((8, 0), (10, 0), (12, 0), (1, 6))), False
        bits = self.number(((32, 0), (16, 0), (24, 0), (1, 6)))
        self.take(4)
        return bits, True


def read_header(codestream: bytes) -> Header:
    bits = _Bits(codestream[2:4096])
    size = bits.size()
    if bits.take():
        return Header(*size)
    animated = bool(bits.take()) and _is_animated(bits)
    depth = bits.depth()
    bits.take()
    channels = [_extra_channel(bits) for _ in range(bits.number(((0, 0), (1, 0), (2, 4), (1, 12))))]
    others = [kind for kind, _ in channels] not in ([], [_ALPHA])
    return Header(*size, *depth, animated, (_ALPHA, True) in channels, others, bool(bits.take()), *_colour(bits))


def _is_animated(bits: _Bits) -> bool:
    """Passes over the orientation, the size for display and the preview's size."""
    bits.take(3)
    if bits.take():
        bits.size()
    if bits.take():
        bits.size(((16, 0), (32, 0), (1, 5), (33, 9)), ((1, 6), (65, 8), (321, 10), (1345, 12)))
    if not bits.take():
        return False
    for widths in (0, 0, 10, 30), (0, 0, 8, 10), (0, 3, 16, 32):
        bits.take(widths[bits.take(2)])
    bits.take()
    return True


def _extra_channel(bits: _Bits) -> tuple[int, bool]:
    """Its kind, and whether it is alpha that the colours are multiplied by."""
    if bits.take():
        return _ALPHA, False
    kind = bits.number(_ENUM)
    bits.depth()
    bits.number(((0, 0), (3, 0), (4, 0), (1, 3)))
    bits.take(8 * bits.number(((0, 0), (0, 4), (16, 5), (48, 10))))
    if kind == _MOSAIC:
        bits.number(((1, 0), (0, 2), (3, 4), (19, 8)))
    bits.take(64 * (kind == _SPOT))
    return kind, kind == _ALPHA and bool(bits.take())


def _colour(bits: _Bits) -> tuple[Cicp | None, Curve | None]:
    if bits.take():
        return (1, 13), "srgb"
    profiled, space = bits.take(), bits.number(_ENUM)
    if profiled or space == _XYB:
        return None, None
    for _ in range(2 * ((white := bits.number(_ENUM)) == _CUSTOM)):
        bits.number(_CHROMATICITY)
    for _ in range(6 * ((primaries := 1 if space == _GREY else bits.number(_ENUM)) == _CUSTOM)):
        bits.number(_CHROMATICITY)
    coded = _CUSTOM not in (white, primaries)
    primaries = 12 if primaries == _P3 else primaries
    if bits.take():
        return (primaries, 2) if coded else None, round(1e7 / max(bits.take(24), 1), 2)
    cicp = primaries, bits.number(_ENUM)
    return cicp if coded else None, stated_curve(None, cicp)
