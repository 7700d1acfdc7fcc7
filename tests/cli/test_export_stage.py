"""The export stage and output.data, against nibabel and tifffile."""

import gzip
import shutil
import signal

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from harness import BUILD, PROGRAM, colour_array, finish, random_array, tomobatch
from mpi_library import launcher

AFFINE = np.array([[0, -1.5, 0, 30], [2, 0, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])
VOLUME = 7 * random_array(9, 6, 8) - 2
NO_DATA = {"data": False}


def export(file, **settings):
    return {"export": {"file": file, **settings}}


def every_format(**settings):
    return [export("{item}" + ending, **settings) for ending in [".nii", ".nii.gz", ".tif", "/s_??.tif"]]


def read_every_format(stem):
    """The stored values, each in the order of a result."""
    niftis = [nibabel.load(f"{stem}{ending}").dataobj.get_unscaled().T for ending in [".nii", ".nii.gz"]]
    slices = np.stack([tifffile.imread(path) for path in sorted(stem.glob("s_*.tif"))])
    return [*niftis, tifffile.imread(f"{stem}.tif").reshape(niftis[0].shape), slices.reshape(niftis[0].shape)]


def exports_in(folder):
    found = [path for ending in ["*.nii", "*.gz", "*.tif"] for path in folder.rglob(ending)]
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def levels(values, dtype, low, high):
    info = np.iinfo(dtype)
    share = np.nan_to_num((values.astype(float) - low) / (float(high) - low), nan=0).clip(0, 1)
    return (np.rint(share * (info.max - info.min)) + info.min).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "ends"), [("float32", "auto"), ("uint16", "auto"), ("int16", [-1, 4.5]), ("uint8", [0, 3])]
)
def test_every_format_and_type_in_any_slabs(both, dtype, ends):
    volume = VOLUME.copy()
    volume[0, :3, 2] = [np.nan, np.inf, -np.inf]
    both.save("x.nii", volume, AFFINE)
    both.job("x.nii", [{"multiply": {"by": 2}}, *every_format(dtype=dtype, range=ends), {"multiply": {"by": 3}}])
    both.run_whole_and_split(ranks=3 if dtype == "uint16" else None)
    assert exports_in(both.folder / "split") == exports_in(both.out)
    values = 2 * volume
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if ends == "auto" else ends
    for stored in read_every_format(both.out / "x"):
        assert stored.dtype == dtype
        np.testing.assert_array_equal(stored.T, values if dtype == "float32" else levels(values, dtype, low, high))
    np.testing.assert_array_equal(both.data("x"), 3 * values)
    image = nibabel.load(both.out / "x.nii.gz")
    np.testing.assert_array_equal(image.affine, AFFINE)
    if dtype != "float32":
        step = (high - low) / (255 if dtype == "uint8" else 65535)
        np.testing.assert_allclose(image.get_fdata()[1:], values[1:].clip(low, high), atol=0.52 * step)
        assert list(both.attributes("x", "/")["export_range"]) == [low, high]

    both.save("values.nii", values, AFFINE)
    given = [] if ends == "auto" else ["--range", "{},{}".format(*ends)]
    for name in ["y.nii", "y.nii.gz", "y.tif", "y/s_?.tif"]:
        tomobatch("export", both.folder / "values.nii", both.folder / name, "--dtype", dtype, *given)
    np.testing.assert_array_equal(read_every_format(both.folder / "y"), read_every_format(both.out / "x"))


@pytest.mark.parametrize("dtype", ["float32", "uint16"])
@pytest.mark.parametrize("kind", ["series", "projections"])
def test_a_series_has_one_range_and_projections_a_plane_for_each_view(both, kind, dtype):
    values = random_array(7, 5, 4, 3) * np.float32([1, 5, 2]) if kind == "series" else VOLUME
    both.save("x.nii", values)
    axes = ["column", "row", "angle"] if kind == "projections" else None
    both.job("x.nii", every_format(dtype=dtype), axes=axes)
    both.run_whole_and_split(2)
    assert exports_in(both.folder / "split") == exports_in(both.out)
    expected = values if dtype == "float32" else levels(values, dtype, float(values.min()), values.max())
    for stored in read_every_format(both.out / "x"):
        np.testing.assert_array_equal(stored.T, expected)


