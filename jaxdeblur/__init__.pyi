from .optics import Observation as Observation
from .optics import PSFGrid as PSFGrid
from .optics import blur as blur
from .optics import crop_like as crop_like
from .optics import data_step as data_step
from .optics import estimate_noise as estimate_noise
from .optics import psf as psf
