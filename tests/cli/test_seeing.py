"""Previews, the report and exports."""

import base64
import io

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from harness import colour_array, random_array, tomobatch
from PIL import Image
from report_files import Report

AFFINE = np.array([[0, -1.5, 0, 30], [1, 0, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])


def picture(path):
    """[x, y] or [x, y, channel]"""
    return np.asarray(Image.open(path)).swapaxes(0, 1)


def grey(values, low, high):
    return np.clip((values - low) / (high - low), 0, 1) * 255


def test_the_default_preview_has_the_middle_planes_at_their_true_aspect(both):
    volume = random_array(30, 20, 5)
    both.save("in/a/x.nii", volume, np.diag([1, 1, 4, 1]))
    both.job("in/*/x.nii", ["preview", {"fill": {"value": 0}}])
    both.run_whole_and_split(2, ranks=2)
    planes = [volume[:, :, 2], *(np.repeat(plane[:, ::-1], 4, axis=1) for plane in [volume[:, 10], volume[15]])]
    ends = min(plane.min() for plane in planes), max(plane.max() for plane in planes)
    expected = np.concatenate([part for plane in planes for part in [grey(plane, *ends), np.zeros((4, 20))]][:-1])
    for directory in ["out", "split"]:
        np.testing.assert_allclose(picture(both.folder / directory / "a/x_preview.png"), expected, atol=0.501)
    assert not (both.out / ".work").exists()


def test_a_series_and_a_montage_share_one_range(work):
    volume = random_array(6, 5, 4) * np.arange(1, 5, dtype="f4")
    work.save("x.nii", volume)
    pipeline = [{"preview": {"file": "z???.png"}}, {"preview": {"file": "all.png", "montage": 9, "range": [0.5, 2]}}]
    work.job("x.nii", pipeline, output={"compression": "gzip"})
    work.run()
    series = np.stack([picture(work.out / f"x_z{k:03}.png") for k in range(4)], -1)
    np.testing.assert_allclose(series, grey(volume, volume.min(), volume.max()), atol=0.501)
    np.testing.assert_allclose(picture(work.out / "x_all.png")[:6, 5:], grey(volume[..., 2], 0.5, 2), atol=0.501)
    work.save("x.nii", volume[..., :2])
    work.run("--overwrite")
    assert len(list(work.out.glob("x_z*"))) == 2


def test_colour_maps_and_ranges(work):
    work.save("x.nii", np.array([-1, 0, 2, 4, np.nan], "f4").reshape(5, 1, 1))
    choices = {"signed": {"range": "signed"}, "positive": {"range": "positive"}, "viridis": {"colormap": "viridis"}}
    work.job("x.nii", [{"preview": {"file": f"{name}.png", **options}} for name, options in choices.items()])
    work.run()
    signed, positive, viridis = (picture(work.out / f"x_{name}.png")[:, 0].astype(int) for name in choices)
    assert signed[1].tolist() == [221, 221, 221]
    assert 0 < signed[0, 2] - signed[0, 0] < signed[3, 0] - signed[3, 2]
    assert positive.tolist() == [0, 0, 128, 255, 0]
    assert (np.diff(viridis[:4] @ [0.21, 0.72, 0.07]) > 0).all()


def test_components_are_shown_together_alone_or_each(work):
    colours = np.rint(255 * random_array(6, 5, 1, 3))
    work.save("rgb.nii", colour_array(colours))
    work.save("complex.nii", (colours[..., 0] + 1j * colours[..., 1]).astype(np.complex64))
    work.save("time.nii", colours)
    shown = {"all": {}, "one": {"component": 1}, "each": {"component": "each"}}
    work.job("*.nii", [{"preview": {"file": f"{name}.png", "range": [0, 255], **keys}} for name, keys in shown.items()])
    work.run()
    np.testing.assert_array_equal(picture(work.out / "rgb_all.png"), colours[:, :, 0])
    magnitude = np.minimum(np.hypot(colours[..., 0, 0], colours[..., 0, 1]), 255)
    np.testing.assert_allclose(picture(work.out / "complex_all.png"), magnitude, atol=0.501)
    for name in ["rgb", "complex", "time"]:
        for file in ["one", "each_c1"]:
            np.testing.assert_array_equal(picture(work.out / f"{name}_{file}.png"), colours[:, :, 0, 1])


def test_the_report_shows_each_item_and_keeps_names_as_text(work):
    odd = "<img src=x onerror=alert(1)> & 'ä\""
    work.save(f"in/{odd}.nii", random_array(12, 5, 10) - 0.5)
    (work.folder / "in/<script>bad.nii").write_text("no image")
    work.save("truth.nii", random_array(12, 12, 5))
    pipeline = ["minus_log", {"sirt": {"iterations": 7}}, "equalize", {"compare": {"with": "truth.nii"}}, "preview"]
    work.job("in/*.nii", pipeline)
    work.run(status=1)
    first = (work.out / "report.html").read_bytes()
    report = Report(work.out / "report.html")
    facts = [
        odd,
        "<script>bad",
        "not a NIfTI file",
        "in 7 iterations",
        "histogram before",
        "histogram after",
        "psnr",
        "raised to the floor",
        "done in",
    ]
    assert [fact for fact in facts if fact not in report.text] == []
    assert [report.tags.count(tag) for tag in ["script", "img"]] == [1, 1]
    (source,) = (source for source in report.sources if not source.startswith("#"))
    embedded = picture(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,"))))
    np.testing.assert_array_equal(embedded, picture(work.out / f"{odd}_preview.png"))
    for path in [work.out / "report.html", *work.out.glob(".cards/*")]:
        path.unlink()
    work.run(status=1)
    assert (work.out / "report.html").read_bytes() == first


def test_someone_elses_report_is_left_alone(work):
    work.save("x.nii", random_array(4, 4, 4))
    work.job("x.nii")
    work.out.mkdir()
    (work.out / "report.html").write_text("my notes")
    assert "stays as it is" in work.run()
    assert (work.out / "report.html").read_text() == "my notes"


def test_nexus_defaults_lead_to_the_data(work):
    work.save("x.nii", random_array(4, 5, 6))
    work.job("x.nii", output={"merged": "all.h5"})
    work.run()
    with h5py.File(work.out / "x.h5") as result, h5py.File(work.out / "all.h5") as merged:
        for root in [result, merged["x"]]:
            entry = root[root.attrs["default"]]
            plot = entry[entry.attrs["default"]]
            assert (entry.attrs["NX_class"], plot.attrs["NX_class"]) == ("NXentry", "NXdata")
            assert plot[plot.attrs["signal"]] == root["data"]


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("kind", ["grey", "series", "rgb", "rgba", "complex", "long"])
def test_exports_read_back_the_same(work, kind, compression):
    values = random_array(7, 6, 5, 4)
    values[1, 2, 3] = np.nan if kind == "grey" else 0
    stored = {
        "grey": values[..., 0],
        "series": values.reshape(7, 6, 5, 2, 2),
        "rgb": colour_array(255 * np.nan_to_num(values[..., :3])),
        "rgba": colour_array(255 * np.nan_to_num(values)),
        "complex": values.view(np.complex64)[..., 0],
        "long": random_array(40000, 2, 2),
    }[kind]
    nibabel.Nifti2Image(stored, AFFINE).to_filename(work.folder / "x.nii")
    work.job("x.nii", output={"compression": compression})
    work.run()
    for name in ["y.nii", "y.nii.gz", "y.tif"]:
        tomobatch("export", work.out / "x.h5", work.folder / "new" / name)
    for name in ["y.nii", "y.nii.gz"]:
        image = nibabel.load(work.folder / "new" / name)
        np.testing.assert_array_equal(np.asarray(image.dataobj), stored)
        np.testing.assert_allclose([image.get_sform(), image.get_qform()], [AFFINE, AFFINE], atol=1e-5)
    pages = tifffile.imread(work.folder / "new/y.tif")
    assert pages.tobytes() == stored.T.tobytes()


def test_export_takes_saved_data_and_writes_pictures(work):
    volume = random_array(7, 6, 3)
    work.save("x.nii", volume)
    work.job("x.nii", [{"save": {"name": "before"}}, {"fill": {"value": 1}}])
    work.run()
    tomobatch("export", work.out / "x.h5", work.folder / "slice_??.png", "--dataset", "before")
    series = np.stack([picture(work.folder / f"slice_{k:02}.png") for k in range(3)], -1)
    np.testing.assert_allclose(series, grey(volume, volume.min(), volume.max()), atol=0.501)
    assert "Put ???" in tomobatch("export", work.out / "x.h5", work.folder / "one.png", status=2)
    assert "'before'" in tomobatch("export", work.out / "x.h5", work.folder / "y.nii", "--dataset", "befor", status=2)
    assert "x.tif" in tomobatch("export", work.out / "x.h5", work.folder / "y.jpg", status=2)
    assert "was made from" in tomobatch("export", work.out / "x.h5", work.folder / "x.nii", status=2)
    assert "is the file to export" in tomobatch("export", work.folder / "x.nii", work.folder / "x.nii", status=2)
