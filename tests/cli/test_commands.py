import json
import os
import pty
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
import tifffile
import yaml
from cone_reference import orbit
from harness import ENVIRONMENT, PROGRAM, ROOT, colour_array, finish, has_gpu, random_array, relative_error, tomobatch
from mpi_library import launcher, mpirun
from reference import project, system_matrix


def test_the_phantoms_projections_are_those_of_the_phantom(both):
    tomobatch("phantom", both.folder / "head.nii.gz", "--size", "64,56,9")
    tomobatch("phantom", both.folder / "views.nii", "--size", "64,56,9", "--angles", 60)
    head, views = (nibabel.load(both.folder / name).get_fdata() for name in ["head.nii.gz", "views.nii"])
    assert (head.shape, views.shape, head.min(), head.max()) == ((64, 56, 9), (64, 9, 60), 0, 1)
    matrix = system_matrix(np.arange(60) * 3, 64, (64, 56))
    assert relative_error(project(matrix, head), views) < 0.1 < relative_error(project(matrix, head[:, ::-1]), views)
    both.job("views.nii", [{"sirt": {"min": 0}}], {"angles": {"stop": 180}, "volume_size": [64, 56]})
    both.run()
    assert np.corrcoef(both.data("views").ravel(), head.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_bench_reports_gups_of_a_real_solve(device, beam):
    arguments = ["--size", 48, "--angles", 40, "--slices", 70, "--iterations", 30, "--device", device, "--beam", beam]
    assert "not on the detector" in tomobatch("bench", *arguments, "--center", 48, status=2)
    figures = json.loads(tomobatch("bench", *arguments, "--center", 22.3, "--masked", "--json"))
    assert figures["gups"] == pytest.approx(2 * 48**2 * 40 * 70 / figures["seconds_per_iteration"] / 1e9, rel=1e-4)
    assert figures["error"] < 0.6


def test_info_describes_inputs_results_and_the_index(work):
    path = work.save("x.nii.gz", random_array(4, 5, 6).astype(np.int16), np.diag([1, 2, 3, 1]))
    work.job("x.nii.gz")
    work.run()
    assert all(fact in tomobatch("info", path) for fact in ["NIfTI-1, gzip", "4 x 5 x 6", "int16", "1 x 2 x 3 mm"])
    assert all(fact in tomobatch("info", work.out / "x.h5") for fact in ["4 x 5 x 6", "min 0", "files: "])
    assert tomobatch("info", work.out / "index.h5").split()[:2] == ["done", "x:"]


def test_the_reference_page_is_current():
    assert tomobatch("stages", "--markdown") == (ROOT / "docs/reference.md").read_text()
    assert "default 100" in tomobatch("stages", "sirt")


def test_check_prints_the_plan_and_writes_nothing(work):
    work.save("scan.nii", random_array(30, 100, 20))
    work.job("scan.nii", ["sirt", "equalize"], {"angles": {"stop": 180}, "volume_size": [24, 28]})
    plan = tomobatch("check", work.job_file, "--ranks", 4, "--device", "gpu")
    facts = [
        "1 item",
        "30 x 100 x 20",
        "24 x 28 x 100",
        "pass 3",
        "4 slabs of up to 32",
        "memory",
        "output",
        "estimated time",
    ]
    assert [fact for fact in facts if fact not in plan] == []
    (work.folder / "bad.nii").write_text("x")
    assert "bad will fail" in tomobatch("check", work.job_file, "--set", "input.files=*.nii", status=1)
    assert not work.out.exists()


def test_a_terminal_gets_a_bar_and_a_log_plain_lines(work):
    work.save("scan.nii", random_array(8, 24, 8))
    work.job("scan.nii", ["sirt"], slab_slices=1)
    slow = {"write_delay": 90}
    log = work.run(faults=slow, ranks=1)
    assert "progress: " in log
    assert "\r" not in log
    ours, theirs = pty.openpty()
    command = work.command("--set", "output.directory=shown", "--set", "resources.slab_slices=4", faults=slow)
    subprocess.run([str(word) for word in command], env=ENVIRONMENT, stdout=theirs, check=True)
    os.close(theirs)
    shown = ""
    while "results:" not in shown:
        shown += os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert "\r\x1b[K[#" in shown
    assert " left" in shown


def test_bench_times_the_exchange_of_several_ranks_and_refuses_one():
    words = ["bench", "--stage", "exchange", "--device", "cpu", "--size", 300, "--slices", 9, "--json"]
    figures = json.loads(finish([*launcher(3), PROGRAM, *words]))
    assert (figures["ranks"], figures["sent_and_received_gbps"] > 0) == (3, True)
    assert "two ranks or more" in tomobatch(*words, status=2)


def test_launch_starts_a_rank_for_each_gpu_and_shares_out_the_cores(both):
    both.save("scan.nii", random_array(8, 40, 8))
    both.job("scan.nii", ["sirt"])
    site = yaml.safe_load((ROOT / "config/workstation.yaml").read_text())
    site["launcher"]["mpirun"] = mpirun()
    (both.folder / "site.yaml").write_text(yaml.safe_dump(site))
    profile = ["--config", both.folder / "site.yaml", "--device", both.device]
    log = tomobatch("launch", both.job_file, *profile, *(["--ranks", 2] if both.device == "cpu" else []))
    if both.device == "cpu":
        assert log.count(f": cpu ({max(1, len(os.sched_getaffinity(0)) // 2)} thread") == 2
    else:
        assert f" of {log.count(': gpu (')}, UUID" in log
    assert "pinned" not in log
    assert both.statuses() == {"scan": "done"}
    assert str(PROGRAM) in tomobatch("launch", both.job_file, "--print")


@pytest.mark.parametrize("job", sorted((ROOT / "jobs").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_job_runs(work, job):
    tomobatch("phantom", work.folder / "data/phantom.nii", "--size", "32,32,4", "--angles", 30)
    work.save("data/scan/projections.nii.gz", 100 + 800 * random_array(64, 6, 30))
    work.save("data/scan/flats.nii.gz", np.full((64, 6, 3), 1000, np.uint16))
    work.save("data/scan/darks.nii.gz", np.full((64, 6, 3), 10, np.uint16))
    np.savetxt(work.folder / "data/scan/angles.txt", np.arange(30) * 6)
    work.save("data/cohort/sub-01/ct.nii.gz", random_array(9, 8, 7))
    for kind in ["T1w", "mask"]:
        work.save(f"data/study/train/sub-01/anat/sub-01_{kind}.nii.gz", random_array(9, 8, 7))
    work.save("data/fan.nii.gz", random_array(40, 1, 61))
    work.save("data/cone.nii", random_array(24, 20, 40))
    work.save("data/reference.nii.gz", random_array(5, 5, 5))
    work.save("data/photo.nii.gz", colour_array(255 * random_array(9, 8, 7, 3)))
    np.savetxt(work.folder / "data/helix.txt", orbit(np.arange(40) * 18, 100, 150, rise=0.2))
    for angle in range(30):
        tifffile.imwrite(work.folder / f"data/scan/raw_{angle:03}.tif", (100 + 800 * random_array(2, 64)).astype("u2"))
    tifffile.imwrite(work.folder / "data/scan/flat_0.tif", np.full((2, 64), 1000, "u2"))
    shutil.copytree(work.folder / "data/scan", night := work.folder / "data/night/s1")
    for frame in night.glob("raw_*"):
        frame.rename(night / frame.name.replace("raw", "proj"))
    tifffile.imwrite(night / "dark_0.tif", np.full((2, 64), 10, "u2"))
    (night.parent / "centres.csv").write_text("item,geometry.center\ns1/proj,31\n")
    tomobatch("run", shutil.copy(job, work.folder), "--config", ROOT / "config/local.yaml")
    assert tomobatch("info", work.folder / "results" / job.stem / "index.h5").startswith("done")


@pytest.mark.parametrize("profile", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_site_profile_is_valid_and_yields_to_the_job(work, profile):
    work.save("x.nii", random_array(4, 4, 4))
    work.job("x.nii")
    assert f"on the {'CPU' if profile.stem == 'local' else 'GPU'}" in tomobatch(
        "check", work.job_file, "--config", profile
    )
    work.job("x.nii", device="auto")
    assert f"on the {'GPU' if has_gpu() else 'CPU'}" in tomobatch("check", work.job_file, "--config", profile)
