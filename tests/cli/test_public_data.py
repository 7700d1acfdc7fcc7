import json

import h5py
import nibabel
import numpy as np
import pytest
import yaml
from cone_reference import orbit
from harness import ROOT, relative_error
from scipy.ndimage import gaussian_filter
from skimage.exposure import equalize_adapthist, equalize_hist


def inscribed_circle(size):
    offsets = np.arange(size) - (size - 1) / 2
    return np.hypot(*np.meshgrid(offsets, offsets)) <= size / 2


@pytest.mark.parametrize(
    ("scan", "center", "reference", "rows"),
    [("tooth", 295.89, "astra_sirt50", slice(None)), ("diamond", 85.85, "astra_sirt50_rows60to67", slice(60, 68))],
)
def test_measured_scans_match_astra_alone_and_on_three_ranks(both, public_data, scan, center, reference, rows):
    folder = public_data / scan
    normalize = {"flats": str(folder / "flats.nii.gz"), "darks": str(folder / "darks.nii.gz")}
    geometry = {"angles": {"file": str(folder / "angles.txt")}, "center": center}
    both.job(
        str(folder / "projections.nii.gz"),
        [{"normalize": normalize}, "minus_log", {"sirt": {"iterations": 50, "min": 0}}],
        geometry,
    )
    both.run()
    both.run("--set", f"resources.slab_slices={1 if scan == 'tooth' else 64}", into="three", ranks=3)
    expected = nibabel.load(folder / f"{reference}.nii.gz").get_fdata()
    inside = inscribed_circle(expected.shape[0])
    error = relative_error(both.data("projections")[:, :, rows][inside], expected[inside])
    print(f"{scan} on the {both.device}: {error:.2e}")
    assert error < 1e-3
    assert both.results("three") == both.results()


@pytest.mark.parametrize("solver", ["fbp", {"sirt": {"iterations": 6, "subsets": 20}}], ids=["fbp", "sirt"])
def test_a_fan_beam_scan_matches_its_published_image(both, public_data, solver):
    geometry = {
        "beam": "fan",
        "angles": {"start": 0, "stop": 360, "include_stop": True},
        "pixel_size": 0.2,
        "source_to_axis": 410.66,
        "source_to_detector": 553.74,
        "volume_size": [512, 512],
        "voxel_size": 0.1483223,
    }
    both.job(str(public_data / "htc2022/projections.nii.gz"), [solver], geometry)
    both.run()
    images = both.data("projections"), nibabel.load(public_data / "htc2022/published_fbp.nii.gz").get_fdata()
    error = relative_error(*(gaussian_filter(image.squeeze(), 1.5)[inscribed_circle(512)] for image in images))
    print(f"htc2022 on the {both.device}: {error:.2e}")
    assert error < 0.05


@pytest.mark.slow
def test_the_cone_beam_recipe_fits_a_measured_scan_as_well_as_josephs_projector(both, public_data):
    recipe = yaml.safe_load((ROOT / "jobs/cone_beam.yaml").read_text())
    scan = str(public_data / "lab-cone/projections.nii.gz")
    both.job(scan, recipe["pipeline"], recipe["geometry"])
    assert "cone in layers" in both.run()
    center = both.attributes("projections", "/")["center"]
    assert center == pytest.approx(75.07, abs=0.3)
    np.savetxt(both.folder / "vectors.txt", orbit(np.arange(200) * 1.2, 497, 497, shift=(74.5 - center, 0)))
    grid = {"volume_size": list(both.data("projections").shape), "voxel_size": 1}
    both.job(scan, recipe["pipeline"], {"beam": "cone", "vectors": "vectors.txt", **grid})
    both.run(into="plain")
    residuals = [both.data("projections", directory, "residual")[-1, 0] for directory in ["out", "plain"]]
    difference = relative_error(*(gaussian_filter(both.data("projections", name), 1) for name in ["out", "plain"]))
    print(f"lab-cone on the {both.device}: centre {center}, residuals {residuals}, difference {difference:.1e}")
    assert residuals[0] < 1.05 * residuals[1]
    assert difference < 0.1


def test_equalization_matches_scikit_image(both, public_data):
    paths = [public_data / f"volumes/{name}.nii.gz" for name in ["example_ct", "example_mr_sm", "spm152"]]
    both.job([str(path) for path in paths], ["equalize"])
    both.run()
    both.run("--set", "resources.slab_slices=17", into="three", ranks=3)
    for path in paths:
        error = abs(both.data(path.name.removesuffix(".nii.gz")) - equalize_hist(nibabel.load(path).get_fdata())).max()
        print(f"{path.name} on the {both.device}: {error:.2e}")
        assert error < 1e-4
    assert both.results("three") == both.results()


@pytest.mark.parametrize("folder", ["nifti-forms", "volumes"])
def test_every_form_reads_as_in_nibabel(work, public_data, folder):
    for name in json.loads((public_data / folder / "expected.json").read_text()):
        work.job(str(public_data / folder / name))
        work.run(into=name)
        image = nibabel.load(public_data / folder / name)
        expected = np.asarray(image.dataobj)
        if expected.dtype.names:
            expected = np.stack([expected[channel] for channel in expected.dtype.names])
        elif np.iscomplexobj(expected):
            expected = np.stack([expected.real, expected.imag]).astype(np.float32)
        else:
            expected = image.get_fdata().astype(np.float32)
        with h5py.File(work.folder / name / f"{name.split('.')[0]}.h5") as result:
            np.testing.assert_array_equal(result["data"][...].T.reshape(expected.shape), expected)
            np.testing.assert_allclose(result["data"].attrs["affine"], image.affine, atol=1e-4)


