"""Templates, input.table and sweep. A study's reference is the plain job that it stands for, run on its own."""

import csv
import os
import shutil

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import yaml
from harness import ROOT, random_array, tomobatch
from reference import project, system_matrix

SAMPLES = ["s1", "s2", "s3"]


def extend_job(work, table=None, sweep=None):
    job = yaml.safe_load(work.job_file.read_text())
    if table is not None:
        path = work.folder / "tables/scans.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(table.encode())
        job["input"]["table"] = "tables/scans.csv"
    work.job_file.write_text(yaml.safe_dump({**job, **({"sweep": sweep} if sweep else {})}, sort_keys=False))


def save_samples(work):
    for seed, sample in enumerate(SAMPLES):
        work.save(f"raw/{sample}/x.nii", random_array(6, 5, 7, seed=seed))
        work.save(f"raw/{sample}/x_by.nii.gz", random_array(6, 5, 7, seed=10 + seed))


def loaded(path):
    return nibabel.load(path).get_fdata(dtype="f4")


def rows_of(directory):
    with open(directory / "results.csv", newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "template",
    ["{dir}/{name}_by.nii.gz", "raw/{item}_by.nii.gz", "${RAW}/{1}/x_by.nii.gz", "raw/{Own Folder}/x_by.nii.gz"],
)
def test_each_item_gets_its_own_file(both, template):
    save_samples(both)
    both.job("raw/*/x.nii", [{"multiply": {"by": template}}])
    extend_job(both, "item,own folder,name\n" + "".join(f"{sample}/x,{sample},other\n" for sample in SAMPLES))
    both.run(env={"RAW": "raw"})
    both.run(
        "--set", "resources.slab_slices=3", env={"RAW": "raw"}, into="split", ranks=2 if "dir" in template else None
    )
    assert both.results("split") == both.results()
    for sample in SAMPLES:
        folder = both.folder / "raw" / sample
        np.testing.assert_array_equal(
            both.data(f"{sample}/x"), loaded(folder / "x.nii") * loaded(folder / "x_by.nii.gz")
        )


def test_a_name_is_not_expanded_twice_and_a_file_with_braces_is_itself(work):
    folder = "raw/$HOME [{name}]"
    work.save(f"{folder}/x.nii", np.full((3, 3, 2), 2, np.float32))
    work.save(f"{folder}/by.nii", np.full((3, 3, 2), 3, np.float32))
    work.save("{item}.nii", np.full((3, 3, 2), 5, np.float32))
    work.job("raw/*/x.nii", [{"multiply": {"by": "{item}.nii"}}, {"multiply": {"by": 1}}])
    work.run("--set", "pipeline.1.by={dir}/by.nii")
    np.testing.assert_array_equal(work.data("$HOME [{name}]/x"), 30)


def test_a_wildcard_may_match_no_folder_and_a_reference_may_be_an_items_own(work):
    for seed, folder in enumerate(["", "deep/er/"]):
        work.save(f"raw/{folder}x.nii", random_array(9, 8, 7))
        work.save(f"{folder}like.nii.gz", 100 * seed + random_array(9, 8, 7, seed=1))
    work.job("raw/**/x.nii", [{"equalize": {"method": "match", "reference": "{1}/like.nii.gz"}}])
    work.run()
    assert [work.data(name).mean() for name in ["x", "deep/er/x"]] == pytest.approx([0.5, 100.5], abs=0.05)
    packed = (work.folder / "like.nii.gz").read_bytes()
    (work.folder / "like.nii.gz").write_bytes(packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:])
    assert "checksum" in work.run(into="damaged", status=1)


def test_a_sweep_beside_its_inputs_does_not_read_its_results(work):
    with h5py.File(work.folder / "x.h5", "w") as file:
        file["data"] = random_array(3, 3, 3)
    work.job("**/*.h5", ["multiply", {"export": {"file": "{item}.nii"}}], output={"directory": "."})
    extend_job(work, sweep={"multiply.by": [2, 3]})
    work.run()
    assert "2 of 2 items done (2 skipped" in work.run()