def test_colour_stays_colour_and_a_constant_comes_back(work):
    channels = (255 * random_array(5, 4, 3, 3)).astype(np.uint8)
    work.save("rgb.nii", colour_array(channels))
    work.save("flat.nii", np.full((4, 3, 2), 7.5, np.float32))
    work.job("rgb.nii", [export("c_?.tif")], output=NO_DATA)
    work.run()
    np.testing.assert_array_equal(tifffile.imread(work.out / "c_2.tif"), channels[:, :, 2].transpose(1, 0, 2))
    assert "but the data is rgb" in work.run("--set", "export.dtype=uint16", status=2)
    work.job("flat.nii", [export("f.nii", dtype="int16"), export("f.tif", dtype="uint8")])
    work.run()
    np.testing.assert_allclose(nibabel.load(work.out / "f.nii").get_fdata(), 7.5, rtol=1e-6)
    assert tomobatch("info", work.out / "f.tif", "--at", "1,1,1").strip() == "7.5"


def test_a_solver_exports_what_it_would_store(both):
    tomobatch("phantom", both.folder / "scan.nii", "--size", "24,24,7", "--angles", 20)
    pipeline = ["fbp", export("s_?.tif", dtype="uint16"), export("x.nii")]
    both.job("scan.nii", pipeline, geometry={"angles": {"start": 0, "stop": 180}})
    both.run()
    both.run("--set", "resources.slab_slices=3", into="split")
    assert exports_in(both.folder / "split") == exports_in(both.out)
    both.run("--set", "resources.slab_slices=3", "--set", "output.data=false", into="bare")
    np.testing.assert_array_equal(*(tifffile.imread(both.folder / name / "s_4.tif") for name in ["bare", "out"]))
    volume = both.data("scan")
    np.testing.assert_array_equal(nibabel.load(both.out / "x.nii").get_fdata(), volume)
    expected = levels(volume, "uint16", float(volume.min()), volume.max())
    np.testing.assert_array_equal(tifffile.imread(both.out / "s_4.tif").T, expected[:, :, 4])


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_split_solve_exports_and_takes_an_items_own_mask(both, ranks):
    both.save("scan.nii", random_array(48, 44, 60))
    mask = (random_array(48, 48, 44) > 0.1).astype("u1")
    both.save("scan_mask.nii.gz", mask)
    geometry = {"beam": "cone", "angles": {"stop": 360}, "source_to_axis": 90, "source_to_detector": 180}
    solver = {"sirt": {"iterations": 2, "volume_mask": "{name}_mask.nii.gz"}}
    both.job("scan.nii", [solver, *every_format()], geometry)
    cap = ["--set", f"resources.{'gpu' if both.device == 'gpu' else 'host'}_memory=1500KiB", "--device", both.device]
    assert "  split " in tomobatch("check", both.job_file, "--ranks", ranks or 1, *cap)
    both.run(*cap[:2], ranks=ranks)
    volume = both.data("scan")
    assert (volume[mask == 0] == 0).all()
    assert (volume[mask == 1] != 0).mean() > 0.7
    for stored in read_every_format(both.out / "scan"):
        np.testing.assert_array_equal(stored.T, volume)


def test_ranks_export_together_on_nfs(work):
    work.save("x.nii", random_array(20, 11, 13))
    views = [export("views/v_??.tif"), export("views.nii")]
    work.job("x.nii", [*views, "fbp", *every_format(dtype="uint16")], output=NO_DATA, slab_slices=2)
    work.run(into="clean")
    client = ["env", f"LD_PRELOAD={BUILD / 'tests/libnfs_client.so'}", f"NFS_FOLDER={work.folder}"]
    finish([*launcher(3), *client, PROGRAM, "run", work.job_file, "--device", "cpu"])
    assert exports_in(work.out) == exports_in(work.folder / "clean")


