"""Total variation: its minimum, its weight, and its ways through memory and ranks."""

import csv
import time

import numpy as np
import pytest
from cone_reference import draw_balls, orbit, project_balls
from harness import random_array, relative_error, tomobatch
from reference import project, system_matrix
from test_split import BALLS, CIRCLE, COARSE, HELIX, cap, checkpoints, coarse_scan, peak_kibibytes, save_helix
from tv_reference import minimize

SHAPE = (11, 9, 4)
SMALL = {"angles": {"stop": 180, "count": 7}, "volume_size": list(SHAPE[:2])}
FAN = {"beam": "fan", "angles": {"stop": 360}, "source_to_axis": 90, "source_to_detector": 180, "pixel_size": 2}
EXACT = {"precision": "float32"}


def with_noise(rays, deviation):
    return (rays + np.random.default_rng(1).normal(0, deviation, rays.shape)).astype("f4")


def blocks(shape=SHAPE):
    volume = np.zeros(shape)
    volume[2:8, 1:6, :3] = 1
    volume[5:, 4:8, 1:] += 0.5
    return volume


def small_problem():
    """A scan [column, row, angle], and its matrix [ray, voxel]."""
    matrix = system_matrix(np.arange(7) * 180 / 7, 14, SHAPE)
    whole = np.einsum("adxy,rz->draxyz", matrix, np.eye(SHAPE[2])).reshape(-1, np.prod(SHAPE))
    return with_noise(project(matrix, blocks()), 0.3), whole