def test_a_missing_or_damaged_file_fails_its_item_alone(work):
    save_samples(work)
    work.save("raw/s4/x.nii", random_array(6, 5, 7))
    for sample in SAMPLES:
        work.save(f"masks/{sample}.nii", np.ones((6, 5, 7), np.uint8))
    damaged = work.folder / "raw/s2/x_by.nii.gz"
    packed = damaged.read_bytes()
    damaged.write_bytes(packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:])
    pipeline = [{"multiply": {"by": "{dir}/x_by.nii.gz"}}, {"fill": {"value": 1, "mask": "masks/{1}.nii"}}]
    work.job("raw/*/x.nii", pipeline)
    plan = tomobatch("check", work.job_file, status=1)
    assert f"multiply.by: {work.folder}/raw/s1/x_by.nii.gz" in plan
    assert all(name in plan.split("will fail:")[1] for name in ["raw/s4/x_by.nii.gz", "masks/s4.nii"])
    assert "checksum" in work.run(status=1)
    assert work.statuses() == {"s1/x": "done", "s2/x": "failed", "s3/x": "done", "s4/x": "failed"}
    assert "there is no file" in work.run("--set", "fill.mask=masks/all.nii", status=2)

    work.save("masks/s3.nii", np.zeros((6, 5, 7), np.uint8))
    refusal = work.run(status=2)
    assert "s3/x.h5: fill.mask was" in refusal
    assert "s1/x.h5" not in refusal


def test_each_scan_gets_its_own_angles(work):
    for name, degrees in [("a", [0, 40, 100]), ("b", [10, 70, 130]), ("c", ["x", "y"]), ("d", None)]:
        work.save(f"{name}.nii", random_array(8, 2, 3))
        if degrees:
            (work.folder / f"{name}.txt").write_text("\n".join(map(str, degrees)))
    work.job("*.nii", ["fbp"], {"angles": {"file": "{name}.txt"}})
    work.run(status=1)
    assert work.statuses() == {"a": "done", "b": "done", "c": "failed", "d": "failed"}
    work.job("[ab].nii", ["fbp"], {"angles": [10, 70, 130]})
    work.run(into="plain")
    assert work.results("plain")["b.h5"] == work.results()["b.h5"] != work.results()["a.h5"]


def test_a_table_sets_keys_for_each_item(work):
    save_samples(work)
    work.job("raw/*/x.nii", [{"multiply": {"by": 7}}, {"crop": {"x": [0, 6]}}])
    table = "\ufeffItem;Multiply.By;crop.x;note\r\ns1/x;2,5;[1, 4];=a\r\n;;;\r\ns2/x;../raw/s2/x_by.nii.gz;;b\r\n"
    extend_job(work, table)
    assert "no row for the item s3/x" in work.run("--set", "multiply.by=3")
    x = [loaded(work.folder / f"raw/{sample}/x.nii") for sample in SAMPLES]
    np.testing.assert_array_equal(work.data("s1/x"), 2.5 * x[0][1:4])
    np.testing.assert_array_equal(work.data("s2/x"), x[1] * loaded(work.folder / "raw/s2/x_by.nii.gz"))
    np.testing.assert_array_equal(work.data("s3/x"), 3 * x[2])
    assert yaml.safe_load(work.attributes("s1/x", "/")["job"])["pipeline"][0] == {"multiply": {"by": 2.5}}
    assert [row["note"] for row in rows_of(work.out)] == ["'=a", "b", ""]

    extend_job(work, table.replace("2,5", "4").replace(";b", ";c"))
    assert "multiply.by was 2.5 and is now 4" in work.run("--set", "multiply.by=3", status=2)
    assert "1 item to do" in work.run("--set", "multiply.by=3", "--overwrite")
    extend_job(work, "item,multiply.by\ns1/x,9\ns2/x,gone.nii\ns3/x,\n")
    assert "tables/gone.nii" in work.run(into="gone", status=1)
    assert len(work.results("gone")) == 2
    extend_job(work, sweep={"multiply.by": [2]})
    work.run(into="swept")
    np.testing.assert_array_equal(work.data("s1/x/multiply.by=2", "swept"), 2 * x[0])


