import collections
import os
import re
import shutil
import subprocess
import sys

import h5py
import nibabel
import numpy as np
import pytest
from harness import ENVIRONMENT, finish, random_array, tomobatch
from mpi_library import OVER_TCP

PIPELINE = ["minus_log", {"sirt": {"iterations": 3}}, "equalize"]
# A child's peak memory starts from its parent's, so a small process stands between.
PEAK_OF = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def save_mixed_batch(work):
    work.save("in/large.nii.gz", random_array(24, 83, 15))
    work.save("in/series.nii", random_array(24, 3, 15, 4))
    for index in range(9):
        work.save(f"in/small/{index}.nii.gz", random_array(20 + index % 2, 1, 15, seed=index))
    work.job("in/**/*.nii*", PIPELINE)


def test_any_ranks_threads_slabs_and_transport_give_the_same_bits(both):
    save_mixed_batch(both)
    both.run()
    assert len(both.results()) == 11
    both.run("--set", "resources.threads=1", "--set", "resources.slab_slices=1", into="narrow")
    both.run(into="two", ranks=2)
    both.run("--set", "resources.slab_slices=7", into="tcp", ranks=3, env=OVER_TCP)
    for directory in ["narrow", "two", "tcp"]:
        assert both.results(directory) == both.results()


@pytest.mark.slow
def test_32_ranks_on_few_cores_give_the_same_bits(work):
    save_mixed_batch(work)
    work.run()
    assert "rank 31 on" in work.run("--set", "resources.slab_slices=3", into="many", ranks=32)
    assert work.results("many") == work.results()


def test_a_slow_rank_gets_less_of_the_work(work):
    for index in range(40):
        work.save(f"in/{index}.nii", random_array(8, 8, 8))
    work.job("in/*.nii", slab_slices=8)
    work.run(ranks=2, faults=work.tracing(rank=1, write_delay=500), env=OVER_TCP)
    items_of = collections.Counter(
        rank
        for rank, call, _, path in work.trace()
        if call == "rename" and not any(name in path for name in ["index", "report", "results"])
    )
    assert items_of[0] + items_of[1] == 40
    assert 1 <= items_of[1] <= 10


def test_small_items_of_one_shape_share_a_slab(work):
    for index in range(30):
        work.save(f"in/{index}.nii", random_array(16, 1, 9))
    work.job("in/*.nii", ["sirt"])
    assert "up to 30 whole volumes" in tomobatch("check", work.job_file)
    work.run(faults=work.tracing())
    assert (
        sum(call == "sync" and path == str(work.out) for _, call, _, path in work.trace()) == 5
    )  # the items, the index, the report, the table and its hash


def test_index_merged_file_and_compression_survive_a_move(work):
    work.save("in/a/x.nii", random_array(300, 5, 9))
    work.save("in/b/x.nii", random_array(12, 1, 9))
    (work.folder / "in/b/bad.nii").write_text("x")
    work.job("in/*/*.nii", [{"sirt": {"iterations": 2}}], slab_slices=2)
    work.run(into="plain", status=1)
    work.run("--set", "output={directory: out, compression: gzip, merged: all.h5}", status=1)
    moved = shutil.move(work.out, work.folder / "moved")
    merged = shutil.move(moved / "all.h5", work.folder / "all.h5")
    assert work.results("moved") == work.results("plain")
    for path in [moved / "index.h5", merged]:
        with h5py.File(path) as gathered:
            assert [(row["name"], row["status"]) for row in gathered["index"]] == [
                (b"a/x", b"done"),
                (b"b/bad", b"failed"),
                (b"b/x", b"done"),
            ]
            assert b"not a NIfTI" in gathered["index"][1]["error"]
            assert gathered["index"][0]["seconds"] > 0
            assert gathered["a/x"].attrs["format"] == "tomobatch"
            assert gathered["a/x/data"].compression == "gzip"
            np.testing.assert_array_equal(gathered["a/x/data"][...].T, work.data("a/x", "plain"))
    assert "2 skipped" in work.run("--set", "output={directory: moved, compression: gzip, merged: all.h5}", status=1)
    assert (moved / "all.h5").exists()


def bytes_in(text, pattern):
    number, unit = re.search(pattern.format(r"([\d.]+) (\w*B)"), text).groups()
    return float(number) * 1024 ** ["B", "KiB", "MiB", "GiB"].index(unit)


