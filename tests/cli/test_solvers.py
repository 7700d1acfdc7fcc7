"""fbp, cgls, and what measured scans need: the centre, rings, padding and an offset axis."""

import numpy as np
import pytest
from harness import random_array, relative_error
from reference import project, system_matrix
from scipy.ndimage import median_filter
from scipy.sparse.linalg import lsqr
from skimage.transform import iradon

DISCS = [((0, 0), 40, 1.0), ((14, -9), 11, 0.5), ((-20, 12), 7, -0.6), ((3, 27), 4, 1.0)]
FAN = {"beam": "fan", "source_to_axis": 150, "source_to_detector": 300, "pixel_size": 2}


def disc_scan(degrees, columns, center=None, fan=False, discs=DISCS):
    """Exact line integrals, [column, 1, angle]."""
    offset = np.arange(columns)[:, None] - ((columns - 1) / 2 if center is None else center)
    tilt = np.arctan(offset * 2 / 300) if fan else 0
    angle, distance = np.radians(degrees) - tilt, 150 * np.sin(tilt) if fan else offset
    chords = (
        2 * value * np.sqrt(np.maximum(radius**2 - (distance - x * np.cos(angle) - y * np.sin(angle)) ** 2, 0))
        for (x, y), radius, value in discs
    )
    return sum(chords)[:, None, :].astype(np.float32)


def error_away_from_edges(image, radius=np.inf):
    """The root mean square."""
    x, y = np.meshgrid(*[np.arange(size) - (size - 1) / 2 for size in image.shape[:2]], indexing="ij")
    truth = sum(value * (np.hypot(x - a, y - b) < size) for (a, b), size, value in DISCS)
    flat = np.all([abs(np.hypot(x - a, y - b) - size) > 3 for (a, b), size, _ in DISCS], axis=0)
    return np.sqrt(np.mean((image[..., 0] - truth)[flat & (np.hypot(x, y) < radius)] ** 2))


@pytest.mark.parametrize("name", ["ramp", "shepp-logan", "cosine", "hamming", "hann"])
def test_fbp_equals_scikit_images(both, name):
    degrees = np.arange(0, 180, 1.5)
    scan = disc_scan(degrees, 101)
    both.save("scan.nii", np.repeat(scan, 20, axis=1))
    both.job("scan.nii", [{"fbp": {"filter": name}}], {"angles": {"stop": 180}, "pixel_size": 0.5})
    both.run_whole_and_split(7)
    expected = 2 * iradon(scan[:, 0], degrees, filter_name=name)[::-1].T
    assert relative_error(both.data("scan")[16:85, 16:85, 19], expected[16:85, 16:85]) < 2e-3


@pytest.mark.parametrize(
    ("degrees", "fan"),
    [
        (np.linspace(0, 180, 181), False),
        (np.arange(0, 270, 1.0), False),
        (np.linspace(360, 0, 241), False),
        (np.arange(300) * 137.5078 % 360, False),
        (np.arange(0, 360, 1.0), True),
        (np.arange(20, 250, 1.0), True),
        (np.arange(100, -130, -1.0), True),
    ],
    ids=["inclusive", "overscan", "backwards", "golden", "fan", "short fan", "short fan backwards"],
)
def test_fbp_counts_each_line_once(both, degrees, fan):
    both.save("scan.nii", disc_scan(degrees, 110, 53.2, fan))
    both.job("scan.nii", ["fbp"], {"angles": degrees.tolist(), "center": 53.2, **(FAN if fan else {})})
    assert "warning" not in both.run()
    assert error_away_from_edges(both.data("scan"), 50) < 0.025


def test_cgls_takes_the_steps_of_lsqr(both):
    matrix = system_matrix(np.arange(30) * 6, 24, (24, 24))
    scan = project(matrix, random_array(24, 24, 20)).astype(np.float32) * np.logspace(-6, 6, 20, dtype="f4")[:, None]
    scan[3, 5, 7] = np.nan
    both.save("scan.nii", scan)
    both.job("scan.nii", [{"cgls": {"iterations": 5}}])
    assert "left out: 1" in both.run_whole_and_split(6)
    for row in [0, 5, 19]:
        kept = np.isfinite(scan[:, row].T.ravel())
        solution, _, _, norm, *_ = lsqr(
            matrix.reshape(720, -1)[kept], scan[:, row].T.ravel()[kept].astype(float), 0, 0, 0, 0, 5
        )
        assert relative_error(both.data("scan")[..., row].ravel(), solution) < (5e-3 if both.device == "gpu" else 1e-3)
        assert both.data("scan", dataset="residual")[-1, row] == pytest.approx(norm, rel=0.05)


def test_ten_fast_passes_reach_two_hundred_plain_ones(both):
    both.save("scan.nii", disc_scan(np.arange(180), 100) + 0.4 * random_array(100, 1, 180) - 0.2)
    errors = []
    for index, options in enumerate(
        [{"iterations": 200}, {"iterations": 10, "subsets": 20, "momentum": True}, {"iterations": 5, "initial": "fbp"}]
    ):
        both.job("scan.nii", [{"sirt": {"min": 0, **options}}])
        both.run(into=index + 1)
        errors.append(both.data("scan", str(index + 1), "residual")[-1, 0])
    assert errors[1] < errors[0]
    assert errors[2] < 1.5 * errors[0]


