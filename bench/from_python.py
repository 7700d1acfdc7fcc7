"""Times one forward and one back projection of CUDA tensors from Python, beside torch-radon if that is installed."""

import argparse
import statistics
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import tomobatch
import torch

Map = Callable[[Any], Any]
CASES = [f"{size},{batch}" for size in ("256,180", "512,720") for batch in (1, 8, 32)] + ["1024,900,128"]
ROUNDS = 7
ROUND_SECONDS = 0.05


def pair_of(forward: Map, back: Map, volume: Any, by_autograd: bool) -> Callable[[], Any]:
    if not by_autograd:
        return lambda: back(forward(volume))
    followed, rays = volume.clone().requires_grad_(), forward(volume)
    return lambda: torch.autograd.grad(forward(followed), followed, rays)[0]


def pairs_for(size: int, views: int, batch: int, by_autograd: bool) -> dict[str, Callable[[], Any]]:
    degrees = np.arange(views) * 180 / views
    volume = torch.rand(batch, size, size, device="cuda")
    ours = tomobatch.Projector(angles=degrees, volume_size=size, detector_size=size)
    pairs = {"tomobatch": pair_of(ours, ours.T, volume, by_autograd)}
    if find_spec("torch_radon"):
        import torch_radon

        radon = torch_radon.ParallelBeam(size, torch.tensor(-np.radians(degrees), dtype=torch.float32, device="cuda"))
        pairs["torch-radon float32"] = pair_of(radon.forward, radon.backward, volume, by_autograd)
        if batch % 4 == 0:  # or it has no halves; the scale keeps them finite
            pairs["torch-radon float16"] = pair_of(radon.forward, radon.backward, (volume / size).half(), by_autograd)
    return pairs


def seconds_for(pair: Callable[[], Any], repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        pair()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def median_seconds(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    repeats = {name: 1 + int(ROUND_SECONDS / seconds_for(call, 3)) for name, call in calls.items()}
    # They take turns, so that a change of the card's clock meets all alike.
    rounds = [{name: seconds_for(call, repeats[name]) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(own[name] for own in rounds) for name in calls}


def time_fbp(size: int, views: int, batch: int) -> None:
    ours = tomobatch.Projector(angles=np.arange(views) * 180 / views, volume_size=size, detector_size=size)
    scan = torch.rand(batch, views, size, device="cuda", requires_grad=True)
    image = tomobatch.fbp(ours, scan)
    seconds = median_seconds(
        {
            "fbp": lambda: tomobatch.fbp(ours, scan),
            "its gradient": lambda: torch.autograd.grad(image, scan, image, retain_graph=True),
        }
    )
    print(f"{size}, {views}, {batch}:", ", ".join(f"{name} {1e6 * own:.0f} us" for name, own in seconds.items()))


def compare(size: int, views: int, batch: int, by_autograd: bool) -> None:
    pairs = pairs_for(size, views, batch, by_autograd)
    results = {name: pair().float() for name, pair in pairs.items()}
    seconds = median_seconds(pairs)
    print(f"{size}, {views}, {batch}")
    for name, result in results.items():
        distance = torch.dist(*(own / own.norm() for own in (result, results["tomobatch"])))
        print(
            f"  {name:20}{1e6 * seconds[name]:9.0f} us{2e-9 * size * size * views * batch / seconds[name]:8.0f} GUPS"
            f"{seconds[name] / seconds['tomobatch']:7.2f} times ours, {distance:.1e} from ours",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="each as size,views,batch")
    parser.add_argument("--autograd", action="store_true", help="back-project by a backward pass")
    parser.add_argument("--fbp", action="store_true", help="time fbp and its gradient instead")
    options = parser.parse_args()
    print(torch.cuda.get_device_name())
    for case in options.cases:
        size, views, batch = map(int, case.split(","))
        if options.fbp:
            time_fbp(size, views, batch)
        else:
            compare(size, views, batch, options.autograd)


if __name__ == "__main__":
    main()
