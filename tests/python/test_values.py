"""Against the formulas, and against jobs."""

import cone_reference
import numpy as np
import pytest
import reference
import tomobatch
import torch
from scans import GEOMETRIES, HELIX, error, noise, projector, with_rows
from scipy.sparse.linalg import lsqr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run_job(job, stage, keys, values, geometry=None):
    """Arrays among the keys become files. The result has the axes of an array."""
    geometry = dict(geometry or {})
    if "vectors" in geometry:
        np.savetxt(job.folder / "vectors.txt", geometry["vectors"])
        geometry["vectors"] = "vectors.txt"

    def stored(key, own):
        return job.save(f"{key}.nii", own.cpu().numpy().T).name if torch.is_tensor(own) else own

    axes = None if stage in ("project", "equalize") else ["column", "angle", "row"]
    job.job(stored("item", values), [{stage: {key: stored(key, own) for key, own in keys.items()}}], geometry, axes)
    job.run("--overwrite")
    result = job.data("item").T
    return result.swapaxes(0, 1) if stage == "project" else result


def assert_same(got, of_job):
    assert np.array_equal(got.cpu().numpy(), of_job)


def test_a_parallel_beam_is_the_dense_matrix(device):
    A = projector("parallel", precision="float32")
    matrix = reference.system_matrix(GEOMETRIES["parallel"]["angles"], 31, (22, 19), center=14.3)
    x, p = noise((2, 3, 19, 22), device), noise((2, 3, 36, 31), device)
    assert error(A(x), np.einsum("adxy,bzyx->bzad", matrix, x.cpu())) < 1e-5
    assert error(A.T(p), np.einsum("adxy,bzad->bzyx", matrix, p.cpu())) < 1e-5
    assert error(A(x[0, 0]), np.einsum("adxy,yx->ad", matrix, x[0, 0].cpu())) < 1e-5


def test_a_helix_is_the_dense_matrix(device):
    A = projector("helix", voxel_size=1, precision="float32")
    matrix = cone_reference.forward_matrix(HELIX, (21, 10), (14, 12, 13)).reshape(21, 10, 25, 14, 12, 13)
    x = noise((2, 13, 12, 14), device)
    assert error(A(x), np.einsum("craxyz,bzyx->brac", matrix, x.cpu())) < 1e-5


@pytest.mark.parametrize("name", ["parallel", "wide cone", "layered cone"])
def test_projections_are_a_jobs(job, device, name):
    A = projector(name)
    x = noise(with_rows(A.volume_shape), device)
    assert error(A(x), run_job(job, "project", {"precision": "mixed"}, x, GEOMETRIES[name])) < 1e-6


@pytest.mark.parametrize("name", ["wide cone", "layered cone"])
def test_the_cones_here_take_both_projectors(job, name):
    run_job(job, "sirt", {"iterations": 1}, noise(projector(name).scan_shape), GEOMETRIES[name])
    assert ("in layers" in job.run(into="again")) == (name == "layered cone")


def test_a_roll_leans_projections_as_in_a_job(job, device):
    geometry = {**GEOMETRIES["parallel"], "roll": 4}
    x = noise((2, 9, 19, 22), device)
    assert (
        error(tomobatch.Projector(**geometry)(x)[1], run_job(job, "project", {"precision": "mixed"}, x[1], geometry))
        < 1e-6
    )


@pytest.mark.parametrize("name", GEOMETRIES)
@pytest.mark.parametrize(
    ("stage", "keys"),
    [
        ("fbp", {"filter": "hann", "pad": 3}),
        ("sirt", {"iterations": 4, "subsets": 2, "momentum": True, "min": 0}),
        ("cgls", {"iterations": 3, "pad": 1}),
        ("tv", {"iterations": 5, "weight": 0.1}),
    ],
)
def test_solvers_give_the_bits_of_a_job(job, device, name, stage, keys):
    A = projector(name)
    p = noise((2, *with_rows(A.scan_shape)), device)
    kept = p.clone()
    assert_same(getattr(tomobatch, stage)(A, p, **keys)[1], run_job(job, stage, keys, p[1], GEOMETRIES[name]))
    assert torch.equal(p, kept)


