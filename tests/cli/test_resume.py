import os
import random
import shutil
import signal
import time

import h5py
import numpy as np
import pytest
from harness import random_array
from mpi_library import killed_status, signal_a_rank

PIPELINE = [{"normalize": {"flats": "flats.nii.gz"}}, "equalize", {"sirt": {"iterations": 3}}, "equalize"]
SLAB_RECORDS = 5 * 4  # passes x slabs of the large item


def prepare(work):
    """A job of several passes over one large item. Returns a clean run's results."""
    work.save("in/large.nii.gz", random_array(48, 11, 30))
    work.save("flats.nii.gz", 1 + random_array(48, 11, 2))
    work.job("in/*", PIPELINE, slab_slices=3)
    work.run(into="clean")
    return work.results("clean")


def prepare_mixed(work, **output):
    """Large and small items together."""
    work.save("in/large.nii.gz", random_array(48, 11, 30))
    work.save("in/series.nii", random_array(16, 2, 9, 3))
    for index in range(4):
        work.save(f"in/small{index}.nii.gz", random_array(16, 1, 9, seed=index))
    work.job("in/*", PIPELINE[1:], output=output, slab_slices=3)
    work.run(into="clean")
    return work.results("clean")


def assert_only_whole_results(work, clean):
    assert all(content == clean[name] for name, content in work.results().items())


def journal_writes(work):
    return sum(call == "write" and path.endswith("journal") for _, call, _, path in work.trace())


def changes_in_a_clean_run(work):
    work.run(into="counted", faults=work.tracing())
    return sum(call != "read" for _, call, _, _ in work.trace())


@pytest.mark.parametrize("kills", [8, pytest.param(120, marks=pytest.mark.slow)])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_kill_at_any_point_loses_nothing(work, kills, compression):
    clean = prepare_mixed(work, compression=compression)
    seeded = random.Random(kills)
    for point in seeded.sample(range(1, changes_in_a_clean_run(work)), kills):
        shutil.rmtree(work.out, ignore_errors=True)
        work.run(status=-signal.SIGKILL, faults={"signal_at": point})
        assert_only_whole_results(work, clean)
        slabs = f"resources.slab_slices={seeded.randint(1, 12)}"
        work.run("--set", slabs, status=None, faults={"signal_at": seeded.randint(1, 40)})
        assert_only_whole_results(work, clean)
        work.run(ranks=seeded.choice([None] * 6 + [2, 3]))
        assert work.results() == clean, f"after a kill at {point}"
        assert not (work.out / ".work").exists()


