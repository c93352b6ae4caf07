"""Learn a controller for a small physical system from a handful of trials.

Public names are imported on first use, so `import fewtrial` pays for neither Numba nor scikit-learn.
"""

import time

import lazy_loader

from fewtrial.plants import register_plants

__version__ = "0.1.0"
_IMPORTED_AT = time.time()  # a plant whose file is newer may have been edited since it was imported
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_plants()
