"""A leaning rotation axis, against exact projections on a rolled detector."""

import numpy as np
import pytest
import yaml
from cone_reference import draw_balls
from harness import random_array, relative_error
from leaning_scans import BALLS, CONE, counts_of, scan_of_balls, turn_of
from scipy.ndimage import gaussian_filter


def smooth_difference(one, other):
    inner = (slice(8, -8),) * 2 + (slice(4, -4),)
    return relative_error(gaussian_filter(one, 1)[inner], gaussian_filter(other, 1)[inner])


@pytest.mark.parametrize(
    ("stop", "beam", "row_pitch"), [(180, "parallel", 1), (180, "parallel", 1.5), (360, "cone", 1)]
)
def test_a_rolled_scan_gives_the_upright_ones_image(both, stop, beam, row_pitch):
    both.save("upright.nii", scan_of_balls(stop, beam, 0, 29, row_pitch=row_pitch))
    both.save("scan.nii", scan_of_balls(stop, beam, 4, 29, row_pitch=row_pitch))
    geometry = {**turn_of(stop, beam), "center": 29, "pixel_size": [1, row_pitch]}
    both.job("*.nii", ["fbp"], geometry)
    both.run(into="plain")
    both.job("scan.nii", ["fbp"], {**geometry, "roll": 4})
    both.run_whole_and_split(slab_slices=7)
    upright = both.data("upright", "plain")
    assert smooth_difference(both.data("scan"), upright) < 0.3 * smooth_difference(both.data("scan", "plain"), upright)
    attributes = both.attributes("scan", "/")
    assert attributes["roll"] == 4
    assert both.warnings("scan") == ""
    assert [list(stage) for stage in yaml.safe_load(attributes["job"])["pipeline"]] == [["fbp"]]


@pytest.mark.parametrize(
    ("stop", "beam", "roll", "center"),
    [(180, "parallel", 2.5, "auto"), (360, "parallel", -1, 34.2), (360, "cone", 3, "auto"), (180, "parallel", 0, 34.2)],
)
def test_auto_finds_the_roll_and_the_centre(both, stop, beam, roll, center):
    both.save("scan.nii", counts_of(scan_of_balls(stop, beam, roll, 34.2)) / 20000)
    both.job("scan.nii", ["minus_log", "fbp"], {**turn_of(stop, beam), "center": center, "roll": "auto"})
    both.run_whole_and_split(slab_slices=7)
    found = both.attributes("scan", "/")
    print(f"roll {found['roll']}, centre {found['center']}")
    assert found["roll"] == pytest.approx(roll, abs=0.1)
    assert found["center"] == pytest.approx(34.2, abs=0.1)
    assert both.warnings("scan") == ""
    assert both.attributes("scan", "/", "split")["roll"] == found["roll"]


@pytest.mark.parametrize("roll", [3, "auto"])
def test_the_axis_is_still_that_of_the_whole_detector_after_crop_and_bin(work, roll):
    work.save("scan.nii", scan_of_balls(360, roll=3, center=30))
    stages = [{"crop": {"x": [2, 62], "y": [16, 48]}}, {"bin": {"factor": 2}}, "fbp"]
    work.job("scan.nii", stages, {**turn_of(360), "center": "auto", "roll": roll})
    work.run()
    found = work.attributes("scan", "/")
    assert found["roll"] == pytest.approx(3, abs=0.3)
    assert found["center"] == pytest.approx(30, abs=0.2)


def test_project_applies_the_lean(both):
    both.save("balls.nii", draw_balls(BALLS, (48, 48, 48)).astype(np.float32))
    geometry = {"angles": {"start": 0, "stop": 180, "count": 12}, "detector_size": 64, "center": 29, "roll": 5}
    both.job("balls.nii", ["project"], geometry)
    both.run_whole_and_split(slab_slices=7)
    errors = [relative_error(both.data("balls"), scan_of_balls(roll=roll, center=29, views=12)) for roll in [5, 0]]
    assert errors[0] < 0.4 * errors[1]


@pytest.mark.parametrize(("solver", "keys"), [("sirt", {"subsets": 5}), ("tv", {"weight": 0.01})])
def test_a_split_solve_masks_the_detectors_own_pixels(both, solver, keys):
    scan, mask = scan_of_balls(360, "cone", 4, views=30), np.ones((64, 48, 30), np.float32)
    mask[20] = 0
    both.save("mask.nii", mask)
    both.save("in/clean.nii", scan)
    both.save("in/spoilt.nii", scan + 100 * (1 - mask))
    stage = {solver: {"iterations": 3, "sinogram_mask": "mask.nii", **keys}}
    both.job("in/*.nii", [stage], {**turn_of(360, "cone"), "roll": 4})
    both.run()
    both.run("--set", "resources.slab_slices=16", into="split", ranks=2)
    assert np.array_equal(both.data("spoilt"), both.data("clean"))
    assert relative_error(both.data("spoilt", "split"), both.data("clean")) < 1e-4


def test_auto_says_when_it_cannot_tell(work):
    work.save("noise.nii", random_array(32, 24, 60))
    work.job("noise.nii", ["fbp"], {**turn_of(180), "roll": "auto"})
    assert "so none is applied" in work.run()
    assert work.attributes("noise", "/")["roll"] == 0
    work.job("noise.nii", ["fbp"], {**turn_of(90), "roll": "auto"})
    assert "'roll: auto' needs" in work.run(status=2, into="short")


def test_vectors_refuse_a_roll(work):
    work.save("scan.nii", random_array(8, 8, 1))
    (work.folder / "vectors.txt").write_text("0 -50 0 0 50 0 1 0 0 0 0 1\n")
    work.job("scan.nii", ["fbp"], {"beam": CONE["beam"], "vectors": "vectors.txt", "roll": 1})
    assert "geometry.roll: the vectors say this already" in work.run(status=2)
