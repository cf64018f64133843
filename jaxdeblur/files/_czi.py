"""Zeiss's CZI, through czifile. A scene's tiles are joined where the file places them."""

import re
import threading
from typing import IO, Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from ._microscopes import Acquisition, library, picture_of
from ._picture import Picture
from ._series import Channel, Optics, Voxel, index_of, micrometres, positive

_LETTERS = {"B": "B", "V": "V", "I": "L", "R": "A", "H": "H", "T": "T", "C": "C", "Z": "Z"}
"""For blocks, views, illuminations, rotations, phases, and the usual three. Ours keeps I for a plain sequence."""


def read_czi(file: IO[bytes]) -> Picture:
    opened, lock = library("czifile", "CZI").CziFile(file.name, squeeze=False), threading.Lock()
    try:
        metadata = fromstring(opened.metadata() or "<None/>").find("Metadata")
        metadata = Element("") if metadata is None else metadata
        acquisitions = [_acquisition(scene, number, metadata, lock) for number, scene in opened.scenes.items()]
        return picture_of(acquisitions, opened.close, native=("the microscope's other settings",))
    except BaseException:
        opened.close()
        raise


def _acquisition(scene: Any, number: int, metadata: Element, lock: threading.Lock) -> Acquisition:
    starts = dict(zip(scene.dims, scene.start, strict=True))
    letters = {theirs: ours for theirs, ours in _LETTERS.items() if theirs in starts}

    def plane(index: dict[str, int]) -> np.ndarray:
        place = {theirs: starts[theirs] + index[ours] for theirs, ours in letters.items()}
        # Channels may differ in depth, and the scene's type holds them all.
        with lock:
            pixels = scene(pixeltype=scene.pixeltype, **place).asarray()
        return pixels.reshape(pixels.shape[-3:])

    dimensions = "Information/Image/Dimensions"
    named = metadata.find(f"{dimensions}/S/Scenes/Scene[@Index='{number}']")
    interval = positive(metadata.findtext(f"{dimensions}/T/Positions/Interval/Increment"))
    sizes, name = (
        {ours: scene.sizes[theirs] for theirs, ours in letters.items()},
        None if named is None else named.get("Name"),
    )
    return Acquisition(
        sizes, plane, (scene.sizes["Y"], scene.sizes["X"]), _optics(metadata), name, interval, scene.pixeltype
    )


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
