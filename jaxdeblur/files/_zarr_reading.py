"""Reading OME-Zarr: one image, or a collection or plate of them. Labels and tables are only carried."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ._microscopes import Acquisition, picture_of
from ._ome_reading import optics_of, parse_ome
from ._picture import Picture
from ._series import Channel, Optics, Voxel, micrometres, positive

OME_XML = "OME/METADATA.ome.xml"
SLAB = 1 << 27
"""The most bytes of planes that are held at once, so as to decode or encode a deep chunk only once."""
_SECONDS = {"millisecond": 1e-3, "second": 1.0, "minute": 60.0, "hour": 3600.0}
_KINDS = {"time": "T", "channel": "C"}


class ZarrLayout(NamedTuple):
    path: Path
    pyramids: list[list[str]]
    """For each series, where its levels lie in the store, the finest first."""
    carried: list[str]


def is_store(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in ("zarr.json", ".zgroup", ".zarray"))


def open_array(path: Path) -> Any:
    import zarr  # It takes a third of a second to import.

    return zarr.open_array(path, mode="r")


def read_zarr(path: Path) -> Picture:
    images = dict(_images(path))
    if not images:
        raise ValueError("it is not an OME-Zarr image, since no group in it has multiscales")
    root = parse_ome((path / OME_XML).read_bytes()) if (path / OME_XML).is_file() else None
    described = [] if root is None else [optics_of(root, image) for image in root.findall("Image")]
    order = _attributes(path / "OME").get("series") or [folder.relative_to(path).as_posix() for folder in images]
    optics = dict(zip(order, described, strict=True)) if len(order) == len(described) else {}
    acquisitions, pyramids = [], []
    for folder, attributes in images.items():
        places = [(folder / each["path"]).resolve() for each in attributes["multiscales"][0]["datasets"]]
        if not all(place.is_relative_to(folder.resolve()) and place != folder.resolve() for place in places):
            raise ValueError("one of its levels lies outside its image's folder")
        pyramids.append([place.relative_to(path.resolve()).as_posix() for place in places])
        stated = optics.get(folder.relative_to(path).as_posix(), Optics())
        acquisitions.append(_acquisition(open_array(places[0]), attributes, stated))
    carried = sorted({name for folder in images for name in ("labels", "tables") if (folder / name).is_dir()})
    native = ["its display settings"] * any("omero" in attributes for attributes in images.values())
    native += ["its smaller levels"] * any(len(levels) > 1 for levels in pyramids)
    return picture_of(acquisitions, layout=ZarrLayout(path, pyramids, carried), native=(*native, *carried))


def _attributes(folder: Path) -> dict[str, Any]:
    """From version 0.5 on, they lie under one key of Zarr 3's one file."""
    if (folder / "zarr.json").is_file():
        attributes = json.loads((folder / "zarr.json").read_bytes()).get("attributes") or {}
        return attributes.get("ome", attributes)
    return json.loads((folder / ".zattrs").read_bytes()) if (folder / ".zattrs").is_file() else {}


def _images(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    if "multiscales" in (attributes := _attributes(folder)):
        yield folder, attributes
        return
    # By length first, so that 10 follows 9.
    for child in sorted(filter(is_store, folder.iterdir()), key=lambda path: (len(path.name), path.name)):
        yield from _images(child)


def _acquisition(array: Any, attributes: dict[str, Any], optics: Optics) -> Acquisition:
    scales = attributes["multiscales"][0]
    # Version 0.3 only names its axes, and earlier ones always have five.
    axes: list[Any] = [{"name": axis} if isinstance(axis, str) else axis for axis in scales.get("axes", "tczyx")]
    letters = [_KINDS.get(axis.get("type", "")) or str(axis["name"])[:1].upper() for axis in axes]
    if letters[-2:] != ["Y", "X"] or not len(set(letters)) == len(letters) == array.ndim:
        raise ValueError(f"its axes, {', '.join(axis['name'] for axis in axes)}, must be its array's and end in y, x")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it holds {array.dtype}, and not real numbers")
    steps = np.ones(array.ndim)
    for owner in scales["datasets"][0], scales:
        for change in owner.get("coordinateTransformations", ()):
            steps = steps * change.get("scale", 1)
    spacing = {letter: (step, axis.get("unit")) for letter, step, axis in zip(letters, steps, axes, strict=True)}
    found = (micrometres(*spacing.get(letter, (None, None))) for letter in "ZYX")
    voxel = Voxel(*(own or stated for own, stated in zip(found, optics.voxel, strict=True)))
    shown = attributes.get("omero", {}).get("channels", ())
    channels = optics.channels or tuple(Channel(channel.get("label")) for channel in shown)
    (step, unit), slabs = spacing.get("T", (0, "")), Slabs(array)
    return Acquisition(
        dict(zip(letters[:-2], array.shape, strict=False)),
        lambda index: slabs.plane(tuple(index.values())),
        array.shape[-2:],
        optics._replace(voxel=voxel, channels=channels),
        scales.get("name"),
        positive(step * _SECONDS.get(unit, 0)),
        array.dtype,
    )


def slab_depth(array: Any, chunks: tuple[int, ...]) -> int:
    """How many planes to take together along the last axis before Y."""
    return max(min(chunks[-3], SLAB // (array.shape[-2] * array.shape[-1] * array.dtype.itemsize)), 1)


class Slabs:
    """Planes are mostly asked for in order, so a slab is let go once its last has been."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._held: dict[tuple[int, ...], np.ndarray] = {}

    def plane(self, index: tuple[int, ...]) -> np.ndarray:
        # First planes are read at the start, which must not leave slabs in memory.
        if not any(index):
            return np.asarray(self._array[index])
        *outer, number = index
        depth = slab_depth(self._array, self._array.chunks)
        key = (*outer, start := number - number % depth)
        if key not in self._held:
            self._held.clear()
            self._held[key] = self._array[(*outer, slice(start, start + depth))]
        slab = self._held.pop(key) if number - start == len(self._held[key]) - 1 else self._held[key]
        return slab[number - start]
