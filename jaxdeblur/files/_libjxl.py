"""What imagecodecs does not hand over of a JPEG XL, asked of the libjxl that it has loaded."""

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Iterator

import numpy as np

_SUCCESS, _NEEDS_BUFFER, _COLOUR_ENCODING, _FULL_IMAGE = 0, 5, 0x100, 0x1000
_ORIGINAL, _DECODED = 0, 1


class _PixelFormat(ctypes.Structure):
    """All zeros but for the channels means unpadded float32."""

    _fields_ = (
        ("channels", ctypes.c_uint32),
        ("type", ctypes.c_int),
        ("endianness", ctypes.c_int),
        ("alignment", ctypes.c_size_t),
    )


@functools.cache
def load() -> ctypes.CDLL | None:
    """None if this build of imagecodecs hides libjxl's functions."""
    try:
        jxl = ctypes.CDLL(importlib.import_module("imagecodecs._jpegxl").__file__)
        jxl.JxlDecoderCreate.restype = ctypes.c_void_p
    except ImportError, OSError, AttributeError:
        return None
    # Before release 0.9, the functions for profiles took another argument.
    return jxl if jxl.JxlDecoderVersion() >= 9000 else None


@contextlib.contextmanager
def _decoder(jxl: ctypes.CDLL, data: bytes, event: int) -> Iterator[ctypes.c_void_p]:
    if not (decoder := ctypes.c_void_p(jxl.JxlDecoderCreate(None))):
        raise MemoryError
    try:
        _check(jxl.JxlDecoderSubscribeEvents(decoder, event))
        _check(jxl.JxlDecoderSetInput(decoder, data, ctypes.c_size_t(len(data))))
        yield decoder
    finally:
        jxl.JxlDecoderDestroy(decoder)


def _check(status: int, expected: int = _SUCCESS) -> None:
    if status != expected:
        raise ValueError("it is truncated or damaged")


def profile(jxl: ctypes.CDLL, data: bytes, *, decoded: bool = False) -> bytes:
    """The ICC profile of the picture that was encoded, or of the pixels that the decoder gives."""
    target, size = _DECODED if decoded else _ORIGINAL, ctypes.c_size_t()
    with _decoder(jxl, data, _COLOUR_ENCODING) as decoder:
        _check(jxl.JxlDecoderProcessInput(decoder), _COLOUR_ENCODING)
        _check(jxl.JxlDecoderGetICCProfileSize(decoder, target, ctypes.byref(size)))
        icc = ctypes.create_string_buffer(size.value)
        _check(jxl.JxlDecoderGetColorAsICCProfile(decoder, target, icc, size))
    return icc.raw


def float_frames(jxl: ctypes.CDLL, data: bytes, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Each frame, (H, W, samples), with white at 1 and nothing clipped."""
    frame, form = np.empty(0), _PixelFormat(shape[2])
    with _decoder(jxl, data, _FULL_IMAGE) as decoder:
        while (status := jxl.JxlDecoderProcessInput(decoder)) in (_NEEDS_BUFFER, _FULL_IMAGE):
            if status == _FULL_IMAGE:
                yield frame
                continue
            frame = np.empty(shape, np.float32)
            buffer = ctypes.c_void_p(frame.ctypes.data), ctypes.c_size_t(frame.nbytes)
            _check(jxl.JxlDecoderSetImageOutBuffer(decoder, ctypes.byref(form), *buffer))
        _check(status)
