"""Times FBP and a cohort from file to file. docs/performance.md says what each case is for."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import h5py
import nibabel
import numpy as np
import tifffile
from common import Bench, Run, call, cone_geometry, make_parser, use_one_core

CORRECT: list[object] = ["normalize", "minus_log"]
TO_SLICES = {"export": {"file": "{item}/z????.tif"}}
BEAM = 50000  # counts


class Jobs:
    def __init__(self, bench: Bench, size: int, views: int, volume: Path | None) -> None:
        self.bench, self.size, self.views, self.volume = bench, size, views, volume

    @cached_property
    def scan(self) -> Path:
        """A DXchange file of the phantom's noisy uint16 counts."""
        size, rows = self.size, 16
        exact = np.asarray(nibabel.load(self.bench.projections("exact.nii", size, self.views, rows)).dataobj).T
        counts = (BEAM * np.exp(-exact / (size / 4))).astype(np.uint16)
        noise = np.random.default_rng(0).normal(0, 100, (size + self.views, size)).astype(np.int16).view(np.uint16)
        path = self.bench.folder / "scan.h5"
        with h5py.File(path, "w") as file:
            file["exchange/data_white"] = np.full((2, size, size), BEAM, np.uint16)
            file["exchange/data_dark"] = np.zeros((2, size, size), np.uint16)
            file["exchange/theta"] = np.arange(self.views) * 180 / self.views
            data = file.create_dataset("exchange/data", (self.views, size, size), np.uint16)

            def write(view: int) -> None:
                data[view] = counts[view].repeat(size // rows, 0) + noise[view : view + size]

            with ThreadPoolExecutor(4) as pool:
                list(pool.map(write, range(self.views)))
        return path

    def to_slices(self, name: str, stages: list[object], geometry: object = None) -> None:
        show(name, self.bench.run(self.scan, [*CORRECT, *stages, TO_SLICES], 1, geometry, {"data": False}))

    def fbp(self) -> None:
        self.to_slices("fbp to TIFF slices", ["fbp"])

    def rings(self) -> None:
        self.to_slices("remove_rings and fbp to TIFF slices", ["remove_rings", "fbp"])

    def corrections(self) -> None:
        """Paganin's filter falls by a factor of e in 9 pixels."""
        paganin = {"paganin": {"delta_beta": 500, "energy_kev": 25, "distance": 100}}
        stages: list[object] = ["remove_zingers", "normalize", paganin, "minus_log", "remove_rings", "fbp", TO_SLICES]
        run = self.bench.run(self.scan, stages, 1, {"pixel_size": 0.0016}, {"data": False})
        show("remove_zingers, paganin, remove_rings and fbp to TIFF slices", run)

    def fdk(self) -> None:
        """The same counts stand in for a cone's."""
        self.to_slices("FDK to TIFF slices", ["fbp"], cone_geometry(self.size, self.views))

    def hdf5(self) -> None:
        run = self.bench.run(self.scan, [*CORRECT, "fbp"])
        show("fbp to one HDF5 file", run)
        shutil.rmtree(self.bench.folder / "out")
        block = np.random.default_rng(0).random((self.size, self.size), np.float32)
        start = time.perf_counter()
        with open(self.bench.folder / "plain", "wb") as file:
            for _ in range(self.size):
                file.write(block.data)
            os.fsync(file.fileno())
        alone = time.perf_counter() - start
        (self.bench.folder / "plain").unlink()
        print(f"a file of that size alone: {alone:.2f} s; ratio {run.seconds / alone:.2f}\n", flush=True)

    def tomocupy(self) -> None:
        """Its image is compared with that of the last run of `fbp`."""
        if not (self.bench.folder / "out/scan").exists():
            self.fbp()
        ours = tifffile.imread(self.bench.folder / f"out/scan/z{self.size // 2:04}.tif")
        for algorithm, dtype in [("fourierrec", "float32"), ("lprec", "float16")]:
            shutil.rmtree(self.bench.folder / "out")
            options = {
                "file-name": self.scan,
                "out-path-name": self.bench.folder / "out",
                "logs-home": self.bench.folder,
                "reconstruction-type": "full",
                "reconstruction-algorithm": algorithm,
                "dtype": dtype,
                "fbp-filter": "ramp",
                "rotation-axis": self.size / 2,
                "max-write-threads": 12,
            }
            start = time.perf_counter()
            words = [sys.executable, "-m", "tomocupy", "recon", *(f"--{key}={value}" for key, value in options.items())]
            log = subprocess.run(words, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
            seconds = time.perf_counter() - start
            theirs = tifffile.imread(self.bench.folder / f"out/recon_{self.size // 2:05}.tiff").astype(np.float32)
            middle = (slice(self.size // 5, -self.size // 5),) * 2
            alike = max(np.corrcoef(ours[middle].ravel(), theirs[::way][middle].ravel())[0, 1] for way in (1, -1))
            own = re.findall(r"Reconstruction time (\S+)s", log)[0]
            print(f"TomocuPy, {algorithm} in {dtype}: {seconds:.2f} s, by its own clock {own}; correlation {alike:.3f}")

    def cohort(self) -> None:
        if self.volume is None:
            raise SystemExit("this case needs --volume")
        pattern = self.bench.copies(self.volume, 256)
        show(f"equalize on 256 copies of {self.volume.name}", self.bench.run(pattern, ["equalize"]))
        shutil.rmtree(Path(pattern).parent)

    def one_core(self) -> None:
        use_one_core()
        size, views, slices = 1536, 600, 32
        run = self.bench.run(self.bench.projections("small.nii", size, views, slices), ["fbp"], threads=1)
        shape = ["--size", size, "--angles", views, "--slices", slices, "--iterations", 2, "--threads", 1]
        timed = json.loads(call(self.bench.program, "bench", *shape, "--device", self.bench.device, "--json"))
        iteration = timed["seconds_per_iteration"]
        print(f"fbp from file to file {run.seconds:.2f} s, or {run.seconds / iteration:.2f} iterations of SIRT")


def show(name: str, run: Run) -> None:
    print(f"{name}: {run.seconds:.2f} s", *run.summary, "", sep="\n", flush=True)


CASES: dict[str, Callable[[Jobs], None]] = {
    case.__name__.replace("_", "-"): case
    for case in (Jobs.fbp, Jobs.rings, Jobs.corrections, Jobs.fdk, Jobs.hdf5, Jobs.tomocupy, Jobs.cohort, Jobs.one_core)
}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--size", type=int, default=2048, help="of the detector and the grid; a multiple of 16")
    parser.add_argument("--angles", type=int, default=1800, help="of the scan")
    parser.add_argument("--volume", type=Path, help="the .nii.gz that the cohort has copies of")
    parser.add_argument("--folder", help="where to put inputs and results; the system's temporary folder if absent")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        bench = Bench(options.program.resolve(), options.device, Path(folder))
        jobs = Jobs(bench, options.size, options.angles, options.volume)
        for case in options.cases:
            CASES[case](jobs)


if __name__ == "__main__":
    main()
