"""Times jobs/cohort_training.yaml on a training set and a test set, beside TorchIO if that is installed."""

import importlib.metadata
import importlib.util
import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from common import call, make_parser
from nibabel.orientations import axcodes2ornt, ornt_transform

JOB = Path(__file__).resolve().parent.parent / "jobs/cohort_training.yaml"
FIELD_OF_VIEW = np.array([180, 210, 180])  # in mm; every spacing divides it, so both programs make the same grid
SPACINGS = [(1, 1, 1), (1.25, 1, 1), (0.9375, 0.9375, 1.5), (0.75, 0.75, 3), (1.25, 0.9375, 0.9375)]
ORIENTATIONS = ["RAS", "LAS", "LPS", "PSR", "LIA", "PIL", "RPI"]
CORES = len(os.sched_getaffinity(0))


def mask_of(image: Path) -> Path:
    return image.with_name(image.name.replace("_T1w", "_mask"))


def make_subject(path: Path, index: int) -> None:
    """A head with folds in a noisy background, as int16, and the mask of its brain."""
    rng = np.random.default_rng(index)
    spacing = np.array(SPACINGS[index % len(SPACINGS)])
    x, y, z = np.meshgrid(
        *[np.linspace(-1, 1, size, dtype=np.float32) for size in np.rint(FIELD_OF_VIEW / spacing).astype(int)],
        indexing="ij",
        sparse=True,
    )
    radius = np.sqrt(x * x + y * y + z * z) * np.float32(rng.uniform(1.02, 1.15))
    brain = radius < 0.85
    folds = np.tanh(3 * (np.sin(23 * x + index) * np.sin(19 * y) + np.sin(17 * z + 5 * x)))
    signal = np.where(brain, 0.6 + 0.25 * folds, 0.9 * (np.abs(radius - 0.95) < 0.04)) ** rng.uniform(0.7, 1.4)
    values = rng.uniform(400, 3000) * np.abs(signal + 0.02 * rng.standard_normal(signal.shape, np.float32))
    turn = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(ORIENTATIONS[index % len(ORIENTATIONS)]))
    affine = nibabel.affines.from_matvec(np.diag(spacing), (spacing - FIELD_OF_VIEW) / 2)
    path.parent.mkdir(parents=True)
    nibabel.Nifti1Image(values.astype(np.int16), affine).as_reoriented(turn).to_filename(path)
    nibabel.Nifti1Image(brain.astype(np.uint8), affine).as_reoriented(turn).to_filename(mask_of(path))


def on_all_cores(function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> list[Any]:
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        results = pool.starmap(function, tasks, chunksize=1)
        pool.close()
        pool.join()
    return results


@dataclass
class Study:
    folder: Path
    training: list[Path]
    test: list[Path]

    @staticmethod
    def make(folder: Path, volumes: int) -> "Study":
        sets = ["test" if index % 4 == 3 else "train" for index in range(volumes)]
        paths = [folder / f"data/study/{own}/sub-{n:02}/anat/sub-{n:02}_T1w.nii.gz" for n, own in enumerate(sets, 1)]
        on_all_cores(make_subject, [(path, index) for index, path in enumerate(paths)])
        return Study(folder, *([path for path in paths if path.parents[2].name == own] for own in ["train", "test"]))

    def output(self, program: str, path: Path) -> Path:
        return self.folder / program / path.relative_to(self.folder / "data/study")


def run_tomobatch(study: Study, program: Path, device: str) -> str:
    run = [program, "run", shutil.copy(JOB, study.folder), "--device", device]
    log = call(*run, "--set", "output.directory=tomobatch/train")
    learnt = str(study.output("tomobatch", study.training[0])).replace(".nii.gz", ".h5")
    changes = ["input.files=data/study/test/sub-*/anat/*_T1w.nii.gz", f"equalize.map={learnt}"]
    return log + call(*run, *[f"--set={change}" for change in [*changes, "output.directory=tomobatch/test"]])


def learn_with_torchio(path: Path) -> Any:
    import torchio

    return torchio.HistogramStandardization.train([path], mask_path=[mask_of(path)], progress=False)


def prepare_with_torchio(path: Path, standard: Any, output: Path) -> None:
    import torchio

    steps = [
        torchio.ToCanonical(),
        torchio.Resample(1),
        torchio.HistogramStandardization({"image": standard}, masking_method="mask"),
        torchio.ZNormalization(masking_method="mask"),
    ]
    subject = torchio.Subject(image=torchio.ScalarImage(path), mask=torchio.LabelMap(mask_of(path)))
    output.parent.mkdir(parents=True)
    torchio.Compose(steps)(subject)["image"].save(output)


def run_torchio(study: Study) -> None:
    """With a process of one thread on each core. It learns from the volumes as they are stored, as its manual does."""
    standard = np.mean(on_all_cores(learn_with_torchio, [(path,) for path in study.training]), axis=0)
    on_all_cores(prepare_with_torchio, [(p, standard, study.output("torchio", p)) for p in study.training + study.test])


def import_torchio() -> None:
    """Before the clock starts."""
    os.environ.update(OMP_NUM_THREADS="1", ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS="1")
    importlib.import_module("torchio")


def timed(name: str, folder: Path, action: Callable[[], str | None]) -> tuple[float, float]:
    """Wall and CPU seconds, until all that was written is on the disk."""
    os.sync()
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    log = action() or ""
    os.sync()
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    written = sum(path.stat().st_size for path in folder.rglob("*.nii.gz"))
    print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU, {written / 2**20:.0f} MiB written")
    print(
        *[f"  {line}\n" for line in log.splitlines() if line.startswith("time:") or " done in " in line], sep="", end=""
    )
    return wall, cpu


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--folder", type=Path, help="where the temporary files go; about 4 GiB")
    parser.add_argument("--volumes", type=int, default=64, help="a quarter of them are the test set")
    parser.add_argument("--no-peer", action="store_true", help="leave TorchIO out")
    options = parser.parse_args()
    if options.volumes < 4:
        parser.error("--volumes must be at least 4")
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name).resolve()
        study = Study.make(folder, options.volumes)
        print(f"{options.volumes} volumes to {' x '.join(map(str, FIELD_OF_VIEW))} voxels, on {CORES} cores")
        ours = timed("tomobatch", folder / "tomobatch", lambda: run_tomobatch(study, options.program, options.device))
        if options.no_peer or importlib.util.find_spec("torchio") is None:
            print("TorchIO is left out")
            return
        import_torchio()
        theirs = timed(
            f"TorchIO {importlib.metadata.version('torchio')}", folder / "torchio", lambda: run_torchio(study)
        )
        print(
            f"tomobatch is {theirs[0] / ours[0]:.1f} times as fast, and {theirs[1] / ours[1]:.1f} times in CPU seconds"
        )
        # They differ in what the standard is learnt from, and in the side that a mask's voxel takes at a tie.
        one, other = (nibabel.load(study.output(own, study.test[0])).get_fdata() for own in ["tomobatch", "torchio"])
        difference = np.linalg.norm(one - other) / np.linalg.norm(other)
        print(f"their first test volumes differ by {difference:.2g} (relative L2)")


if __name__ == "__main__":
    main()
