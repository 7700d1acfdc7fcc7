import itertools

import h5py
import numpy as np
import pytest
import yaml
from harness import random_array, relative_error, tomobatch
from reference import project, sirt, system_matrix
from skimage.exposure import equalize_hist

DEGREES = np.arange(21) * 180 / 21


def sinograms(columns=26, rows=5):
    matrix = system_matrix(DEGREES, columns, (columns, columns))
    return matrix, project(matrix, random_array(columns, columns, rows)).astype(np.float32)


@pytest.mark.parametrize("axes", list(itertools.permutations(["column", "row", "angle"])), ids="-".join)
def test_counts_become_an_equalized_volume_in_any_axis_order(both, axes):
    matrix, integrals = sinograms()
    flats = (30000 + 3000 * random_array(26, 5, 3, seed=1)).astype(np.uint16)
    dark = (100 * random_array(26, 5, 1, seed=2)).astype(np.uint16)
    span = flats.mean(axis=2, keepdims=True) - dark
    counts = (dark + span * np.exp(-integrals / 10)).astype(np.uint16)
    order = [["column", "row", "angle"].index(axis) for axis in axes]
    both.save("scan.nii.gz", counts.transpose(order))
    both.save("flats.nii.gz", flats.transpose(order))
    both.save("dark.nii", dark.transpose(order).squeeze())
    stages = [{"normalize": {"flats": "flats.nii.gz", "darks": "dark.nii"}}, "minus_log", {"sirt": {"iterations": 8}}]
    integrals = -np.log((counts - dark) / span)

    for count, folder in [(2, "projections"), (3, "volume"), (4, "equalized")]:
        both.job("scan.nii.gz", [*stages, "equalize"][:count], axes=list(axes), slab_slices=2)
        both.run(into=folder)
    np.testing.assert_allclose(both.data("scan", "projections"), integrals, atol=1e-5)
    volume = both.data("scan", "volume")
    assert relative_error(volume, sirt(matrix, integrals, 8)[0]) < 1e-3
    np.testing.assert_allclose(both.data("scan", "equalized"), equalize_hist(volume.astype(float)), atol=1e-5)


@pytest.mark.parametrize("slices", [1, 5])
def test_masks_bounds_and_start_come_from_files_of_one_or_all_slices(both, slices):
    degrees = [170, 3, 95.5, -20, 44, 61, 120, 333, 80, 140, 25]
    matrix = system_matrix(np.array(degrees), 26, (20, 23), center=11.3, pixel=0.2, voxel=0.25)
    measured = project(matrix, random_array(20, 23, 5)).astype(np.float32)
    files = {
        "volume_mask": (random_array(20, 23, slices, seed=1) > 0.1).astype(np.uint8) * 255,
        "sinogram_mask": (random_array(26, slices, 11, seed=2) > 0.2).astype(np.int8),
        "min": 0.3 * random_array(20, 23, slices, seed=3),
        "initial": random_array(20, 23, slices, seed=4),
    }
    for key, array in files.items():
        both.save(f"{key}.nii.gz", array)
    for name in "ab":
        both.save(f"scans/{name}.nii", measured)
    options = {"iterations": 6, "relaxation": 1.5, "max": 0.7, **{key: f"{key}.nii.gz" for key in files}}
    geometry = {
        "angles": degrees,
        "center": 11.3,
        "pixel_size": [0.2, 0.5],
        "voxel_size": 0.25,
        "volume_size": [20, 23],
    }
    both.job("scans/*.nii", [{"sirt": options}], geometry)
    both.run()
    both.run("--set", "resources.slab_slices=2", into="split")

    masks = {"mask": files["volume_mask"] > 0, "rays": files["sinogram_mask"]}
    volume, norms = sirt(
        matrix, measured, 6, low=files["min"], high=0.7, start=files["initial"], relaxation=1.5, voxel=0.25, **masks
    )
    assert relative_error(both.data("b"), volume) < 1e-3
    np.testing.assert_allclose(both.data("b", dataset="residual").T, norms, rtol=1e-3)
    assert both.results() == both.results("split")
    with h5py.File(both.out / "b.h5") as result:
        np.testing.assert_allclose(result["data"].attrs["element_size_um"], [500, 250, 250])
        np.testing.assert_allclose(result["data"].attrs["affine"] @ [9.5, 11, 2, 1], [0, 0, 0, 1], atol=1e-9)


def test_a_result_describes_itself_and_its_job_runs_again(work):
    work.save("scan.nii", sinograms()[1], np.diag([0.5, 2, 1, 1]))
    work.job("scan.nii", [{"sirt": {"iterations": 30, "tolerance": 0.05}}])
    log = work.run()
    assert all(word in log for word in ["rank 0 on", "read", "compute", "write", "GUPS"])
    with h5py.File(work.out / "scan.h5") as result:
        assert (result.attrs["format"], result.attrs["format_version"], result.attrs["center"]) == (
            "tomobatch",
            1,
            12.5,
        )
        assert result.attrs["source"].endswith("scan.nii")
        assert result.attrs["device"].startswith("cpu")
        assert result.attrs["version"] in tomobatch("--version")
        data, residual = result["data"], result["residual"][...]
        assert (data.dtype, data.shape, residual.shape) == (np.float32, (5, 26, 26), (5, 31))
        assert (data.attrs["min"], data.attrs["max"]) == (data[...].min(), data[...].max())
        assert data.attrs["mean"] == pytest.approx(data[...].mean(dtype=float))
        assert data.attrs["mean"] == pytest.approx(0.5 / 0.5, rel=0.05)  # per unit of the header's pitch
        assert np.isnan(residual[:, -1]).all()
        assert (np.nanmin(residual, axis=1) <= 0.05 * residual[:, 0]).all()
        job = result.attrs["job"]
    assert yaml.safe_load(job)["pipeline"][0]["sirt"]["relaxation"] == 1
    assert yaml.safe_load(job)["geometry"]["volume_size"] == [26, 26]
    work.job_file.write_text(job)
    work.run(into="again")
    assert work.results("again") == work.results()


