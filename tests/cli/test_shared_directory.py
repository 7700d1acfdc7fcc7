"""The output directory among other runs, other programs and other nodes."""

import os
import shutil
import signal
import time

import h5py
import pytest
from harness import BUILD, PROGRAM, finish, random_array
from mpi_library import launcher

PIPELINE = ["equalize", {"save": {"name": "even"}}, {"sirt": {"iterations": 2}}, "equalize", "preview"]


def prepare(work, pipeline=PIPELINE, **output):
    work.save("in/large.nii.gz", random_array(20, 11, 13))
    for index in range(4):
        work.save(f"in/deep/small{index}.nii", random_array(16, 2, 9, seed=index))
    work.job("in/**/*.nii*", pipeline, output=output, slab_slices=2)


def start_and_pause(work, *arguments, at):
    """A run that stands still within its `at`th change to a file."""
    run = work.start(*arguments, faults={"signal_at": at, "signal": int(signal.SIGSTOP)})
    os.waitid(os.P_PID, run.pid, os.WSTOPPED)
    return run


def go_on(run):
    run.send_signal(signal.SIGCONT)
    return run.communicate(timeout=120)[0]


def nth_change(work, call, ending, nth=0):
    work.run(into="counted", faults=work.tracing())
    changes = [(made, path) for _, made, _, path in work.trace() if made != "read"]
    return [place + 1 for place, (made, path) in enumerate(changes) if made == call and path.endswith(ending)][nth]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("loss", ["deleted", "moved", "lock deleted"])
def test_a_run_that_has_lost_its_directory_leaves_the_next_one_alone(work, loss):
    work.save("scan.nii", random_array(20, 11, 13))
    work.job("scan.nii", PIPELINE, slab_slices=2)
    old = start_and_pause(work, at=nth_change(work, "write", "journal", 3))
    if loss == "deleted":
        shutil.rmtree(work.out)
    elif loss == "moved":
        work.out.rename(work.folder / "aside")
    else:
        (work.out / ".lock").unlink()
        shutil.rmtree(work.out / ".work")
    work.run("--set", "sirt.iterations=5", status=-signal.SIGKILL, faults={"signal_at": 40})
    before = contents(work.out)
    assert "deleted, moved or replaced" in go_on(old)
    assert old.returncode == 1
    assert contents(work.out) == before


def test_a_long_solve_ends_soon_after_its_directory(work):
    work.save("scan.nii", random_array(64, 1, 64))
    work.job("scan.nii", [{"sirt": {"iterations": 1_000_000}}])
    run = work.start()
    try:
        while run.poll() is None and not (work.out / ".work/temporary").exists():  # the last thing that it makes
            time.sleep(0.01)
        shutil.rmtree(work.out, ignore_errors=True)
        assert "deleted, moved or replaced" in run.communicate(timeout=60)[0]
    finally:
        run.kill()
    assert run.returncode == 1


@pytest.mark.parametrize("name", ["scan.h5", "index.h5", "all.h5"])
def test_a_file_that_appears_under_an_outputs_name_is_kept(work, name):
    work.save("scan.nii", random_array(20, 11, 13))
    work.job("scan.nii", PIPELINE, output={"merged": "all.h5"}, slab_slices=2)
    run = start_and_pause(work, "--overwrite", at=nth_change(work, "write", "journal", 3))
    with h5py.File(work.out / name, "w") as raw:
        raw["exchange/data"] = [1, 2, 3]
    before = (work.out / name).read_bytes()
    assert "another program has put it there" in go_on(run)
    assert run.returncode == 1
    assert (work.out / name).read_bytes() == before


def test_a_job_that_is_done_keeps_the_work_of_one_that_replaces_it(work):
    work.save("scan.nii", random_array(20, 11, 13))
    work.job("scan.nii", PIPELINE, slab_slices=2)
    later = ["--set", "sirt.iterations=5", "--overwrite"]
    work.run(*later, into="clean")
    work.run()
    work.run(*later, status=-signal.SIGKILL, faults={"signal_at": 60})
    assert "another job has begun to replace 1 result" in work.run()
    assert "resuming 1" in work.run(*later)
    assert work.results() == work.results("clean")


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_ranks_get_each_others_names_and_bytes_on_nfs(work, compression):
    prepare(work, merged="all.h5", compression=compression)
    work.run(into="clean")
    (work.out / ".work/other").mkdir(parents=True)  # so that rank 0 looks into it, and finds no work on its items
    client = ["env", f"LD_PRELOAD={BUILD / 'tests/libnfs_client.so'}", f"NFS_FOLDER={work.folder}"]
    finish([*launcher(3), *client, PROGRAM, "run", work.job_file, "--device", "cpu"])
    assert work.results() == work.results("clean")
    assert 'class="error"' not in (work.out / "report.html").read_text()
    with h5py.File(work.out / "all.h5") as merged:
        assert (work.data("large", "clean") == merged["large/data"][...].T).all()
