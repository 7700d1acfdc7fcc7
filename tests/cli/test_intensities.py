"""window, standardize, landmarks, stored maps and `mask: nonzero`."""

import h5py
import numpy as np
import pytest
from cohort_reference import PERCENTILES, counted, onto_standard, standard_of, standardized
from harness import colour_array, random_array
from numpy.testing import assert_allclose, assert_array_equal


def spotted(*shape, seed=0):
    """Both signs and many magnitudes, a background of zeros, and values that are not finite."""
    volume = np.random.default_rng(seed).standard_normal(shape, np.float32) ** 3 * (40 + 30 * seed) + 25
    volume[:3] = 0
    volume[4, 1, 2], volume[5, 2, 3], volume[6, 0, 0] = np.nan, np.inf, -np.inf
    return volume


def test_a_window_clamps_and_maps(both):
    volume = spotted(9, 8, 7)
    both.save("x.nii", volume)
    both.job("x.nii", [{"window": {"range": [-16, 240.5]}}])
    both.run_whole_and_split()
    assert_array_equal(both.data("x"), np.clip(volume, -16, 240.5))
    both.run("--set", "window.to=[1, -1]", into="mapped")
    assert_allclose(both.data("x", "mapped"), np.interp(volume, [-16, 240.5], [1, -1]), atol=1e-7)


@pytest.mark.parametrize("percentiles", [[0.5, 99.5], [0, 100], [33.3, 33.4]])
def test_percentiles_are_numpys_for_each_volume(both, percentiles):
    volumes, mask = spotted(293, 131, 7, 2), (random_array(293, 131, 7) > 0.3).astype(np.uint8)
    both.save("x.nii", volumes)
    both.save("mask.nii", mask)
    both.job("x.nii", [{"window": {"percentiles": percentiles, "mask": "mask.nii"}}, {"crop": {"z": [1, 5]}}])
    both.run_whole_and_split(2, ranks=2)
    for index in range(2):
        ends = np.percentile(counted(volumes[..., index], mask), percentiles)
        assert_allclose(both.data("x", dataset="window/range")[:, index], ends, rtol=1e-13)
        assert_array_equal(both.data("x")[..., index], np.clip(volumes[:, :, 1:5, index], *ends.astype(np.float32)))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (3e6, 1e-2), (0, 1e-30), (0, 1e30)])
def test_standardize_keeps_its_digits(both, offset, scale):
    volumes = (spotted(19, 15, 7, 2) * np.float32(scale) + np.float32(offset)).astype(np.float32)
    mask = (random_array(19, 15, 7) > 0.3).astype(np.uint8)
    both.save("x.nii", volumes)
    both.save("mask.nii", mask)
    both.job("x.nii", [{"standardize": {"mask": "mask.nii"}}])
    both.run_whole_and_split(2, ranks=2)
    for index in range(2):
        volume = volumes[..., index]
        assert_allclose(both.data("x")[..., index], standardized(volume, counted(volume, mask)), rtol=2e-6, atol=1e-6)


def test_standardize_pools_a_batch(both):
    volumes = [spotted(9 + seed, 8, 7 + seed, seed=seed) for seed in range(3)]
    for index, volume in enumerate(volumes):
        both.save(f"{index}.nii", volume)
    both.job("*.nii", [{"standardize": {"scope": "batch", "mask": "nonzero"}}])
    both.run_whole_and_split(2, ranks=3)
    values = np.concatenate([counted(volume, volume) for volume in volumes])
    for index, volume in enumerate(volumes):
        assert_allclose(both.data(index), standardized(volume, values), rtol=1e-6, atol=1e-7)
        assert_allclose(both.data(index, dataset="standardize/deviation"), values.std(), rtol=1e-12)


