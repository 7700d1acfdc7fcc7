"""The solvers and equalize. A test holds each table of types to the stage's keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypedDict, Unpack, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Array, Floats, is_tensor
from ._options import documented, given_options, require_known
from ._projector import Precision, Projector, apply
from ._scan import Callback, Scan

PRECISION = "As for the projector, whose own is the default"


@dataclass
class Records:
    """What a job's result would hold beside the image. A solver fills the one that it is given."""

    residuals: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 0)))
    """The norm before each iteration and after the last, for each slice, or each volume that is solved as one.
    It is NaN once `tolerance` has stopped one."""
    centers: list[float] = field(default_factory=list)
    """Like the rest, one for each volume, or one for all where they are solved together."""
    rolls: list[float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


class Padded(TypedDict, total=False):
    pad: int
    precision: Precision


class Fbp(Padded, total=False):
    filter: Literal["ramp", "shepp-logan", "cosine", "hamming", "hann"]


class Cgls(Padded, total=False):
    iterations: int


class Bounded(Cgls, total=False):
    min: ArrayLike | None
    max: ArrayLike | None
    volume_mask: ArrayLike | None
    sinogram_mask: ArrayLike | None
    initial: ArrayLike | Literal["fbp"] | None


class Sirt(Bounded, total=False):
    relaxation: float
    tolerance: float | None
    supersampling: int
    subsets: int
    momentum: bool
    blend: bool


class Tv(Bounded, total=False):
    weight: float | Literal["auto"]
    scope: Literal["volume", "slice"]


class Equalize(TypedDict, total=False):
    method: Literal["global", "classic", "adaptive", "match", "landmarks"]
    bins: int
    scope: Literal["volume", "slice", "batch"]
    mask: ArrayLike | Literal["nonzero"] | None
    percentiles: Sequence[float] | None
    clip_limit: float
    tile: int | Sequence[int] | None
    reference: ArrayLike | None
    reference_mask: ArrayLike | Literal["nonzero"] | None


Keywords = ParamSpec("Keywords")


class Solver(Protocol[Keywords]):
    """Tells type checkers that any NumPy array gives one of float32, and a tensor one of its kind."""

    @overload
    def __call__(
        self, projector: Projector, scan: NDArray[Any], *_: Keywords.args, **keywords: Keywords.kwargs
    ) -> Floats: ...
    @overload
    def __call__(self, projector: Projector, scan: Array, *_: Keywords.args, **keywords: Keywords.kwargs) -> Array: ...


def solver(function: Callable[Concatenate[Projector, Any, Keywords], Any]) -> Solver[Keywords]:
    return cast(Solver[Keywords], function)


def scan_of(projector: Projector) -> Scan:
    if not isinstance(projector, Projector):
        raise TypeError(f"expected a tomobatch.Projector first, but found {type(projector).__name__}")
    return projector._scan


def run(
    scan: Scan,
    name: str,
    values: Any,
    keywords: Mapping[str, Any],
    callback: Callback | None,
    records: Records | None,
) -> Any:
    if not isinstance(records, Records | None):
        raise TypeError(f"records: expected a tomobatch.Records, but found {type(records).__name__}")

    def solve() -> Any:
        result, made = scan.run(name, values, given_options(name, keywords), callback)
        if records is not None:
            records.residuals = np.array(made.residuals) if made.residuals else Records().residuals
            records.centers, records.rolls, records.weights = made.centers, made.rolls, made.weights
        return result

    if not is_tensor(values):
        return solve()
    from ._torch import without_gradient

    return without_gradient(name, solve, [values, *keywords.values()])


@solver
@documented("fbp", precision=PRECISION)
def fbp(
    projector: Projector,
    scan: Any,
    *,
    callback: Callback | None = None,
    records: Records | None = None,
    **options: Unpack[Fbp],
) -> Any:
    """PyTorch can differentiate it, unless it is given `callback` or `records`."""
    if not is_tensor(scan) or callback is not None or records is not None:
        return run(scan_of(projector), "fbp", scan, options, callback, records)
    require_known("fbp", options)
    return apply(scan_of(projector), "fbp", scan, options)


@solver
@documented("sirt", precision=PRECISION)
def sirt(
    projector: Projector,
    scan: Any,
    *,
    callback: Callback | None = None,
    records: Records | None = None,
    **options: Unpack[Sirt],
) -> Any:
    """`callback` is told the share that is done, and ends the solve if it raises."""
    return run(scan_of(projector), "sirt", scan, options, callback, records)


@solver
@documented("cgls", precision=PRECISION)
def cgls(
    projector: Projector,
    scan: Any,
    *,
    callback: Callback | None = None,
    records: Records | None = None,
    **options: Unpack[Cgls],
) -> Any:
    """`callback` is told the share that is done, and ends the solve if it raises."""
    return run(scan_of(projector), "cgls", scan, options, callback, records)


@solver
@documented("tv", precision=PRECISION)
def tv(
    projector: Projector,
    scan: Any,
    *,
    callback: Callback | None = None,
    records: Records | None = None,
    **options: Unpack[Tv],
) -> Any:
    """In parallel and fan beam the last of the leading axes is z. Its slices share a weight that is found, also with
    `scope="slice"`; `scan[:, None]` gives each its own.

    `callback` is told the share that is done, and ends the solve if it raises. `records` gets the weights.
    """
    return run(scan_of(projector), "tv", scan, options, callback, records)


@overload
def equalize(image: NDArray[Any], *, threads: int | None = None, **options: Unpack[Equalize]) -> Floats: ...
@overload
def equalize(image: Array, *, threads: int | None = None, **options: Unpack[Equalize]) -> Array: ...
@documented(
    "equalize",
    method="global, as scikit-image's equalize_hist, which is the default; classic, the 8-bit table; "
    "adaptive, CLAHE; match, to the reference's histogram; or landmarks, Nyul and Udupa's "
    "percentiles, learnt over the batch",
)
def equalize(image: Any, *, threads: int | None = None, **options: Unpack[Equalize]) -> Any:
    """Histogram equalization. NaN stays NaN.

    The last three axes are one volume, as k, j, i, and any before them are its batch.
    """
    return run(Scan.of(None, threads), "equalize", image, options, None, None)
