"""results.csv"""

import os
import signal
import time

import h5py
import numpy as np
import pytest
from harness import random_array
from report_files import Report, results_table

TITLES = "item,result,status,seconds,center,residual,weight,rmse,psnr,ssim,warnings,error"


def items_of(work):
    return [row["item"] for row in results_table(work.out)]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_each_row_has_the_figures_of_its_result(work, compression):
    scan = random_array(12, 3, 10, 2)
    scan[:, 1] = 0  # stops at once
    work.save("in/a/x.nii", scan)
    (work.folder / "in/bad.nii").write_text("no image")
    work.save("truth.nii", random_array(12, 12, 3, 2))
    pipeline = [{"sirt": {"iterations": 6, "tolerance": 0.01}}, {"compare": {"with": "truth.nii"}}]
    work.job("in/**/*.nii", pipeline, output={"compression": compression})
    work.run(status=1)
    first = (work.out / "results.csv").read_bytes()
    assert first.startswith(TITLES.encode() + b"\r\n")
    done, failed = results_table(work.out)
    with h5py.File(work.out / done["result"]) as result:
        residuals = result["residual"][...].reshape(6, 7).astype(float)
        expected = {name: result["data"].attrs[name] for name in ["rmse", "psnr", "ssim"]}
        expected["seconds"] = result.attrs["seconds"]
    assert np.isnan(residuals[1, -1])
    expected |= {"center": 5.5, "residual": np.linalg.norm([row[np.isfinite(row)][-1] for row in residuals])}
    assert {name: float(done[name]) for name in expected} == pytest.approx(expected, rel=1e-5)
    assert [done[name] for name in ["item", "result", "status", "weight", "error"]] == ["a/x", "a/x.h5", "done", "", ""]
    assert "not a NIfTI file" in failed.pop("error")
    assert {name: cell for name, cell in failed.items() if cell} == {"item": "bad", "status": "failed"}

    for path in [work.out / "results.csv", *work.out.glob(".cards/*")]:
        path.unlink()
    work.run(status=1)
    assert (work.out / "results.csv").read_bytes() == first


def test_names_stay_text_in_a_spreadsheet(work):
    kept = ["-1.5", 'a,"b";\nc', "ä"]
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1"]
    for name in [*kept, *formulas, os.fsdecode(b"M\xfcller")]:
        work.save(f"in/{name}.nii", random_array(2, 2, 2))
    work.job("in/*.nii")
    work.run()
    assert set(items_of(work)) == {*kept, *("'" + name for name in formulas), "M\ufffdller"}
    assert {row["item"] for row in Report(work.out / "report.html").rows} == {*kept, *formulas, "M\ufffdller"}


def test_a_stopped_run_lists_what_is_done_and_what_is_not(work):
    work.save("in/a.nii", random_array(4, 1, 4))
    work.job("in/*.nii", [{"sirt": {"iterations": 20000}}])
    work.run()
    work.save("in/b.nii", random_array(512, 1, 512))
    with work.start() as process:
        while not (work.out / ".work/temporary").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGUSR1)
        assert process.wait(120) == 75
    for rows in [results_table(work.out), Report(work.out / "report.html").rows]:
        assert {row["item"]: (row["status"], bool(row["residual"])) for row in rows} == {
            "a": ("done", True),
            "b": ("unfinished", False),
        }


@pytest.mark.parametrize("kind", ["foreign", "edited", "link", "folder"])
def test_someone_elses_table_is_kept(work, kind):
    work.save("in/a.nii", random_array(2, 2, 2))
    work.job("in/*.nii")
    work.run()
    table = work.out / "results.csv"
    own = table.read_bytes()
    content = {"foreign": TITLES.encode() + b"\r\n", "edited": own.replace(b"done", b"good")}.get(kind, own)
    table.unlink()
    if kind == "folder":
        table.mkdir()
    if kind == "link":
        table.symlink_to(work.folder / "mine.csv")
    file = table / "mine.csv" if kind == "folder" else table
    file.write_bytes(content)
    work.save("in/b.nii", random_array(2, 2, 2))
    assert "stays as it is" in work.run("--overwrite")
    assert file.read_bytes() == content
    table.rename(work.folder / "moved")
    work.run()
    assert items_of(work) == ["a", "b"]


def test_a_kill_at_any_write_leaves_a_whole_table_that_the_next_run_knows(work):
    work.job("in/*.nii")
    work.save("in/a.nii", random_array(2, 2, 2))
    work.run()
    work.save("in/b.nii", random_array(2, 2, 2))
    work.run()
    for call in range(1, 100):
        work.run("--set", "input.files=in/a.nii")
        log = work.run(faults={"signal_at": call}, status=None)
        assert items_of(work) in [["a"], ["a", "b"]]
        assert "stays as it is" not in work.run("--set", "input.files=in/b.nii")
        if "2 of 2 items done" in log:
            break
    assert 4 < call < 99


def test_a_wildcard_passes_over_the_table(work):
    work.save("in/a.nii", random_array(2, 2, 2))
    work.job("in/**/*", output={"directory": "in/out"})
    for _ in range(2):
        work.run()
        assert [row["item"] for row in results_table(work.folder / "in/out")] == ["a"]
