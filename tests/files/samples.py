"""Pictures and metadata for the file tests, and a pass through the command's own steps."""

import io
import struct

import numpy as np
from PIL import Image, ImageCms

from jaxdeblur import Noise, files
from jaxdeblur.cli._restoring import Settings
from jaxdeblur.cli._sources import Fixed
from jaxdeblur.pipeline import Result, choose
from tests.scenes import scene

RGB = np.uint8(255 * scene(24, 32, colour=True))
DEEP = np.uint16(60000 * scene(24, 32))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><dc:subject>café</dc:subject></x:xmpmeta>'.encode()
IPTC = b"\x1c\x02\x19\x00\x03cup"
COPYRIGHT, NOTE_AT = b"\xa9 Zo\xeb\0", 300
# As in Canon's: a directory whose one value is found by its offset from the start of the file.
MAKER_NOTE = struct.pack("<HHHII4x", 1, 6, 2, 12, NOTE_AT + 18) + b"Acme camera\0"


def exif(orientation=1, thumbnail=b""):
    """A block that is laid out by hand, so that no library's habits are in it."""

    def directory(*entries, link=0):
        return (
            struct.pack("<H", len(entries))
            + b"".join(struct.pack("<HHII", *e) for e in entries)
            + link.to_bytes(4, "little")
        )

    main = (
        (271, 2, 5, 200),
        (274 if orientation else 296, 3, 1, orientation or 2),
        (33432, 2, 6, 206),
        (34665, 4, 1, 80),
        (34853, 4, 1, 140),
    )
    parts = {
        0: b"II*\0\x08\0\0\0" + directory(*main, link=160 if thumbnail else 0),
        80: directory((34855, 3, 1, 800), (37385, 3, 1, 16), (37386, 5, 1, 212), (37500, 7, len(MAKER_NOTE), NOTE_AT)),
        140: directory((1, 2, 2, ord("N"))),
        160: directory((513, 4, 1, 340), (514, 4, 1, len(thumbnail))),
        200: b"Acme\0\0" + COPYRIGHT + struct.pack("<II", 9000, 100),
        NOTE_AT: MAKER_NOTE,
        340: thumbnail,
    }
    block = bytearray(340)
    for offset, part in parts.items():
        block[offset : offset + len(part)] = part
    return bytes(block)


def assert_has_exif(path):
    """Pillow finds the tags of `exif`, and the maker note lies where its own offset expects."""
    image = Image.open(io.BytesIO(block := path.read_bytes()))
    block, tags = block if image.format == "TIFF" else image.info["exif"].removeprefix(b"Exif\0\0"), image.getexif()
    camera, place = tags.get_ifd(34665), tags.get_ifd(34853)
    assert (tags[271], tags[33432], place[1]) == ("Acme", "© Zoë", "N")
    assert (camera[34855], camera[37385], camera[37386], camera[37500]) == (800, 16, 90, MAKER_NOTE)
    assert block[NOTE_AT:].startswith(MAKER_NOTE)


def encoded(array, kind="JPEG", **options):
    Image.fromarray(array).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def pixels(path):
    return files.read_picture(path).pages[0].pixels


def settings(psf=((1.0,),), **changes):
    plain = dict.fromkeys(("mask", "noise", "saturation", "channels", "depth", "psf_error", "response"))
    fixed = {
        "examples": [],
        "solver": choose("wiener"),
        "light": "stored",
        "find_foreign": True,
    }
    controls = {"kind": None, "region": None, "strength": 1}
    return Settings(Fixed(files.PSFFile([np.asarray(psf)])), **plain | fixed | controls | changes)


def passed(source, name=None, depth=None, **changes):
    """Read, restore and write. Returns the output, and all the report's notes as one text."""
    target, picture = source.with_name(name or f"out-{files.output_name(source)}"), files.read_picture(source)
    files.check_writable(target, picture, depth)
    picture, findings = settings(**changes).restore(picture, lambda share: None)
    return target, " ".join([*findings["notes"], *files.write_picture(target, picture, depth).notes])


class Spy:
    """Stands in for `deblur`. It gives back floats as that does, after applying `change`, and records its calls."""

    def __init__(self):
        self.calls, self.change, self.verdict = [], lambda image: image, "restored"

    def __call__(self, image, psf, **options):
        self.calls.append({"image": image, "psf": psf} | options)
        restored = self.change(image.astype(np.result_type(image.dtype, np.float32)))
        return Result(restored, np.ones((1, 1)), np.zeros(()), Noise(), np.zeros(()), verdict=self.verdict)
