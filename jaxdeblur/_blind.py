estimate_psf=None
