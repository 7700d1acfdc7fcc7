"""A geometry with the devices that are open for it, and the one way in which every call reaches the core."""

import json
import os
import queue
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from . import _core
from ._arrays import NumpyArrays, Place, Shape, arrays_like
from ._options import STAGES, TAKES_ARRAY, plain_option

Callback = Callable[[float], object]


class Scan:
    """Equal geometries share one. Its JSON says all about it, so a compiled graph or a pickle holds only that."""

    _alive: ClassVar["weakref.WeakValueDictionary[str, Scan]"] = weakref.WeakValueDictionary()

    def __init__(self, text: str) -> None:
        self.text = text
        self.threads, geometry = json.loads(text)
        self.core = _core.Scan(geometry) if geometry is not None else None
        self.volume_shape = tuple(self.core.volume_shape) if self.core else ()
        self.scan_shape = tuple(self.core.scan_shape) if self.core else ()
        self._idle: dict[tuple[int, Place], list[_core.Bench]] = {}

    @classmethod
    def from_text(cls, text: str) -> "Scan":
        return cls._alive.get(text) or cls._alive.setdefault(text, cls(text))

    @classmethod
    def of(cls, geometry: dict[str, object] | None, threads: int | None) -> "Scan":
        """Without a geometry, it can only equalize."""
        if threads is not None and not (isinstance(threads, int | np.integer) and 1 <= threads <= 4096):
            raise ValueError(f"threads: expected a whole number from 1 to 4096, but found {threads!r}")
        return cls.from_text(json.dumps([int(threads or 0), geometry], sort_keys=True))

    def __reduce__(self) -> tuple[object, ...]:
        return Scan.from_text, (self.text,)

    def result_shape(self, name: str, shape: Shape) -> Shape:
        source, result = self.scan_shape, self.volume_shape
        if name in ("forward", "fbp_transposed"):
            source, result = result, source
        shape, batch = tuple(shape), len(shape) - len(source)
        if batch < 0 or shape[batch:] != source:
            raise ValueError(f"expected the shape (..., {', '.join(map(str, source))}), but found {shape}")
        return shape[:batch] + result

    def run(
        self, name: str, values: Any, options: Mapping[str, Any], callback: Callback | None = None
    ) -> tuple[Any, _core.Records]:
        arrays = arrays_like(values)
        source = arrays.convert(values)
        result = arrays.empty(self.result_shape(name, source.shape))
        converted = converted_options(arrays, name, options, source, result) if options else {}

        # A bench takes one call at a time, so other threads and callbacks get their own. A failed one is dropped.
        idle = self._idle.setdefault((os.getpid(), arrays.place), [])
        with arrays.current():
            try:
                bench = idle.pop()
            except IndexError:
                bench = _core.Bench(self.core, *arrays.place, self.threads)
            arguments = name, arrays.export(source), arrays.export(result), converted
            records = run_stoppably(bench, arguments, callback) if name in STAGES else bench.run(*arguments, None)
        idle.append(bench)
        for warning in records.warnings:
            warnings.warn(warning, stacklevel=callers_level())
        return result, records


def callers_level() -> int:
    """For a warning: that of the first frame outside this package and PyTorch."""
    packages = (
        frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in traceback.walk_stack(sys._getframe(1))
    )
    return next((level for level, name in enumerate(packages, 1) if name not in ("tomobatch", "torch")), 1)


def is_array(name: str, key: str, value: Any) -> bool:
    return TAKES_ARRAY.get(name, {}).get(key, False) and np.ndim(value) > 0


def converted_options(
    arrays: NumpyArrays, name: str, options: Mapping[str, Any], source: Any, result: Any
) -> dict[str, object]:
    data = {
        "sinogram_mask": source,
        "reference": options.get("reference"),
        "reference_mask": options.get("reference", result),
    }
    return {
        key: arrays.export(fitted(arrays, key, own, tuple(np.shape(data.get(key, result)))))
        if is_array(name, key, own)
        else plain_option(key, own)
        for key, own in options.items()
    }


def fitted(arrays: NumpyArrays, key: str, values: Any, data: Shape) -> Any:
    """With the last axes of the data, over whose others the core repeats it."""
    own = arrays.convert(values)
    data = (1, *data) if len(data) == 1 else data
    wanted = data[-max(2, own.ndim) :]
    if own.ndim > len(data) or any(
        size not in (1, full) for size, full in zip(own.shape[::-1], data[::-1], strict=False)
    ):
        raise ValueError(f"{key}: expected an array that broadcasts to {data}, but found {tuple(own.shape)}")
    return own if own.shape == wanted else arrays.broadcast(own, wanted)


def run_stoppably(
    bench: _core.Bench, arguments: tuple[str, object, object, dict[str, object]], callback: Callback | None
) -> _core.Records:
    """Solves on another thread, so that this one is free for Ctrl-C and for the callback."""
    events: queue.SimpleQueue[float | _core.Records | Exception] = queue.SimpleQueue()

    def solve() -> None:
        try:
            events.put(bench.run(*arguments, None if callback is None else events.put))
        except Exception as error:
            events.put(error.with_traceback(None))

    thread = threading.Thread(target=solve, name="tomobatch")
    try:
        thread.start()
        while not isinstance(event := events.get(), _core.Records):
            if isinstance(event, Exception):
                raise type(event)(*event.args)  # a copy, or this frame and its arrays would be in a cycle
            if callback is not None:
                callback(event)
        return event
    except BaseException:
        bench.stop()
        raise
    finally:
        if thread.is_alive():
            thread.join()
