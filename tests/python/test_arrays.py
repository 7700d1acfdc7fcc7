"""What goes in: types, strides, devices and mistakes."""

import contextlib
import threading

import numpy as np
import pytest
import tomobatch
import torch
from scans import GEOMETRIES, error, noise, projector

X = (noise((3, 19, 22)) * 64).round().numpy()


def misaligned(values):
    return np.frombuffer(b"." + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@pytest.mark.parametrize(
    "form",
    [
        *[lambda x, dtype=dtype: x.astype(dtype) for dtype in ["f8", "f2", ">f4", "u1", "i8"]],
        np.asfortranarray,
        lambda x: x[::-1, :, ::-1].copy()[::-1, :, ::-1],
        lambda x: np.broadcast_to(x, x.shape),
        misaligned,
        np.ndarray.tolist,
    ],
)
def test_any_form_of_an_array_gives_the_same(form):
    A = projector("parallel")
    got = A(form(X))
    assert (type(got), got.dtype) == (np.ndarray, np.float32)
    assert np.array_equal(got, A(X))


@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.double,
        torch.Tensor.half,
        torch.Tensor.bfloat16,
        lambda x: x.mT.contiguous().mT,
        lambda x: torch.cat([x.new_zeros(1), x.ravel()])[1:].view(x.shape),
        lambda x: torch.complex(x, -x).conj().imag,
    ],
)
def test_any_form_of_a_tensor_gives_the_same(device, form, follows):
    A = projector("parallel")
    x = torch.tensor(X, device=device, requires_grad=follows)
    got = A(form(x))
    assert (got.device, got.dtype, got.requires_grad) == (x.device, torch.float32, follows)
    assert torch.equal(got, A(x))
    assert error(got, A(X)) < 1e-3


def test_cupy_gives_cupy(device):
    if device == "cpu":
        pytest.skip("CuPy has only GPUs")
    cupy = pytest.importorskip("cupy")
    A = projector("parallel")
    with cupy.cuda.Stream(non_blocking=True):
        got = tomobatch.sirt(A, A(cupy.asarray(X, float, "F")), iterations=3, volume_mask=X[0] > 9)
        assert error(got.get(), tomobatch.sirt(A, A(X), iterations=3, volume_mask=X[0] > 9)) < 2e-3


def test_work_follows_the_current_stream(device):
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    A = projector("parallel")
    x = torch.tensor(X, device=device)
    expected = A.T(A(x))
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(x)
        torch.cuda._sleep(10**8)
        assert torch.equal(A.T(A(late.add_(x))), expected)


@contextlib.contextmanager
def kept_busy(stream):
    """Holds a stream to the end of the block, and fails if the block waits for it."""
    cupy = pytest.importorskip("cupy")
    hold = cupy.RawKernel('extern "C" __global__ void hold(volatile int* freed) { while (!*freed); }', "hold")
    freed = torch.zeros(1, dtype=torch.int32).pin_memory()
    hold((1,), (1,), (np.uint64(freed.data_ptr()),), stream=cupy.cuda.Stream.from_external(stream))
    against_a_hang = threading.Timer(60, freed.fill_, [1])
    against_a_hang.start()
    try:
        yield
        assert not stream.query()
    finally:
        against_a_hang.cancel()
        freed.fill_(1)
        stream.synchronize()


@pytest.mark.parametrize("precision", ["mixed", "float32"])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_projections_are_queued_without_a_wait(device, name, precision):
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    A = projector(name, precision=precision)
    if len(A.volume_shape) == 3 and precision == "mixed":
        pytest.skip("it waits for its range")
    volumes = [noise((batch, *A.volume_shape), device).requires_grad_() for batch in (1, 3, 17)]
    work = lambda: [torch.autograd.grad(A.T(A(x)), x, x)[0] for x in volumes]  # noqa: E731
    expected = work()
    with kept_busy(torch.cuda.current_stream()):
        got = work()
    assert all(map(torch.equal, got, expected))


def test_no_call_waits_for_another_stream(device):
    if device == "cpu":
        pytest.skip("the CPU has no streams")

    def work():
        for name in ("fan", "wide cone"):
            A = projector(name)
            for batch in (1, 20, 2):
                p = A(torch.ones(batch, *A.volume_shape, device=device)).requires_grad_()
                tomobatch.fbp(A, p).sum().backward()
                tomobatch.equalize(tomobatch.sirt(A, p, iterations=2))

    work()  # loading a kernel may wait
    with kept_busy(torch.cuda.Stream()):
        work()


def test_a_projector_may_outlive_its_stream(device):
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    cupy = pytest.importorskip("cupy")
    A = projector("parallel")
    expected = A(cupy.asarray(X))
    with cupy.cuda.Stream(non_blocking=True):
        got = A(cupy.asarray(X))
    del A
    assert cupy.array_equal(got, expected)


