"""A centre, a range and a default grid are right or doubted, and advice fits its cause."""

import numpy as np
import pytest
from cone_reference import orbit
from harness import random_array, relative_error
from scan_files import warnings_in

DEGREES = np.arange(120) * 1.5
PIPE = [(0, 0, 38, 0.3), (14, -9, 7, 1), (-20, 5, 4, 2)]
CONE = {"beam": "cone", "angles": {"stop": 360}, "source_to_axis": 300, "source_to_detector": 450}
ACROSS = np.linspace(-1, 1, 120)[:, None, None]


def sinogram(discs=PIPE, center=63.7, degrees=DEGREES):
    """[column, one row, angle] of discs (x, y, radius, density)."""
    turn = np.radians(degrees)
    offsets = np.arange(120)[:, None] - center
    chords = [
        density * np.sqrt(np.maximum(radius**2 - (offsets - x * np.cos(turn) - y * np.sin(turn)) ** 2, 0))
        for x, y, radius, density in discs
    ]
    return np.sum(chords, axis=0)[:, None]


def find_center(work, scan, degrees=DEGREES, **keys):
    work.save("scan.nii", scan.astype(np.float32))
    work.job("scan.nii", ["fbp"], {"angles": degrees.tolist(), "center": "auto", **keys})
    log = work.run_whole_and_split(7)
    return work.attributes("scan", "/")["center"], " ".join(warnings_in(log))


@pytest.mark.parametrize("background", [0, 1.5 * ACROSS, 2 * (ACROSS - 0.4) ** 2], ids=["level", "slope", "glow"])
def test_a_background_does_not_move_the_centre(both, background):
    found, doubts = find_center(both, sinogram() + background + 0.1 * random_array(120, 4, 120))
    assert (found, doubts) == (pytest.approx(63.7, abs=0.35), "")


def test_a_sample_between_the_searched_rows_is_pointed_out(both):
    scan = 0.2 * ACROSS**2 + 0.01 * random_array(120, 80, 120)
    scan[:, 9:11] += sinogram()
    assert "Crop to the sample's rows" in find_center(both, scan)[1]


def test_a_periodic_object_has_no_certain_centre(work):
    wires = [(x, 1, 2, 1) for x in np.arange(-96, 97, 12)]
    assert "other columns fit" in find_center(work, sinogram(wires))[1]


def test_a_centre_that_is_found_near_the_edge_asks_for_a_wider_grid(work):
    turn = np.arange(240) * 1.5
    found, doubts = find_center(work, sinogram([(0, 0, 80, 0.3), *PIPE[1:], (50, 0, 9, 1)], 99.5, turn), turn)
    assert found == pytest.approx(99.5, abs=0.3)
    assert "Set volume_size: [20" in doubts


@pytest.mark.parametrize(
    ("angles", "advice", "not_this"),
    [
        ([30] * 6, "angles are equal", "radians"),
        ({"stop": 3.14}, "set 'unit: radians'", "Check"),
        ([0, 0.5, 1, 1.5, 2, 2.5], "put them in a file", "Check"),
        ({"stop": 0.1, "unit": "radians"}, "span only 4.77", "unit"),
        ({"stop": 0.01}, "span only", "radians"),
        ({"stop": 180, "unit": "radians"}, "do not set 'unit: radians'", "Check"),
        ({"stop": 36000}, "span 30000 degrees", "radians"),
    ],
)
def test_advice_on_angles_fits_how_they_were_given(work, angles, advice, not_this):
    work.save("scan.nii", random_array(8, 1, 6))
    work.job("scan.nii", [{"sirt": {"iterations": 1}}], {"angles": angles})
    (warning,) = (line.split("geometry.angles")[1] for line in warnings_in(work.run()))
    assert advice in warning
    assert not_this not in warning


@pytest.mark.parametrize(
    ("geometry", "crop", "advice"),
    [
        ({"angles": {"stop": 180}, "center": 12}, {"x": [0, 8]}, "the crop leaves out the rotation axis at column 12"),
        ({"angles": {"stop": 180}, "center": -2}, {"x": [2, 16]}, "the center, -2, lies outside"),
        ({"angles": {"stop": 180}, "voxel_size": 0.5}, {}, "Set volume_size: [32, 32]"),
        ({**CONE, "center_row": 2}, {}, "set volume_size: [16, 16, 43]"),
        ({**CONE, "volume_size": [16, 16, 4]}, {"y": [0, 6]}, "but the detector's rows see -8 to -4"),
        ({"beam": "cone", "vectors": "helix.txt"}, {}, "For all of that, set volume_size"),
        ({**CONE, "center_row": 10}, {}, None),
    ],
)
def test_a_grid_that_misses_what_the_scan_sees_is_doubted(work, geometry, crop, advice):
    np.savetxt(work.folder / "helix.txt", orbit(np.arange(12) * 60, 300, 450, rise=4))
    work.save("scan.nii", random_array(16, 24, 12))
    work.job("scan.nii", [{"crop": crop}, {"sirt": {"iterations": 1}}], geometry)
    assert [advice in warning for warning in warnings_in(work.run())] == ([True] if advice else [])


