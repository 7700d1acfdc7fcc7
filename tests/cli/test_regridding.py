"""reorient and resample, and the side files that follow them."""

import itertools

import nibabel
import numpy as np
import pytest
from cohort_reference import oblique, reoriented, resampled
from harness import colour_array, random_array, tomobatch
from numpy.testing import assert_allclose, assert_array_equal
from test_batches import peak_memory

ORIENTATIONS = [
    "".join(codes) for axes in itertools.permutations(["LR", "PA", "IS"]) for codes in itertools.product(*axes)
]
UNCHANGED = {"multiply": {"by": 1}}  # keeps the next stage from being left to the reader


def assert_result(work, name, expected, affine, atol=0):
    assert_allclose(work.data(name), expected, rtol=0, atol=atol)
    attributes = work.attributes(name)
    assert_allclose(attributes["affine"], affine, atol=1e-4)
    assert_allclose(attributes["element_size_um"][::-1], 1000 * np.linalg.norm(affine[:3, :3], axis=0), rtol=1e-5)


@pytest.mark.parametrize("before", [[], [UNCHANGED]], ids=["read", "computed"])
def test_every_orientation_comes_to_the_same_volume(both, before):
    volume, affine = (1000 * random_array(5, 6, 7)).astype(np.int16), oblique([0.8, 1.1, 2.5])
    for codes in ORIENTATIONS:
        both.save(f"in/{codes}.nii.gz", *reoriented(volume, affine, codes))
    both.job("in/*.nii.gz", [*before, "reorient"])
    both.run_whole_and_split(4)
    for codes in ORIENTATIONS:
        assert_result(both, codes, volume, affine)


@pytest.mark.parametrize("dtype", [">i2", "u1", "f8"])
def test_planes_of_many_pages_are_turned_by_tiles(both, dtype):
    volume, affine = (200 * random_array(70, 67, 65, 2)).astype(dtype), oblique([1, 1, 1])
    for codes in ["PSR", "AIL", "IAR", "SPL"]:
        values, turned = reoriented(volume.astype(float), affine, codes)
        image = nibabel.Nifti1Image(values, turned, nibabel.Nifti1Header(endianness=">" if ">" in dtype else "<"))
        image.set_data_dtype(dtype)
        image.header.set_slope_inter(2, -5)
        image.to_filename(both.folder / f"{codes}.nii")
    both.job("*.nii", ["reorient"])
    both.run_whole_and_split(40)
    for codes in ["PSR", "AIL", "IAR", "SPL"]:
        assert_result(both, codes, (2 * volume.astype(float) - 5).astype(np.float32), affine)


@pytest.mark.parametrize("before", [[], [UNCHANGED]], ids=["read", "computed"])
def test_slices_along_the_fastest_axis_do_not_read_the_file_for_each_slab(work, before):
    volume = random_array(64, 48, 40)
    work.save("x.nii", *reoriented(volume, np.eye(4), "SAL"))
    work.job("x.nii", [*before, "reorient"], slab_slices=2)
    work.run(faults=work.tracing())
    assert_array_equal(work.data("x"), volume)
    assert volume.nbytes < sum(size for _, call, size, _ in work.trace() if "read" in call) < 5 * volume.nbytes


def test_other_targets_in_a_row_with_shear_and_more_axes(both):
    volume, affine = random_array(5, 6, 7, 2), oblique([2, 1, 3], (100, -20, 170))
    affine[:3, 2] += 0.5 * affine[:3, 1]
    both.save("x.nii", volume, affine)
    targets = ["sal", "PIR", "LSA", "IPL"]
    both.job("x.nii", [{"reorient": {"to": codes}} for codes in targets])
    assert "read scratch, reorient" in tomobatch("check", both.job_file, "--set", "resources.slab_slices=2")
    both.run_whole_and_split(2, ranks=2)
    assert_result(both, "x", *reoriented(volume, affine, "IPL"))


@pytest.mark.parametrize(
    ("spacing", "method"), [(1, "linear"), ([3.1, 0.45, 7.3], "linear"), ([0.6, 2.3, 0.9], "nearest"), (99, "linear")]
)
def test_resample_is_scipys_interpolation(both, spacing, method):
    volume, affine = random_array(21, 14, 11, 2), oblique([0.83, 1.21, 2.47])
    both.save("x.nii.gz", volume, affine)
    both.job("x.nii.gz", [{"resample": {"spacing": spacing, "method": method}}])
    both.run_whole_and_split(2, ranks=2)
    order = int(method == "linear")
    assert_result(both, "x", *resampled(volume, affine, np.array(spacing), order), atol=1e-6 * order)


def test_items_of_one_shape_keep_their_own_spacings(both):
    volume = random_array(8, 8, 8)
    affines = [oblique([length] * 3) for length in [1.01, 1.02, 1.03]]
    for index, affine in enumerate(affines):
        both.save(f"{index}.nii", volume, affine)
    both.job("*.nii", [{"resample": {"spacing": 1}}])
    both.run()
    for index, affine in enumerate(affines):
        assert_result(both, index, *resampled(volume, affine, 1), atol=1e-6)