@pytest.mark.parametrize("name", ["parallel", "wide cone", "leaning"])
@pytest.mark.parametrize("batch", [(0,), (2, 0), (0, 3)])
def test_an_empty_batch_gives_an_empty_one(device, name, batch):
    A = projector(name)
    x = torch.zeros(*batch, *A.volume_shape, device=device, requires_grad=True)
    p = A(x)
    assert p.shape == (*batch, *A.scan_shape)
    assert torch.autograd.grad(tomobatch.fbp(A, p).sum(), x)[0].shape == x.shape
    for solve in (tomobatch.sirt, tomobatch.cgls, tomobatch.tv):
        assert solve(A, p.detach()).shape == x.shape
    assert tomobatch.equalize(x.detach().cpu().numpy()).shape == x.shape


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (X.swapaxes(1, 2), r"expected the shape \(\.\.\., 19, 22\), but found \(3, 22, 19\)"),
        (X[0, 0], "expected the shape"),
        (X[:, :0], "expected the shape"),
        (torch.zeros(19, 21, requires_grad=True), "expected the shape"),
        (X * 1j, "real numbers"),
        (X.astype(str), "real numbers"),
        (None, "real numbers"),
        (np.ma.masked_equal(X, 0), "masked"),
        (torch.tensor(X * 1j), "real numbers"),
        (torch.tensor(X).to_sparse(), "dense"),
    ],
)
def test_bad_arrays_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        projector("parallel")(values)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"angles": None}, "angles"),
        ({"angles": 180}, "the angle of each view"),
        ({"angles": []}, "angles"),
        ({"angles": [0, np.nan]}, "not a finite number"),
        ({"angles": np.zeros((4, 2))}, "a list of numbers"),
        ({"angles": {"stop": 180}}, "count"),
        ({"angles": {"file": "angles.txt"}}, "angles themselves"),
        ({"volume_size": None, "detector_size": None}, "detector_size"),
        ({"volume_size": (8, 8, 8)}, "one slice for each detector row"),
        ({"volume_size": 8.5}, "whole number"),
        ({"detector_size": (8, 8)}, "only a cone"),
        ({"detector_size": 0}, "from 1 to"),
        ({"center": [3, 4]}, "one column"),
        ({"beam": "fan"}, "source_to_axis"),
        ({"beam": "fan", "source_to_axis": 5, "source_to_detector": 9}, "inside the grid"),
        ({"beam": "cone", "vectors": np.ones((12, 5))}, "12 numbers"),
        ({"beam": "cone", "vectors": "vectors.txt"}, "expected an array"),
        ({"precision": "half"}, "not a choice"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_geometries_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        projector("parallel", **changes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"iterations": -1}, "sirt.iterations: expected a whole number"),
        ({"iterations": True}, "whole number"),
        ({"iterations": X}, "iterations"),
        ({"min": 2, "max": 1}, "above max"),
        ({"min": np.nan}, "a number or an array"),
        ({"min": -1e40}, "beyond the range of float32"),
        ({"subsets": 99}, "more subsets"),
        ({"volume_mask": np.ones((22, 19))}, "broadcasts to"),
        ({"volume_mask": np.ones((2, 3, 19, 22))}, "broadcasts to"),
        ({"volume_mask": "/etc/hostname"}, "expected an array"),
        ({"relaxation": 50, "iterations": 100}, "diverged"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    A = projector("parallel")
    with pytest.raises(ValueError, match=message):
        tomobatch.sirt(A, A(X), **keys)


def test_unknown_keywords_are_type_errors():
    A = projector("parallel")
    for call in (
        lambda: projector("parallel", centre=3),
        lambda: tomobatch.cgls(A, A(X), min=0),
        lambda: tomobatch.fbp(A, A(torch.tensor(X, requires_grad=True)), window="hann"),
        lambda: tomobatch.equalize(X, map="result.h5"),
    ):
        with pytest.raises(TypeError, match="has no keyword"):
            call()


def test_other_devices_and_records_are_refused():
    A = projector("parallel")
    with pytest.raises(ValueError, match="on meta"):
        tomobatch.sirt(A, torch.zeros(A.scan_shape, device="meta"))
    with pytest.raises(TypeError, match="tomobatch.Records"):
        tomobatch.sirt(A, A(X), records={})


def test_a_reference_may_be_flat():
    assert np.array_equal(*(tomobatch.equalize(X, method="match", reference=own) for own in (X**2, (X**2).ravel())))


def test_only_solvers_find_a_centre():
    with pytest.raises(ValueError, match="give the number"):
        projector("parallel", center="auto")(X)


def test_a_jobs_warnings_are_given_once():
    with pytest.warns(UserWarning, match="convert them to degrees") as given:
        A = projector("parallel", angles=np.radians(GEOMETRIES["parallel"]["angles"]))
    assert given[0].filename.endswith("scans.py")
    p = A(X)
    p[1, 2, 3] = np.nan
    with pytest.warns(UserWarning, match="non-finite measurements, left out: 1") as given:
        assert np.isfinite(tomobatch.sirt(A, p, iterations=1)).all()
    assert [warning.filename for warning in given] == [__file__]


@pytest.mark.parametrize("bound", [None, -np.inf])
def test_tvs_lower_bound_can_be_lifted(bound):
    A = projector("parallel")
    assert (
        error(tomobatch.tv(A, A(-X), weight=1, min=bound, max=0), -tomobatch.tv(A, A(X), weight=1, max=np.inf)) < 0.05
    )
