"""What OME-XML says of its images: their optics, and which of a TIFF's directories holds which plane."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from ._series import Axes, Channel, Optics, Series, Voxel, index_of, micrometres, positive

_SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


def parse_ome(text: bytes) -> Element | None:
    """The root, with no namespaces, or None if this is not sound OME-XML."""
    text = text.rstrip(b"\0")
    # Some writers declare UTF-8, and then write the µ of µm in Latin-1.
    for attempt in text, text.decode("latin-1").encode():
        try:
            root = fromstring(attempt)
        except ParseError, LookupError, ValueError:
            continue
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return root if root.tag == "OME" else None
    return None


def optics_of(root: Element, image: Element) -> Optics:
    pixels, settings = _child(image, "Pixels"), _child(image, "ObjectiveSettings")
    objectives = root.findall("Instrument/Objective")
    named = [each for each in objectives if each.get("ID") == settings.get("ID")]
    objective = next(iter(named or (objectives if len(objectives) == 1 else [])), Element(""))
    # The schema calls RefractiveIndex that of the immersion medium. It has no place for the sample's.
    index = positive(settings.get("RefractiveIndex")) or index_of(objective.get("Immersion"))
    z, y, x = (_length(pixels, f"PhysicalSize{letter}", "µm") for letter in "ZYX")
    return Optics(
        Voxel(z, y or x, x or y),
        na=positive(objective.get("LensNA")),
        magnification=positive(objective.get("CalibratedMagnification") or objective.get("NominalMagnification")),
        immersion_index=index or index_of(settings.get("Medium")),
        channels=tuple(
            Channel(
                channel.get("Name"),
                _length(channel, "EmissionWavelength", "nm"),
                _length(channel, "ExcitationWavelength", "nm"),
                pinhole_diameter=_length(channel, "PinholeSize", "µm"),
            )
            for channel in pixels.findall("Channel")
        ),
    )


def series_in(root: Element, name: str, directories: int) -> Iterator[Series]:
    """The part of each image that the TIFF of this name holds. Its `pages` are the numbers of directories."""
    for image in root.findall("Image"):
        pixels = _child(image, "Pixels")
        sizes = {letter: int(pixels.get(f"Size{letter}", 1)) for letter in pixels.get("DimensionOrder", "XYZCT")[:1:-1]}
        sizes["C"] = max(sizes["C"] // int(_child(pixels, "Channel").get("SamplesPerPixel", 1)), 1)
        places = _places(pixels, sizes, root.get("UUID"), name, directories)
        held = [sorted(set(indices)) for indices in zip(*places, strict=True)]
        if not places or math.prod(map(len, held)) != len(places):
            continue
        optics, channels = optics_of(root, image), held[list(sizes).index("C")]
        axes: Axes = tuple((letter, len(each)) for letter, each in zip(sizes, held, strict=True) if len(each) > 1)
        step, unit = positive(pixels.get("TimeIncrement")), _SECONDS.get(pixels.get("TimeIncrementUnit", "s"))
        yield Series(
            axes,
            [places[index] for index in sorted(places)],
            optics._replace(channels=tuple(map(optics.channel, channels))),
            image.get("Name"),
            step and unit and step * unit,
        )


def _places(
    pixels: Element, sizes: dict[str, int], uuid: str | None, name: str, directories: int
) -> dict[tuple[int, ...], int]:
    places, shape = {}, tuple(sizes.values())
    for data in pixels.findall("TiffData"):
        owner = data.find("UUID")
        # A file that was renamed still has its identifier.
        if owner is not None and not ((owner.text or "").strip() == uuid or owner.get("FileName") == name):
            continue
        first = int(np.ravel_multi_index([int(data.get(f"First{letter}", 0)) for letter in sizes], shape))
        start = int(data.get("IFD", 0))
        count = int(data.get("PlaneCount", data.get("NumPlanes", "IFD" in data.attrib))) or directories
        for step in range(min(count, directories - start, math.prod(shape) - first)):
            places[tuple(map(int, np.unravel_index(first + step, shape)))] = start + step
    return places


def _child(parent: Element, tag: str) -> Element:
    return next(iter(parent.findall(tag)), Element(tag))


def _length(element: Element, name: str, default_unit: str) -> float | None:
    return micrometres(element.get(name), element.get(f"{name}Unit", default_unit))
