"""The plug-in, in a real napari window. On Linux without a screen, run the tests under `xvfb-run`."""

import os
import sys
import threading

import numpy as np
import pytest

import jaxdeblur
from jaxdeblur.napari import _request
from tests.scenes import SHAKE, observe, psnr, scene

pytestmark = pytest.mark.skipif(sys.platform == "linux" and "DISPLAY" not in os.environ, reason="there is no screen")
BLURRY, SHARP = observe(scene())


@pytest.fixture
def viewer(qtbot):
    import napari

    yield (viewer := napari.Viewer())
    viewer.close()


def opened(viewer):
    return viewer.window.add_plugin_dock_widget("jaxdeblur", "Deblur")[1]


def run(widget, qtbot):
    widget.start.native.click()
    qtbot.waitUntil(lambda: widget.start.enabled, timeout=200_000)


def test_a_region_is_restored_into_a_layer_with_the_same_scale(viewer, qtbot):
    widget = opened(viewer)
    viewer.add_image(BLURRY, name="photo", scale=(2, 2), translate=(10, 20), units="um")
    widget.source.value = "a layer"
    run(widget, qtbot)
    assert "another layer" in widget.message.value
    widget.kernel.value = viewer.add_image(SHAKE, name="kernel")
    widget.region.value = viewer.add_shapes(np.array([[[9, 19], [89, 139]]]) / 1000, units="mm")
    run(widget, qtbot)
    restored = viewer.layers["photo deblurred"]
    assert (*restored.scale, *restored.translate) == (2, 2, 10, 20)
    np.testing.assert_allclose(restored.data, jaxdeblur.deblur(BLURRY, SHAKE, region=np.s_[:40, :60]).image, atol=1e-5)
    assert psnr(restored.data, SHARP) > psnr(BLURRY, SHARP)


def test_the_optics_take_the_layers_voxel_and_the_work_can_be_cancelled(viewer, qtbot, monkeypatch):
    calls, go_on = [], threading.Event()

    def slow(image, psf, *, axes, progress, **_):
        calls.append((psf, axes, threading.current_thread()))
        progress(1, 4)
        go_on.wait(20)
        progress(2, 4)
        calls.append("went on")

    monkeypatch.setattr(_request, "deblur", slow)
    viewer.add_image(np.ones((6, 20, 20)), scale=(300, 100, 100), units="nm")
    widget = opened(viewer)
    widget.source.value = "confocal"
    widget.start.native.click()
    qtbot.waitUntil(lambda: (widget.progress.value, widget.progress.max) == (1, 4), timeout=20_000)
    widget.cancel.native.click()
    go_on.set()
    qtbot.waitUntil(lambda: widget.start.enabled, timeout=20_000)
    [(psf, axes, thread)] = calls
    assert (axes, len(viewer.layers), widget.message.value) == ("ZYX", 1, "Cancelled.")
    assert thread is not threading.main_thread()
    optics = {"na": 1.4, "wavelength": 0.52, "immersion_index": 1.515, "pinhole": 1, "shape": (6, 20, 20)}
    np.testing.assert_allclose(psf, jaxdeblur.psf.microscope((0.3, 0.1, 0.1), **optics), atol=1e-6)


def test_a_picture_without_points_says_so(viewer, qtbot):
    viewer.add_image(np.random.default_rng(0).random((64, 64)))
    widget = opened(viewer)
    widget.source.value = "its beads or stars"
    run(widget, qtbot)
    assert "star" in widget.message.value
    assert len(viewer.layers) == 1


def test_typed_axes_outlast_a_rename_and_the_voxel_follows_the_scale(viewer):
    layer, widget = viewer.add_image(np.ones((3, 8, 8))), opened(viewer)
    widget.axes.value = "TYX"
    layer.name, layer.scale = "series", (1, 0.2, 0.2)
    assert (widget.axes.value, widget.voxel.value) == ("TYX", "0.2, 0.2")


def test_alpha_is_a_mask_and_comes_back_as_it_was(monkeypatch):
    picture = np.random.default_rng(0).integers(3, size=(8, 8, 4), dtype=np.uint8)

    def halved(image, psf, *, mask, **_):
        return jaxdeblur.Result(mask * image / 2, psf, 0, jaxdeblur.Noise(), 0)

    monkeypatch.setattr(_request, "deblur", halved)
    restored = _request.Request(picture, "YXS", {}, "none", None, None, {}, None).run(print).image
    np.testing.assert_array_equal(restored, picture * (picture[..., 3:] > 0) * [0.5, 0.5, 0.5, 1])
