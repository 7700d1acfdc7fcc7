"""SIRT as each peer does it, with unit voxels: a parallel beam of unit pitch over 180 degrees, or a cone over 360."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from common import CONE_DETECTOR, CONE_PITCH, CONE_SOURCE
from numpy.typing import NDArray

Array = NDArray[np.float32]
Solution = tuple[Array, float]
"""The volume as [slice, y, x], and the seconds of one iteration."""


class Unsupported(Exception):
    """The peer cannot be timed on this problem or machine."""


@dataclass
class Peer:
    name: str
    solve: Callable[[Array, int], Solution]
    """Takes sinograms as [slice, angle, column], and the number of iterations."""


def installed_peers(device: str, slices: int, beam: str) -> list[Peer]:
    peers = []
    if beam == "cone":
        if device == "gpu" and find_spec("astra"):
            peers.append(Peer("ASTRA SIRT3D_CUDA", partial(astra_sirt, "SIRT3D_CUDA", is_cone=True)))
        if device == "gpu" and find_spec("torch_radon"):
            peers.append(Peer("torch-radon float16, 4 scans", partial(torch_radon_cone_sirt, "float16")))
            peers.append(Peer("torch-radon float32", partial(torch_radon_cone_sirt, "float32")))
        return peers
    if find_spec("astra"):
        algorithm = "SIRT" if device == "cpu" else "SIRT_CUDA" if slices == 1 else "SIRT3D_CUDA"
        peers.append(Peer(f"ASTRA {algorithm}", partial(astra_sirt, algorithm)))
    if device == "gpu" and find_spec("torch_radon"):
        peers += [Peer(f"torch-radon {kind}", partial(torch_radon_sirt, kind)) for kind in ("float16", "float32")]
    return peers


def half_turn(views: int) -> NDArray[np.float64]:
    return np.linspace(0, np.pi, views, endpoint=False)


def astra_sirt(algorithm: str, sinograms: Array, iterations: int, is_cone: bool = False) -> Solution:
    """ASTRA's one call also copies data and makes the weights. The difference of two runs leaves those out."""
    import astra

    if algorithm != "SIRT":
        if not astra.use_cuda():
            raise Unsupported("it finds no GPU")
        run_astra(algorithm, sinograms[:2, :16, :64].copy(), 1, is_cone)  # starts the device and loads the kernels
    short = run_astra(algorithm, sinograms, 1, is_cone)[1]
    volume, long = run_astra(algorithm, sinograms, iterations, is_cone)
    if long <= short:
        raise Unsupported("its iterations are too short to time. Raise --iterations")
    return volume, (long - short) / (iterations - 1)


def run_astra(algorithm: str, sinograms: Array, iterations: int, is_cone: bool) -> tuple[Array, float]:
    """Returns the volume and the seconds of the whole run. The 2-D algorithms take one slice."""
    import astra

    slices, views, size = sinograms.shape
    volume = np.full((slices, size, size), 0, np.float32)  # np.zeros would leave the page faults to the timed run
    settings = astra.astra_dict(algorithm)
    if algorithm == "SIRT3D_CUDA":
        scan = astra.create_proj_geom("parallel3d", 1, 1, slices, size, half_turn(views))
        if is_cone:
            distances = CONE_SOURCE * size, (CONE_DETECTOR - CONE_SOURCE) * size
            scan = astra.create_proj_geom(
                "cone", CONE_PITCH, CONE_PITCH, slices, size, 2 * half_turn(views), *distances
            )
        grid = astra.create_vol_geom(size, size, slices)
        settings["ProjectionDataId"] = astra.data3d.link("-sino", scan, sinograms)
        settings["ReconstructionDataId"] = astra.data3d.link("-vol", grid, volume)
    else:
        scan = astra.create_proj_geom("parallel", 1, size, half_turn(views))
        grid = astra.create_vol_geom(size, size)
        settings["ProjectionDataId"] = astra.data2d.link("-sino", scan, sinograms[0])
        settings["ReconstructionDataId"] = astra.data2d.link("-vol", grid, volume[0])
        if algorithm == "SIRT":
            settings["ProjectorId"] = astra.create_projector("linear", scan, grid)
        volume = volume[:, ::-1]  # its 2-D images have their rows reversed
    solver = astra.algorithm.create(settings)
    start = time.perf_counter()
    astra.algorithm.run(solver, iterations)
    seconds = time.perf_counter() - start
    astra.clear()
    return volume, seconds


