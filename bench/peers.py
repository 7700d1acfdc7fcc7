"""Times SIRT in tomobatch and in whichever of ASTRA and torch-radon is installed, on the same problem.

The error is the relative L2 distance from the phantom, and the difference that from tomobatch's volume. On the CPU
each program gets one core, and the distances are those of the middle slice. torch-radon, and any peer's
cone beam, needs a GPU.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import h5py
import nibabel
import numpy as np
from chart import Bar, draw_chart
from common import Bench, call, cone_geometry, make_parser, use_one_core
from peer_solvers import Array, Peer, Unsupported, installed_peers


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--beam", choices=["parallel", "cone"], default="parallel", help="the geometry")
    parser.add_argument("--size", type=int, default=512, help="columns, and voxels a side")
    parser.add_argument("--angles", type=int, default=450, help="views over 180 degrees, or 360 for a cone")
    parser.add_argument("--slices", type=int, default=64, help="detector rows")
    parser.add_argument("--iterations", type=int, default=5, help="for the errors; all but the first are timed")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draws the speeds as bars")
    options = parser.parse_args()
    if options.iterations < 2:
        parser.error("--iterations must be at least 2")
    if options.chart and not find_spec("matplotlib"):
        parser.error("--chart needs matplotlib")
    if options.chart and not (options.chart.suffix == ".svg" and options.chart.parent.is_dir()):
        parser.error("--chart must name an .svg file in a folder that exists")
    return options


def distance(volume: Array, reference: Array) -> float:
    def squares(one: Array, other: Array) -> tuple[float, float]:
        return float(np.square(one - other).sum()), float(np.square(other).sum())

    with ThreadPoolExecutor() as pool:
        apart, whole = np.sum(list(pool.map(squares, volume, reference)), axis=0)
    return float(np.sqrt(apart / whole))


class Problem:
    """The phantom and its projections, and each program's run on them."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.bench = Bench(options.program, options.device, folder)
        self.device_name = ""
        size, slices = options.size, options.slices
        call(options.program, "phantom", folder / "truth.nii", "--size", f"{size},{size},{slices}")
        self.geometry: dict[str, object] | None = None
        if options.beam == "cone":
            self.scan = self.project_cone()
        else:
            self.scan = self.bench.projections("scan.nii", size, options.angles, slices)
        # ASTRA's CPU SIRT takes one slice at a time, so one tells its speed.
        self.chosen = slice(None) if options.device == "gpu" else slice(slices // 2, slices // 2 + 1)
        self.truth = np.asarray(nibabel.load(folder / "truth.nii").dataobj).T[self.chosen]

    def project_cone(self) -> Path:
        """Only parallel projections of the phantom are exact. These come from tomobatch's projector."""
        size, folder = self.options.size, self.bench.folder
        self.geometry = {**cone_geometry(size, self.options.angles), "detector_size": [size, self.options.slices]}
        self.bench.run("truth.nii", ["project"], geometry=self.geometry)
        call(self.options.program, "export", folder / "out/truth.h5", folder / "scan.nii")
        return folder / "scan.nii"

    def solve_with_tomobatch(self) -> Iterator[tuple[Bar, Array]]:
        options = self.options
        shape = ["--beam", options.beam, "--size", options.size, "--angles", options.angles, "--slices", options.slices]
        for precision in ["mixed", "float32"] if options.device == "gpu" else ["mixed"]:
            self.bench.run(
                self.scan,
                [{"sirt": {"iterations": options.iterations, "precision": precision}}],
                geometry=self.geometry,
            )
            with h5py.File(self.bench.folder / "out/scan.h5") as result:
                volume = result["data"][self.chosen]
            solver = ["--iterations", options.iterations, "--precision", precision, "--device", options.device]
            figures = json.loads(call(options.program, "bench", *shape, *solver, "--json"))
            self.device_name = figures["device"]
            name = "tomobatch" if precision == "mixed" else f"tomobatch {precision}"
            yield Bar(name, figures["gups"], distance(volume, self.truth), ours=True), volume

    def solve_with_peers(self, peers: list[Peer]) -> Iterator[tuple[Bar, Array]]:
        sinograms = np.asarray(nibabel.load(self.scan).dataobj).transpose(1, 2, 0)[self.chosen].copy()
        for peer in peers:
            try:
                volume, seconds = peer.solve(sinograms, self.options.iterations)
            except (ImportError, Unsupported) as reason:
                print(f"{peer.name} is left out: {reason}", file=sys.stderr)
                continue
            gups = 2 * volume.size * self.options.angles / seconds / 1e9
            yield Bar(peer.name, gups, distance(volume, self.truth), ours=False), volume


def main() -> None:
    options = parse_options()
    peers = installed_peers(options.device, options.slices, options.beam)
    if not peers:
        sys.exit(
            "No peer is installed for this device. Install ASTRA (pip install astra-toolbox) "
            "or, for a GPU, torch-radon (https://github.com/carterbox/torch-radon)."
        )
    if options.device == "cpu":
        use_one_core()

    with tempfile.TemporaryDirectory() as folder:
        problem = Problem(options, Path(folder))
        results = chain(problem.solve_with_tomobatch(), problem.solve_with_peers(peers))
        first, ours = next(results)
        size, angles, slices, iterations = options.size, options.angles, options.slices, options.iterations
        title = f"{options.beam.capitalize()}-beam SIRT of {size} x {size} x {slices} voxels from {angles} angles"
        title += f", on {problem.device_name}"
        caption = f"GUPS: billion voxel updates a second. Error: from the phantom, after {iterations} iterations."
        print(f"{title}\n{caption}\n{first.name:<28}{first.speed:>13}, error {first.error:.4f}", flush=True)
        bars = [first]
        for bar, volume in results:
            beside = f"difference {distance(volume, ours):.1e}; tomobatch is {first.gups / bar.gups:.1f} times as fast"
            print(f"{bar.name:<28}{bar.speed:>13}, error {bar.error:.4f}, {beside}", flush=True)
            bars.append(bar)
    if all(bar.ours for bar in bars):
        sys.exit("No peer could be timed.")
    if options.chart:
        draw_chart(options.chart, title, caption, bars)


if __name__ == "__main__":
    main()
