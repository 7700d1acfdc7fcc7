"""Cone-beam volumes beyond a device or a rank, and their checkpoints."""

import random
import re
import shutil
import signal
import time

import numpy as np
import pytest
from cone_reference import draw_balls, orbit, project_balls
from harness import random_array, relative_error, tomobatch
from mpi_library import OVER_TCP, killed_status, signal_a_rank

BALLS = [((6, -4, 5), 9, 1.0), ((-10, 8, -7), 6, 2.0)]
CIRCLE = {"beam": "cone", "angles": {"stop": 360}, "source_to_axis": 90, "source_to_detector": 180, "pixel_size": 2}
COARSE = {**CIRCLE, "pixel_size": 4}
HELIX = {"beam": "cone", "vectors": "vectors.txt"}
SOLVERS = {
    "sirt": {"sirt": {"iterations": 12, "momentum": True, "subsets": 2, "min": 0, "precision": "float32"}},
    "cgls": {"cgls": {"iterations": 12, "precision": "float32"}},
}


def cap(work, kibibytes):
    return ["--set", f"resources.{'gpu' if work.device == 'gpu' else 'host'}_memory={kibibytes}KiB"]


def peak_kibibytes(log):
    amount, unit = re.search(r"at most ([\d.]+) (\w+) of data", log).groups()
    return float(amount) * {"KiB": 1, "MiB": 1024}[unit]


def circular_scan():
    return project_balls(BALLS, orbit(np.arange(0, 360, 6.0), 90, 180, (2, 2)), (48, 44))


def coarse_scan():
    return project_balls(BALLS, orbit(np.arange(0, 360, 12.0), 90, 180, (4, 4)), (24, 22))


def save_helix(work):
    vectors = orbit(np.arange(0, 1080, 9.0), 90, 180, (2, 2), rise=0.35)
    np.savetxt(work.folder / "vectors.txt", vectors)
    return project_balls(BALLS, vectors, (48, 16))


def checkpoints(work):
    return sorted(int(path.parent.name) for path in work.out.glob(".work/*/checkpoints/*/*/flushed-0"))


@pytest.mark.parametrize(
    "solver",
    [
        {"sirt": {"iterations": 8}},
        {"sirt": {"iterations": 5, "subsets": 4, "momentum": True, "initial": "fbp", "pad": 3, "volume_mask": "m.nii"}},
        {"sirt": {"iterations": 30, "tolerance": 0.2, "supersampling": 2, "relaxation": 1.5}},
        {"sirt": {"iterations": 3, "initial": "m.nii", "min": "low.nii", "max": "m.nii", "sinogram_mask": "rays.nii"}},
        {"cgls": {"iterations": 8, "pad": 2}},
    ],
    ids=["plain", "fast", "early", "files", "cgls"],
)
@pytest.mark.parametrize("before", [[], [{"multiply": {"by": 2}}]], ids=["alone", "after a stage"])
def test_a_volume_beyond_the_memory_is_solved_in_slabs(both, solver, before):
    scan = circular_scan()
    scan[20, 20, 3] = np.nan
    both.save("scan.nii", scan)
    both.save("m.nii", (random_array(48, 48, 44) > 0.02).astype("u1"))
    both.save("low.nii", 0.1 * random_array(48, 48))
    both.save("rays.nii", (np.isnan(scan) | (random_array(*scan.shape) > 0.1)).astype("u1"))
    both.job("scan.nii", [*before, solver], CIRCLE)
    assert "left out: 1\n" in both.run()
    for ranks, kibibytes in [(None, 700), (3, 1500)]:
        log = both.run(*cap(both, kibibytes), into=f"split{ranks}", ranks=ranks)
        assert "in slabs" in log or "cgls" in solver
        assert "left out: 1\n" in log
        assert peak_kibibytes(log) <= kibibytes
        error = relative_error(both.data("scan", f"split{ranks}"), both.data("scan"))
        print(f"split on the {both.device}: {error:.1e}")
        assert error < 1e-4
        norms = (both.data("scan", directory, "residual") for directory in [f"split{ranks}", "out"])
        np.testing.assert_allclose(*norms, rtol=1e-3)


@pytest.mark.parametrize(
    "stage",
    [{"sirt": {"iterations": 4, "subsets": 3, "initial": "fbp"}}, {"cgls": {"iterations": 5}}, "fbp", "project"],
    ids=["sirt", "cgls", "fbp", "project"],
)
def test_a_helix_is_split_too(both, stage):
    scan = save_helix(both)
    both.save("scan.nii", draw_balls(BALLS, (44, 44, 36)) if stage == "project" else scan)
    both.job("scan.nii", [stage], {**HELIX, "volume_size": [44, 44, 36], "detector_size": [48, 16]})
    both.run()
    assert peak_kibibytes(both.run(*cap(both, 500), into="split", ranks=3)) <= 500
    assert relative_error(both.data("scan", "split"), both.data("scan")) < 1e-4


