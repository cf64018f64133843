"""The dock widget: it reads the user's choices, runs `deblur` in another thread, and adds the result as a layer."""

import threading
from typing import Any

import numpy as np
from magicgui import widgets
from napari import Viewer
from napari.layers import Image, Shapes
from napari.qt.threading import FunctionWorker
from qtpy.QtCore import QObject, Qt, Signal  # pyright: ignore[reportPrivateImportUsage]

from ..pipeline import Result
from ._request import CONFOCAL, LAYER, NONE, SOURCES, WIDEFIELD, Request

_KEPT = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels", "colormap", "blending", "rgb")


class _CancelledError(Exception):
    pass


class _Relay(QObject):
    """Carries progress to the main thread, which alone may touch widgets."""

    progressed = Signal(int, int)


class DeblurWidget(widgets.Container):
    def __init__(self, napari_viewer: Viewer) -> None:
        self._viewer, self._cancelled, self._relay = napari_viewer, threading.Event(), _Relay()
        self._described: Image | None = None
        self.layer = widgets.ComboBox(label="Layer", choices=lambda _: self._layers(Image))
        self.axes = widgets.LineEdit(label="Axes", tooltip="A letter for each axis: ZYX is a volume, TYX a series.")
        self.source = widgets.ComboBox(label="PSF", choices=SOURCES, value=NONE, tooltip="With none, it is estimated.")
        self.kernel = widgets.ComboBox(label="PSF layer", choices=lambda _: self._layers(Image))
        self.voxel = widgets.LineEdit(label="Voxel, µm", tooltip="Z, Y, X, or Y, X for a plane.")
        self.na = widgets.FloatSpinBox(label="NA", value=1.4, min=0.05, max=1.7, step=0.01)
        self.wavelength = widgets.SpinBox(label="Emission, nm", value=520, min=200, max=2000)
        self.immersion = widgets.FloatSpinBox(label="Immersion index", value=1.515, min=1, max=2, step=0.001)
        self.pinhole = widgets.FloatSpinBox(label="Pinhole, AU", value=1, min=0.1, max=10, step=0.1)
        self.region = widgets.ComboBox(label="Region", choices=lambda _: [("all", None), *self._layers(Shapes)])
        self.start, self.cancel = widgets.PushButton(text="Deblur"), widgets.PushButton(text="Cancel", enabled=False)
        self.progress, self.message = widgets.ProgressBar(), widgets.Label()
        super().__init__(widgets=[value for value in vars(self).values() if isinstance(value, widgets.Widget)])
        self.message.native.setWordWrap(True)
        # Layers' names appear in messages, and Qt would take some for markup.
        self.message.native.setTextFormat(Qt.TextFormat.PlainText)
        self.native.layout().addStretch()
        self._relay.progressed.connect(self._advance, Qt.ConnectionType.QueuedConnection)
        self.layer.changed.connect(self._read_layer)
        self.source.changed.connect(self._show_what_is_needed)
        self.start.clicked.connect(self._start)
        self.cancel.clicked.connect(self._cancel)
        self._read_layer()
        self._show_what_is_needed()

    def _layers(self, kind: type) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in self._viewer.layers if isinstance(layer, kind)]

    def _read_layer(self) -> None:
        """The list of layers also reports a change when one is renamed, and what the user typed must outlast that."""
        if (layer := self.layer.value) is not None and layer is not self._described:
            self._described = layer
            for event in layer.events.scale, layer.events.units:
                event.connect(self._read_voxel)
            labels = "".join(str(label)[:1] for label in layer.axis_labels).upper()
            named = labels.isalpha() and {"Y", "X"} <= set(labels)
            self.axes.value = (labels if named else "QTCZYX"[-layer.ndim :]) + "S" * layer.rgb
            self._read_voxel()

    def _read_voxel(self) -> None:
        if (layer := self.layer.value) is not None and len(self.axes.value) >= layer.ndim:
            sizes = _micrometres(layer)
            letters = [letter for letter in "ZYX" if letter in self.axes.value[: layer.ndim]]
            self.voxel.value = (
                "" if sizes is None else ", ".join(f"{sizes[self.axes.value.index(n)]:g}" for n in letters)
            )

    def _show_what_is_needed(self) -> None:
        source = self.source.value
        self.kernel.visible, self.pinhole.visible = source == LAYER, source == CONFOCAL
        for field in self.voxel, self.na, self.wavelength, self.immersion:
            field.visible = source in (WIDEFIELD, CONFOCAL)

    def _request(self, layer: Image | None) -> Request:
        if layer is None or (self.source.value == LAYER and self.kernel.value is layer):
            raise ValueError("open a picture first" if layer is None else "choose another layer for the PSF")
        axes, source, data = self.axes.value.strip().upper(), self.source.value, _finest(layer)
        if len(axes) != data.ndim or not {"Y", "X"} <= set(axes):
            raise ValueError(f"Axes needs a letter for each of {layer.name}'s {data.ndim} axes, with Y and X")
        letters, scale = [letter for letter in "ZYX" if letter in axes], _micrometres(layer)
        sizes = [1.0 if scale is None else scale[axes.index(letter)] for letter in letters]
        if source in (WIDEFIELD, CONFOCAL):
            sizes = [float(size) for size in self.voxel.value.replace(",", " ").split()]
            if len(sizes) != len(letters):
                raise ValueError(f"Voxel needs the size along {', '.join(letters)}, in micrometres")
        optics = {"na": self.na.value, "wavelength": self.wavelength.value / 1000, "pinhole": self.pinhole.value}
        kernel = self.kernel.value if source == LAYER else None
        return Request(
            data,
            axes,
            dict(zip(letters, sizes, strict=True)),
            source,
            kernel and _finest(kernel),
            kernel and scale and _micrometres(kernel),
            optics | {"immersion_index": self.immersion.value},
            None if self.region.value is None else _box(self.region.value, layer, axes),
        )

    def _start(self) -> None:
        layer = self.layer.value
        try:
            request = self._request(layer)
        except ValueError as error:
            return self._say(error)
        self._cancelled.clear()
        self._set_busy(True)
        self._say("Restoring. The first run compiles, which takes a while.")
        worker = FunctionWorker(request.run, self._report)
        worker.returned.connect(lambda result: self._add(layer, result))
        worker.errored.connect(self._say)
        worker.finished.connect(lambda *_: self._set_busy(False))
        worker.start()

    def _report(self, done: int, total: int) -> None:
        """Called in the worker's thread, between tiles."""
        if self._cancelled.is_set():
            raise _CancelledError("Cancelled.")
        self._relay.progressed.emit(done, total)

    def _advance(self, done: int, total: int) -> None:
        self.progress.max, self.progress.value = total, done

    def _cancel(self) -> None:
        self._cancelled.set()
        self._say("Stopping after this tile.")

    def _add(self, source: Image, result: Result) -> None:
        if self._cancelled.is_set():
            return self._say("Cancelled.")
        image, kept = np.asarray(result.image), {name: getattr(source, name) for name in _KEPT}
        # napari shows floating colour from 0 to 1, whatever its limits.
        if source.rgb and np.issubdtype(source.dtype, np.integer):
            image = image.round().clip(0, np.iinfo(source.dtype).max).astype(source.dtype)
        self._viewer.add_image(image, name=f"{source.name} deblurred", metadata={"psf": result.psf}, **kept)
        self._say(" ".join([f"{result.verdict.capitalize()}.", *result.notes]))

    def _set_busy(self, busy: bool) -> None:
        self.start.enabled, self.cancel.enabled = not busy, busy
        # With no range the bar only shows activity, until the first tile is done.
        self.progress.max, self.progress.value = int(not busy), 0

    def _say(self, what: object) -> None:
        self.message.value = str(what)[:1].upper() + str(what)[1:]