@pytest.mark.parametrize("mask", [None, "nonzero"])
def test_landmarks_are_learnt_on_one_set_and_applied_to_another(both, mask):
    """Without the mask, the background takes several landmarks."""
    training = [spotted(11 + seed, 9, 7, seed=seed) for seed in range(3)]
    held_out = spotted(12, 10, 6, seed=5)
    both.save("train/0.nii", training[0])
    both.save("train/1.nii", np.stack([training[1], training[1] ** 2], -1))
    both.save("train/2.nii", training[2])
    both.save("test/x.nii", held_out)
    both.job("train/*.nii", [{"equalize": {"method": "landmarks", "mask": mask}}])
    both.run_whole_and_split(2, ranks=2)

    def values(volume):
        return counted(volume, volume if mask else True)

    standard = standard_of(map(values, [*training, training[1] ** 2]))
    assert_allclose(both.data(0, dataset="equalize/standard"), standard, rtol=1e-12)
    assert_allclose(both.data(2, dataset="equalize/landmarks"), np.percentile(values(training[2]), PERCENTILES))
    for got, volume in [(both.data(0), training[0]), (both.data(1)[..., 0], training[1])]:
        assert_allclose(got, onto_standard(volume, values(volume), standard), rtol=1e-6, atol=2e-5)

    (both.out / "1.h5").rename(both.folder / "learnt.h5")
    both.job("test/*.nii", [{"equalize": {"map": "learnt.h5", "mask": mask}}])
    both.run(into="tested")
    expected = onto_standard(held_out, values(held_out), standard)
    assert_allclose(both.data("x", "tested"), expected, rtol=1e-6, atol=2e-5)
    assert "method: landmarks" in both.attributes("x", "/", "tested")["job"]


def test_a_killed_run_resumes_to_the_same_bits(work):
    for seed in range(2):
        work.save(f"{seed}.nii.gz", spotted(9, 8, 7, seed=seed), np.diag([1.0, 1, 1, 1])[[2, 0, 1, 3]])
    stages = [{"window": {"percentiles": [1, 99]}}, "reorient", {"resample": {"spacing": 0.8}}]
    work.job("*.nii.gz", [*stages, {"equalize": {"method": "landmarks"}}, {"standardize": {"scope": "batch"}}])
    work.run(into="undisturbed")
    kills = 0
    while "2 of 2 items done" not in work.run(
        "--set", f"resources.slab_slices={[4, 99, 6][kills % 3]}", faults={"signal_at": 25 + 3 * kills}, status=None
    ):
        kills += 1
    assert kills > 2
    assert work.results() == work.results("undisturbed")


@pytest.mark.parametrize(
    "stage",
    [{"window": {"percentiles": [5, 95], "to": [2, 3]}}, {"standardize": {}}, {"equalize": {"method": "landmarks"}}],
)
def test_volumes_with_nothing_to_count_or_one_value_are_named(both, stage):
    ((name, settings),) = stage.items()
    both.save("empty.nii", np.zeros((4, 4, 4), np.float32))
    both.save("constant.nii", np.full((5, 5, 5), 0.1, np.float32))
    both.save("usual.nii", random_array(6, 6, 6))
    both.job("*.nii", [{name: {**settings, "mask": "nonzero"}}])
    both.run_whole_and_split()
    assert "no finite, unmasked voxel" in both.warnings("empty")
    assert not both.data("empty").any()
    assert name in both.warnings("constant")
    level = {"window": 2, "standardize": 0, "equalize": standard_of([counted(random_array(6, 6, 6))]).mean()}[name]
    assert_allclose(both.data("constant"), level, rtol=1e-6)
    assert not both.warnings("usual")


