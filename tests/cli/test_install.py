import json
import os
import re
import shutil

import jsonschema
import pytest
import yaml
from harness import BUILD, ROOT, finish, tomobatch
from mpi_library import is_mpich


def run_the_main_job(prefix, folder):
    """With nothing but what is installed."""
    program = prefix / "bin/tomobatch"
    shutil.copytree(prefix / "share/tomobatch/jobs", folder)
    finish([program, "phantom", "data/phantom.nii", "--size", "32,32,8", "--angles", 30], cwd=folder)
    finish([program, "run", "phantom.yaml", "--config", prefix / "share/tomobatch/config/local.yaml"], cwd=folder)
    assert "32 x 32 x 8" in finish([program, "info", folder / "results/phantom/phantom.h5"])
    shared = ["tomobatch/job.schema.json", "tomobatch/slurm/one_node.sbatch", "bash-completion/completions/tomobatch"]
    assert [name for name in shared if not (prefix / "share" / name).is_file()] == []


def test_the_package_runs_the_main_job(tmp_path):
    finish(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path])
    (package,) = tmp_path.glob("tomobatch_*.deb")
    needs = finish(["dpkg-deb", "--field", package, "Depends"])
    assert all(
        library in needs for library in ["libhdf5", "libnifti2", "libmpich" if is_mpich() else "libopenmpi", "libtiff"]
    )
    assert "cuda" not in needs
    finish(["dpkg-deb", "--extract", package, tmp_path / "root"])
    run_the_main_job(tmp_path / "root/usr", tmp_path / "work")


def test_the_manuals_program_builds_against_the_installed_library(tmp_path):
    finish(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"])
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL))
    (tmp_path / "main.cpp").write_text(blocks["cpp"])
    start = "cmake_minimum_required(VERSION 3.22)\nproject(example CXX)\nadd_executable(program main.cpp)\n"
    (tmp_path / "CMakeLists.txt").write_text(start + blocks["cmake"])
    finish(["cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"], cwd=tmp_path)
    finish(["cmake", "--build", "build"], cwd=tmp_path)
    assert finish([tmp_path / "build/program"]) == "1.0 inside and 0.0 outside, after 200 iterations\n"
    assert not re.search("libmpi|hdf5|yaml|cuda", finish(["ldd", tmp_path / "build/program"]))
    shown = finish(["nm", "--dynamic", "--demangle", "--defined-only", *prefix.glob("lib*/libtomobatch.so")])
    assert set(re.findall(r" T tomobatch::(\w+)", shown)) == {"RayTransform", "equalize"}


@pytest.mark.slow
def test_a_clone_builds_installs_and_runs_the_main_job(tmp_path):
    clone = tmp_path / "clone"
    finish(["git", "clone", "--quiet", f"file://{ROOT}", clone])
    # With the main build's flags and relative paths, a compiler cache has most of it.
    options = os.environ.get("CMAKE_ARGS", "") + " -DTOMOBATCH_CUDA=OFF -DBUILD_TESTING=OFF"
    finish([clone / "scripts/build"], env={"CMAKE_ARGS": options, "CCACHE_BASEDIR": str(clone)}, timeout=1800)
    finish(["cmake", "--install", "build", "--prefix", tmp_path / "prefix"], cwd=clone)
    shutil.rmtree(clone)
    run_the_main_job(tmp_path / "prefix", tmp_path / "work")


def test_the_schema_takes_each_example_and_refuses_mistakes():
    validator = jsonschema.Draft7Validator(json.loads(tomobatch("stages", "--schema")))
    validator.check_schema(validator.schema)
    for path in (ROOT / "jobs").glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    job = yaml.safe_load((ROOT / "jobs/phantom.yaml").read_text())
    for stage in ["sirtt", "noise", {"sirt": {"iteration": 5}}, {"sirt": {"iterations": -1}}, {"fbp": {"filter": "x"}}]:
        assert not validator.is_valid({**job, "pipeline": [stage]})


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ex", "export"),
        ("run job.yaml --ov", "--overwrite"),
        ("run job.yaml --device g", "gpu"),
        ("check job.yaml --set sirt.it", "sirt.iterations="),
        ("stages eq", "equalize"),
        ("run jo", ""),
    ],
)
def test_the_shell_completes(typed, offered):
    ask = 'COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _tomobatch; echo "${COMPREPLY[*]}"'
    assert finish(["bash", "-c", tomobatch("completion") + ask, "tomobatch", *typed.split()]).strip() == offered