def test_a_headers_rounding_does_not_spoil_an_unchanged_spacing(both):
    volume = random_array(40, 30, 20)
    volume[3, 4, 5], volume[9, 9, 9], volume[20:] = np.nan, np.inf, 0
    both.save("x.nii", volume, oblique([0.7] * 3))
    both.job("x.nii", [{"resample": {"spacing": 0.7}}])
    both.run()
    assert_array_equal(both.data("x"), volume)


def test_ties_go_upwards(both):
    volume = random_array(40, 30, 5)
    both.save("x.nii", volume, np.diag([1, 1.5, 1, 1]))
    both.job("x.nii", [{"resample": {"spacing": [2, 1, 2], "method": "nearest"}}])
    both.run()
    lines = (2 * np.arange(45) + 1) // 3
    assert_array_equal(both.data("x"), volume[1::2, lines, ::2])


def test_nan_spreads_only_to_the_samples_that_it_has_a_share_in(both):
    volume = np.full((6, 6, 6), 0.1, np.float32)
    volume[2, 3, 4] = np.nan
    both.save("x.nii", volume)
    both.job("x.nii", [{"resample": {"spacing": [0.5, 1, 1]}}])
    both.run()
    expected = np.full((12, 6, 6), 0.1, np.float32)
    expected[3:7, 3, 4] = np.nan
    assert_array_equal(both.data("x"), expected)


def test_colours_are_turned_and_interpolated(both):
    colours, affine = (255 * random_array(6, 7, 8, 3)).astype(np.uint8), oblique([1, 2, 1.5], (90, 0, 90))
    both.save("x.nii", colour_array(colours), affine)
    both.job("x.nii", [{"resample": {"spacing": 1.3}}, "reorient"])
    both.run_whole_and_split()
    assert_allclose(both.pixels("x"), reoriented(*resampled(colours, affine, 1.3))[0], atol=0.501)


def test_an_export_has_the_new_sform_qform_and_spacing(work):
    volume, sform, qform = random_array(6, 7, 8), oblique([1, 2, 3], (85, 3, 170)), oblique([1, 2, 3], (88, 0, 175))
    image = nibabel.Nifti1Image(volume, sform)
    image.set_qform(qform, "scanner", update_affine=False)
    image.to_filename(work.folder / "x.nii")
    work.job("x.nii", ["reorient", {"resample": {"spacing": [1.5, 0.9, 1.1]}}])
    work.run()
    tomobatch("export", work.out / "x.h5", work.folder / "made.nii")
    made = nibabel.load(work.folder / "made.nii")
    assert_allclose(made.header.get_zooms(), [1.5, 0.9, 1.1], rtol=1e-6)
    for got, affine in [(made.get_sform(), sform), (made.get_qform(), qform)]:
        assert_allclose(got, resampled(*reoriented(volume, affine), np.array([1.5, 0.9, 1.1]))[1], atol=1e-3)


CHAINS = {
    "reorient first": ["reorient", {"resample": {"spacing": 1.27}}],
    "reorient last": [{"resample": {"spacing": [2, 0.8, 4], "method": "nearest"}}, "reorient"],
    "crop and bin": [
        {"crop": {"x": [1, 10]}},
        {"bin": {"factor": 2}},
        {"reorient": {"to": "LPS"}},
        {"crop": {"z": [1, 4]}},
    ],
}


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("side", ["as the input", "turned", "one slice"])
def test_side_files_take_the_steps_of_their_item(both, chain, side):
    affine = np.array([[0, 0, -2, 5], [1, 0, 0, 6], [0, -1, 0, 7], [0, 0, 0, 1.0]])
    factors = random_array(12, 11, 1 if side == "one slice" else 10, seed=1)
    mask = (factors > 0.6).astype(np.uint8)
    for name, values in [("factors", factors), ("mask", mask)]:
        both.save(f"{name}.nii.gz", *(reoriented(values, affine, "SPL") if side == "turned" else (values, affine)))
        both.save(f"whole_{name}.nii", np.broadcast_to(values, (12, 11, 10)), affine)
    both.save("x.nii", np.ones((12, 11, 10), np.float32), affine)
    both.job("whole_factors.nii", CHAINS[chain])
    both.run(into="alone")
    both.job(
        "x.nii",
        [*CHAINS[chain], {"multiply": {"by": "factors.nii.gz"}}, {"fill": {"value": -1, "mask": "mask.nii.gz"}}],
    )
    assert "warning" not in both.run_whole_and_split(2)

    # The mask's voxel nearest to each of the result's, and the higher index at a tie.
    to_input = np.linalg.inv(affine) @ both.attributes("x")["affine"]
    places = nibabel.affines.apply_affine(to_input, np.stack(np.indices(both.data("x").shape), -1))
    nearest = np.clip(np.floor(places + 0.5 + 1e-6).astype(int), 0, np.array(mask.shape) - 1)
    expected = np.where(mask[tuple(np.moveaxis(nearest, -1, 0))], -1, both.data("whole_factors", "alone"))
    assert_allclose(both.data("x"), expected, atol=1e-6)