def torch_radon_sirt(precision: str, sinograms: Array, iterations: int) -> Solution:
    """torch-radon has only projectors, so this is SIRT written with them."""
    import torch
    import torch_radon

    slices, views, size = sinograms.shape
    # It is fastest on slices in fours, and takes halves in no other way.
    batch = 1 if slices == 1 and precision == "float32" else slices + -slices % 4
    if not torch.cuda.is_available():
        raise Unsupported("it finds no GPU")
    if views > 4096 or batch * size * max(size, views) >= 2**31:
        raise Unsupported("it takes at most 4096 angles and 2^31 values")
    on_card = {"device": "cuda", "dtype": getattr(torch, precision)}
    # It puts a point on the column x cos a - y sin a.
    radon = torch_radon.ParallelBeam(size, torch.tensor(-half_turn(views), dtype=torch.float32, device="cuda"))
    measured = torch.zeros((batch, views, size), **on_card)
    measured[:slices] = torch.from_numpy(sinograms).cuda()
    volume = torch.zeros((batch, size, size), **on_card)

    seconds = iterate_in_torch(radon, measured, volume, iterations)
    return volume[:slices].float().cpu().numpy(), seconds


def torch_radon_cone_sirt(precision: str, sinograms: Array, iterations: int) -> Solution:
    """It takes halves only for four scans at once, so each of those is charged a quarter of the time."""
    import torch
    import torch_radon

    slices, views, size = sinograms.shape
    batch = 4 if precision == "float16" else 1
    if not torch.cuda.is_available():
        raise Unsupported("it finds no GPU")
    if batch * slices * size * max(size, views) >= 2**31:
        raise Unsupported("it takes at most 2^31 values")
    on_card = {"device": "cuda", "dtype": getattr(torch, precision)}
    angles = torch.tensor(2 * half_turn(views), dtype=torch.float32, device="cuda")
    distances = CONE_SOURCE * size, (CONE_DETECTOR - CONE_SOURCE) * size
    radon = torch_radon.ConeBeam(size, angles, *distances, slices, CONE_PITCH, CONE_PITCH)
    measured = torch.from_numpy(sinograms).to(**on_card).transpose(0, 1).repeat(batch, 1, 1, 1)
    volume = torch.zeros((batch, slices, size, size), **on_card)
    seconds = iterate_in_torch(radon, measured, volume, iterations)
    return volume[0].float().cpu().numpy(), seconds / batch


def iterate_in_torch(radon: Any, measured: Any, volume: Any, iterations: int) -> float:
    """SIRT on a batch of tensors, in place. Returns the median seconds of all iterations but the first."""
    import torch

    # These are 1 / R and 1 / C. No sum passes a few times the size or the number of angles, so halves hold them all.
    ray_sums = radon.forward(torch.ones_like(volume[:4]))[0]
    voxel_sums = radon.backward(torch.ones_like(measured[:4]))[0]
    ray_sums.masked_fill_(ray_sums < 0.01, torch.inf)
    voxel_sums.masked_fill_(voxel_sums <= 0, torch.inf)

    laps = []
    for _ in range(iterations):
        torch.cuda.synchronize()
        start = time.perf_counter()
        volume.addcdiv_(radon.backward(radon.forward(volume).sub_(measured).div_(ray_sums)), voxel_sums, value=-1)
        torch.cuda.synchronize()
        laps.append(time.perf_counter() - start)
    return statistics.median(laps[1:])
