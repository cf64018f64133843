"""Writing OME-Zarr: the same store around new pixels, or a new one of version 0.4."""

import itertools
import os
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._folders import check_wanted
from ._ome_writing import ome_images, ome_xml, retyped
from ._pages import like
from ._picture import Picture
from ._series import Series
from ._tiff_pages import shrunk
from ._zarr_reading import OME_XML, Slabs, ZarrLayout, is_store, open_array, slab_depth

_CHUNK = 1024
_COARSEST = 512
"""A new pyramid ends with the first level whose sides are within this."""
_KINDS = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}

# Only a store that already had it is given it.
warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")

Plane = Callable[[tuple[int, ...]], np.ndarray]


def check_store(path: Path, picture: Picture | None) -> None:
    """Replacing a store removes a folder, which must not be any other kind."""
    if path.exists() and not (is_store(path) or (path.is_dir() and not any(path.iterdir()))):
        raise ValueError(f"{path}: it exists and is not a Zarr store, so it is not replaced")
    if picture is not None and picture.source is not None:
        source, target = picture.source.path.resolve(), path.resolve()
        if source in target.parents or target in source.parents:
            raise ValueError(f"{path}: the input and the output must not lie one inside the other")


def write_zarr(folder: Path, picture: Picture, name: str) -> list[str]:
    layout, notes = picture.layout, []
    if layout is not None and _fits(layout, picture):
        pyramids = _same_store(folder, picture, layout)
        notes += [f"Carried through as they were: {', '.join(layout.carried)}."] * bool(layout.carried)
    else:
        notes += [f"Not kept, since the picture's size has changed: {', '.join(picture.native)}."] * bool(
            picture.native
        )
        pyramids = _new_store(folder, picture)
    for levels, plane in pyramids:
        _fill(folder, levels[0], plane)
        for finer, level in itertools.pairwise(levels):
            _fill(folder, level, _shrinking(finer, level.shape))
    return notes


def _fits(layout: ZarrLayout, picture: Picture) -> bool:
    return all(
        open_array(layout.path / levels[0]).shape[-2:] == like(picture.pages, series.pages[0]).pixels.shape
        for levels, series in zip(layout.pyramids, picture.series, strict=True)
    )


def _same_store(folder: Path, picture: Picture, layout: ZarrLayout) -> Iterator[tuple[list[Any], Plane]]:
    arrays = {layout.path / level for levels in layout.pyramids for level in levels}
    for parent, folders, names in os.walk(layout.path, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if Path(parent, name) not in arrays]
        (copy := folder / Path(parent).relative_to(layout.path)).mkdir(exist_ok=True)
        for name in names:
            shutil.copyfile(Path(parent, name), copy / name)
    for levels, series in zip(layout.pyramids, picture.series, strict=True):
        dtype = like(picture.pages, series.pages[0]).dtype
        made = [_array_like(open_array(layout.path / level), folder / level, dtype) for level in levels]
        numbers = np.reshape(series.pages, made[0].shape[:-2])
        yield made, lambda index, numbers=numbers: picture.pages[int(numbers[index])].pixels
    _make_true(folder, picture.pages[0].dtype)


def _raise(error: OSError) -> None:
    raise error


def _array_like(old: Any, path: Path, dtype: np.dtype) -> Any:
    import zarr

    options: dict[str, Any] = {"chunks": old.chunks, "shards": old.shards, "attributes": dict(old.attrs)}
    if old.metadata.zarr_format == 2:
        options |= {"chunk_key_encoding": {"name": "v2", "separator": old.metadata.dimension_separator}}
    else:
        options |= {"chunk_key_encoding": old.metadata.chunk_key_encoding}
        options |= {"dimension_names": old.metadata.dimension_names}
    # Any other codec may be lossy, or may not take the new type.
    if all(re.search("blosc|zstd|gzip|zlib|lz4|crc32", type(codec).__name__.lower()) for codec in old.compressors):
        options["compressors"] = old.compressors or None
    return zarr.create_array(path, shape=old.shape, dtype=dtype, zarr_format=old.metadata.zarr_format, **options)