@pytest.mark.parametrize("stage", ["fbp", "project"])
def test_one_projection_keeps_its_bits_when_its_input_is_read_in_parts(both, stage):
    values = circular_scan() if stage == "fbp" else draw_balls(BALLS, (48, 40, 44))
    values[20, 20, 20] = np.nan
    both.save("scan.nii.gz", values)
    angles = {"start": 100, "stop": -260, "count": 60}
    both.job(
        "scan.nii.gz",
        [{"multiply": {"by": 2}}, stage, {"save": {"name": "kept"}}, "equalize"],
        {**CIRCLE, "angles": angles},
    )
    assert "read in parts" in tomobatch("check", both.job_file, "--device", both.device, *cap(both, 250))
    both.run()
    assert peak_kibibytes(both.run(*cap(both, 250), into="split", ranks=2)) <= 250
    assert both.results("split") == both.results()


def test_stages_around_a_split_solve_see_every_slice_once(both):
    transmission = np.exp(-0.02 * circular_scan()).repeat(2, 1)
    transmission[0, :, 0] = 0
    both.save("scan.nii", transmission)
    after = [{"save": {"name": "solved"}}, {"equalize": {"bins": 4}}, {"preview": {"file": "p.png"}}]
    both.job(
        "scan.nii",
        ["minus_log", {"bin": {"factor": [1, 2, 1]}}, {"sirt": {"iterations": 3}}, *after],
        {**CIRCLE, "center": "auto", "pixel_size": [2, 1]},
    )
    both.run()
    assert "raised to the floor: 88\n" in both.run(*cap(both, 1500), into="split", ranks=3)
    assert relative_error(both.data("scan", "split", "solved"), both.data("scan", "out", "solved")) < 1e-4
    assert both.data("scan", "split", "equalize/histogram").sum() == 48 * 48 * 44
    assert both.attributes("scan", "/", "split")["center"] == both.attributes("scan", "/")["center"]
    assert both.attributes("scan", "solved", "split")["mean"] == pytest.approx(
        both.data("scan", "split", "solved").mean(), rel=1e-5
    )


@pytest.mark.parametrize("supersampling", [1, 2])
def test_an_overflow_fails_the_item_whole_or_split(work, supersampling):
    work.save("scan.nii", coarse_scan())
    work.job("scan.nii", [{"sirt": {"iterations": 12, "relaxation": 1e6, "supersampling": supersampling}}], COARSE)
    for number, flags in enumerate([[], cap(work, 150)]):
        assert "overflowed" in work.run(*flags, into=f"out{number}", ranks=2, status=1)


def test_check_says_where_the_arrays_will_be(work):
    work.save("in/0.nii", circular_scan())
    work.job("in/*.nii", [{"sirt": {"iterations": 2}}], CIRCLE)

    def plan(*flags, device="cpu"):
        return tomobatch("check", work.job_file, "--device", device, *flags)

    assert "split" not in plan("--ranks", 4).replace(str(work.folder), "")
    assert re.search("cut over [34] ranks.* stay in memory", plan("--ranks", 4, *cap(work, 1200)))
    assert re.search("on one rank.* files hold", plan(*cap(work, 1200)))
    assert "streams from host memory" in plan("--set", "resources.gpu_memory=1200KiB", device="gpu")
    long = ["--ranks", 4, "--set", "sirt.iterations=100000"]
    assert "cut over 4 ranks for speed" in plan(*long)
    for item in range(1, 8):
        shutil.copy(work.folder / "in/0.nii", work.folder / f"in/{item}.nii")
    assert "cut over" not in plan(*long)


def test_ranks_with_memory_enough_write_only_the_result(work):
    work.save("scan.nii", circular_scan())
    work.job("scan.nii", [{"multiply": {"by": 2}}, {"sirt": {"iterations": 6}}], CIRCLE)
    work.run(*cap(work, 1200), ranks=4, faults=work.tracing())
    written = sum(size for _, call, size, _ in work.trace() if call == "write")
    assert written < 1.5 * work.data("scan").nbytes