@pytest.mark.parametrize(
    ("degrees", "columns", "center", "fan"),
    [
        (np.arange(0, 180, 1.0), 110, 57.3, False),
        (np.linspace(180, 0, 91), 110, 49.75, False),
        (np.arange(0, 180, 1.0), 60, 33.4, False),
        (np.arange(0, 360, 2.0), 110, 51.1, False),
        (np.arange(0, 360, 1.0), 64, 12.6, False),
        (np.arange(0, 360, 1.0), 110, 58.4, True),
        (np.arange(0, 360, 1.0), 64, 50.3, True),
        (np.arange(0, 230, 1.0), 110, 52.0, True),
    ],
    ids=["half", "backwards", "truncated", "full", "offset", "fan", "offset fan", "short fan"],
)
def test_the_centre_is_found_in_spite_of_noise_and_dead_columns(both, degrees, columns, center, fan):
    scan = np.repeat(disc_scan(degrees, columns, center, fan), 8, axis=1) + random_array(columns, 8, len(degrees))
    scan[[20, 41, 42, 43]] = 300
    both.save("scan.nii", scan)
    both.job("scan.nii", ["fbp"], {"angles": degrees.tolist(), "center": "auto", **(FAN if fan else {})})
    both.run_whole_and_split()
    found = both.attributes("scan", "/")["center"]
    assert found == pytest.approx(center, abs=0.3)
    both.run("--set", f"geometry.center={found}", into="given")
    np.testing.assert_array_equal(both.data("scan", "given"), both.data("scan"))


def test_a_centre_that_cannot_be_found_is_not_passed_over(work):
    work.save("scan.nii", random_array(64, 2, 40))
    work.job("scan.nii", ["fbp"], {"angles": {"stop": 180}, "center": "auto"})
    assert "agree poorly" in work.run()
    assert "175 degrees" in work.run("--set", "geometry.angles.stop=120", into="other", status=2)


def test_a_list_of_centres_gives_a_slice_of_the_middle_row_for_each(both):
    both.save("scan.nii", random_array(30, 5, 20))
    both.job("scan.nii", [{"sirt": {"iterations": 4}}], {"angles": {"stop": 180}, "center": [13, 14.5, 16]})
    both.run_whole_and_split(2)
    assert both.attributes("scan", "/")["center"].tolist() == [13, 14.5, 16]
    both.run("--set", "geometry.center=16", into="one")
    rounding = 1e-3 if both.device == "gpu" else 0  # where a trial takes the kernel for one slice
    for dataset in ["data", "residual"]:
        assert relative_error(*(both.data("scan", name, dataset)[..., 2] for name in ["out", "one"])) <= rounding


def test_stripes_are_removed_as_the_paper_says(both):
    scan = random_array(40, 20, 33)
    both.save("scan.nii", scan)
    both.job("scan.nii", [{"remove_rings": {"size": 9}}])
    both.run_whole_and_split()
    order = np.argsort(scan, axis=2, kind="stable")
    expected = np.empty_like(scan)
    np.put_along_axis(expected, order, median_filter(np.take_along_axis(scan, order, 2), (9, 1, 1)), 2)
    np.testing.assert_array_equal(both.data("scan")[4:-4], expected[4:-4])


def test_rings_from_gains_and_dead_columns_go(both):
    scan = disc_scan(np.arange(180), 110)
    scan[[30, 47, 48, 70]] += np.array([4, -3, -3, 5], "f4")[:, None, None]
    scan[62] = 200
    both.save("scan.nii", scan)
    both.job("scan.nii", ["fbp"])
    both.run(into="rings")
    both.job("scan.nii", ["remove_rings", "fbp"])
    both.run()
    assert error_away_from_edges(both.data("scan"), 36) < min(
        0.06, 0.1 * error_away_from_edges(both.data("scan", "rings"), 36)
    )


@pytest.mark.parametrize("solver", ["sirt", "cgls", "fbp"])
def test_padding_takes_the_rim_away(both, solver):
    both.save("scan.nii", disc_scan(np.arange(180), 60))
    both.job("scan.nii", [solver])
    both.run(into="rim")
    both.run("--set", f"{solver}.pad={30 if solver == 'fbp' else 12}")
    assert both.data("scan").shape == (60, 60, 1)
    assert error_away_from_edges(both.data("scan"), 29) < 0.5 * error_away_from_edges(both.data("scan", "rim"), 29)


@pytest.mark.parametrize("fan", [False, True], ids=["parallel", "fan"])
@pytest.mark.parametrize("solver", ["fbp", {"sirt": {"iterations": 60}}], ids=["fbp", "sirt"])
def test_an_offset_axis_gives_the_doubled_field_without_a_ring(both, solver, fan):
    both.save("scan.nii", disc_scan(np.arange(360), 60, 49.3, fan))
    both.job("scan.nii", [solver], {"angles": {"stop": 360}, "center": 49.3, **(FAN if fan else {})})
    assert "volume_size: [100, 100]" in both.run(into="small")
    both.run("--set", "geometry.volume_size=[100,100]")
    assert error_away_from_edges(both.data("scan"), 45) < 0.015
    assert error_away_from_edges(both.data("scan"), 14) < 0.008


def test_fbp_on_the_cpu_runs_in_the_memory_of_a_few_slices(work):
    work.save("scan.nii", random_array(512, 2, 400))
    work.job("scan.nii", ["fbp"], host_memory="5MiB")
    work.run()
    work.run("--set", "resources.host_memory=", into="ample")
    assert work.results() == work.results("ample")
