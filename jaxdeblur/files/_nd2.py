"""Nikon's ND2, through the nd2 package."""

from typing import IO, Any

import numpy as np

from ._microscopes import Acquisition, library, picture_of
from ._picture import Picture
from ._series import Channel, Optics, Voxel, micrometres, positive


def read_nd2(file: IO[bytes]) -> Picture:
    with library("nd2", "ND2").ND2File(file.name) as opened:
        sizes, optics = dict(opened.sizes), _optics(opened)
        periods = [positive(loop.parameters.periodMs) for loop in opened.experiment if loop.type == "TimeLoop"]
    loops = {letter: length for letter, length in sizes.items() if letter not in "CYXS"}
    frame_shape = [sizes.get(letter, 1) for letter in "CYX"]

    def plane(index: dict[str, int]) -> np.ndarray:
        frame = np.ravel_multi_index([index[letter] for letter in loops], tuple(loops.values())) if loops else 0
        # The file is mapped while it is open, and all that was read would stay in memory.
        with opened:
            return np.array(opened.read_frame(frame).reshape(*frame_shape, -1)[index["C"]])

    interval = periods[0] / 1000 if periods and periods[0] else None
    size = frame_shape[1], frame_shape[2]
    acquisition = Acquisition(loops | {"C": frame_shape[0]}, plane, size, optics, interval=interval)
    return picture_of([acquisition], native=("the microscope's other settings",))


def _optics(opened: Any) -> Optics:
    try:
        # The oldest files have no such account.
        channels = getattr(opened.metadata, "channels", None)
    except UnboundLocalError:
        # nd2 0.12 fails so on a channel with no record of its dye. The pixels can still be read.
        channels = None
    if not channels:
        return Optics()
    volume, microscope = channels[0].volume, channels[0].microscope
    # An axis that is not calibrated has a step of 1.
    steps = [step if known else None for step, known in zip(volume.axesCalibration, volume.axesCalibrated, strict=True)]
    return Optics(
        Voxel(*map(positive, steps[::-1])),
        na=positive(microscope.objectiveNumericalAperture),
        magnification=positive(microscope.objectiveMagnification),
        immersion_index=positive(microscope.immersionRefractiveIndex),
        channels=tuple(
            Channel(
                each.channel.name or None,
                micrometres(each.channel.emissionLambdaNm, "nm"),
                micrometres(each.channel.excitationLambdaNm, "nm"),
                pinhole_diameter=positive(each.microscope.pinholeDiameterUm),
            )
            for each in channels
        ),
    )
