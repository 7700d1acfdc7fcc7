"""Times SIRT in tomobatch and in ASTRA on the same problem, and gives each one's error against the phantom.

On the CPU both get one core. ASTRA (pip install astra-toolbox) is timed as the difference of two iteration counts.
"""

import json
import tempfile
import time
from pathlib import Path

import astra
import h5py
import nibabel
import numpy as np
from common import Bench, call, make_parser, use_one_core
from numpy.typing import NDArray

Array = NDArray[np.float32]


def astra_sirt(sinograms: Array, device: str, iterations: int) -> tuple[Array, float]:
    """Takes [slice, angle, column], and returns [slice, y, x] and the seconds that solving took."""
    slices, views, size = sinograms.shape
    angles = np.arange(views) * np.pi / views
    if device == "gpu":
        store, algorithm = astra.data3d, astra.astra_dict("SIRT3D_CUDA")
        grid, scan = (
            astra.create_vol_geom(size, size, slices),
            astra.create_proj_geom("parallel3d", 1, 1, slices, size, angles),
        )
    else:
        store, algorithm = astra.data2d, astra.astra_dict("SIRT")
        grid, scan = astra.create_vol_geom(size, size), astra.create_proj_geom("parallel", 1, size, angles)
        algorithm["ProjectorId"] = astra.create_projector("linear", scan, grid)
    algorithm["ProjectionDataId"] = store.create("-sino", scan, sinograms if device == "gpu" else sinograms[0])
    algorithm["ReconstructionDataId"] = store.create("-vol", grid)
    solver = astra.algorithm.create(algorithm)
    start = time.perf_counter()
    astra.algorithm.run(solver, iterations)
    seconds = time.perf_counter() - start
    volume = store.get(algorithm["ReconstructionDataId"])
    astra.clear()
    return volume if device == "gpu" else volume[None, ::-1], seconds


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--size", type=int, default=512, help="columns, and voxels a side")
    parser.add_argument("--angles", type=int, default=450, help="views over 180 degrees")
    parser.add_argument("--slices", type=int, default=64, help="detector rows")
    parser.add_argument("--iterations", type=int, default=5, help="for the errors, and ASTRA's longer run")
    options = parser.parse_args()
    size, angles, slices, iterations = options.size, options.angles, options.slices, options.iterations
    if options.device == "cpu":
        use_one_core()
    # ASTRA's CPU SIRT takes one slice at a time, so one tells its speed.
    chosen = slice(None) if options.device == "gpu" else slice(slices // 2, slices // 2 + 1)

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.program, options.device, Path(folder))
        scan = bench.projections("scan.nii", size, angles, slices)
        call(options.program, "phantom", f"{folder}/truth.nii", "--size", f"{size},{size},{slices}")
        truth = np.asarray(nibabel.load(f"{folder}/truth.nii").dataobj).T[chosen]
        sinograms = np.ascontiguousarray(np.asarray(nibabel.load(scan).dataobj).transpose(1, 2, 0)[chosen])
        bench.run(scan, [{"sirt": {"iterations": iterations}}])
        with h5py.File(f"{folder}/out/scan.h5") as result:
            ours = result["data"][chosen]
        astra_sirt(sinograms[:1], options.device, 1)  # starts the device
        _, short = astra_sirt(sinograms, options.device, 1)
        theirs, long = astra_sirt(sinograms, options.device, iterations)

        def distance(volume: Array, other: Array) -> float:
            return float(np.sqrt(np.square(volume - other).sum(dtype=float) / np.square(other).sum(dtype=float)))

        shape = ["--size", size, "--angles", angles, "--slices", slices]
        figures = json.loads(call(options.program, "bench", *shape, "--device", options.device, "--json"))
        peer = 2 * size**2 * angles * len(sinograms) * (iterations - 1) / (long - short) / 1e9
        print(f"{size}, {angles}, {slices} on the {figures['device']}; errors after {iterations} iterations")
        print(f"tomobatch    {figures['gups']:10.3f} GUPS, error {distance(ours, truth):.4f}")
        print(f"ASTRA {astra.__version__:<7}{peer:10.3f} GUPS, error {distance(theirs, truth):.4f}")
        print(f"{figures['gups'] / peer:.1f} times as fast; the volumes differ by {distance(ours, theirs):.1e}")


if __name__ == "__main__":
    main()