def test_a_full_disk_ends_the_run_and_names_no_export(work):
    work.save("x.nii", random_array(200, 200, 12))
    work.job("x.nii", [export("s_??.tif"), export("x.nii.gz")], output=NO_DATA, slab_slices=4, threads=3)
    for room in [1_000_000, 4_500_000]:  # among the slices, and while it compresses
        shutil.rmtree(work.out, ignore_errors=True)
        assert work.run(faults={"disk_bytes": room}, status=1).count("No space left") == 1
        assert exports_in(work.out) == {}
    work.run()
    assert len(exports_in(work.out)) == 13


def test_gzip_does_not_depend_on_threads_or_memory(work):
    values = np.rint(20 * random_array(130, 110, 50))
    work.save("x.nii", values)
    work.job("x.nii", [export("x.nii.gz")], output={"compression": "gzip"}, threads=4)
    work.run()
    work.run("--set", "resources.threads=1", "--set", "resources.host_memory=2MiB", into="one")
    assert exports_in(work.folder / "one") == exports_in(work.out)
    assert gzip.decompress((work.out / "x.nii.gz").read_bytes()).endswith(values.tobytes("F"))
    chunks = []
    for directory in ["out", "one"]:
        np.testing.assert_array_equal(work.data("x", directory), values)
        with h5py.File(work.folder / directory / "x.h5") as result:
            chunks.append([result["data"].id.read_direct_chunk((k, 0, 0)) for k in range(50)])
    assert chunks[0] == chunks[1]


@pytest.mark.parametrize(("name", "dtype"), [("s_?.tif", "float32"), ("x.nii.gz", "uint16")])
def test_without_data_a_result_keeps_its_records_and_pictures(work, name, dtype):
    work.save("x.nii", VOLUME, AFFINE)
    work.save("truth.nii", VOLUME + 1, AFFINE)
    pipeline = [{"compare": {"with": "truth.nii"}}, "preview", export(name, dtype=dtype)]
    work.job("x.nii", pipeline, output={"merged": "all.h5"}, slab_slices=3)
    work.run(into="kept")
    work.run("--set", "output.data=false")
    with h5py.File(work.out / "x.h5") as result:
        assert list(result) == []
        for key in ["rmse", "psnr", "ssim", "min", "max", "mean", "affine"]:
            np.testing.assert_array_equal(result.attrs[key], work.attributes("x", directory="kept")[key])
    assert (work.out / "x_preview.png").read_bytes() == (work.folder / "kept/x_preview.png").read_bytes()
    assert "in its exports alone" in tomobatch("info", work.out / "x.h5")
    assert "output.data: false" in tomobatch("export", work.out / "x.h5", work.folder / "y.nii", status=2)

    work.job("x.nii", [export(name, dtype=dtype)], output=NO_DATA)
    work.run("--overwrite")
    card = next((work.out / ".cards").iterdir())
    drawn = card.read_bytes()
    assert b"middle planes" in drawn
    card.unlink()
    work.run()
    assert card.read_bytes() == drawn


def test_slices_are_written_once_and_no_copy_is_made(work):
    work.save("x.nii", random_array(100, 100, 20))
    work.job("x.nii", [export("s_??.tif"), "preview"], output=NO_DATA, slab_slices=6)
    work.run(ranks=2, faults=work.tracing(write_delay=20))
    written = [(rank, size) for rank, call, size, path in work.trace() if call == "write" and ".png" not in path]
    assert {rank for rank, size in written if size == 40_000} == {0, 1}
    assert 800_000 < sum(size for _, size in written) < 1_000_000