def test_a_cones_default_grid_follows_cropped_rows_to_where_they_look(both):
    both.save("scan.nii", random_array(16, 40, 20))
    both.job("scan.nii", ["fbp"], {**CONE, "center_row": 6.5})
    both.run(into="all")
    both.job("scan.nii", [{"crop": {"y": [2, 12]}}, "fbp"], {**CONE, "center_row": 6.5})
    assert warnings_in(both.run()) == []
    all_heights, own_heights = (both.attributes("scan", directory=name)["affine"][2] for name in ["all", "out"])
    assert own_heights[3] == pytest.approx(all_heights[3] + 15 * all_heights[2])
    assert relative_error(both.data("scan")[..., 1:-1], both.data("scan", "all")[..., 16:24]) < 1e-4


@pytest.mark.parametrize("keys", [{}, {"scope": "slice"}, {"method": "adaptive"}, {"method": "classic"}], ids=str)
def test_percentiles_that_both_fall_on_the_background_are_doubted(both, keys):
    volume = np.zeros((30, 30, 6), np.float32)
    volume[4:6, 4:6, 3] = [[1, 2], [3, 4]]
    both.save("x.nii", volume)
    both.job("x.nii", [{"equalize": {"percentiles": [2, 98], **keys}}])
    assert "both percentiles fall on one value" in both.run_whole_and_split(2)


@pytest.mark.parametrize("text", ["1;{0}\n", "{1} {0}\n", "{1},{0}\n", '"{1}"\t"{0}"\r\n'])
def test_a_column_that_counts_the_angles_is_passed_over(work, text):
    work.save("scan.nii", random_array(8, 1, 12))
    work.job("scan.nii", ["fbp"])
    work.run(into="even")
    (work.folder / "angles.txt").write_text("".join(text.format(15 * n, n + 1) for n in range(12)), newline="")
    work.job("scan.nii", ["fbp"], {"angles": {"file": "angles.txt"}})
    if text.startswith("1"):
        assert "several columns" in work.run(status=2)
    else:
        work.run()
        np.testing.assert_array_equal(work.data("scan"), work.data("scan", "even"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("angle,seconds\n0,0.5\n1,1.7\n2,2.9\n3,4.1\n", "several columns"),
        ("0 200.1\n1 199.4\n2 200.3\n3 198.8\n", "several columns"),
        ("frame,angle\n0,\n1,\n2,\n3,\n", "nothing under the last title"),
    ],
)
def test_whole_degrees_beside_something_else_are_not_passed_over(work, text, cause):
    work.save("scan.nii", random_array(8, 1, 4))
    (work.folder / "angles.txt").write_text(text)
    work.job("scan.nii", ["fbp"], {"angles": {"file": "angles.txt"}})
    assert cause in work.run(status=2)


@pytest.mark.parametrize("fractions", [[5] * 4, [0, 25, 5, 75], ["00", "01", "02", "03"]], ids=str)
def test_decimal_commas_are_not_taken_for_such_a_column(work, fractions):
    work.save("scan.nii", random_array(8, 1, 4))
    (work.folder / "angles.txt").write_text("".join(f"{n},{part}\n" for n, part in enumerate(fractions)))
    work.job("scan.nii", ["fbp"], {"angles": {"file": "angles.txt"}})
    assert "decimal comma" in work.run(status=2)


@pytest.mark.parametrize(
    ("columns", "angles", "size"),
    [(30, 531, 5), (9, 1800, 3), (5, 3000, 3), (4, 9000, 3), (3, 11000, 3), (700, 7, 101), (150, 140, 255)],
)
def test_rings_of_many_angles_or_wide_windows_get_the_same_medians(both, columns, angles, size):
    scan = np.round(20 * random_array(columns, 2, angles) - 5)  # with many ties, and zeros of both signs
    both.save("scan.nii", scan)
    both.job("scan.nii", [{"remove_rings": {"size": size}}])
    both.run_whole_and_split(1)
    order = np.argsort(scan, axis=2, kind="stable")
    rising = np.take_along_axis(scan, order, axis=2)
    halves = np.minimum(size // 2, np.minimum(np.arange(columns), np.arange(columns)[::-1]))
    medians = np.array([np.median(rising[at - half : at + half + 1], axis=0) for at, half in enumerate(halves)])
    np.testing.assert_array_equal(np.take_along_axis(both.data("scan"), order, axis=2), medians)
