"""The picture of docs/astronomy.md: a deep field through generated seeing, and its restoration."""

import numpy as np
from harness import parser
from PIL import Image
from skimage import data

import jaxdeblur

SKY, PEAK = 60, 6000
"""In photons."""

if __name__ == "__main__":
    args = parser(__doc__, data=False).parse_args()
    light = (data.hubble_deep_field()[250:550, 380:780].mean(-1) / 255) ** 2.2
    psf = jaxdeblur.psf.moffat(4)
    counts = np.random.default_rng(0).poisson(np.asarray(jaxdeblur.blur(SKY + PEAK * light, psf)))
    both = np.hstack([counts, jaxdeblur.deblur(counts, psf).image])
    shown = np.arcsinh((both - SKY).clip(0, PEAK) / 100) / np.arcsinh(PEAK / 100)
    args.output.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * shown)).save(args.output / "sky.png")
