"""Times `tv` from file to file: beside SIRT, with `auto`, and on the CPU beside svmbir's defaults."""

import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from common import Bench, make_parser
from tv_quality import Runner, Volume, read, simulated


def noisy_scan(bench: Bench, size: int, views: int, slices: int) -> Path:
    rows = 16
    exact = np.asarray(nibabel.load(bench.projections("exact.nii", size, views, rows)).dataobj).T
    noise = np.random.default_rng(0).normal(0, 0.01 * exact.max(), (slices + views, size)).astype(np.float32)
    scan = exact.repeat(slices // rows, 1)
    for view in range(views):
        scan[view] += noise[view : view + slices]
    nibabel.Nifti1Image(scan.T, np.eye(4)).to_filename(bench.folder / "scan.nii")
    return bench.folder / "scan.nii"


def iteration(bench: Bench, size: int, views: int) -> None:
    slices = 128
    scan = noisy_scan(bench, size, views, slices)
    for name, settings in [("sirt", {"min": 0}), ("tv", {"weight": 100})]:
        gups = bench.run(scan, [{name: {**settings, "iterations": 200}}]).gups
        print(f"{name}: {2e-6 * size * size * slices * views / gups:.1f} ms an iteration, its set-up included")


def auto(bench: Bench, size: int, views: int) -> None:
    scan = noisy_scan(bench, size, views, size)
    found, given = (bench.run(scan, [{"tv": {"weight": weight}}]).seconds for weight in ["auto", 100])
    print(f"{size} slices: {found:.1f} s with auto, and {given:.1f} s with a given weight")


def psnr_in_circle(volume: Volume, truth: Volume) -> float:
    """svmbir leaves the corners empty."""
    offsets = np.arange(len(truth)) - (len(truth) - 1) / 2
    inside = np.hypot(offsets[:, None], offsets) < len(truth) / 2 - 1
    return float(10 * np.log10(np.ptp(truth) ** 2 / np.mean((volume - truth)[inside] ** 2)))


def beside_svmbir(bench: Bench, volume: Path) -> None:
    import svmbir

    for views, photons in [(24, 1e6), (120, 3e3)]:
        case = simulated(Runner(bench.program, "cpu", bench.folder), volume, views, photons, 64)
        own = bench.run(case.scan, ["tv"], geometry=case.geometry, threads=1)
        psnr = psnr_in_circle(read(bench.folder / "out/scan.h5").volume, case.truth)
        print(f"{case.name}: tv {own.seconds:.1f} s, {psnr:.2f} dB")
        rays = np.ascontiguousarray(np.asarray(nibabel.load(case.scan).dataobj).T)
        angles = np.arange(views) * np.pi / views
        for matrix in ["made", "cached"]:
            start = time.perf_counter()
            found = svmbir.recon(rays, angles, num_threads=1, svmbir_lib_path=str(bench.folder), verbose=0)
            seconds = time.perf_counter() - start
            # Its axes are its own, so it gets the best of the eight ways to lay them.
            turns = [np.rot90(found.transpose(axes), turn) for axes in [(1, 2, 0), (2, 1, 0)] for turn in range(4)]
            psnr = max(psnr_in_circle(turned, case.truth) for turned in turns)
            print(f"{case.name}: svmbir {seconds:.1f} s with its matrix {matrix}, {psnr:.2f} dB", flush=True)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="+", choices=["iteration", "auto", "svmbir"])
    parser.add_argument("--size", type=int, default=1024, help="columns")
    parser.add_argument("--views", type=int, default=900)
    parser.add_argument("--volume", type=Path, help="for svmbir: a grey volume of the public data")
    parser.add_argument("--folder", type=Path, help="for the files")
    options = parser.parse_args()
    for case in options.cases:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            bench = Bench(options.program, options.device, Path(folder))
            if case == "svmbir":
                beside_svmbir(bench, options.volume)
            else:
                {"iteration": iteration, "auto": auto}[case](bench, options.size, options.views)


if __name__ == "__main__":
    main()
