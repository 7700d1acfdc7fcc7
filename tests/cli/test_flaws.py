"""Each flaw of a scan gets one warning, whose advice ends it. Sound scans get none."""

import nibabel
import numpy as np
import pytest
from harness import random_array
from leaning_scans import counts_of, scan_of_balls, turn_of
from scan_files import warnings_in

ADVICE = ["Add remove_zingers", "normalize.flats_after", "normalize.darks", "geometry.roll", "Negate geometry.angles"]


def advice_in(log):
    return [advice for line in warnings_in(log) for advice in ADVICE if advice in line]


def measure(work, counts, geometry, darks=0, before=(), solver="fbp", **keys):
    work.save("scan.nii", counts + 100)
    work.save("darks.nii", np.broadcast_to(np.float32(100 + np.array(darks)), (64, 48, 4)).copy())
    normalize = {"normalize": {"flats": 20100, "darks": "darks.nii", **keys}}
    work.job("scan.nii", [*before, normalize, "minus_log", solver], geometry)


def test_zingers(both):
    counts = counts_of(scan_of_balls())
    counts[random_array(*counts.shape) < 2e-4] *= 1.6
    measure(both, counts, turn_of(180))
    assert advice_in(both.run_whole_and_split(slab_slices=7)) == ["Add remove_zingers"]
    measure(both, counts, turn_of(180), before=["remove_zingers"])
    assert advice_in(both.run(into="mended")) == []


def test_drift(both):
    counts = counts_of(scan_of_balls()) * np.linspace(1, 0.95, 90, dtype=np.float32)
    measure(both, counts, turn_of(180))
    assert advice_in(both.run_whole_and_split(slab_slices=7)) == ["normalize.flats_after"]
    for name, value in {"flats_after": 19100, "air": 4}.items():
        assert advice_in(both.run("--set", f"normalize.{name}={value}", into=name)) == []


@pytest.mark.parametrize("darks", [19000, [0, 0, 0, 20000], 8000], ids=["all", "one", "a leak"])
def test_darks_with_the_beam_on(both, darks):
    measure(both, counts_of(4 * scan_of_balls()), turn_of(180), darks)
    assert advice_in(both.run_whole_and_split(slab_slices=7)) == ["normalize.darks"]


@pytest.mark.parametrize(("stop", "beam"), [(180, "parallel"), (360, "cone")])
def test_a_leaning_axis(both, stop, beam):
    measure(both, counts_of(scan_of_balls(stop, beam, roll=2)), turn_of(stop, beam))
    assert advice_in(both.run_whole_and_split(slab_slices=7)) == ["geometry.roll"]


@pytest.mark.parametrize(("stop", "center"), [(360, 31.5), (220, "auto")])
def test_a_cone_that_turns_the_other_way(both, stop, center):
    measure(both, counts_of(scan_of_balls(stop, "cone")), {**turn_of(-stop, "cone"), "center": center})
    assert advice_in(both.run_whole_and_split(slab_slices=7)) == ["Negate geometry.angles"]


@pytest.mark.parametrize("corrected", [False, True])
def test_a_split_solve_warns_too(work, corrected):
    scan, solver = scan_of_balls(-360, "cone", views=60), {"sirt": {"iterations": 1}}
    measure(work, counts_of(scan), turn_of(360, "cone"), solver=solver)
    if not corrected:
        work.save("scan.nii", scan)
        work.job("scan.nii", [solver], turn_of(360, "cone"))
    assert advice_in(work.run("--set", "resources.slab_slices=16", ranks=2)) == ["Negate geometry.angles"]


@pytest.mark.parametrize(("stop", "beam"), [(180, "parallel"), (360, "parallel"), (220, "cone"), (360, "cone")])
def test_sound_scans_get_none_at_any_dose_or_centre(work, stop, beam):
    for photons in [5, 100, 1e7]:
        for center in [31.5, 28]:
            work.save(
                f"{photons}-{center}.nii",
                counts_of(scan_of_balls(stop, beam, center=center), photons) / np.float32(photons),
            )
    work.job("*.nii", ["minus_log", "fbp"], turn_of(stop, beam))
    assert advice_in(work.run()) == []


def test_the_beam_of_the_public_cone_scan_does_drift(work, public_data):
    scan = public_data / "lab-cone/projections.nii.gz"
    air = nibabel.load(scan).get_fdata()[[0, 1, -2, -1]].mean((0, 1))
    assert air[-10:].mean() > 1.04 * air[:10].mean()
    work.job(str(scan), [{"normalize": {"flats": 238}}, "minus_log"])
    assert advice_in(work.run()) == ["normalize.flats_after"]


def test_the_public_scans_get_none_unless_they_are_turned_back(both, public_data):
    for scan, center in {"tooth": 295.89, "diamond": 85.85}.items():
        folder = public_data / scan
        normalize = {"normalize": {key: str(folder / f"{key}.nii.gz") for key in ["flats", "darks"]}}
        geometry = {"angles": {"file": str(folder / "angles.txt")}, "center": center}
        both.job(str(folder / "projections.nii.gz"), [normalize, "minus_log", "fbp"], geometry)
        assert advice_in(both.run(into=scan)) == []
    fan = {"beam": "fan", "pixel_size": 0.2, "source_to_axis": 410.66, "source_to_detector": 553.74}
    cone = {"beam": "cone", "center": 75.07, "pixel_size": 1, "source_to_axis": 497, "source_to_detector": 497}
    for scan, stages, geometry, angles in [
        ("htc2022", [], fan, {"stop": 360, "include_stop": True}),
        ("lab-cone", [{"normalize": {"flats": 238, "air": 4}}, "minus_log"], cone, {"stop": 240}),
    ]:
        for way, expected in [(1, []), (-1, ["Negate geometry.angles"])]:
            turned = {**geometry, "angles": {**angles, "stop": way * angles["stop"]}}
            both.job(str(public_data / scan / "projections.nii.gz"), [*stages, "fbp"], turned)
            assert advice_in(both.run(into=f"{scan}{way}")) == expected, scan
