"""What the benchmarks share: options, running the program, and making inputs."""

import argparse
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

BUILT_PROGRAM = Path(__file__).resolve().parent.parent / "build/tomobatch"

CONE_PITCH = 1.5
CONE_SOURCE, CONE_DETECTOR = 2, 3  # distances, in widths of the grid


def cone_geometry(size: int, views: int) -> dict[str, object]:
    """That of `tomobatch bench --beam cone`."""
    distances = {"source_to_axis": CONE_SOURCE * size, "source_to_detector": CONE_DETECTOR * size}
    return {"beam": "cone", "angles": {"stop": 360, "count": views}, "pixel_size": CONE_PITCH, **distances}


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--program", type=Path, default=BUILT_PROGRAM, help="the tomobatch to time")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help="where to compute")
    return parser


def call(*words: object) -> str:
    return subprocess.run([str(word) for word in words], check=True, stdout=subprocess.PIPE, text=True).stdout


def use_one_core() -> None:
    """Holds this process and its children to one core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@dataclass
class Run:
    seconds: float
    peak_mebibytes: float
    log: str

    @property
    def gups(self) -> float:
        """Within the solver, as the closing summary has it."""
        return float(re.findall(r"([\d.]+) GUPS", self.log)[0])

    @property
    def summary(self) -> list[str]:
        return re.findall(r"^(?:time|memory|beside|SIRT|TV).*", self.log, re.MULTILINE)


@dataclass
class Bench:
    program: Path
    device: str
    folder: Path

    def projections(self, name: str, size: int, angles: int, slices: int) -> Path:
        call(self.program, "phantom", self.folder / name, "--size", f"{size},{size},{slices}", "--angles", angles)
        return self.folder / name

    def copies(self, path: Path, count: int) -> str:
        """Returns the pattern that matches them."""
        folder = self.folder / f"{count}-of-{path.name}"
        folder.mkdir()
        for index in range(count):
            shutil.copy(path, folder / f"{index}{''.join(path.suffixes)}")
        return f"{folder}/*"

    def run(
        self,
        files: object,
        pipeline: list[object],
        ranks: int = 1,
        geometry: object = None,
        output: dict[str, object] | None = None,
        **resources: int,
    ) -> Run:
        """Times a whole run, from the start of the process to its end."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        job = {
            "input": {"files": str(files)},
            "geometry": geometry or {"angles": {"start": 0, "stop": 180}},
            "pipeline": pipeline,
            "output": {"directory": "out", **(output or {})},
            "resources": {"device": self.device, **resources},
        }
        (self.folder / "job.yaml").write_text(yaml.safe_dump(job))
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)] if ranks > 1 else []
        os.sync()
        start = time.perf_counter()
        words = [*launcher, str(self.program), "run", str(self.folder / "job.yaml")]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            peak = watch_memory(process)
            seconds = time.perf_counter() - start
            log = process.communicate()[0]
        if process.returncode != 0:
            raise RuntimeError(log)
        return Run(seconds, peak, log)


def watch_memory(process: subprocess.Popen[str]) -> float:
    """Waits for the end, and returns the peak resident MiB. getrusage would count this script's memory too."""
    peak = 0.0
    while process.poll() is None:
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) / 1024 if found else 0)
        time.sleep(0.004)
    return peak
