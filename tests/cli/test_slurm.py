import re
import shlex

import pytest
from harness import PROGRAM, ROOT, Workspace, finish, random_array, tomobatch
from slurm_cluster import running_cluster, wait_for


@pytest.fixture(scope="module")
def slurm():
    with running_cluster() as env:
        yield env


def prepare(work):
    work.save("scan.nii", random_array(24, 40, 15))
    work.job("scan.nii", [{"sirt": {"iterations": 3}}, "equalize"], slab_slices=2)
    work.run(into="clean")


def job_field(slurm, job, field):
    return re.search(rf"{field}=(\S+)", finish(["scontrol", "show", "job", job], env=slurm))[1]


def test_print_shows_a_script_in_which_paths_stay_text(tmp_path):
    work = Workspace(tmp_path / "it's $(touch gotcha) `here`\n#SBATCH --hold", "cpu")
    prepare(work)
    arguments = ["--config", ROOT / "config/cluster.yaml", "--nodes", 3, "--gpus-per-node", 2, "--time", "1-12"]
    script = tomobatch("submit", work.job_file, *arguments, "--print")
    header = script[: script.index("\n\n")].splitlines()
    for option in ["--nodes=3", "--ntasks-per-node=2", "--gres=gpu:2", "--time=1-12", "--partition=gpu", "--requeue"]:
        assert f"#SBATCH {option}" in header
    assert "#SBATCH --hold" not in header
    assert str(work.job_file) in shlex.split(script, comments=True)
    assert not work.out.exists()


def test_submit_checks_before_it_submits(work):
    prepare(work)
    assert "not a time limit" in tomobatch("submit", work.job_file, "--time", "4h", status=2)
    assert "unknown key" in tomobatch("submit", work.job_file, "--set", "sirt.steps=3", status=2)


@pytest.mark.slow
def test_srun_runs_ranks_with_pmix_and_explains_without(work, slurm):
    prepare(work)
    assert "--mpi=pmix" in finish(["srun", "--mpi=none", "-n2", *work.command()], 2, slurm)
    assert "rank 2 on" in finish(["srun", "--mpi=pmix", "-n3", "--gpus-per-task=1", *work.command()], 0, slurm)
    assert work.results() == work.results("clean")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["submit", "one_node.sbatch", "many_nodes.sbatch"])
def test_near_the_time_limit_a_job_stops_requeues_and_resumes(work, slurm, way):
    prepare(work)
    # The first start writes too slowly to finish before Slurm warns it, which it does up to a minute early.
    slow = work.command(faults={"write_delay": 1500})[:4]
    wrapper = work.folder / "wrapper"
    wrapper.write_text(f'#!/bin/bash\n[[ -n $SLURM_RESTART_COUNT ]] || exec {shlex.join(slow)} "$@"\nexec "$@"\n')
    wrapper.chmod(0o755)
    if way == "submit":
        (work.folder / "site.yaml").write_text(
            f"launcher: {{flags: [{wrapper}]}}\nslurm: {{partition: gpu, cpus_per_task: 2}}\n"
        )
        command = [
            PROGRAM,
            "submit",
            work.job_file,
            "--config",
            work.folder / "site.yaml",
            "--gpus-per-node",
            2,
            "--time",
            1,
        ]
    else:
        program = work.folder / "tomobatch"
        program.write_text(f'#!/bin/bash\nexec {wrapper} {PROGRAM} "$@"\n')
        program.chmod(0o755)
        slurm = {**slurm, "TOMOBATCH": str(program)}
        command = ["sbatch", "--nodes=1", "--ntasks-per-node=2", "--time=3", ROOT / "slurm" / way, work.job_file]
    job = finish([*command, "--device", "cpu"], env=slurm, cwd=work.folder).split()[-1]

    assert wait_for(lambda: job_field(slurm, job, "JobState") in ("COMPLETED", "FAILED", "TIMEOUT"), 240)
    log = next(work.folder.glob(f"*-{job}.log")).read_text()
    assert (job_field(slurm, job, "JobState"), job_field(slurm, job, "Restarts")) == ("COMPLETED", "1"), log
    assert re.search(r"rank 1 on.*stopped on request.*resuming 1", log, re.DOTALL), log
    assert work.results() == work.results("clean")