def test_where_both_grids_fit_the_affine_decides_and_else_the_inputs(work):
    volume, affine = random_array(9, 9, 9), oblique([-1.04, 1.04, 1.04])
    turned, turned_affine = reoriented(volume, affine)
    expected, new_affine = resampled(turned, turned_affine, 1)
    work.save("x.nii", np.ones_like(volume), affine)
    work.save("first.nii", volume, affine)
    work.save("bare.nii", volume)
    work.save("last.nii", expected.astype(np.float32), new_affine)
    work.save("neither.nii", volume[1:])
    work.job("x.nii", ["reorient", {"resample": {"spacing": 1}}, {"multiply": {"by": "first.nii"}}])
    for name in ["first", "bare", "last"]:
        work.run("--set", f"multiply.by={name}.nii", into=name)
        assert_allclose(work.data("x", name), expected, atol=1e-6)
    assert "or the input's 9 x 9 x 9" in work.run("--set", "multiply.by=neither.nii", status=2)


def test_a_saved_image_follows_too(both):
    both.save("x.nii", random_array(8, 9, 10), oblique([1, 1.5, 2], (90, 0, 180)))
    steps = [{"resample": {"spacing": 1.2}}, {"save": {"name": "before"}}, "reorient", {"resample": {"spacing": 0.9}}]
    both.job("x.nii", [*steps, {"compare": {"with": "before"}}])
    both.run_whole_and_split()
    assert both.attributes("x")["rmse"] == 0


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_a_solvers_mask_follows_through_a_simulation(both, beam):
    affine = oblique([1, 1.5, 2], (90, 0, 180))
    mask = (random_array(12, 9, 8, seed=1) > 0.3).astype(np.uint8)
    both.save("x.nii", 1 + random_array(12, 9, 8), affine)
    both.save("mask.nii", mask, affine)
    distances = {"source_to_axis": 60, "source_to_detector": 90} if beam == "cone" else {}
    geometry = {"beam": beam, "angles": {"start": 0, "stop": 360, "count": 12}, **distances}
    solve = {"sirt": {"iterations": 1, "volume_mask": "mask.nii"}}
    both.job("x.nii", ["reorient", {"resample": {"spacing": 1.3}}, "project", solve], geometry)
    both.run()
    both.run("--set", "resources.slab_slices=3", into="split")
    for directory in ["out", "split"]:
        assert_array_equal(both.data("x", directory) != 0, resampled(*reoriented(mask, affine), 1.3, 0)[0])


@pytest.mark.parametrize("before", [[], [UNCHANGED]], ids=["read", "computed"])
def test_a_volume_larger_than_the_memory_is_turned_about_z(work, before):
    volume = np.random.default_rng(0).integers(0, 255, (250, 240, 230), np.uint8)
    affine = oblique([1, 1, 1], (0, 90, 0))
    work.save("tiny.nii", volume[:4, :4, :4], affine)
    work.save("x.nii", volume, affine)
    work.job("tiny.nii", [*before, "reorient", {"resample": {"spacing": [1, 1, 2]}}], host_memory="8MiB")
    footprint = peak_memory(work)
    assert peak_memory(work, "--set", "input.files=x.nii") < footprint + (14 << 20)
    turned = reoriented(volume, affine)[0]
    assert_array_equal(work.data("x"), turned[:, :, ::2] / 2 + turned[:, :, 1::2] / 2)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"reorient": {"to": "RAL"}}, "three letters"),
        ({"reorient": {"to": "RASX"}}, "three letters"),
        ({"resample": {"spacing": [1, 2]}}, "one number, or three"),
        ({"resample": {"spacing": 0}}, "above 0"),
        ({"resample": {"spacing": 1e-5}}, "unit of the affine"),
        ("resample", "spacing: is missing"),
    ],
)
def test_mistakes_are_named(work, stage, message):
    work.save("x.nii", random_array(4, 4, 4))
    work.job("x.nii", [stage])
    assert message in work.run(status=2)


def test_an_affine_that_spans_no_space_fails_its_item_alone(work):
    work.save("good.nii", random_array(4, 4, 4))
    flat = nibabel.Nifti1Image(random_array(4, 4, 4), None)
    flat.header.set_sform(np.array([[1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]), "aligned")
    flat.to_filename(work.folder / "flat.nii")
    nibabel.Nifti1Image(random_array(4, 4, 4), None).to_filename(work.folder / "bare.nii")
    work.job("*.nii", ["reorient"])
    assert "three directions" in work.run(status=1)
    assert work.statuses() == {"bare": "done", "flat": "failed", "good": "done"}
    assert "states no orientation" in work.warnings("bare")