def test_a_resumed_run_redoes_no_finished_slab(both):
    clean = prepare(both)
    total = changes_in_a_clean_run(both)
    for point in [total // 3, total * 2 // 3]:
        shutil.rmtree(both.out, ignore_errors=True)
        both.run(status=-signal.SIGKILL, faults=both.tracing(signal_at=point))
        before = journal_writes(both) - 1  # without the header
        assert 0 < before < SLAB_RECORDS
        assert "resuming 1" in both.run(faults=both.tracing(), ranks=2)
        assert journal_writes(both) - (SLAB_RECORDS - before) in (0, 1)  # 1 if the kill tore a record
        assert both.results() == clean


@pytest.mark.parametrize("rank", [0, 1])
def test_a_dead_rank_ends_the_run_and_other_ranks_resume_it(work, rank):
    clean = prepare_mixed(work)
    assert "items done" not in work.run(ranks=2, status=killed_status(), faults={"signal_at": 25, "rank": rank})
    assert_only_whole_results(work, clean)
    work.run(ranks=3)
    assert work.results() == clean


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("ranks", [None, 3])
def test_a_signal_to_any_rank_stops_all_with_status_75(work, number, ranks):
    clean = prepare(work)
    log = work.run(
        ranks=ranks,
        status=75,
        faults={"signal_at": 5 if ranks else 30, "signal": int(number), "rank": 1 if ranks else ""},
    )
    assert log.count("the same command resumes") == 1
    assert work.statuses() == {"large": "unfinished"}
    work.run()
    assert work.results() == clean


@pytest.mark.parametrize("ranks", [None, 2])
def test_an_endless_solve_stops_on_request_and_keeps_a_second_run_out(both, ranks):
    both.save("scan.nii", random_array(400, 20, 400))
    both.job("scan.nii", [{"sirt": {"iterations": 1_000_000}}])
    with both.start(ranks=ranks) as running:
        try:
            while "to do" not in (line := running.stdout.readline()):
                assert line
            assert "another run is using this output directory" in both.run(status=1)
        finally:
            signal_a_rank(running, signal.SIGUSR1)
        assert running.wait(timeout=60) == 75
    assert both.results() == {}


def test_a_restart_right_after_mpirun_was_killed(work):
    clean = prepare(work)
    with work.start(ranks=2, faults={"write_delay": 100}) as running:
        while not list(work.out.glob(".work/*/journal")):
            assert running.poll() is None
            time.sleep(0.02)
        running.kill()
        work.run(ranks=3)
    assert work.results() == clean


def test_short_writes_change_nothing(work):
    clean = prepare_mixed(work)
    work.run(faults={"short_writes": 777})
    assert work.results() == clean


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_full_disk_is_named_and_the_same_command_resumes(work, compression):
    clean = prepare_mixed(work, compression=compression)
    work.run(into="counted", faults=work.tracing())
    total = sum(size for _, call, size, _ in work.trace() if call == "write")
    total -= 300  # since times are written too, in more or fewer digits
    for room in [0, total, *random.Random(1).sample(range(total), 12)]:
        shutil.rmtree(work.out, ignore_errors=True)
        log = work.run(status=1, faults={"disk_bytes": room})
        assert log.count("No space left on device") == 1, log
        assert_only_whole_results(work, clean)
        work.run()
        assert work.results() == clean


def test_an_exception_on_one_rank_ends_all_with_one_message(work):
    clean = prepare(work)
    log = work.run(ranks=3, status=1, faults={"throw_on": "input.raw", "rank": 1})
    assert log.count("error: ") == log.count("rank 1: injected exception") == 1
    work.run()
    assert work.results() == clean


def test_finished_items_are_skipped_and_new_ones_added(work):
    prepare_mixed(work)
    work.run()
    written = {path: path.stat().st_mtime_ns for path in work.out.glob("[ls]*.h5")}
    work.save("in/new.nii", random_array(16, 1, 9))
    assert "7 of 7 items done (6 skipped" in work.run("--set", "resources.threads=1", "--overwrite")
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_a_changed_job_or_input_is_named_and_needs_overwrite(work):
    clean = prepare(work)
    work.run()
    assert "sirt.iterations was 3 and is now 4" in work.run("--set", "sirt.iterations=4", status=2)
    assert "geometry.center was at its default and is now 20" in work.run("--set", "geometry.center=20", status=2)
    work.save("flats.nii.gz", 2 + random_array(48, 11, 2))
    work.save("in/large.nii.gz", random_array(48, 11, 30, seed=5))
    log = work.run(status=2)
    assert all(words in log for words in ["input was a file of", "normalize.flats was a file of", "--overwrite"])
    assert work.results() == clean
    work.run("--overwrite")
    work.run(into="fresh")
    assert clean != work.results() == work.results("fresh")


@pytest.mark.parametrize("name", ["large.h5", "index.h5"])
def test_a_foreign_file_in_a_results_place_is_kept(work, name):
    prepare(work)
    work.out.mkdir()
    (work.out / name).write_text("precious")
    for flags in [[], ["--overwrite"]]:
        assert "did not write" in work.run(*flags, status=2)
        assert (work.out / name).read_text() == "precious"


@pytest.mark.parametrize("tie", ["external link", "virtual dataset", "symbolic links"])
def test_overwrite_spares_a_result_that_the_input_leads_to(work, tie):
    volume = random_array(4, 5, 6)
    work.save("scan.nii", volume)
    work.job("scan.nii")
    work.run()
    if tie == "symbolic links":
        (work.out / "scan.h5").rename(work.folder / "moved.h5")
        (work.out / "scan.h5").symlink_to("../moved.h5")
        (work.folder / "scan.nxs").symlink_to("out/scan.h5")
    else:
        with h5py.File(work.folder / "scan.nxs", "w") as master:
            if tie == "external link":
                master["data"] = h5py.ExternalLink("out/scan.h5", "data")
            else:
                layout = h5py.VirtualLayout((6, 5, 4), "f4")
                layout[...] = h5py.VirtualSource("out/scan.h5", "data", (6, 5, 4))
                master.create_virtual_dataset("data", layout)
    work.job("scan.nxs", [{"multiply": {"by": 2}}])
    assert "would replace the input" in work.run("--overwrite", status=2)
    np.testing.assert_array_equal(work.data("scan"), volume)


def test_unfinished_work_is_kept_from_another_job_and_dropped_for_another_input(work):
    prepare(work)
    work.run(status=-signal.SIGKILL, faults={"signal_at": changes_in_a_clean_run(work) // 2})
    assert "the unfinished work on large: sirt.iterations" in work.run("--set", "sirt.iterations=9", status=2)
    path = work.folder / "in/large.nii.gz"
    stamp = path.stat()
    work.save("in/large.nii.gz", random_array(48, 11, 30, seed=5))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert "resuming" not in work.run()
    work.run(into="fresh")
    assert work.results() == work.results("fresh")


@pytest.mark.parametrize("name", ["before-stage-3.raw", "input.raw", "result.partial"])
def test_work_that_was_copied_in_part_starts_over(work, name):
    clean = prepare(work)
    work.run(status=-signal.SIGKILL, faults={"signal_at": changes_in_a_clean_run(work) // 2})
    os.truncate(next(work.out.glob(f".work/*/{name}")), 5000)
    assert "resuming" not in work.run()
    assert work.results() == clean


def test_a_side_file_that_changes_during_a_run_ends_it(work):
    work.save("scan.nii", random_array(8, 50, 8))
    work.save("flat.nii", np.ones((8, 50), np.float32))
    work.job("scan.nii", [{"normalize": {"flats": "flat.nii"}}], slab_slices=1)
    with work.start(faults={"write_delay": 100}) as running:
        while "to do" not in (line := running.stdout.readline()):
            assert line
        with open(work.folder / "flat.nii", "r+b") as flat:
            flat.seek(400)
            flat.write(b"changed!")
        assert "flat.nii: it changed during the run" in running.communicate()[0]
    assert running.returncode == 1
    assert work.results() == {}


def test_finished_items_outlast_a_bad_job_and_too_little_memory(work):
    prepare(work)
    (work.folder / "in/bad.nii").write_text("x")
    work.run(status=1)
    work.run("--set", "geometry.angles.count=99", status=2)
    work.run("--set", "resources.host_memory=1KiB", status=1)
    assert work.statuses() == {"bad": "failed", "large": "done"}
    os.utime(work.folder / "in/large.nii.gz")
    assert "input has a new modification time" in work.run(status=2)


def test_work_on_an_item_that_left_the_job_is_kept_and_named(work):
    prepare(work)
    work.run(status=-signal.SIGKILL, faults={"signal_at": changes_in_a_clean_run(work) // 2})
    (work.folder / "in/large.nii.gz").rename(work.folder / "in/renamed.nii.gz")
    assert "not in this job" in work.run()
    assert list(work.out.glob(".work/*/journal"))