@pytest.mark.parametrize("name", ["parallel", "wide cone", "leaning"])
@pytest.mark.parametrize("stage", ["sirt", "tv"])
def test_arrays_stand_for_files_and_broadcast(job, device, name, stage):
    A = projector(name)
    volume, scan = with_rows(A.volume_shape), with_rows(A.scan_shape)
    p = noise((2, *scan), device)
    arrays = {
        "volume_mask": noise(volume[1:], device) > 0.2,
        "sinogram_mask": noise(scan[-1:], device) > 0.1,
        "min": noise((2, 1, 1, 1), device) / 100,
        "max": noise(volume, device).double(),
        "initial": noise((2, *volume), device, 1),
    }
    keys = {"iterations": 3, **({"weight": 0.1} if stage == "tv" else {})}
    shapes = {key: (2, *(scan if key == "sinogram_mask" else volume)) for key in arrays}
    files = {key: own.broadcast_to(shapes[key])[1].float() for key, own in arrays.items()}
    expected = run_job(job, stage, {**keys, **files}, p[1], GEOMETRIES[name])
    arrays["volume_mask"] = arrays["volume_mask"].cpu().numpy()
    assert error(getattr(tomobatch, stage)(A, p, **keys, **arrays)[1], expected) < 1e-6


@pytest.mark.parametrize("scope", ["volume", "slice"])
def test_a_found_centre_and_weight_are_those_of_a_job(job, device, scope):
    x = torch.zeros(2, 4, 19, 22, device=device)
    x[..., 5:12, 8:16] = 1
    p = projector("parallel")(x) + noise((2, 4, 36, 31), device)
    geometry, keys = {**GEOMETRIES["parallel"], "center": "auto"}, {"iterations": 9, "scope": scope}
    records = tomobatch.Records()
    got = tomobatch.tv(tomobatch.Projector(**geometry), p, **keys, records=records)
    assert_same(got[1], run_job(job, "tv", keys, p[1], geometry))
    stored = job.attributes("item", "/")
    assert (records.centers[1], records.weights[1]) == (stored["center"], stored["weight"])
    assert records.centers[1] == pytest.approx(14.3, abs=0.3)
    assert np.array_equal(records.residuals[1:], job.data("item", dataset="residual").T)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"bins": 17, "scope": "slice", "mask": "nonzero"},
        {"method": "classic", "mask": noise((12, 16)) > 0.5},
        {"method": "adaptive", "tile": [8, 4, 3], "percentiles": [1, 99]},
        {"method": "match", "reference": noise((3, 7, 9)) ** 3, "reference_mask": noise((7, 9), seed=2) > 0.3},
    ],
)
def test_equalize_gives_the_bits_of_a_job(job, device, keys):
    x = noise((3, 6, 12, 16), device) ** 2
    files = {key: own.float() if torch.is_tensor(own) else own for key, own in keys.items()}
    assert_same(tomobatch.equalize(x, **keys)[2], run_job(job, "equalize", files, x[2]))


@pytest.mark.parametrize("keys", [{"scope": "batch"}, {"method": "landmarks"}])
def test_a_batch_is_equalized_as_a_jobs_items(job, device, keys):
    x = noise((3, 6, 12, 16), device) ** torch.arange(1, 4, device=device).reshape(3, 1, 1, 1)
    for place, volume in enumerate(x):
        job.save(f"{place}.nii", volume.cpu().numpy().T)
    job.job("?.nii", [{"equalize": keys}])
    job.run()
    assert_same(tomobatch.equalize(x, **keys), [job.data(str(place)).T for place in range(3)])


def test_scipy_solves_with_the_linear_operator():
    operator = projector("parallel", volume_size=8).as_linear_operator()
    matrix = reference.system_matrix(GEOMETRIES["parallel"]["angles"], 31, (8, 8), center=14.3)
    matrix = matrix.swapaxes(2, 3).reshape(operator.shape)
    assert error(operator @ np.eye(64), matrix) < 1e-5
    assert error(operator.T @ np.eye(len(matrix)), matrix.T) < 1e-5
    x = np.random.default_rng(0).random(64)
    assert error(lsqr(operator, matrix @ x, atol=1e-9, btol=1e-9)[0], x) < 1e-3


def test_either_size_follows_from_the_other():
    assert tomobatch.Projector(angles=[0, 60, 120], detector_size=20).volume_shape == (20, 20)
    assert tomobatch.Projector(angles={"stop": 180, "count": 7}, volume_size=(30, 40)).scan_shape == (7, 50)
    A = projector("layered cone", detector_size=None, center_row=None)
    p = A(np.ones(A.volume_shape))
    assert max(abs(p[[0, -1]]).max(), abs(p[..., [0, -1]]).max()) < 0.5 * p.max()