def test_templates_name_the_files(work):
    for path in ["sub-01/a/ct_7.nii.gz", "sub-02/b/c/ct_8.nii.gz"]:
        work.save("raw/" + path, VOLUME)
    pipeline = [export("{item}.nii"), export("${PLACE}/{1}_{3}/{2}/{name}.tif")]
    work.job("raw/sub-??/**/ct_*.nii.gz", pipeline)
    assert "flat/01_7/a/ct_7.tif" in tomobatch("check", work.job_file, env={"PLACE": "flat"})
    work.run(env={"PLACE": "flat"})
    names = ["flat/01_7/a/ct_7.tif", "flat/02_8/b/c/ct_8.tif", "sub-01/a/ct_7.nii", "sub-02/b/c/ct_8.nii"]
    assert sorted(exports_in(work.out)) == names


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ([export("same.nii")], "would collide"),
        ([export("{item}?.tif")], "would collide"),  # slice 10 of a, and slice 0 of a1
        ([export("{item}.nii"), export("{item}.nii/x.tif")], "would collide"),
        ([export("{item}.h5/x.nii")], "name of another output"),
        ([export("../{item}.nii")], "outside the output directory"),
        ([export("{dir}/{name}_new.nii")], "outside the output directory"),
        ([export(".work/{item}.nii")], "the run's own"),
        ([export("{items}.nii")], "Did you mean 'item'"),
        ([export("{2}.nii")], "has 1 wildcard"),
        ([export("{item}.png")], "ends in .nii"),
        ([export("{item}_?.nii")], "numbers the slices of a .tif"),
        ([export("{item}.nii", range=[0, 1])], "float32 keeps the values"),
        ([export("{item}.nii", dtype="uint8", range=[1, 1])], "low below high"),
        ([], "nothing would be kept"),
    ],
)
def test_bad_exports_are_refused(work, pipeline, cause):
    for name in ["a.nii", "a1.nii"]:
        work.save(name, random_array(3, 2, 11))
    work.job("*.nii", pipeline, output=NO_DATA)
    assert cause in work.run(status=2)
    assert not work.out.exists()


def test_no_other_file_is_replaced(work):
    source = work.save("x.nii", VOLUME)
    before = source.read_bytes()
    work.job("*.nii", [export("{dir}/{name}.nii")], output={"directory": "."})
    assert "would replace a file that the job reads" in work.run("--overwrite", status=2)
    work.job("*.nii", [export("{dir}/{name}_new.nii")], output={"directory": "."})
    work.run()
    assert "0 items to do" in work.run()  # its own export is no input
    assert source.read_bytes() == before

    edited = work.folder / "x_new.nii"
    image = nibabel.load(edited)
    nibabel.Nifti1Image(image.get_fdata(dtype="f4") + 1, image.affine, image.header).to_filename(edited)
    mine = edited.read_bytes()
    work.job("x.nii", [export("x_new.nii")], output={"directory": "."})
    assert "did not write" in work.run("--overwrite", status=2)
    assert edited.read_bytes() == mine

    work.out.mkdir()
    (work.out / "link").symlink_to(work.folder)
    work.job("x.nii", [export("link/y.nii")])
    assert "outside the output directory" in work.run(status=2)


def test_exports_stay_current(work):
    for name in "ab":
        work.save(f"{name}.nii", VOLUME)
    work.job("?.nii", [{"crop": {"z": [0, 8]}}, *every_format()], output=NO_DATA)
    work.run()
    whole = exports_in(work.out)
    other = (work.out / "b.nii").stat().st_mtime_ns
    for name, keeps in [("a/s_03.tif", None), ("a.nii.gz", 900), ("a.nii", 900)]:
        (work.out / name).write_bytes(whole[name][:keeps]) if keeps else (work.out / name).unlink()
        assert "1 item to do" in work.run()
        assert exports_in(work.out) == whole
    assert (work.out / "b.nii").stat().st_mtime_ns == other

    (work.out / "a/s_08.tif").write_text("mine")
    assert "crop.z was" in work.run("--set", "crop.z=[3,8]", status=2)
    work.run("--set", "crop.z=[3,8]", "--overwrite")
    (work.out / "a/s_08.tif").unlink()
    for stored in read_every_format(work.out / "a"):
        np.testing.assert_array_equal(stored.T, VOLUME[:, :, 3:])


