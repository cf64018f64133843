"""Zeiss's CZI, through its makers' pylibCZIrw. A scene's tiles are joined where the file places them."""

import re
from typing import IO, Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from ._microscopes import Acquisition, library, picture_of
from ._picture import Picture
from ._series import Channel, Optics, Voxel, index_of, micrometres, positive

_LETTERS = {"B": "B", "V": "V", "I": "L", "R": "A", "H": "H", "T": "T", "C": "C", "Z": "Z"}
"""For blocks, views, illuminations, rotations, phases, and the usual three. Ours keeps I for a plain sequence."""


def read_czi(file: IO[bytes]) -> Picture:
    opened = library("pylibCZIrw.czi", "CZI").CziReader(file.name)
    try:
        metadata = fromstring(opened.raw_metadata).find("Metadata")
        metadata = Element("") if metadata is None else metadata
        scenes = opened.scenes_bounding_rectangle_no_pyramid or {None: opened.total_bounding_rectangle_no_pyramid}
        acquisitions = [_acquisition(opened, metadata, scene, box) for scene, box in scenes.items()]
        return picture_of(acquisitions, opened.close, native=("the microscope's other settings",))
    except BaseException:
        opened.close()
        raise


def _acquisition(opened: Any, metadata: Element, scene: int | None, box: Any) -> Acquisition:
    bounds, types = opened.total_bounding_box, set(opened.pixel_types.values())
    if len({"Bgr" in each for each in types}) > 1:
        raise ValueError("it has both grey and colour channels; export them apart")
    # Channels may differ in depth, and libCZI would rescale one to another.
    dtype = np.result_type(
        *("f4" if "Float" in each else "u1" if each[-2:] in ("y8", "24") else "u2" for each in types)
    )
    sizes = {ours: bounds[theirs][1] for theirs, ours in _LETTERS.items() if theirs in bounds}

    def plane(index: dict[str, int]) -> np.ndarray:
        place = {theirs: index[ours] for theirs, ours in _LETTERS.items() if ours in index}
        # Colours are stored as BGR.
        return opened.read(roi=tuple(box), plane=place, scene=scene)[..., ::-1].astype(dtype)

    dimensions = "Information/Image/Dimensions"
    named = metadata.find(f"{dimensions}/S/Scenes/Scene[@Index='{scene}']")
    interval = positive(metadata.findtext(f"{dimensions}/T/Positions/Interval/Increment"))
    name = None if named is None else named.get("Name")
    return Acquisition(sizes, plane, (box.h, box.w), _optics(metadata), name, interval)


def _optics(metadata: Element) -> Optics:
    objectives = metadata.findall("Information/Instrument/Objectives/Objective")
    used = metadata.find("Information/Image/ObjectiveSettings/ObjectiveRef")
    named = [each for each in objectives if used is not None and each.get("Id") == used.get("Id")]
    objective = next(iter(named or (objectives if len(objectives) == 1 else [])), Element(""))
    index = objective.findtext("ImmersionRefractiveIndex")
    index = positive(metadata.findtext("Information/Image/ObjectiveSettings/RefractiveIndex") or index)
    steps = (metadata.findtext(f"Scaling/Items/Distance[@Id='{letter}']/Value") for letter in "ZYX")
    return Optics(
        Voxel(*(micrometres(step, "m") for step in steps)),
        na=positive(objective.findtext("LensNA")),
        magnification=positive(objective.findtext("NominalMagnification")),
        immersion_index=index or index_of(objective.findtext("Immersion")),
        channels=tuple(map(_channel, metadata.findall("Information/Image/Dimensions/Channels/Channel"))),
    )


def _channel(channel: Element) -> Channel:
    band = re.match(r"\s*([\d.]+)\s*-\s*([\d.]+)", channel.findtext("DetectionWavelength/Ranges") or "")
    emission = positive(channel.findtext("EmissionWavelength")) or (band and (float(band[1]) + float(band[2])) / 2)
    return Channel(
        channel.get("Name"),
        micrometres(emission, "nm"),
        micrometres(channel.findtext("ExcitationWavelength"), "nm"),
        positive(channel.findtext("PinholeSizeAiry")),
    )
