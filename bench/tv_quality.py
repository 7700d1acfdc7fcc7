"""Scores `tv` with `weight: auto` on poor scans, beside the best weight in hindsight and SIRT at its best.

The grey volumes of the public data are scanned on a grid twice as fine, so that the solver's own matrix does not
explain the data exactly. `tooth` keeps every tenth view, and is scored against SIRT on all of them.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import h5py
import nibabel
import numpy as np
import yaml
from common import call, make_parser
from numpy.typing import NDArray

Volume = NDArray[np.float32]

VOLUMES = ["example_ct", "example_mr_sm", "spm152"]
DOSES = [(24, 3e3), (24, 1e6), (60, 3e4), (120, 3e3), (120, 1e6)]  # views, photons
WATER = 0.0192  # per mm
THICKEST_RAY = 4  # for volumes that are no attenuation
SIRT_ITERATIONS = [10, 20, 40, 80, 160, 320, 640]
WEIGHT_FACTORS = [2 ** (step / 2) for step in (-4, -2, -1, 1, 2, 4)]
LONG_SOLVE = 1000


@dataclass
class Result:
    volume: Volume  # [x, y, z]
    weight: float
    residual: float


@dataclass
class Runner:
    program: Path
    device: str
    folder: Path
    threads: int = 1

    def save(self, name: str, values: Volume, spacing: tuple[float, ...] = (1, 1, 1)) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(values, np.diag([*spacing, 1])).to_filename(self.folder / name)
        return self.folder / name

    def run(self, file: Path, geometry: object, pipeline: list[object], sweep: object = None) -> list[Result]:
        with tempfile.TemporaryDirectory(dir=self.folder) as out:
            job = {
                "input": {"files": str(file)},
                "geometry": geometry,
                "pipeline": pipeline,
                "output": {"directory": f"{out}/results"},
                "resources": {"device": self.device, "threads": self.threads},
                **({"sweep": sweep} if sweep else {}),
            }
            Path(out, "job.yaml").write_text(yaml.safe_dump(job))
            call(self.program, "run", Path(out, "job.yaml"))
            return [read(path) for path in Path(out).rglob("*.h5") if path.name not in ["index.h5", "all.h5"]]


@dataclass
class Case:
    name: str
    scan: Path
    geometry: dict[str, object]
    truth: Volume
    z_scale: float = 1

    def psnr(self, result: Result) -> float:
        return float(10 * np.log10(np.ptp(self.truth) ** 2 / np.mean((result.volume - self.truth) ** 2)))

    def objective(self, result: Result) -> float:
        volume = result.volume
        steps = [np.diff(volume, axis=axis, append=np.take(volume, [-1], axis)) for axis in range(3)]
        lengths = np.sqrt(steps[0] ** 2 + steps[1] ** 2 + (self.z_scale * steps[2]) ** 2)
        return result.residual**2 / 2 + result.weight * float(lengths.sum(dtype=float))


def read(path: Path) -> Result:
    with h5py.File(path) as result:
        residual = np.linalg.norm(result["residual"][..., -1]) if "residual" in result else 0
        return Result(result["data"][...].T, float(result.attrs.get("weight", 0)), float(residual))


def attenuation(path: Path, slices: int) -> tuple[Volume, float]:
    """The middle slices per voxel's width, on a square grid, and that width over a slice's thickness."""
    image = nibabel.Nifti1Image.from_filename(path)
    first = max(0, (image.shape[2] - slices) // 2)
    values = image.get_fdata(dtype=np.float32)[:, :, first : first + slices]
    width, _, thickness = image.header.get_zooms()
    if "_ct" in path.name:
        values = np.maximum(0, width * WATER * (1 + values / 1000))
    else:
        values = np.maximum(0, values) * (THICKEST_RAY / values.sum(axis=1).max())
    side = max(values.shape[:2]) + 6
    margins = [((side - size) // 2, (side - size + 1) // 2) for size in values.shape[:2]]
    return np.pad(values, [*margins, (0, 0)]).astype(np.float32), float(width / thickness)


def simulated(runner: Runner, path: Path, views: int, photons: float, slices: int) -> Case:
    truth, z_scale = attenuation(path, slices)
    side = len(truth)
    angles = {"stop": 180, "count": views}
    fine = runner.save("fine.nii", (truth / 2).repeat(2, 0).repeat(2, 1).astype(np.float32))
    [rays] = runner.run(fine, {"angles": angles, "detector_size": 2 * side}, ["project"])
    counts = np.random.default_rng(0).poisson(photons * np.exp(-(rays.volume[::2] + rays.volume[1::2]) / 2))
    scan = runner.save("scan.nii", -np.log(np.maximum(counts, 1) / photons).astype(np.float32))
    geometry: dict[str, object] = {"angles": angles, "pixel_size": [1, 1 / z_scale]}
    return Case(f"{path.name.split('.')[0]}, {views} views, {photons:.0f} photons", scan, geometry, truth, z_scale)


def tooth(runner: Runner, folder: Path) -> Case:
    frames = {"flats": str(folder / "flats.nii.gz"), "darks": str(folder / "darks.nii.gz")}
    degrees = np.loadtxt(folder / "angles.txt")
    geometry: dict[str, object] = {"angles": degrees.tolist(), "center": 295.89, "pixel_size": 1}
    runner.folder.mkdir(parents=True, exist_ok=True)
    [rays] = runner.run(folder / "projections.nii.gz", geometry, [{"normalize": frames}, "minus_log"])
    [full] = runner.run(runner.save("full.nii", rays.volume), geometry, [{"sirt": {"iterations": 200, "min": 0}}])
    scan = runner.save("scan.nii", rays.volume[:, :, ::10])
    return Case("tooth, every tenth view", scan, {**geometry, "angles": degrees[::10].tolist()}, full.volume)


def score(runner: Runner, case: Case) -> str:
    def run(stage: object, sweep: object = None) -> list[Result]:
        return runner.run(case.scan, case.geometry, [stage], sweep)

    [auto] = run("tv")
    others = run("tv", {"tv.weight": [auto.weight * factor for factor in WEIGHT_FACTORS]})
    best = max([auto, *others], key=case.psnr)
    sirt = max(map(case.psnr, run({"sirt": {"min": 0}}, {"sirt.iterations": SIRT_ITERATIONS})))
    [settled] = run({"tv": {"weight": auto.weight, "iterations": LONG_SOLVE}})
    excess = case.objective(auto) / case.objective(settled) - 1
    return (
        f"| {case.name} | {sirt:.2f} | {case.psnr(auto):.2f} ({auto.weight:.3g}) | {case.psnr(best):.2f} "
        f"({best.weight:.3g}) | {excess:.2%} |"
    )


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data")
    parser.add_argument("names", nargs="*", default=[*VOLUMES, "tooth"], help="which scans")
    parser.add_argument("--slices", type=int, default=64, help="of each volume, at most")
    parser.add_argument("--jobs", type=int, default=1, help="scans at once")
    parser.add_argument("--threads", type=int, default=1, help="for each")
    options = parser.parse_args()

    def study(name: str, views: int, photons: float) -> None:
        with tempfile.TemporaryDirectory() as folder:
            runner = Runner(options.program, options.device, Path(folder), options.threads)
            if name == "tooth":
                case = tooth(runner, options.data.resolve() / name)
            else:
                case = simulated(runner, options.data / f"volumes/{name}.nii.gz", views, photons, options.slices)
            print(score(runner, case), flush=True)

    print("| Scan | SIRT at its best, dB | auto, dB (weight) | Best, dB (weight) | Objective above its least |")
    scans = [(name, *dose) for name in options.names for dose in ([(0, 0.0)] if name == "tooth" else DOSES)]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda scan: study(*scan), scans))


if __name__ == "__main__":
    main()