def _make_true(folder: Path, dtype: np.dtype) -> None:
    """The copies of what the arrays say of themselves."""
    import zarr

    if (xml := folder / OME_XML).is_file():
        xml.write_bytes(retyped(xml.read_bytes(), dtype))
    root = folder / "zarr.json"
    if (folder / ".zmetadata").exists() or (root.exists() and re.search(rb'"kind":\s*"inline"', root.read_bytes())):
        zarr.consolidate_metadata(folder)


def _new_store(folder: Path, picture: Picture) -> Iterator[tuple[list[Any], Plane]]:
    """One image lies at the top, and several are laid out as bioformats2raw does it."""
    import zarr

    images, root = list(ome_images(picture)), zarr.create_group(folder, zarr_format=2)
    root.create_group("OME")
    (folder / OME_XML).write_bytes(ome_xml(picture, in_tiff=False))
    if len(images) > 1:
        root.attrs["bioformats2raw.layout"] = 3
    for number, series in enumerate(images):
        yield _new_image(root.create_group(str(number)) if len(images) > 1 else root, picture, series)


def _new_image(group: Any, picture: Picture, series: Series) -> tuple[list[Any], Plane]:
    page, numbers = like(picture.pages, series.pages[0]), series.grid("TCZ")[0]
    times, channels, planes = numbers.shape
    height, width = page.pixels.shape[:2]
    steps = dict(zip(_KINDS, (series.interval, None, *series.optics.voxel), strict=True))
    axes = [
        {"name": name, "type": kind} | ({"unit": "second" if name == "t" else "micrometer"} if steps[name] else {})
        for name, kind in _KINDS.items()
    ]
    levels, datasets, size = [], [], (height, width)
    while not levels or max(levels[-1].shape[-2:]) > _COARSEST:
        shape, chunks = (times, channels * page.channels, planes, *size), (1, 1, 1, *(min(n, _CHUNK) for n in size))
        options = {"dtype": page.dtype, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
        levels.append(group.create_array(str(len(levels)), shape=shape, chunks=chunks, **options))
        factors = 1, 1, 1, height / size[0], width / size[1]
        scale = [(step or 1.0) * factor for step, factor in zip(steps.values(), factors, strict=True)]
        # A coarse pixel's centre lies among those of the pixels that it averages.
        shift = [(each - (step or 1.0)) / 2 for step, each in zip(steps.values(), scale, strict=True)]
        changes = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
        datasets.append({"path": str(len(datasets)), "coordinateTransformations": changes})
        size = -(-size[0] // 2), -(-size[1] // 2)
    named = {"name": series.name} if series.name else {}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets} | named]

    def plane(index: tuple[int, ...]) -> np.ndarray:
        channel, sample = divmod(index[1], page.channels)
        return np.atleast_3d(picture.pages[int(numbers[index[0], channel, index[2]])].pixels)[..., sample]

    return levels, plane


def _fill(folder: Path, array: Any, plane: Plane) -> None:
    if array.ndim == 2:
        array[...] = plane(())
        return
    depth, count = slab_depth(array, array.shards or array.chunks), array.shape[-3]
    for outer in np.ndindex(array.shape[:-3]):
        for start in range(0, count, depth):
            slab = np.empty((min(depth, count - start), *array.shape[-2:]), array.dtype)
            for number in range(len(slab)):
                check_wanted(folder)
                slab[number] = plane((*outer, start + number))
            array[(*outer, slice(start, start + depth))] = slab


def _shrinking(finer: Any, shape: Sequence[int]) -> Plane:
    """Planes of a level of this shape, each the mean of those that it covers in the level before."""
    source = Slabs(finer)

    def plane(index: tuple[int, ...]) -> np.ndarray:
        spans = [
            range(n * old // new, max((n + 1) * old // new, n * old // new + 1))
            for n, old, new in zip(index, finer.shape, shape, strict=False)
        ]
        working = np.result_type(finer.dtype, np.float32)
        mean = np.mean([source.plane(place) for place in itertools.product(*spans)], 0, working)
        small = shrunk(mean[..., None], shape[-2], shape[-1])[..., 0]
        return small if finer.dtype.kind == "f" else np.rint(small)

    return plane
