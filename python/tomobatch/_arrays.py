"""What differs between NumPy, PyTorch and CuPy. Each converts and allocates its own arrays, on its own stream."""

import contextlib
import sys
from typing import Any, NamedTuple, TypeVar

import numpy as np

Array = TypeVar("Array")
Shape = tuple[int, ...]
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # as CUDA names them


class Place(NamedTuple):
    gpu: int = -1
    stream: int = 0


def is_from(library: str, kind: str, values: object) -> bool:
    """Imports nothing: whoever has such an array has imported its library."""
    return library in sys.modules and isinstance(values, getattr(sys.modules[library], kind))


def is_tensor(values: object) -> bool:
    return is_from("torch", "Tensor", values)


def require_real(dtype: Any) -> None:
    if dtype.kind not in "biuf":
        raise ValueError(f"expected real numbers, but found an array of {dtype}")


class NumpyArrays:
    def __init__(self) -> None:
        self.place = Place()

    def convert(self, values: Any) -> Any:
        """To contiguous float32 on the device, without a copy if it is that already."""
        if isinstance(values, np.ma.MaskedArray):
            raise ValueError("a masked array would lose its mask. Pass values.filled(numpy.nan)")
        array = np.asarray(values)
        require_real(array.dtype)
        return np.require(array, np.float32, ["C", "A"])

    def empty(self, shape: Shape) -> Any:
        return np.empty(shape, np.float32)

    def broadcast(self, values: Any, shape: Shape) -> Any:
        return self.convert(np.broadcast_to(values, shape))

    def export(self, values: Any) -> object:
        return values

    def current(self) -> contextlib.AbstractContextManager[object]:
        """Makes the device the thread's own for a while, since the back end would do that for good."""
        return contextlib.nullcontext()


class CupyArrays(NumpyArrays):
    def __init__(self, like: Any) -> None:
        self.cupy = sys.modules["cupy"]
        self.gpu = like.device.id
        with self.current():
            stream = self.cupy.cuda.get_current_stream().ptr
        # Solvers have a thread of their own, where that name means another stream. The legacy one orders both.
        self.place = Place(self.gpu, LEGACY_STREAM if stream == PER_THREAD_STREAM else stream)

    def convert(self, values: Any) -> Any:
        own = values if is_from("cupy", "ndarray", values) else super().convert(values)
        require_real(own.dtype)
        with self.current():
            return self.cupy.asarray(own, np.float32, "C")

    def empty(self, shape: Shape) -> Any:
        with self.current():
            return self.cupy.empty(shape, np.float32)

    def broadcast(self, values: Any, shape: Shape) -> Any:
        return self.convert(self.cupy.broadcast_to(values, shape))

    def export(self, values: Any) -> object:
        return values.__dlpack__(stream=-1)  # the work goes on the array's own stream, so nothing has to wait

    def current(self) -> Any:
        return self.cupy.cuda.Device(self.gpu)


class TorchArrays(NumpyArrays):
    def __init__(self, like: Any) -> None:
        self.torch = sys.modules["torch"]
        self.device = like.device
        if self.device.type not in ("cpu", "cuda"):
            raise ValueError(f"expected a tensor on the CPU or a CUDA device, but found one on {self.device}")
        is_on_gpu = self.device.type == "cuda"
        self.place = (
            Place(like.device.index, self.torch.cuda.current_stream(like.device).cuda_stream) if is_on_gpu else Place()
        )

    def convert(self, values: Any) -> Any:
        own = values if is_tensor(values) else self.torch.tensor(super().convert(values))
        return real_tensor(own).detach().to(self.device).resolve_neg().contiguous()

    def empty(self, shape: Shape) -> Any:
        return self.torch.empty(shape, dtype=self.torch.float32, device=self.device)

    def broadcast(self, values: Any, shape: Shape) -> Any:
        return values.broadcast_to(shape).contiguous()

    def export(self, values: Any) -> object:
        return self.torch.utils.dlpack.to_dlpack(values)

    def current(self) -> Any:
        return self.torch.cuda.device(self.device) if self.place.gpu >= 0 else super().current()


def real_tensor(values: Any) -> Any:
    """As float32, in a way that autograd follows."""
    if values.is_complex() or values.is_quantized or values.layout != sys.modules["torch"].strided:
        raise ValueError(f"expected a dense tensor of real numbers, but found {values.layout} {values.dtype}")
    return values.float()


def arrays_like(values: object) -> NumpyArrays:
    if is_tensor(values):
        return TorchArrays(values)
    return CupyArrays(values) if is_from("cupy", "ndarray", values) else NumpyArrays()