@pytest.mark.parametrize("resources", [{}, {"slab_slices": 3}], ids=["whole", "slabs"])
def test_after_a_kill_each_file_is_whole_or_absent(work, resources):
    work.save("x.nii", VOLUME)
    work.job("x.nii", every_format(dtype="uint16"), output=NO_DATA, threads=1, **resources)
    work.run(faults=work.tracing())
    changes = [path for _, call, _, path in work.trace() if call != "read"]
    whole = exports_in(work.out)
    named = changes.index(str(work.out / "x/s_04.tif")) + 1
    for moment in [*range(20, len(changes), len(changes) // 6), named]:
        shutil.rmtree(work.out)
        work.run(faults={"signal_at": moment}, status=None)
        assert exports_in(work.out).items() <= whole.items()
        assert not (work.out / "x.h5").exists() or exports_in(work.out) == whole
        work.run(faults=work.tracing())
        assert exports_in(work.out) == whole
        assert not (work.out / ".work").exists()
        rewritten = [path for _, call, _, path in work.trace() if call == "write" and "export-3" in path]
    assert not (resources and rewritten)


def test_lost_staged_slices_are_made_again(work):
    work.save("x.nii", VOLUME)
    work.job("x.nii", [export("s_?.tif")], output=NO_DATA, slab_slices=1, threads=1)
    work.run(faults={"signal_at": 45, "signal": int(signal.SIGUSR1), "write_delay": 5}, status=75)
    assert "1 begun" in tomobatch("check", work.job_file)
    next(work.out.glob(".work/*/export-0/0")).unlink()
    work.run()
    np.testing.assert_array_equal([tifffile.imread(work.out / f"s_{k}.tif") for k in range(8)], VOLUME.T)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["y.nii", "--range", "0,1"], "float32 keeps"),
        (["y.nii", "--dtype", "uint8", "--range", "0,5,1"], "expected LOW,HIGH"),
        (["y.nii", "--dtype", "int32"], "int32"),
        (["y?.png", "--dtype", "uint16"], "8 bits"),
    ],
)
def test_the_command_refuses_what_it_cannot_store(work, arguments, cause):
    assert cause in tomobatch("export", work.save("x.nii", VOLUME), *arguments, status=2, cwd=work.folder)


def test_an_export_of_other_settings_is_made_again_and_another_results_is_kept(work):
    work.save("x.nii", VOLUME)
    work.job("x.nii", [{"multiply": {"by": 1}}, export("${PART}/x.nii")], output=NO_DATA)
    for part, by in [("one", 1), ("other", 2), ("one", 2)]:
        work.run("--overwrite", "--set", f"multiply.by={by}", env={"PART": part})
        np.testing.assert_array_equal(nibabel.load(work.out / part / "x.nii").dataobj, by * VOLUME)
    same_file = [
        ["--set", "sweep.multiply.by=[3]"],
        ["--set", "output.directory=out/one", "--set", "export.file=x.nii"],
    ]
    for arguments in same_file:
        assert "for another result" in work.run("--overwrite", *arguments, env={"PART": "one"}, status=2)
    np.testing.assert_array_equal(nibabel.load(work.out / "one/x.nii").dataobj, 2 * VOLUME)


def test_the_exports_of_a_job_in_another_directory_are_inputs_like_any(work):
    work.save("d/a.nii", VOLUME)
    work.job("d/a.nii", [export("{item}_z.nii")])
    work.run(into="d")
    work.job("d/*.nii", [export("again/{item}.nii")])
    work.run(into=".")
    assert sorted(path.name for path in (work.folder / "again").iterdir()) == ["a.nii", "a_z.nii"]
