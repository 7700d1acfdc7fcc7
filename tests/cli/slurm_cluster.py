"""A real Slurm of one node with four fake GPUs, on loopback."""

import contextlib
import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import ENVIRONMENT, finish

SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin"


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def configuration(folder, host):
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.sock,cred_expire=10",  # a requeued job waits this long
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
        "MailProg": "/bin/true",
        "KillWait": 5,
        "GresTypes": "gpu",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:4",
        "PartitionName": "gpu Nodes=ALL Default=YES State=UP",
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def skip_unless_possible(host):
    if os.geteuid() != 0:
        pytest.skip("Slurm's daemons need root")
    for program in ["slurmctld", "slurmd", "sbatch", "munged", "mungekey"]:
        if not shutil.which(program, path=SEARCH_PATH):
            pytest.skip(f"{program} is not installed")
    with contextlib.suppress(OSError):
        if socket.gethostbyname(host) == "127.0.0.1":
            return
    pytest.skip("the host's name does not resolve to 127.0.0.1, so Slurm would not stay on loopback")


@contextlib.contextmanager
def running_cluster():
    """Gives the environment in which Slurm's commands reach it."""
    host = socket.gethostname().split(".")[0]
    skip_unless_possible(host)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": SEARCH_PATH}
        (folder / "slurm.conf").write_text(configuration(folder, host))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
        try:
            for index in range(4):
                os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        except PermissionError:
            pytest.skip("fake GPUs cannot be made here")
        log = stack.enter_context(open(folder / "daemons.log", "w"))

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command, env={**ENVIRONMENT, **env}, stdout=log, stderr=log))
            stack.callback(daemon.terminate)

        finish(["mungekey", "-c", "-k", folder / "munge.key"], env=env)
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", *(f"--{option}={folder}/munge.{name}" for option, name in files.items()))
        wait_for((folder / "munge.sock").exists, 10)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        if not wait_for(lambda: finish(["sinfo", "-h", "-o", "%t"], None, env).strip() == "idle", 30):
            pytest.skip("Slurm did not start: " + (folder / "daemons.log").read_text()[-400:])
        try:
            yield env
        finally:
            finish(["scancel", "--partition=gpu"], None, env)
            wait_for(lambda: not finish(["squeue", "-h"], None, env), 30)
