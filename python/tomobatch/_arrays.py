"""What differs between NumPy, PyTorch and CuPy. Each converts and allocates its own arrays, on its own stream."""

import contextlib
import sys
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = TypeVar("Array")
Shape = tuple[int, ...]
Floats = NDArray[np.float32]
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # as CUDA names them
NOTHING = contextlib.nullcontext()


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
        return NOTHING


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
        if not (like.is_cuda or like.is_cpu):
            raise ValueError(f"expected a tensor on the CPU or a CUDA device, but found one on {self.device}")
        # The public way to the stream takes a tenth of a small projection's time.
        gpu = self.device.index
        self.place = Place(gpu, self.torch._C._cuda_getCurrentRawStream(gpu)) if like.is_cuda else Place()

    def convert(self, values: Any) -> Any:
        own = real_tensor(values if is_tensor(values) else self.torch.tensor(super().convert(values)))
        if own.device == self.device and own.is_contiguous() and not own.is_neg():
            return own
        return own.detach().to(self.device).resolve_neg().contiguous()

    def empty(self, shape: Shape) -> Any:
        return self.torch.empty(shape, dtype=self.torch.float32, device=self.device)

    def broadcast(self, values: Any, shape: Shape) -> Any:
        return values.broadcast_to(shape).contiguous()

    def export(self, values: Any) -> object:
        return self.torch.utils.dlpack.to_dlpack(values)

    def current(self) -> Any:
        is_elsewhere = self.place.gpu >= 0 and self.place.gpu != self.torch.cuda.current_device()
        return self.torch.cuda.device(self.device) if is_elsewhere else NOTHING


def real_tensor(values: Any) -> Any:
    """As float32, in a way that autograd follows."""
    torch = sys.modules["torch"]
    if values.dtype is torch.float32 and values.layout is torch.strided:
        return values
    if values.is_complex() or values.is_quantized or values.layout != torch.strided:
        raise ValueError(f"expected a dense tensor of real numbers, but found {values.layout} {values.dtype}")
    return values.float()


def arrays_like(values: object) -> NumpyArrays:
    if is_tensor(values):
        return TorchArrays(values)
    return CupyArrays(values) if is_from("cupy", "ndarray", values) else NumpyArrays()
