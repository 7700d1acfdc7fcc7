"""Files that several threads read and inflate at once."""

import h5py
import numpy as np
import pytest
import tifffile

# [view, row, column], and large enough for several shares.
COUNTS = np.random.default_rng(0).integers(0, 3000, (23, 300, 410), np.uint16)
CROP = {"crop": {"x": [7, 400], "y": [13, 280], "z": [2, 22]}}


def expect_counts(work, name):
    """Whole and in slabs, which a compressed file goes to by a plain copy."""
    work.run_whole_and_split(110)
    np.testing.assert_array_equal(work.data(name), COUNTS.T)


@pytest.mark.parametrize("chunks", [(1, 300, 410), (4, 64, 100), (23, 1, 410)])
@pytest.mark.parametrize("shuffle", [False, True])
def test_gzipped_chunks_of_any_shape(both, chunks, shuffle):
    with h5py.File(both.folder / "scan.h5", "w") as file:
        file.create_dataset("data", data=COUNTS, chunks=chunks, compression=1, shuffle=shuffle)
    both.job("scan.h5", axes=["column", "row", "angle"], threads=5)
    expect_counts(both, "scan")
    both.job("scan.h5", [CROP], axes=["column", "row", "angle"], threads=5)
    both.run(into="cropped")
    np.testing.assert_array_equal(both.data("scan", "cropped"), COUNTS[2:22, 13:280, 7:400].T)


def test_a_chunk_whose_filters_were_skipped_or_whose_bytes_are_damaged(work):
    with h5py.File(work.folder / "scan.h5", "w") as file:
        data = file.create_dataset("data", data=COUNTS, chunks=(1, 300, 410), compression=1, shuffle=True)
        data.id.write_direct_chunk((3, 0, 0), COUNTS[3].tobytes(), filter_mask=3)
    work.job("scan.h5", axes=["column", "row", "angle"], threads=5)
    expect_counts(work, "scan")
    with h5py.File(work.folder / "scan.h5", "r+") as file:
        packed = file["data"].id.read_direct_chunk((20, 0, 0))[1]
        file["data"].id.write_direct_chunk((20, 0, 0), packed[:-1] + bytes([packed[-1] ^ 1]))
    assert "does not inflate" in work.run(into="damaged", status=1)


@pytest.mark.parametrize("form", [{}, {"rowsperstrip": 7}, {"byteorder": ">"}, {"compression": "zlib"}], ids=str)
def test_tiff_stacks_and_series(both, form):
    tifffile.imwrite(both.folder / "scan.tif", COUNTS, **form)
    both.job("scan.tif", axes=["column", "row", "angle"], threads=5)
    expect_counts(both, "scan")
    for view, frame in enumerate(COUNTS):
        tifffile.imwrite(both.folder / f"view_{view}.tif", frame, **form)
    series = ["input.files=", "input.series=view_*.tif", "resources.slab_slices=110"]
    both.run(*(word for setting in series for word in ["--set", setting]), into="series")
    np.testing.assert_array_equal(both.data("view", "series"), COUNTS.T)


def test_items_that_are_read_side_by_side_keep_their_own_values_and_errors(both):
    for item in range(12):
        both.save(f"in/{item}.nii.gz", COUNTS[item : item + 3, :40])
    damaged = both.folder / "in/5.nii.gz"
    damaged.write_bytes(damaged.read_bytes()[:-2000])
    both.job("in/*.nii.gz", threads=5)
    assert "truncated" in both.run(status=1)
    assert [name for name, status in both.statuses().items() if status != "done"] == ["5"]
    for item in set(range(12)) - {5}:
        np.testing.assert_array_equal(both.data(item), COUNTS[item : item + 3, :40])