@pytest.mark.parametrize(
    ("table", "sweep", "causes"),
    [
        ("item,a\ns1,1\nzebra-finch,2\n", None, ["row 2", "Did you mean 's1/x'", "row 3", "such as 's1/x'"]),
        ("item,equalize.bins\ns1/x,many\ns3/x,1\n", None, ["row 2: equalize.bins", "row 3: equalize.bins"]),
        ("item,equalize.bin\ns1/x,8\n", None, ["Did you mean 'bins'"]),
        ("item,sirt.min\ns1/x,0\n", None, ["no stage 'sirt'"]),
        ("item,output.directory\ns1/x,a\n", None, ["can differ between results"]),
        ("item,equalize.mask\ns1/x,{maks}.nii\n", None, ["{maks} is no template"]),
        ("item,equalize.bins\ns1/x,8\n", None, ["s1/x and s2/x differ"]),
        (None, {"equalize.bins": [8, 8]}, ["lists 8 twice"]),
        (None, {"equalize.bins": []}, ["expected a list"]),
        (None, {"equalize.bins": "8, 16"}, ["expected a list"]),
        (None, {"equalize.bins": [8, 0, "x"]}, ["found '0'", "found 'x'"]),
        (None, {"equalize.mask": ["gone.nii"]}, ["there is no file"]),
        (None, {"resources.threads": [1, 2]}, ["can differ between results"]),
        (None, {"equalize.bins": list(range(2, 602)), "geometry.center": list(range(600))}, ["more than a million"]),
    ],
)
def test_a_bad_study_is_refused(work, table, sweep, causes):
    save_samples(work)
    work.job("raw/*/x.nii", [{"equalize": {"scope": "batch"}}])
    extend_job(work, table, sweep)
    refusal = work.run(status=2)
    assert all(cause in refusal for cause in causes), refusal
    assert not work.out.exists()


def test_a_template_without_quotes_gets_a_hint(work):
    work.job_file.write_text("input: {files: x.nii}\npipeline:\n  - multiply:\n      by: {dir}/by.nii\n")
    assert "need quotes" in work.run(status=2)


def test_no_output_replaces_an_items_own_file(work):
    work.save("x.nii", random_array(4, 4, 4))
    work.save("out/x.nii", random_array(4, 4, 4))
    work.job("x.nii", [{"multiply": {"by": "out/{name}.nii"}}, {"export": {"file": "{name}.nii"}}])
    assert "would replace a file that the job reads" in work.run("--overwrite", status=2)


def test_a_sweep_equals_its_plain_jobs_and_grows(both):
    for name in "ab":
        both.save(f"{name}.nii", 0.1 * random_array(8, 8, 3))
    geometry = {"angles": {"stop": 180, "count": 6}}
    both.job("?.nii", ["project", "noise", "sirt", "preview", {"export": {"file": "{item}.nii"}}], geometry)
    extend_job(both, sweep={"sirt.iterations": [1, 3], "noise": {"photons": [100, "1e4"]}})
    both.run_whole_and_split(2, ranks=2)
    names = [
        f"{item}/noise.photons={photons},sirt.iterations={n}"
        for item in "ab"
        for photons in [100, "1e4"]
        for n in [1, 3]
    ]
    assert list(both.statuses()) == names
    both.run("--set", "sweep=", "--set", "noise.photons=100", "--set", "sirt.iterations=3", into="plain")
    assert both.results("plain")["b.h5"] == both.results()[f"{names[5]}.h5"]
    assert len({both.data(name).tobytes() for name in names}) == 8
    np.testing.assert_array_equal(loaded(both.out / f"{names[2]}.nii"), both.data(names[2]))
    assert (both.out / f"{names[2]}_preview.png").exists()
    assert "4 items to do" in both.run("--set", "sweep.sirt.iterations=[1, 2, 3]")
    assert "would collide" in both.run("--set", "export.file={name}.nii", status=2)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("geometry.angles.count", [4, 7]),
        ("geometry.angles.stop", [90, 180]),
        ("geometry.center", [4, 5.5]),
        ("geometry.detector_size", [[9, 2], [12, 2]]),
        ("noise.seed", [1, 2]),
        ("pipeline.2.filter", ["ramp", "hann"]),
    ],
)
def test_items_of_one_shape_each_get_their_own_settings(work, key, values):
    for name in "ab":
        work.save(f"{name}.nii", 0.1 * random_array(8, 8, 2))
    work.job("?.nii", ["project", {"noise": {"photons": 1000}}, "fbp"], {"angles": {"stop": 180, "count": 6}})
    for name, value in zip("ab", values, strict=True):
        work.run("--set", f"{key}={value}", into=f"plain-{name}")
    assert "and is now" in work.run("--set", f"{key}={values[1]}", into="plain-a", status=2)
    expected = [work.results(f"plain-{name}")[f"{name}.h5"] for name in "ab"]
    extend_job(work, f"item\t{key}\na\t{values[0]}\nb\t{values[1]}\n")
    work.run(into="table")
    assert list(work.results("table").values()) == expected
    extend_job(work, sweep={key: values})
    work.run()
    found = [work.results()[row["result"]] for row in rows_of(work.out)]
    assert [found[0], found[3]] == expected
    assert found[0] != found[1]