def corrected_scan(work, folder, pipeline, center, files=None):
    normalize = {"flats": str(folder / "flats.nii.gz"), "darks": str(folder / "darks.nii.gz")}
    geometry = {"angles": {"file": str(folder / "angles.txt")}, "center": center}
    work.job(str(files or folder / "projections.nii.gz"), [{"normalize": normalize}, "minus_log", *pipeline], geometry)


@pytest.mark.parametrize("dead_columns", [[], [40, 71, 72, 73, 100]])
@pytest.mark.parametrize(("scan", "center"), [("tooth", 295.89), ("diamond", 85.85)])
def test_the_centre_of_a_measured_scan_is_found(both, public_data, scan, center, dead_columns):
    counts = np.asarray(nibabel.load(public_data / scan / "projections.nii.gz").dataobj).copy()
    counts[dead_columns] = 0
    corrected_scan(both, public_data / scan, ["fbp"], "auto", both.save("projections.nii", counts))
    both.run()
    found = both.attributes("projections", "/")["center"]
    print(f"{scan}: {found}")
    assert found == pytest.approx(center, abs=0.5)


@pytest.mark.parametrize(("scan", "center"), [("tooth", 295.89), ("diamond", 85.85)])
def test_fbp_of_a_measured_scan_matches_its_formula_in_double(both, public_data, scan, center):
    """Filtered lines cancel heavily, which is where halves could fail."""
    corrected_scan(both, public_data / scan, [{"save": {"name": "lines"}}, "fbp"], center)
    both.run()
    lines = both.data("projections", dataset="lines")
    row, columns = lines.shape[1] // 2, len(lines)
    angles = np.radians(np.loadtxt(public_data / scan / "angles.txt"))
    folded = np.sort(angles % np.pi)
    gaps = np.diff(folded, append=folded[0] + np.pi)
    shares = np.empty_like(angles)
    shares[np.argsort(angles % np.pi)] = (gaps + np.roll(gaps, 1)) / 2
    distances = np.arange(-2 * columns, 2 * columns + 1)
    ramp = np.sinc(distances) / 2 - np.sinc(distances / 2) ** 2 / 4
    x, y = np.meshgrid(*[np.arange(columns) - (columns - 1) / 2] * 2, indexing="ij")
    expected = 0
    for angle, share, line in zip(angles, shares, lines[:, row].T, strict=True):
        filtered = np.convolve(line, ramp)
        places = center + x * np.cos(angle) + y * np.sin(angle) + 2 * columns
        expected = expected + share * np.interp(places, np.arange(len(filtered)), filtered)
    inside = inscribed_circle(columns)
    error = relative_error(both.data("projections")[..., row][inside], expected[inside])
    print(f"fbp of {scan} on the {both.device}: {error:.1e}")
    assert error < 2e-3


def test_fdk_of_a_measured_scan_loses_little_in_halves(both, public_data):
    recipe = yaml.safe_load((ROOT / "jobs/cone_beam.yaml").read_text())
    geometry = {**recipe["geometry"], "center": 75.07}
    both.job(str(public_data / "lab-cone/projections.nii.gz"), [*recipe["pipeline"][:2], "fbp"], geometry)
    both.run()
    both.run("--set", "fbp.precision=float32", into="exact")
    error = relative_error(both.data("projections"), both.data("projections", "exact"))
    print(f"fbp of lab-cone on the {both.device}: {error:.1e}")
    assert error < 1e-3


def test_a_scanners_own_files_give_what_their_nifti_does(work, public_data):
    solve = [{"sirt": {"iterations": 3}}]
    corrected_scan(work, public_data / "tooth", solve, 295.89)
    work.run()
    work.job(str(public_data / "tooth/tooth.h5"), ["normalize", "minus_log", *solve], {"center": 295.89})
    work.run()
    assert relative_error(work.data("tooth"), work.data("projections")) < 1e-4  # angles.txt has six decimals

    folder = public_data / "diamond"
    corrected_scan(work, folder, solve, 85.85)
    work.run(into="nifti")
    frames = [f"normalize.{kind}s={folder}/tiff/{kind}_*.tiff" for kind in ["flat", "dark"]]
    overrides = ["input.files=", f"input.series={folder}/tiff/raw_?????.tiff", *frames]
    work.run(*(word for override in overrides for word in ["--set", override]), into="tiff")
    np.testing.assert_array_equal(work.data("raw", "tiff"), work.data("projections", "nifti"))


def test_adaptive_equalization_matches_scikit_image(both, public_data):
    paths = [public_data / f"volumes/{name}.nii.gz" for name in ["example_ct", "example_mr_sm"]]
    both.job([str(path) for path in paths], [{"equalize": {"method": "adaptive"}}])
    both.run_whole_and_split(7, ranks=3)
    for path in paths:
        volume = nibabel.load(path).get_fdata()
        expected = equalize_adapthist((volume - volume.min()) / np.ptp(volume))
        error = abs(both.data(path.name.removesuffix(".nii.gz")) - expected).mean()
        print(f"{path.name} on the {both.device}: {error:.2e}")
        assert error < 1e-3
