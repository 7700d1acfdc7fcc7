from collections.abc import Callable

version: str

class Key:
    name: str
    help: str
    default: str
    takes_array: bool
    expectation: str

def keys(name: str, /) -> list[Key]: ...
def summary(name: str, /) -> str: ...

class Records:
    warnings: list[str]
    residuals: list[list[float]]
    centers: list[float]
    rolls: list[float]
    weights: list[float]

class Scan:
    warnings: list[str]
    volume_shape: list[int]
    scan_shape: list[int]
    def __init__(self, options: dict[str, object], /) -> None: ...

class Bench:
    def __init__(self, scan: Scan | None, gpu: int, stream: int, threads: int) -> None: ...
    def run(
        self,
        name: str,
        source: object,
        result: object,
        options: dict[str, object],
        progress: Callable[[float], object] | None,
    ) -> Records: ...
    def stop(self) -> None: ...
