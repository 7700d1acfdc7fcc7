"""tomobatch's projectors and solvers, for NumPy, PyTorch and CuPy.

An array gives a float32 array of its kind on its device, with the values of a job that has the same settings.
"""

from ._core import version as __version__
from ._projector import Projector
from ._stages import Records, cgls, equalize, fbp, sirt, tv

__all__ = ["Projector", "Records", "__version__", "cgls", "equalize", "fbp", "sirt", "tv"]
