"""The package in a process: threads, signals, memory, and what it needs and says."""

import gc
import os
import re
import signal
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest
import tomobatch
import torch
from harness import ROOT, finish
from scans import noise, projector

ENDLESS = 1_000_000


@pytest.mark.parametrize("solver", ["fbp", "sirt", "cgls", "tv"])
def test_progress_rises_to_one_on_the_callers_thread(device, solver):
    A = projector("wide cone")
    seen = []
    keys = {} if solver == "fbp" else {"iterations": 4}
    scan = noise((2, *A.scan_shape), device)
    getattr(tomobatch, solver)(A, scan, **keys, callback=lambda share: seen.append((share, threading.get_ident())))
    steps = 2 if solver == "fbp" else 8
    assert seen == [(step / steps, threading.get_ident()) for step in range(1, steps + 1)]


def test_ctrl_c_stops_a_solver_and_the_projector_goes_on(device):
    A = projector("fan")
    scan = noise((40, *A.scan_shape), device)
    expected = tomobatch.sirt(A, scan, iterations=2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts without it
    for solve in (tomobatch.sirt, tomobatch.cgls, tomobatch.tv):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            solve(A, scan, iterations=ENDLESS)
    assert torch.equal(tomobatch.sirt(A, scan, iterations=2), expected)


def test_a_callback_may_use_the_projector_and_end_the_solve(device):
    A = projector("fan")
    scan = noise(A.scan_shape, device)

    def look(share):
        raise StopIteration(tomobatch.sirt(A, scan, iterations=1))

    with pytest.raises(StopIteration) as stopped:
        tomobatch.sirt(A, scan, iterations=ENDLESS, callback=look)
    assert torch.equal(stopped.value.value, tomobatch.sirt(A, scan, iterations=1))


def test_threads_share_a_projector(device):
    A = projector("fan")
    volumes = [noise((1 + seed % 5, *A.volume_shape), device, seed) for seed in range(40)]
    work = lambda x: tomobatch.sirt(A, A(A.T(A(x))), iterations=3)  # noqa: E731
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(work, volumes), map(work, volumes)))


def test_memory_and_threads_return_when_a_projector_is_dropped(device):
    def held():
        if device == "cuda":
            return -torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    scan = noise((64, 4, 512), device)
    gc.collect()
    gc.disable()
    try:
        A = tomobatch.Projector(angles=[0, 45, 90, 135], detector_size=512, threads=3)
        tomobatch.sirt(A, scan, iterations=1)
        before, threads = held(), len(os.listdir("/proc/self/task"))
        del A
        assert before - held() > 64 * 512 * 512 * 4
        assert len(os.listdir("/proc/self/task")) <= threads - 2
    finally:
        gc.enable()


def run_python(code, folder):
    (folder / "script.py").write_text(code)
    return finish([sys.executable, "script.py"], cwd=folder)


def test_it_needs_numpy_alone_and_survives_a_fork(tmp_path):
    code = """
import os, sys, numpy, tomobatch
A = tomobatch.Projector(angles=[0, 90], volume_size=4, detector_size=4, threads=3)
print(A(numpy.ones((4, 4))).max(), flush=True)
if os.fork() == 0:
    print(tomobatch.sirt(A, numpy.full((2, 4), 8)).max().round(3))
else:
    print(os.wait()[1], {"torch", "scipy", "cupy"} & set(sys.modules))
"""
    assert run_python(code, tmp_path).split() == ["4.0", "2.0", "0", "set()"]
    assert [re.match(r"\w+", need)[0] for need in metadata.requires("tomobatch")] == ["numpy"]
    assert not re.search("mpi|hdf5|yaml|torch|cuda|fmt", finish(["ldd", tomobatch._core.__file__]))
    assert metadata.version("tomobatch") == tomobatch.__version__
    assert (Path(tomobatch.__file__).parent / "py.typed").exists()


def test_a_thread_may_outlive_the_script(tmp_path):
    code = """
import threading, tomobatch
A = tomobatch.Projector(angles=[0, 90], volume_size=1, detector_size=1)
threading.Timer(0.3, lambda: print(tomobatch.sirt(A, [[3], [3]]).round(3))).start()
"""
    assert run_python(code, tmp_path) == "[[3.]]\n"


def test_a_script_ends_in_silence_while_a_daemon_holds_a_projector(tmp_path):
    code = """
import threading, time, tomobatch
A = tomobatch.Projector(angles=[0, 90], volume_size=1, detector_size=1)
threading.Thread(target=lambda held: time.sleep(100), args=[A], daemon=True).start()
print(A([[3]]).max())
"""
    assert run_python(code, tmp_path) == "3.0\n"


@pytest.mark.parametrize("page", ["docs/library.md", "README.md"])
def test_the_manuals_examples_run(tmp_path, page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert "Warning" not in run_python("\n".join(["import torch; torch.manual_seed(0)", *blocks, "r.shape"]), tmp_path)


@pytest.mark.parametrize("name", ["geometry", "fbp", "sirt", "cgls", "tv", "equalize"])
def test_types_and_docstrings_have_a_jobs_keys(name):
    target = tomobatch.Projector if name == "geometry" else getattr(tomobatch, name)
    hints = (target.__init__ if name == "geometry" else target).__annotations__
    [typed] = typing.get_args(hints.get("options") or hints["geometry"])
    keys = {key.name for key in tomobatch._core.keys(name)} - {"map"}
    assert set(typed.__annotations__) == keys
    assert set(re.findall(r"^    (\w+): ", target.__doc__, re.MULTILINE)) == keys
    assert " file" not in target.__doc__
