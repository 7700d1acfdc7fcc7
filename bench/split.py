"""Times cone-beam solves that exceed a device or a rank. docs/performance.md says what each case is for."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import h5py
import nibabel
import numpy as np
from common import Bench, Run, call, cone_geometry, make_parser
from numpy.typing import NDArray

GIB = 2**30


def make_scan(bench: Bench, size: int, views: int, folder: Path) -> Path:
    """uint16 counts of the phantom, projected coarsely and enlarged, beside flat.nii."""
    coarse = min(size, 256)
    call(bench.program, "phantom", bench.folder / "head.nii", "--size", f"{coarse},{coarse},{coarse}")
    bench.run("head.nii", ["project"], geometry={**cone_geometry(coarse, views), "detector_size": [coarse, coarse]})
    header = nibabel.Nifti1Header()
    header.set_data_shape((size, size, views))
    header.set_data_dtype(np.uint16)
    with h5py.File(bench.folder / "out/head.h5") as result, open(folder / "scan.nii", "wb") as scan:
        header.write_to(scan)
        for frame in result["data"]:
            counts = (60000 * np.exp(-frame / (coarse / 4))).astype(np.uint16)
            counts.repeat(size // coarse, 1).repeat(size // coarse, 0).tofile(scan)
    nibabel.Nifti1Image(np.full((size, size), 60000, np.uint16), np.eye(4)).to_filename(bench.folder / "flat.nii")
    return folder / "scan.nii"


class Runs:
    """Runs of one scan, each compared with the first."""

    def __init__(self, bench: Bench, size: int, views: int, inputs: Path) -> None:
        self.bench = bench
        self.geometry = cone_geometry(size, views)
        self.scan = make_scan(bench, size, views, inputs)
        self.first: NDArray[np.float32] | None = None

    def run(self, name: str, solver: object, ranks: int = 1, **resources: int) -> Run:
        pipeline = [{"normalize": {"flats": "flat.nii"}}, "minus_log", solver]
        run = self.bench.run(self.scan, pipeline, ranks, self.geometry, None, **resources)
        with h5py.File(self.bench.folder / "out/scan.h5") as result:
            sample = result["data"][:: max(1, len(result["data"]) // 32)]
        self.first = sample if self.first is None else self.first
        difference = np.linalg.norm(sample - self.first) / np.linalg.norm(self.first)
        print(f"{name}: {run.seconds:.2f} s in all, {difference:.1e} from the first")
        print(*run.summary, sep="\n", end="\n\n", flush=True)
        return run


def sirt(iterations: int) -> object:
    return {"sirt": {"iterations": iterations}}


def beyond_the_device(bench: Bench, inputs: Path) -> None:
    runs = Runs(bench, 1024, 720, inputs)
    runs.run("in memory", sirt(10))
    runs.run("gpu_memory: 4GiB", sirt(10), gpu_memory=4 * GIB)
    runs.run("four ranks of 10 GiB", sirt(10), 4, gpu_memory=10 * GIB)


def other_solvers(bench: Bench, inputs: Path) -> None:
    runs = Runs(bench, 1024, 720, inputs)
    for name, solver in [("cgls", {"cgls": {"iterations": 10}}), ("fbp", "fbp")]:
        runs.first = None
        runs.run(f"{name} in memory", solver)
        runs.run(f"{name} in 4 GiB", solver, gpu_memory=4 * GIB)


def checkpoints(bench: Bench, inputs: Path) -> None:
    runs = Runs(bench, 1024, 720, inputs)
    none = runs.run("no checkpoint", sirt(10), gpu_memory=4 * GIB, checkpoint_seconds=10**6)
    some = runs.run("one checkpoint", sirt(10), gpu_memory=4 * GIB, checkpoint_seconds=1)
    print(f"it adds {some.seconds - none.seconds:.2f} s")


def subsets(bench: Bench, inputs: Path) -> None:
    Runs(bench, 1024, 1440, inputs).run("10 subsets", {"sirt": {"iterations": 20, "subsets": 10}})


def large(bench: Bench, inputs: Path) -> None:
    Runs(bench, 2048, 1440, inputs).run("2048^3", sirt(4))


def two_ranks(bench: Bench, inputs: Path) -> None:
    runs = Runs(bench, 256, 360, inputs)
    cap = 330 << 20
    whole = runs.run("one rank with all the memory it wants", sirt(4), threads=1)
    one = runs.run("one rank of 330 MiB", sirt(4), threads=1, host_memory=cap)
    two = runs.run("two ranks of 330 MiB", sirt(4), 2, threads=1, host_memory=cap)
    print(
        f"two are {one.seconds / two.seconds:.2f} times as fast, and {whole.seconds / two.seconds:.2f} times the first"
    )


CASES: dict[str, Callable[[Bench, Path], None]] = {
    case.__name__.replace("_", "-"): case
    for case in (beyond_the_device, other_solvers, checkpoints, subsets, large, two_ranks)
}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--folder", help="where to put the results; the system's temporary folder if absent")
    parser.add_argument("--inputs", help="where to put the scan; the same if absent")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        tempfile.TemporaryDirectory(dir=options.inputs or options.folder) as inputs,
    ):
        CASES[options.case](Bench(options.program.resolve(), options.device, Path(folder)), Path(inputs))


if __name__ == "__main__":
    main()