def test_teams_take_items_side_by_side_over_tcp(work):
    for item in range(3):
        work.save(f"in/{item}.nii", (item + 1) * circular_scan())
    work.save("in/flat.nii", np.full((48, 44, 60), 1e38, np.float32))
    work.job("in/*", [{"sirt": {"iterations": 3}}], CIRCLE)
    work.run(status=1)
    assert "cut over 2 ranks" in tomobatch(
        "check", work.job_file, "--device", "cpu", "--ranks", 4, *cap(work, 1700), "--set", "output.directory=x"
    )
    work.run(*cap(work, 1700), into="split", ranks=4, status=1, env=OVER_TCP)
    assert list(work.results("split")) == ["0.h5", "1.h5", "2.h5"]
    for item in range(3):
        assert relative_error(work.data(item, "split"), work.data(item)) < 1e-4


@pytest.mark.parametrize(
    "fault",
    [{"throw_on": ".partial"}, {"disk_bytes": 2_000_000}, {"signal_at": 300}],
    ids=["exception", "full disk", "kill"],
)
def test_one_ranks_failure_in_mid_solve_ends_all(work, fault):
    work.save("scan.nii", circular_scan())
    work.job("scan.nii", [{"sirt": {"iterations": 1_000_000}}], CIRCLE)
    status = killed_status() if "signal_at" in fault else 1
    log = work.run(*cap(work, 500), ranks=3, status=status, faults={**fault, "rank": 1})
    assert "signal_at" in fault or log.count("error: ") == log.count("error: rank 1: ") == 1


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_killed_solve_goes_on_from_its_checkpoint_with_the_same_bits(both, solver):
    both.save("scan.nii", coarse_scan())
    both.job("scan.nii", [SOLVERS[solver]], COARSE, checkpoint_seconds=0)
    long = ["--set", f"{solver}.iterations={3000 if both.device == 'gpu' else 300}"]
    both.run(*long, "--set", "resources.checkpoint_seconds=1e6", into="unbroken")
    with both.start(*long) as run:
        while not checkpoints(both):
            assert run.poll() is None
            time.sleep(0.002)
        run.kill()
    assert f"{solver}.iterations was" in both.run(status=2)
    assert "resuming 1" in both.run(*long, faults=both.tracing())
    assert any(call == "read" and path.endswith("0-0.raw") for _, call, _, path in both.trace())
    assert both.results() == both.results("unbroken")
    assert not (both.out / ".work").exists()


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_stop_stores_a_checkpoint_that_other_ranks_go_on_from(both, ranks):
    both.save("scan.nii", coarse_scan())
    both.job("scan.nii", [{"sirt": {"iterations": 1_000_000}}], COARSE, checkpoint_seconds=1e6)
    passes = [0]
    for count, flags in [(ranks, cap(both, 200) if ranks else []), (2, cap(both, 250))]:
        for patience in [0.3, 1, 3, 10]:
            with both.start(*flags, ranks=count) as run:
                while "to do" not in (line := run.stdout.readline()):
                    assert line
                time.sleep(patience)
                signal_a_rank(run, signal.SIGUSR1)
                assert run.wait(timeout=60) == 75
            if max(checkpoints(both), default=0) > passes[-1]:
                break
        passes.append(max(checkpoints(both)))
    assert 0 < passes[1] < passes[2]


@pytest.mark.unsanitized
@pytest.mark.parametrize("kills", [4, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_kill_at_any_point_of_a_split_solve_loses_nothing(work, solver, kills):
    work.save("scan.nii", coarse_scan())
    work.job("scan.nii", [{"multiply": {"by": 2}}, SOLVERS[solver]], COARSE, checkpoint_seconds=0)
    work.run(into="clean")
    work.run(*cap(work, 250), into="counted", ranks=2, faults=work.tracing())
    changes = [rank for rank, call, _, _ in work.trace() if call != "read"]
    seeded = random.Random(kills)
    for _ in range(kills):
        shutil.rmtree(work.out, ignore_errors=True)
        rank = seeded.randrange(2)
        faults = {"signal_at": seeded.randint(1, changes.count(rank)), "rank": rank}
        work.run(*cap(work, 250), ranks=2, status=None, faults=faults)
        work.run(*cap(work, 200), status=None, faults={"signal_at": seeded.randint(1, 300)})
        work.run(*cap(work, seeded.choice([200, 300, 9000])), ranks=seeded.choice([None, None, 2, 3]))
        assert relative_error(work.data("scan"), work.data("scan", "clean")) < 1e-4, faults
        np.testing.assert_allclose(
            work.data("scan", "out", "residual"), work.data("scan", "clean", "residual"), rtol=1e-3
        )
        assert not (work.out / ".work").exists()
