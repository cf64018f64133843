"""OME-XML for a picture that came without it."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from ._pages import each_kind, like
from ._picture import Picture
from ._series import UNNAMED, Series

_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_TYPES = {"float32": "float", "float64": "double", "bool": "bit"}


def ome_type(dtype: np.dtype) -> str:
    return _TYPES.get(dtype.name, dtype.name)


def ome_images(picture: Picture) -> Iterator[Series]:
    """The picture as OME has it: each image along T, C and Z, and one for each place along any other axis."""
    stacks = picture.stacks
    if not picture.series and len({page.samples.shape for page in each_kind(picture.pages)}) > 1:
        stacks = [Series((), [number]) for number in range(len(picture.pages))]
    for series in stacks:
        if len(series.axes) == 1 and series.letters in UNNAMED:
            series = dataclasses.replace(series, axes=(("T", len(series.pages)),))
        order = "".join(sorted("TCZ", key=series.letters.find))
        axes, grid = tuple((letter, series.length(letter)) for letter in order), series.grid(order)
        for number, pages in enumerate(grid, 1):
            name = series.name if len(grid) == 1 else f"{series.name or 'Image'} #{number}"
            yield dataclasses.replace(series, axes=axes, pages=pages.ravel().tolist(), name=name)


def ome_xml(picture: Picture, *, in_tiff: bool) -> bytes:
    root, images = Element("OME", xmlns=_SCHEMA, Creator="jaxdeblur"), list(ome_images(picture))
    for number, series in enumerate(images):
        if series.optics.na or series.optics.immersion_index:
            instrument = _add(root, "Instrument", ID=f"Instrument:{number}")
            lens = {"LensNA": series.optics.na, "NominalMagnification": series.optics.magnification}
            _add(instrument, "Objective", ID=f"Objective:{number}", **lens)
    for number, series in enumerate(images):
        image = _add(root, "Image", ID=f"Image:{number}", Name=series.name)
        if series.optics.na or series.optics.immersion_index:
            _add(image, "InstrumentRef", ID=f"Instrument:{number}")
            _add(image, "ObjectiveSettings", ID=f"Objective:{number}", RefractiveIndex=series.optics.immersion_index)
        pixels = _add_pixels(image, number, picture, series, in_tiff=in_tiff)
        if not in_tiff:
            _add(pixels, "MetadataOnly")
            continue
        for (t, c, z), page in np.ndenumerate(series.grid("TCZ")[0]):
            _add(pixels, "TiffData", IFD=page, FirstZ=z, FirstT=t, FirstC=c, PlaneCount=1)
    return b'<?xml version="1.0" encoding="UTF-8"?>' + tostring(root, "us-ascii", xml_declaration=False)


def _add_pixels(image: Element, number: int, picture: Picture, series: Series, *, in_tiff: bool) -> Element:
    page, optics = like(picture.pages, series.pages[0]), series.optics
    height, width, samples = np.atleast_3d(page.samples).shape
    sizes = {"X": width, "Y": height, "Z": series.length("Z"), "C": series.length("C") * samples}
    pixels = _add(
        image,
        "Pixels",
        ID=f"Pixels:{number}",
        DimensionOrder=f"XY{series.letters[::-1]}" if in_tiff else "XYZCT",
        Type=ome_type(page.dtype),
        **{f"Size{letter}": size for letter, size in (sizes | {"T": series.length("T")}).items()},
        **{f"PhysicalSize{letter}": size for letter, size in zip("ZYX", optics.voxel, strict=True)},
        TimeIncrement=series.interval,
        Interleaved="true" if samples > 1 and in_tiff else None,
    )
    # Outside a TIFF, each of a pixel's samples is a channel.
    together, apart = (samples, 1) if in_tiff else (1, samples)
    for index in range(series.length("C") * apart):
        channel = optics.channel(index // apart)
        _add(
            pixels,
            "Channel",
            ID=f"Channel:{number}:{index}",
            Name=channel.name,
            SamplesPerPixel=together,
            EmissionWavelength=round(1000 * channel.emission, 6) if channel.emission else None,
            ExcitationWavelength=channel.excitation and round(1000 * channel.excitation, 6),
            PinholeSize=channel.pinhole_diameter,
        )
    return pixels


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    # XML has no way to write a control character.
    texts = {
        key: "".join(filter(str.isprintable, str(value))) for key, value in attributes.items() if value is not None
    }
    return SubElement(parent, tag, texts)


def retyped(xml: bytes, dtype: np.dtype) -> bytes:
    """OME-XML for pixels of `dtype`, with all else as it was."""
    new = re.sub(rb'(Pixels\s(?:[^>]*?\s)?(?:Pixel)?Type=")\w+', rb"\g<1>" + ome_type(dtype).encode(), xml)
    return new if new == xml else re.sub(rb'\sSignificantBits="\d+"', b"", new)