@pytest.mark.parametrize("mebibytes", [3, 12, 60])
@pytest.mark.parametrize("variant", ["plain", "everything", "small items", "projections"])
def test_measured_peaks_stay_within_the_plan(both, mebibytes, variant):
    scan = random_array(96, 150, 60)
    scan[5, ::7, 3] = np.nan
    both.save("in/scan.nii", scan)
    both.save("mask.nii", np.ones((96, 96, 150), np.uint8))
    options = {"iterations": 1}
    if variant == "everything":
        options |= {
            "volume_mask": "mask.nii",
            "initial": "mask.nii",
            "subsets": 3,
            "momentum": True,
            "supersampling": 2,
        }
    if variant == "small items":
        for row in range(70):
            both.save(f"in/{row}.nii", scan[:, row : row + 1])
    pipeline = (
        ["minus_log", {"equalize": {"scope": "slice"}}] if variant == "projections" else [{"sirt": options}, "equalize"]
    )
    cap = {"gpu_memory" if both.device == "gpu" else "host_memory": f"{mebibytes}MiB"}
    both.job("in/*.nii", pipeline, axes=["column", "row", "angle"], **cap)
    plan = tomobatch("check", both.job_file, "--device", both.device)
    planned = max(bytes_in(line, "memory +{}") for line in plan.splitlines() if "a rank at most" in line)
    assert bytes_in(both.run(), "at most {} of data") <= planned <= mebibytes << 20


@pytest.mark.parametrize("subsets", [1, 4])
def test_sparse_views_run_in_the_memory_that_a_refusal_asks_for(both, subsets):
    both.save("scan.nii", random_array(256, 20, 60 * subsets))
    pipeline = [{"sirt": {"iterations": 3, "subsets": subsets}}]
    both.job("scan.nii", pipeline, axes=["column", "row", "angle"])
    both.run(into="roomy")
    cap = "resources.gpu_memory" if both.device == "gpu" else "resources.host_memory"
    rounding = 52 << 10
    needed = bytes_in(both.run("--set", f"{cap}=256KiB", status=1), "one slice needs {}") + rounding
    assert bytes_in(both.run("--set", f"{cap}={needed / 1024:.0f}KiB"), "at most {} of data") <= needed
    np.testing.assert_array_equal(both.data("scan"), both.data("scan", "roomy"))


def peak_memory(work, *arguments):
    return int(finish([sys.executable, "-S", "-c", PEAK_OF, *work.command(*arguments)]).splitlines()[-1])


def test_resident_memory_follows_the_cap_and_not_the_slices_or_items(work):
    work.save("tiny.nii", random_array(4, 4, 4))
    work.save("short.nii.gz", np.ones((256, 256, 60), np.uint8))
    work.save("long.nii.gz", np.ones((256, 256, 600), np.uint8))
    for index in range(10):
        os.link(work.folder / "short.nii.gz", work.folder / f"copy{index}.nii.gz")
    work.job("tiny.nii", ["equalize"], host_memory="16MiB")
    footprint = peak_memory(work)
    for files in ["short.nii.gz", "long.nii.gz", "copy*"]:
        assert peak_memory(work, "--set", f"input.files={files}") < footprint + (22 << 20)


def save_sparse(path, shape):
    """Zeros of uint8 that take no room on the disk. Returns where they start."""
    header = nibabel.Nifti2Header()
    header.set_data_dtype(np.uint8)
    header.set_data_shape(shape)
    header["vox_offset"] = 544
    path.write_bytes(header.binaryblock + bytes(4))
    os.truncate(path, 544 + int(np.prod(shape)))
    return 544


def test_what_cannot_fit_is_refused_at_the_start_with_the_numbers(work):
    work.save("scan.nii", random_array(600, 2, 5))
    work.job("scan.nii", ["sirt"], host_memory="2MiB")
    assert re.search(
        r"one slice needs [\d.]+ MiB of host memory, but resources.host_memory allows 2.0 MiB", work.run(status=1)
    )
    assert not work.out.exists()
    save_sparse(work.folder / "tall.nii", (20000, 1_000_000, 2))
    work.job("tall.nii", ["sirt"], {"angles": {"stop": 180}, "volume_size": [8000, 8000]})
    assert re.search(r"too little disk space: the job needs 232.\d TiB", work.run(status=1))
    assert work.results() == {}


@pytest.mark.slow
def test_more_than_two_to_the_31_voxels(both):
    if shutil.disk_usage(both.folder).free < 12 << 30:
        pytest.skip("needs 12 GiB of disk")
    shape = (1024, 1024, 2100)
    start = save_sparse(both.folder / "big.nii", shape)
    with open(both.folder / "big.nii", "r+b") as file:
        file.seek(start + int(np.prod(shape[:2])) * 2099 + 1024 * 3 + 5)
        file.write(b"\xc8")
    both.job("big.nii", ["equalize"])
    try:
        subprocess.run([str(word) for word in both.command()], env=ENVIRONMENT, check=True)
        with h5py.File(both.out / "big.h5") as result:
            assert result["data"].shape == shape[::-1]
            assert result["data"].attrs["min"] == result["data"][2099, 3, 4] == pytest.approx(1 - 1 / np.prod(shape))
        both.run("--set", "pipeline=[]", "--overwrite")
        with h5py.File(both.out / "big.h5") as result:
            assert np.argwhere(result["data"][2099]).tolist() == [[3, 5]]
            assert result["data"].attrs["mean"] == pytest.approx(200 / np.prod(shape))
    finally:
        shutil.rmtree(both.out)
