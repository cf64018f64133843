import json

import numpy as np
from PIL import Image

from tests.scenes import observe, psnr, scene
from tests.test_burst import FRAMES, PSFS, SHARP


def test_a_burst_becomes_one_file_and_names_a_stranger(run):
    stranger, flags = observe(scene(108, 124, top=30, left=40), PSFS[0])[0], []
    for n, (frame, psf) in enumerate(zip([*FRAMES, stranger], [*PSFS, PSFS[0]], strict=True)):
        Image.fromarray(np.uint8(np.round(255 * frame.clip(0, 1)))).save(f"f{n}.png")
        np.save(f"k{n}.npy", psf)
        flags += [f"f{n}.png", "--psf", f"k{n}.npy"]
    captured = run("deblur", *flags, "--burst", "-o", "out.png", "--json")
    assert "frame f3.png was left out: it is of another scene" in captured.err
    assert [frame["note"] for frame in json.loads(captured.out)[0]["frames"][:3]] == ["used"] * 3
    assert psnr(np.asarray(Image.open("out.png")) / 255, SHARP) > psnr(FRAMES[0], SHARP) + 8


def test_what_does_not_go_with_a_burst_is_named(run):
    assert "2 to 100" in run("deblur", "a.png", "--burst", "-o", "out.png", status=1).err
    Image.open("a.png").crop((0, 0, 40, 40)).save("b.png")
    assert "b.png: its size" in run("deblur", "a.png", "b.png", "--burst", "-o", "out.png", status=1).err
    assert "--kind" in run("deblur", "a.png", "b.png", "--burst", "--kind", "focus", "-o", "out.png", status=1).err