def test_a_result_from_before_the_count_of_views_was_watched_stays_current(work):
    work.save("x.nii", random_array(8, 8, 2))
    work.job("x.nii", ["project"], {"angles": {"stop": 180, "count": 6}})
    work.run()
    with h5py.File(work.out / "x.h5", "r+") as result:
        before, after = result.attrs["recipe"].split("geometry.angles.count: 6\n")
        result.attrs["recipe"] = before + after
    assert "0 items to do" in work.run()


def test_check_shows_plans_that_read_alike_once_and_warns_of_titles(work):
    save_samples(work)
    work.job("raw/*/x.nii", [{"multiply": {"by": "{dir}/x_by.nii.gz"}}])
    extend_job(work, "item,Geometry center,mutliply.by,sample.id\n" + "".join(f"{name}/x,1,2,3\n" for name in SAMPLES))
    plan = tomobatch("check", work.job_file)
    assert "3 items: s1/x, s2/x, s3/x" in plan
    assert [line.split("mean ")[1] for line in plan.splitlines() if "sets nothing" in line] == [
        "'geometry.center'?",
        "'multiply.by'?",
    ]


def test_swept_values_are_safe_in_names(work):
    work.save("x.nii", np.ones((4, 4, 4), np.float32))
    for factor, name in enumerate(["f/a.nii", "f_a.nii", "f a.nii"], 2):
        work.save(name, np.full((4, 4, 4), factor, np.float32))
    work.job("x.nii", ["multiply", "crop"])
    extend_job(work, sweep={"multiply.by": ["f/a.nii", "f_a.nii", "f a.nii"], "crop.x": [[0, 2]]})
    work.run()
    rows = rows_of(work.out)
    assert [(row["multiply.by"], work.data(row["result"][:-3]).sum()) for row in rows] == [
        ("f/a.nii", 64),
        ("f_a.nii", 96),
        ("f a.nii", 128),
    ]
    assert rows[1]["result"] == "x/crop.x=0_2,multiply.by=f_a.nii.h5"
    assert {path.parent.name for path in work.out.rglob("*=*")} == {"x"}


def test_each_combination_has_a_map_of_its_own(work):
    save_samples(work)
    work.job("raw/*/x.nii", [{"multiply": {"by": "{dir}/x_by.nii.gz"}}, {"equalize": {"scope": "batch"}}])
    for bins in [4, 16]:
        work.run("--set", f"equalize.bins={bins}", into=f"plain{bins}")
    values = [loaded(work.folder / f"raw/{s}/x.nii") * loaded(work.folder / f"raw/{s}/x_by.nii.gz") for s in SAMPLES]
    with h5py.File(work.folder / "plain4/s1/x.h5") as result:
        np.testing.assert_array_equal(result["equalize/histogram"], np.histogram(np.float64(values), 4)[0])

    extend_job(work, sweep={"equalize.bins": [4, 16]})
    work.run(faults={"signal_at": 150}, status=-9)
    work.run(ranks=2)
    for bins in [4, 16]:
        found = {f"{s}/x.h5": work.results()[f"{s}/x/equalize.bins={bins}.h5"] for s in SAMPLES}
        assert found == work.results(f"plain{bins}")
    whole = work.results()
    (work.out / "s2/x/equalize.bins=16.h5").unlink()
    assert "1 item to do" in work.run()
    assert work.results() == whole
    assert "3 items to do" in work.run("--set", "sweep.equalize.bins=[4, 8, 16]")
    work.save("raw/s1/x_by.nii.gz", random_array(6, 5, 7, seed=99))
    assert "6 items to do" in work.run("--overwrite")  # one item's file changes the map of all


