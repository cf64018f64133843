"""Fast, noise-blind image deblurring in JAX. Start with `deblur`."""

import lazy_loader

# The exports are listed in __init__.pyi and imported on first use, so that `--help` need not import JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