@pytest.mark.parametrize("method", ["global", "classic", "adaptive", "match"])
@pytest.mark.parametrize("scope", ["volume", "slice"])
def test_nonzero_is_the_mask_of_what_is_not_zero(both, method, scope):
    volume, reference = spotted(12, 10, 6), spotted(8, 8, 8, seed=1)
    for name, values in [("x", volume), ("reference", reference)]:
        both.save(f"{name}.nii", values)
        both.save(f"{name}_mask.nii", (values != 0).astype(np.uint8))
    for directory, mask, reference_mask in [
        ("file", "x_mask.nii", "reference_mask.nii"),
        ("word", "nonzero", "NonZero"),
    ]:
        matching = {"reference": "reference.nii", "reference_mask": reference_mask} if method == "match" else {}
        both.job("x.nii", [{"equalize": {"method": method, "scope": scope, "mask": mask, **matching}}])
        both.run(into=directory)
    assert both.results("word") == both.results("file")


def test_a_colour_is_zero_only_if_all_its_channels_are(both):
    colours = (200 * random_array(9, 8, 7, 3) * (random_array(9, 8, 7, 3, seed=1) > 0.5)).astype(np.uint8)
    both.save("x.nii", colour_array(colours))
    both.save("mask.nii", colours.any(-1).astype(np.uint8))
    both.job("x.nii", [{"equalize": {"mask": "nonzero"}}])
    both.run()
    both.run("--set", "equalize.mask=mask.nii", into="file")
    assert both.results() == both.results("file")


@pytest.mark.parametrize("method", ["global", "match", "classic", "colour"])
def test_a_stored_map_gives_an_item_what_its_batch_gave_it(both, method):
    for seed in range(2):
        colours = colour_array(200 * random_array(9, 8, 7, 4, seed=seed) ** (1 + seed))
        both.save(f"{seed}.nii", colours if method == "colour" else spotted(9, 8, 7, seed=seed))
    settings = {"match": {"method": "match", "reference": "1.nii"}, "colour": {}}.get(method, {"method": method})
    both.job(
        "*.nii", [{"equalize": {"scope": "batch", **settings}}], output={"merged": "all.h5", "compression": "gzip"}
    )
    both.run(into="learnt")
    both.job("0.nii", [{"equalize": {"map": "learnt/all.h5::/1"}}])
    both.run_whole_and_split()
    assert_allclose(both.data(0), both.data(0, "learnt"), rtol=1e-6)
    assert "1 skipped" in both.run()
    both.run("--set", "equalize.map=out/0.h5", into="again")
    assert both.results("again") == both.results()


def test_results_that_hold_no_map_for_others_are_refused(work):
    work.save("x.nii", random_array(8, 8, 8))
    for name, stage in [
        ("plain", "standardize"),
        ("tiles", {"equalize": {"method": "adaptive"}}),
        ("slices", {"equalize": {"scope": "slice"}}),
        ("global", "equalize"),
        ("damaged", "equalize"),
    ]:
        work.job("x.nii", [stage])
        work.run(into=name)
    with h5py.File(work.folder / "damaged/x.h5", "r+") as result:
        result["equalize/map"][7] = np.nan
    work.job("x.nii", [{"equalize": {"method": "landmarks"}}])
    for path, message in [
        ("x.nii", "not a result"),
        ("plain/x.h5", "holds no map"),
        ("plain/index.h5", "holds no map"),
        ("tiles/x.h5", "each tile"),
        ("slices/x.h5", "scope: batch"),
        ("global/x.h5", "learnt with 'method: global'"),
        ("damaged/x.h5", "damaged"),
    ]:
        assert message in work.run("--set", f"equalize.map={path}", status=2)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (["window"], "range: is missing"),
        ([{"window": {"range": [1, 0]}}], "[low, high]"),
        ([{"window": {"range": [0, 1], "percentiles": [1, 99]}}], "only one"),
        ([{"window": {"range": [0, 1], "to": 1}}], "two different numbers"),
        ([{"standardize": {"mask": "non-zero"}}], "no file"),
        ([{"equalize": {"method": "landmarks", "scope": "slice"}}], "from the batch"),
        (["standardize", {"save": {"name": "standardize"}}], "another name"),
    ],
)
def test_mistakes_are_named(work, stages, message):
    work.save("x.nii", random_array(4, 4, 4))
    work.job("x.nii", stages)
    assert message in work.run(status=2)