def test_a_night_at_a_beamline(both):
    job = shutil.copy(ROOT / "jobs/beamline_night.yaml", both.folder)
    y, x = np.mgrid[-16:16, -16:16] + 0.5
    truth = 0.03 * (np.hypot(x, y) < 11) + 0.05 * (np.hypot(x - 4, y + 3) < 3.5)
    sinogram = project(system_matrix(np.arange(40) * 4.5, 32, (32, 32)), truth[:, :, None])[:, 0]
    shifts = {"s1": 0, "s2": 2, "s3": -1, "s4": 1, "wrong": 2, "no-flats": 0}
    for place, (sample, shift) in enumerate(shifts.items()):
        folder = both.folder / "data/night" / sample
        folder.mkdir(parents=True)
        flat, dark = (20000 + 5000 * place) * (0.8 + 0.2 * random_array(3, 32, seed=place)), 100 * place
        frames = {f"proj_{view:03}": flat * np.exp(-np.roll(line, shift)) for view, line in enumerate(sinogram.T)}
        frames |= {"dark_0": 0 * flat} | ({} if sample == "no-flats" else {"flat_0": flat, "flat_1": flat})
        for name, frame in frames.items():
            tifffile.imwrite(folder / f"{name}.tif", np.rint(frame + dark).astype(np.uint16))
    centres = {"s1": "15,5", "s2": "17,5", "s3": "", "s4": "", "wrong": "13,5", "no-flats": ""}
    table = "item;geometry.center\n" + "".join(f"{sample}/proj;{centre}\n" for sample, centre in centres.items())
    (both.folder / "data/night/centres.csv").write_text(table)
    tomobatch("run", job, "--device", both.device, status=1)
    out = both.folder / "results/beamline_night"
    rows = {row["item"].split("/")[0]: row for row in rows_of(out)}
    assert (rows["no-flats"]["status"], "flat_*.tif" in rows["no-flats"]["error"]) == ("failed", True)
    for sample in ["s1", "s2", "s3", "s4"]:
        assert float(rows[sample]["center"]) == pytest.approx(15.5 + shifts[sample], abs=0.3)
        assert float(rows["wrong"]["residual"]) > 3 * float(rows[sample]["residual"])
        image = tifffile.imread(out / sample / "slices/slice_0001.tif")
        assert image.dtype == np.uint16
        assert np.corrcoef(image.T.ravel(), truth.ravel())[0, 1] > 0.95


def test_a_dose_study(both):
    job = shutil.copy(ROOT / "jobs/dose_study.yaml", both.folder)
    y, x = np.mgrid[-8:8, -8:8] + 0.5
    for radius in [5, 7]:
        volume = np.repeat(np.where(np.hypot(x, y) < radius, 50 * x, -1000)[:, :, None], 2, 2)
        both.save(f"data/cohort/sub-{radius}/ct.nii.gz", volume.astype(np.int16))
    tomobatch("run", job, "--device", both.device)
    out = both.folder / "results/dose_study"
    rows = rows_of(out)
    assert len(rows) == len({row["rmse"] for row in rows}) == 48
    best = [row for row in rows if (row["geometry.angles.count"], row["sirt.iterations"]) == ("180", "100")][:4]
    assert [row["noise.photons"] for row in best] == ["1000", "10000", "100000", "1000000"]
    scores = [float(row["psnr"]) for row in best]
    assert scores == sorted(set(scores))
    with h5py.File(out / best[1]["result"]) as result:
        truth, error = result["truth"][...], result["data"][...] - result["truth"][...]
    assert scores[1] == pytest.approx(10 * np.log10(np.ptp(truth) ** 2 / np.mean(error**2)), rel=1e-4)
    assert "noise.photons" in (out / "report.html").read_text()


def test_a_row_that_names_a_file_with_the_same_size_time_and_ends_is_a_change(work):
    work.save("x.nii", np.ones((64, 64, 9), "f4"))
    for name, value in [("a", 2), ("b", 3)]:
        path = work.save(f"tables/{name}.nii", np.pad(np.full((64, 64, 1), value, "f4"), [(0, 0), (0, 0), (4, 4)]))
        os.utime(path, (1e9, 1e9))
    work.job("x.nii", ["multiply"])
    extend_job(work, "item,multiply.by\nx,a.nii\n")
    work.run()
    extend_job(work, "item,multiply.by\nx,b.nii\n")
    assert "b.nii" in work.run(status=2)


def test_a_rows_file_of_angles_takes_the_place_of_the_jobs_span(work):
    for name in "xy":
        work.save(f"{name}.nii", random_array(9, 2, 6))
    work.job("*.nii", ["fbp"])
    extend_job(work, "item,geometry.angles.file\nx,angles.txt\ny,\n")
    np.savetxt(work.folder / "tables/angles.txt", 90 + 30 * np.arange(6))
    work.run()
    np.testing.assert_allclose(work.data("x"), np.rot90(work.data("y")), atol=1e-5)
