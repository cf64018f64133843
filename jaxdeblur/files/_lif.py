"""Leica's LIF, through liffile."""

from collections.abc import Iterator
from typing import IO, Any
from xml.etree.ElementTree import Element

from ._microscopes import Acquisition, library, picture_of
from ._picture import Picture
from ._series import Channel, Optics, Voxel, index_of, micrometres, positive

_LETTERS = {"λ": "E", "Λ": "F"}
"""For scans of the emitted and of the exciting wavelength."""
_PLANES = {("Y", "X"), ("Y", "X", "S")}


def read_lif(file: IO[bytes]) -> Picture:
    opened = library("liffile", "LIF").LifFile(file.name)
    try:
        images = [image for image in opened.images if not image.is_flim and image.frames.frame_dims in _PLANES]
        others = [image.path for image in opened.images if image not in images]
        notes = (f"Left out, since they are not planes of Y and X: {', '.join(others)}.",) * bool(others)
        acquisitions = [_acquisition(image) for image in images]
        return picture_of(acquisitions, opened.close, native=("the microscope's other settings",), notes=notes)
    except BaseException:
        opened.close()
        raise


def _acquisition(image: Any) -> Acquisition:
    names = {str(_LETTERS.get(name, name)): name for name in image.sizes if name not in ("Y", "X", "S")}
    if odd := [name for name in names if len(name) > 1]:
        raise ValueError(f"its series {image.path} has an axis twice ({odd[0]}); export it as OME-TIFF")
    if image.memory_block.offset + image.nbytes > image.parent.filehandle.seek(0, 2):
        raise ValueError("it is truncated")
    steps = {name: abs(float(at[1] - at[0])) for name in "TZYX" if len(at := image.coords.get(name, ())) > 1}
    dimensions = image.xml_element.iterfind("Data/Image/ImageDescription/Dimensions/DimensionDescription")
    units = {each.get("DimID"): each.get("Unit") for each in dimensions}
    voxel = Voxel(*(micrometres(steps.get(name), units.get(code)) for name, code in zip("ZYX", "321", strict=True)))
    return Acquisition(
        {ours: image.sizes[theirs] for ours, theirs in names.items()},
        lambda index: image.frame(**{names[letter]: number for letter, number in index.items()}),
        (image.sizes["Y"], image.sizes["X"]),
        _optics(image.xml_element, image.sizes.get("C", 1))._replace(voxel=voxel),
        image.path,
        positive(steps.get("T")),
        (image.dtype, image.sizes.get("S")),
    )


def _optics(image: Element, count: int) -> Optics:
    """As LAS X writes them. Leica's older programs keep them in another form, which is not read."""
    hardware = next(image.iterfind("Data/Image/Attachment[@Name='HardwareSetting']"), Element(""))
    main = next((each for each in hardware if each.tag.endswith("SettingDefinition")), Element(""))
    steps = hardware.findall(".//LDM_Block_Sequential_List/ATLConfocalSettingDefinition") or [main]
    channels = [channel for step in steps for channel in _detected(step, main)] or [
        Channel(each.get("UserDefName"), micrometres(each.get("EmissionWavelength"), "nm"))
        for each in main.iter("WideFieldChannelInfo")
    ]
    return Optics(
        na=positive(main.get("NumericalAperture")),
        magnification=positive(main.get("Magnification")),
        immersion_index=positive(main.get("RefractionIndex")) or index_of(main.get("Immersion")),
        # Nothing but their order ties detectors to channels, so any other count leaves that open.
        channels=tuple(channels) if len(channels) == count else (),
    )


def _detected(step: Element, main: Element) -> Iterator[Channel]:
    """A channel for each detector that is on in one step of a scan: the middle of its band, and the laser below it."""
    bands = {band.get("Channel"): band for setting in (main, step) for band in setting.iter("MultiBand")}
    lit = [line for line in step.iterfind("AotfList//LaserLineSetting") if positive(line.get("IntensityDev"))]
    lasers = [positive(line.get("LaserLine")) or 0 for line in lit]
    for detector in step.iterfind("DetectorList/Detector[@IsActive='1']"):
        band = bands.get(detector.get("Channel"), Element(""))
        low, high = positive(band.get("LeftWorld")), positive(band.get("RightWorld"))
        yield Channel(
            (band.get("DyeName") or "").removeprefix("Leica/") or detector.get("Name"),
            micrometres(low and high and (low + high) / 2, "nm"),
            micrometres(max((line for line in lasers if line < (low or 0)), default=0), "nm"),
            positive(step.get("PinholeAiry") or main.get("PinholeAiry")),
        )