def poor_scan(slices=20):
    """Balls in parallel beam, and the balls."""
    truth = draw_balls(BALLS, (40, 40, 30))[:, :, 15 - slices // 2 :][:, :, :slices]
    return with_noise(project(system_matrix(np.arange(24) * 7.5, 40, (40, 40)), truth), 1.5), truth


def weight_of(work, directory="out"):
    return work.attributes("scan", "/", directory)["weight"]


@pytest.mark.parametrize(
    ("scope", "row_pitch", "z_scale"), [("volume", 1, 1), ("volume", 0.25, 4), ("volume", 2, 0.5), ("slice", 1, 0)]
)
def test_it_reaches_the_minimum(both, scope, row_pitch, z_scale):
    scan, matrix = small_problem()
    both.save("scan.nii", scan)
    both.job("scan.nii", [{"tv": {"weight": 0.6, "scope": scope}}], {**SMALL, "pixel_size": [1, row_pitch]})
    both.run()
    expected, objective = minimize(matrix, scan, 0.6, SHAPE, (1, 1, z_scale))
    found = both.data("scan")
    assert objective(found) == pytest.approx(objective(expected), rel=3e-3)
    assert relative_error(found, expected) < 0.02
    assert weight_of(both) == 0.6
    assert both.warnings("scan") == ""
    misfit = np.linalg.norm(matrix @ found.ravel() - scan.ravel())
    assert np.linalg.norm(both.data("scan", dataset="residual")[-1]) == pytest.approx(misfit, rel=2e-3)


def test_masks_bounds_and_gaps_are_part_of_the_problem(both):
    scan, matrix = small_problem()
    rays, free = random_array(*scan.shape) > 0.2, random_array(*SHAPE) > 0.1
    low, high = 0.1 * random_array(*SHAPE[:2], 1), 1 + 0.3 * random_array(*SHAPE, seed=2)
    scan[7, 1, 3], rays[7, 1, 3] = np.nan, True
    for name, values in dict(scan=scan, rays=rays, free=free, low=low, high=high).items():
        both.save(f"{name}.nii", values.astype("f4"))
    files = {"sinogram_mask": "rays.nii", "volume_mask": "free.nii", "min": "low.nii", "max": "high.nii"}
    both.job("scan.nii", [{"tv": {"weight": 0.4, "iterations": 400, **files}}], SMALL)
    assert "left out: 1\n" in both.run_whole_and_split(slab_slices=1, ranks=3)
    expected, _ = minimize(matrix, np.where(rays, scan, np.nan), 0.4, SHAPE, low=low, high=high, free=free)
    assert relative_error(both.data("scan"), expected) < 0.005


@pytest.mark.parametrize("beam", ["fan", "cone"])
def test_it_reaches_the_minimum_in_other_beams_and_on_oblong_voxels(both, beam):
    shape, spacing = (9, 8, 3), [1, 1.25, 0.8]
    geometry = {**FAN, "beam": beam, "angles": {"stop": 360, "count": 9}, "pixel_size": [2, 1.6]}
    geometry["detector_size"] = [14, 5] if beam == "cone" else 14
    impulses = np.eye(np.prod(shape), dtype="f4").reshape(*shape, -1)
    both.save("scan.nii", impulses, np.diag([*spacing, 1]))
    both.job("scan.nii", [{"project": EXACT}], geometry)
    both.run(into="matrix")
    matrix = both.data("scan", "matrix")
    scan = with_noise(matrix @ blocks(shape).ravel(), 0.3)
    both.save("scan.nii", scan)
    axes = 3 if beam == "cone" else 2
    grid = {"volume_size": list(shape[:axes]), "voxel_size": spacing[:axes]}
    both.job("scan.nii", [{"tv": {"weight": 0.5}}], {**geometry, **grid})
    both.run()
    expected, _ = minimize(matrix.reshape(scan.size, -1), scan, 0.5, shape, 1 / np.array(spacing))
    assert relative_error(both.data("scan"), expected) < 0.01


@pytest.mark.parametrize("geometry", [SMALL, CIRCLE])
def test_a_blank_scan_gives_a_blank_volume(both, geometry):
    both.save("scan.nii", np.zeros((14, 4, geometry["angles"].get("count", 9)), "f4"))
    both.job("scan.nii", [{"tv": {"weight": 0.1, "iterations": 3}}], geometry)
    both.run()
    assert not both.data("scan").any()


def test_auto_is_near_the_best_weight_in_any_unit_and_is_reported(both):
    scan, truth = poor_scan()
    both.save("scan.nii", scan)
    both.job("scan.nii", ["tv"])
    both.run()
    weight = weight_of(both)
    errors = []
    for factor in [0.25, 1, 4]:
        both.run("--set", f"tv.weight={factor * weight}", into=f"times{factor}")
        errors.append(relative_error(both.data("scan", f"times{factor}"), truth))
    assert errors[1] < min(errors[0], errors[2])
    np.testing.assert_array_equal(both.data("scan", "times1"), both.data("scan"))

    weights, misses = (both.data("scan", dataset=f"tv/{name}") for name in ["weights", "misses"])
    assert weights[0] < weight < np.nanmax(weights)
    assert np.interp(weight, weights, misses) < 1.05 * np.nanmin(misses)
    [row] = csv.DictReader((both.out / "results.csv").read_text().splitlines())
    assert float(row["weight"]) == pytest.approx(weight, rel=1e-5)
    assert f"held-out views: weight {weight:.3g} chosen" in (both.out / "report.html").read_text()

    both.save("scan.nii", scan * np.float32(1e-12))
    both.run("--set", "geometry.pixel_size=0.001", into="scaled")
    assert weight_of(both, "scaled") == pytest.approx(1e-15 * weight, rel=0.02)
    assert relative_error(1e9 * both.data("scan", "scaled"), both.data("scan")) < 2e-3


def test_auto_looks_where_the_object_is(work):
    scan, _ = poor_scan(16)
    work.save("scan.nii", scan)
    work.job("scan.nii", [{"tv": {"iterations": 0}}])
    work.run(into="tight")
    work.save("scan.nii", np.pad(scan, [(0, 0), (2, 110), (0, 0)]))
    work.run()
    assert weight_of(work) == pytest.approx(weight_of(work, "tight"), rel=0.4)


def test_a_cones_weight_suits_voxels_of_any_height(work):
    scan = with_noise(project_balls(BALLS, orbit(np.arange(0, 360, 12.0), 90, 180, (2, 2)), (48, 44)), 3)
    work.save("scan.nii", scan)
    work.job("scan.nii", [{"tv": {"iterations": 0}}], CIRCLE)
    work.run()
    work.run("--set", "geometry.voxel_size=[1, 1, 2]", "--set", "geometry.volume_size=[48, 48, 22]", into="tall")
    assert weight_of(work, "tall") == pytest.approx(2 * weight_of(work), rel=1e-6)


@pytest.mark.parametrize(
    ("settings", "geometry"),
    [
        ({}, {"angles": {"stop": 180}, "center": "auto"}),
        ({"scope": "slice", "initial": "fbp", "pad": 2}, FAN),
        ({"scope": "slice", "weight": 5, "max": 1.5}, FAN),
    ],
    ids=["volume", "slices that share auto", "slices"],
)
def test_parallel_and_fan_beam_keep_their_bits_beyond_the_memory(both, settings, geometry):
    both.save("scan.nii", poor_scan(26)[0])
    both.job("scan.nii", [{"multiply": {"by": 2}}, {"tv": {"iterations": 12, **settings}}], geometry)
    both.run()
    kibibytes = 700 if both.device == "cpu" else 1200
    for ranks in [None, 3]:
        assert peak_kibibytes(both.run(*cap(both, kibibytes), into=f"split{ranks}", ranks=ranks)) <= kibibytes
        assert both.results(f"split{ranks}") == both.results()
        assert weight_of(both, f"split{ranks}") == weight_of(both)
    plan = tomobatch("check", both.job_file, "--device", both.device, *cap(both, kibibytes), "--set=output.directory=x")
    assert ("tv: on one rank" in plan) == ("weight" not in settings)


@pytest.mark.parametrize("helix", [False, True], ids=["circle", "helix"])
def test_a_cone_is_split(both, helix):
    both.save("scan.nii", with_noise(save_helix(both)[::2, ::2, ::3] if helix else coarse_scan(), 2))
    if helix:
        np.savetxt(both.folder / "vectors.txt", orbit(np.arange(0, 1080, 27.0), 90, 180, (4, 4), rise=1.05))
    geometry = {**HELIX, "volume_size": [22, 22, 18], "voxel_size": 2} if helix else COARSE
    both.job("scan.nii", [{"tv": {"iterations": 40, "pad": 1}}], geometry)
    both.run()
    log = both.run(*cap(both, 400), "--set", "resources.slab_slices=5", into="split", ranks=2)
    assert peak_kibibytes(log) <= 400
    assert "in slabs" in log
    assert weight_of(both, "split") == pytest.approx(weight_of(both), rel=1e-3)
    assert relative_error(both.data("scan", "split"), both.data("scan")) < 1e-4


def test_a_killed_solve_goes_on_with_its_weight_and_the_same_bits(both):
    both.save("scan.nii", poor_scan(8)[0])
    both.job("scan.nii", [{"tv": {"iterations": 3000 if both.device == "gpu" else 600}}], checkpoint_seconds=0)
    both.run("--set", "resources.checkpoint_seconds=1e6", into="unbroken")
    with both.start() as run:
        while not checkpoints(both):
            assert run.poll() is None
            time.sleep(0.002)
        run.kill()
    assert "resuming 1" in both.run("--set", "resources.slab_slices=3", faults=both.tracing())
    assert any(call == "read" and path.endswith("4-0.raw") for _, call, _, path in both.trace())
    assert both.results() == both.results("unbroken")
    assert weight_of(both) == weight_of(both, "unbroken")


def test_each_volume_and_each_trial_centre_has_its_own_weight(work):
    scan, _ = poor_scan(2)
    work.save("scan.nii", np.stack([scan, 4 * scan, 0 * scan], -1))
    work.job("scan.nii", [{"tv": {"iterations": 5}}])
    work.run()
    first, second, blank = weight_of(work)
    assert (second, blank) == (4 * first, 0)
    assert not work.data("scan")[..., 2].any()
    work.save("scan.nii", scan)
    work.run("--set", "geometry.center=[17, 19.5]", into="trial")
    assert (weight_of(work, "trial") > 0).tolist() == [True, True]


def test_bad_settings_are_named(work):
    work.save("scan.nii", random_array(8, 2, 1))
    work.job("scan.nii", ["tv"])
    assert "auto needs two views" in work.run(status=2)
    assert "tv.weight" in work.run("--set", "tv.weight=-1", status=2)
    assert "above max" in work.run("--set", "tv.max=-1", status=2)