def test_dead_pixels_give_a_finite_result_and_are_counted_once(both):
    counts = 200 + 700 * random_array(12, 4, 9)
    flat = np.full((12, 4), 1000, np.float32)
    flat[3, 1] = 100
    counts[5, 2, :3] = 50
    counts[7, 3, 0] = np.nan
    both.save("scan.nii", counts)
    both.save("flat.nii", flat)
    both.save("dark.nii", np.full((12, 4), 100, np.float32))
    both.job(
        "scan.nii",
        [{"normalize": {"flats": "flat.nii", "darks": "dark.nii"}}, "minus_log", "equalize", "sirt"],
        slab_slices=1,
    )
    log = both.run()
    assert np.isfinite(both.data("scan")).all()
    for warning in ["set to 1: 1\n", "raised to the floor: 3\n", "left out: 1\n", "no longer attenuation"]:
        assert log.count(warning) == 1


def test_divergence_is_reported(both):
    both.save("scan.nii", sinograms()[1])
    both.job("scan.nii", [{"sirt": {"iterations": 30, "relaxation": 2.5}}])
    assert "diverged" in both.run()
    assert "diverged" in tomobatch("info", both.out / "scan.h5")
    for iterations in [1, 20, 21]:
        assert "diverged" in both.run(
            "--set", f"sirt={{iterations: {iterations}, relaxation: 3, min: 0}}", "--overwrite"
        )
    if both.device == "cpu":  # the tensor cores' operands saturate instead
        assert "overflowed" in both.run("--set", "sirt={iterations: 99, relaxation: 10}", "--overwrite", status=1)


def test_equalization_before_and_after_sirt_spans_the_ranks(both):
    matrix, measured = sinograms()
    both.save("scan.nii", measured)
    both.job("scan.nii", ["equalize", {"sirt": {"iterations": 5}}], slab_slices=1)
    both.run(into="before", ranks=3)
    both.job("scan.nii", ["equalize", {"sirt": {"iterations": 5}}, {"equalize": {"bins": 64}}], slab_slices=1)
    both.run(ranks=3)
    before = both.data("scan", "before")
    assert relative_error(before, sirt(matrix, equalize_hist(measured.astype(float)), 5)[0]) < 1e-3
    np.testing.assert_allclose(both.data("scan"), equalize_hist(before.astype(float), 64), atol=1e-5)


@pytest.mark.parametrize("slab_slices", [2, 1000])
def test_equalization_takes_each_volume_or_slice_with_a_mask(both, slab_slices):
    series = (1000 * random_array(19, 17, 7, 3) ** 3 * [1, 2, 5]).astype(np.int16)
    mask = random_array(19, 17, 7, seed=1) > 0.4
    both.save("series.nii.gz", series)
    both.save("mask.nii.gz", mask.astype(np.uint8))
    for scope in ["volume", "slice"]:
        both.job("series.nii.gz", [{"equalize": {"scope": scope, "mask": "mask.nii.gz"}}], slab_slices=slab_slices)
        both.run(into=scope)
    for t in range(3):
        volume = series[..., t].astype(float)
        np.testing.assert_allclose(both.data("series", "volume")[..., t], equalize_hist(volume, mask=mask), atol=1e-5)
        np.testing.assert_allclose(
            both.data("series", "slice")[..., 4, t], equalize_hist(volume[..., 4], mask=mask[..., 4]), atol=1e-5
        )


def test_only_a_job_of_one_row_takes_the_one_slice_kernel(both):
    matrix, measured = sinograms()
    both.save("scan.nii", measured)
    expected = sirt(matrix, measured, 6)[0][..., 3:4]
    for files, folder in [("scan.nii", "named"), ("sc*.nii", "matched")]:
        both.job(files, [{"crop": {"y": [3, 4]}}, {"sirt": {"iterations": 6}}])
        is_lone = "one-slice kernel" in both.run(into=folder)
        assert is_lone == (both.device == "gpu" and folder == "named")
        assert relative_error(both.data("scan", folder), expected) < (1e-5 if is_lone else 1e-3)


def test_each_volume_of_a_series_is_reconstructed_alike(both):
    matrix, measured = sinograms()
    both.save("series.nii", np.stack([measured, 2 * measured, -measured], axis=3))
    both.job("series.nii", [{"sirt": {"iterations": 4}}], slab_slices=10)
    both.run()
    volume, norms = sirt(matrix, measured, 4)
    assert relative_error(both.data("series"), volume[..., None] * [1, 2, -1]) < 1e-3
    np.testing.assert_allclose(both.data("series", dataset="residual").T[1], 2 * norms, rtol=1e-3)
