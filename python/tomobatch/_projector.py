import math
import warnings
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, Unpack, overload

from numpy.typing import ArrayLike, NDArray

from ._arrays import Array, Floats, Shape, is_tensor
from ._options import documented, given_options, plain_option
from ._scan import Scan

Precision = Literal["mixed", "float32"]


class Geometry(TypedDict, total=False):
    beam: Literal["parallel", "fan", "cone"]
    angles: ArrayLike | Mapping[str, float | str] | None
    vectors: ArrayLike | None
    center: float | Literal["auto"] | None
    center_row: float | None
    roll: float | Literal["auto"]
    pixel_size: ArrayLike | None
    source_to_axis: float | None
    source_to_detector: float | None
    detector_size: ArrayLike | None
    volume_size: ArrayLike | None
    voxel_size: ArrayLike | None
    precision: Precision


def apply(scan: Scan, name: str, values: Any, options: Mapping[str, object]) -> Any:
    if not is_tensor(values):
        return scan.run(name, values, options)[0]
    import tomobatch._torch

    return tomobatch._torch.apply(scan, name, values, options)


@documented(
    "geometry",
    angles="The views' angles in degrees, or a mapping with a job's start, stop, count and include_stop",
    vectors="For a cone on any orbit: a row for each view with the source, the detector's centre, a column's step "
    "and a row's step, each as x y z",
    center="The column of the rotation axis; (columns - 1) / 2 if absent. The solvers also take auto",
    pixel_size="The detector's pitch, one number or (column, row); 1 if absent",
    detector_size="The columns, or (columns, rows) for a cone; it covers the volume if absent",
)
class Projector:
    """A scan's system matrix: `A(x)` projects, and `A.T(p)` is the transpose. PyTorch can differentiate both.

    Volumes are [..., y, x] and scans [..., angle, column]. For a cone they are [..., z, y, x] and
    [..., row, angle, column]. Leading axes are a batch. `threads` limits the CPU's threads.
    """

    def __init__(self, *, threads: int | None = None, **geometry: Unpack[Geometry]) -> None:
        options = {key: plain_option(key, value) for key, value in given_options("geometry", geometry).items()}
        self._scan = Scan.of(options, threads)
        for warning in self._scan.core.warnings if self._scan.core else []:
            warnings.warn(warning, stacklevel=2)

    @property
    def volume_shape(self) -> Shape:
        return self._scan.volume_shape

    @property
    def scan_shape(self) -> Shape:
        return self._scan.scan_shape

    def __repr__(self) -> str:
        return f"<tomobatch.Projector from {self.volume_shape} to {self.scan_shape}>"

    @overload
    def __call__(self, volume: NDArray[Any]) -> Floats: ...
    @overload
    def __call__(self, volume: Array) -> Array: ...
    def __call__(self, volume: Any) -> Any:
        return apply(self._scan, "forward", volume, {})

    @overload
    def T(self, scan: NDArray[Any]) -> Floats: ...
    @overload
    def T(self, scan: Array) -> Array: ...
    def T(self, scan: Any) -> Any:
        """Back-projects."""
        return apply(self._scan, "transposed", scan, {})

    def as_linear_operator(self) -> Any:
        """A `scipy.sparse.linalg.LinearOperator` between one flattened volume and its flattened scan, on the CPU."""
        from scipy.sparse.linalg import LinearOperator

        def on_columns(name: str, shape: Shape) -> Any:
            def product(columns: Any) -> Any:
                # The axis of size 1 keeps a roll from taking the columns for the rows of one frame.
                results = self._scan.run(name, columns.T.reshape(-1, 1, *shape), {})[0]
                return results.reshape(len(results), -1).T

            return product

        forward, back = on_columns("forward", self.volume_shape), on_columns("transposed", self.scan_shape)
        shape = math.prod(self.scan_shape), math.prod(self.volume_shape)
        return LinearOperator(shape, matvec=forward, rmatvec=back, matmat=forward, rmatmat=back, dtype="float32")
