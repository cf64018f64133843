"""The report's page, in a real browser."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import sync_playwright

import jaxdeblur
from jaxdeblur import files
from jaxdeblur.cli import _previews
from tests.cli.commands import QUICK, SHARP, folder_of
from tests.scenes import SHAKE, motorcycle, psnr


@pytest.fixture
def page():
    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser.new_page(viewport={"width": 320, "height": 700}, offline=True)


def shown(page, alt):
    url = page.get_by_alt_text(alt).first.get_attribute("src")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("L")) / 255


def test_a_batchs_page_works_offline_by_keyboard_and_on_a_narrow_screen(run, page):
    name = "<b>&amp;{{7}}" + "w" * 80 + ".png"
    folder_of(name)
    Path("in/z.png").write_text("no picture")
    run("deblur", "in", "-o", "out/", *QUICK, "--report", "out/report.html", status=1)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := Path("out/report.html").resolve().as_uri())
    assert page.locator("h2").all_inner_texts() == [f"{Path('in', name)} restored", f"{Path('in/z.png')} failed"]
    assert [request for request in requests if not request.startswith("data:")] == [url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 1)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert psnr(shown(page, "After"), SHARP) > psnr(shown(page, "Before"), SHARP) + 2
    for _ in range(4):
        page.keyboard.press("Tab")
    views = []
    for key in "Home", "End":
        page.keyboard.press(key)
        views.append(np.asarray(Image.open(io.BytesIO(page.locator(".pair").first.screenshot())).convert("L"), float))
    after, before = (np.abs(np.diff(view[:, 9:-9])).mean() for view in views)
    assert after > 1.2 * before


def test_a_stack_is_shown_from_above_and_from_the_side(run, page):
    tifffile.imwrite(
        "s.tif", np.random.default_rng(0).poisson(30, (8, 24, 24)).astype(np.uint16), metadata={"axes": "ZYX"}
    )
    np.save("k3.npy", np.ones((3, 1, 1)) * jaxdeblur.psf.gaussian(0.7))
    run(
        "deblur", "s.tif", "-o", "o.tif", "--psf", "k3.npy", "--axes", "ZYX", "--method", "wiener", "--report", "r.html"
    )
    page.goto(Path("r.html").resolve().as_uri())
    assert [text for text in page.locator("figcaption").all_inner_texts()][:2] == [
        "From above",
        "From the side",
    ]


def test_two_hundred_photos_take_under_sixteen_megabytes():
    photo = np.uint8(255 * np.tile(motorcycle()[0], (2, 2, 1)))
    picture = files.Picture([files.Page.of(photo)], photographic=True)
    result = jaxdeblur.Result(np.float32(photo), SHAKE, np.zeros(()), jaxdeblur.Noise(), np.zeros(()))
    assert 200 * len(str(_previews.preview(picture, picture.pages[0], photo, result, False, 200))) < 16e6


def test_a_bad_place_for_the_page_is_refused_before_any_work(run):
    Path("old.html").write_text("mine")
    for name, cause in ("a.png", ".html"), ("none/r.html", "no folder"), ("old.html", "--force"):
        assert cause in run("deblur", "a.png", "-o", "b.png", *QUICK, "--report", name, status=1).err
    assert not Path("b.png").exists()


def test_a_failing_preview_costs_no_output_and_resuming_keeps_the_earlier_page(run, monkeypatch):
    folder_of("a.png")
    run("deblur", "in", "-o", "new/out/", *QUICK, "--report", "new/r.html")
    first = Path("new/r.html").read_text()
    shutil.copy("a.png", "in/b.png")
    monkeypatch.setattr(_previews, "preview", lambda *_: 1 / 0)
    assert (
        "no preview" in run("deblur", "in", "-o", "new/out/", *QUICK, "--report", "new/r.html", "--skip-existing").err
    )
    assert Path("new/out/b.png").exists()
    assert Path("new/r.html").read_text() == first
    assert "b.png" in Path("new/r-part2.html").read_text()


@pytest.mark.parametrize("shape", [(500, 500), (540, 560)])
def test_linear_light_is_stretched_over_all_colours_and_not_by_its_margins(shape):
    light = np.random.default_rng(0).random((*shape, 3)) * [1, 2, 4]
    light[:40] = -9999
    assert _previews._stretched(light)[40:, :, 2].mean() == pytest.approx(1 / (1 + 1 / 1.6), abs=0.02)