def _finest(layer: Image) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _micrometres(layer: Image) -> tuple[float, ...] | None:
    """The layer's scale, if it has one. One without units is taken to be in micrometres."""
    sizes = tuple(np.abs(layer.scale * _to_micrometres(layer)).tolist())
    return None if set(sizes) == {1} else sizes


def _to_micrometres(layer: Image | Shapes, otherwise: Any = 1.0) -> np.ndarray:
    factors = [(1 * unit).m_as("um") if unit.is_compatible_with("um") else np.nan for unit in layer.units]
    return np.where(np.isnan(factors), otherwise, factors)


def _box(shapes: Shapes, layer: Image, axes: str) -> tuple[slice, slice]:
    """The rows and columns that hold the last shape that was drawn."""
    if not len(shapes.data):
        raise ValueError(f"draw a rectangle in {shapes.name} first")
    shared = min(layer.ndim, shapes.ndim)
    # Shapes without units are in the picture's.
    factors = np.nan_to_num(_to_micrometres(shapes, np.nan)[-shared:] / _to_micrometres(layer)[-shared:], nan=1)
    world = [np.multiply(shapes.data_to_world(corner)[-shared:], factors) for corner in shapes.data[-1]]
    corners = np.array([layer.world_to_data(np.pad(place, (layer.ndim - shared, 0))) for place in world]) + 0.5
    rows, columns = (corners[:, axes.index(letter)].round().astype(int).clip(0) for letter in "YX")
    return slice(rows.min(), rows.max()), slice(columns.min(), columns.max())
