"""The corrections of measured frames, against NumPy and SciPy. Arrays are [column, row, view]."""

import numpy as np
import pytest
from harness import random_array, relative_error, tomobatch
from leaning_scans import counts_of, scan_of_balls
from scan_files import DARKS, FLATS, VIEWS, bytes_read, store
from scipy.ndimage import median_filter

FRAMES = ["column", "row", "angle"]
WAVELENGTH = 1.239841984e-6 / 20  # in millimetres, at 20 keV


def binned(frames, factor):
    columns, rows = frames.shape[0] // factor, frames.shape[1] // factor
    return frames[: columns * factor, : rows * factor].reshape(columns, factor, rows, factor, -1).mean((1, 3))


def without_zingers(frames, threshold, size):
    medians = median_filter(frames, (size, size, 1), mode="nearest")
    return np.where(frames > np.float32(1 + threshold) * medians, medians, frames)


def squared_frequencies(shape, pitch):
    return np.add.outer(*(np.fft.fftfreq(count, step) ** 2 for count, step in zip(shape, pitch, strict=False)))


def retrieved(frames, delta_beta, distance, pitch, pad=400):
    padded = np.pad(frames.astype(float), [(pad, pad), (pad, pad), (0, 0)], "edge")
    response = 1 + np.pi * WAVELENGTH * distance * delta_beta * squared_frequencies(padded.shape, pitch)
    return np.fft.ifft2(np.fft.fft2(padded, axes=(0, 1)) / response[..., None], axes=(0, 1)).real[pad:-pad, pad:-pad]


def paganin(delta_beta, distance=100):
    return {"paganin": {"delta_beta": delta_beta, "energy_kev": 20, "distance": distance}}


@pytest.mark.parametrize("size", [3, 5])
def test_zingers_become_the_median_of_what_a_crop_kept(both, size):
    frames = 1 + random_array(21, 17, 5) ** 8
    both.save("scan.nii", frames)
    both.job(
        "scan.nii",
        [
            {"multiply": {"by": 1}},
            {"crop": {"x": [2, 20], "y": [3, 16]}},
            {"remove_zingers": {"threshold": 0.2, "size": size}},
        ],
    )
    both.run_whole_and_split()
    expected = without_zingers(frames[2:20, 3:16], 0.2, size)
    assert np.array_equal(both.data("scan"), expected)
    assert (expected != frames[2:20, 3:16]).sum() > 50


@pytest.mark.parametrize("photons", [300, 50000])
def test_the_zingers_threshold_follows_the_noise(both, photons):
    clean = counts_of(3 * scan_of_balls(), photons)
    is_hit = random_array(*clean.shape) < 1e-3
    both.save("scan.nii", clean + is_hit * np.float32(20 * photons**0.5 + 0.2 * photons))
    both.job("scan.nii", ["remove_zingers"])
    both.run_whole_and_split(slab_slices=7, ranks=2)
    cleaned = both.data("scan")
    assert (cleaned[is_hit] < clean[is_hit] + 10 * photons**0.5 + 0.07 * photons).mean() > 0.97
    assert (cleaned != clean)[~is_hit].mean() < 2e-3


def test_the_corrections_share_the_solvers_pass_and_a_sample_reads_few_rows(work):
    path = work.save("scan.nii", 1000 + random_array(16, 20, 400))
    stages = ["remove_zingers", {"normalize": {"flats": 2000}}, paganin(30), "minus_log", "remove_rings", "fbp"]
    geometry = {"angles": {"start": 0, "stop": 180}, "pixel_size": 0.003, "roll": 1}
    work.job("scan.nii", stages, geometry, ["column", "angle", "row"], slab_slices=200)
    assert "scratch" not in tomobatch("check", work.job_file, "--device", "cpu")
    work.run(faults=work.tracing())
    assert bytes_read(work, "scan.nii") < 1.8 * path.stat().st_size


def test_margins_count_in_no_warning(both):
    flats = np.full((12, 30, 2), 2, np.float32)
    flats[3, ::4] = 0
    frames = 1 + random_array(12, 30, 6)
    frames[7, ::3] = -1
    both.save("flats.nii", flats)
    both.save("scan.nii", frames)
    stages = [{"normalize": {"flats": "flats.nii"}}, "minus_log", "remove_zingers", {"crop": {"y": [4, 27]}}]
    both.job("scan.nii", stages)
    both.run_whole_and_split(slab_slices=4)
    assert "set to 1: 6" in both.warnings("scan")
    assert "floor: 42" in both.warnings("scan")


@pytest.mark.parametrize("flat_count", [4, 5])
def test_normalize_takes_medians_drift_and_air_after_crop_and_bin(both, flat_count):
    frames, darks = 1 + random_array(20, 12, 10), 0.1 * random_array(20, 12, 3, seed=1)
    before, after = (level + random_array(20, 12, flat_count, seed=level) for level in [3, 2])
    before[5, 5, 0] = np.nan
    for name, values in {"scan": frames, "before": before, "after": after, "darks": darks}.items():
        both.save(f"{name}.nii", values)
    keys = {"flats": "before.nii", "darks": "darks.nii", "flats_after": "after.nii", "average": "median", "air": 2}
    both.job("scan.nii", [{"crop": {"x": [2, 20], "z": [3, 9]}}, {"bin": {"factor": 2}}, {"normalize": keys}])
    both.run_whole_and_split(slab_slices=2)
    first, last, dark = (binned(np.nanmedian(own[2:], 2, keepdims=True), 2) for own in [before, after, darks])
    expected = (binned(frames[2:, :, 3:9], 2) - dark) / (first + (last - first) * np.arange(3, 9) / 9 - dark)
    assert np.allclose(both.data("scan"), expected / expected[[0, 1, -2, -1]].mean(0), rtol=1e-5)


def test_flats_after_takes_an_nxtomos_own(both):
    later = FLATS[:2] // 2
    content = {"data": np.concatenate([DARKS, FLATS, VIEWS, later]), "image_key": [2] * 2 + [1] * 3 + [0] * 8 + [1] * 2}
    store(both.folder / "scan.nx", {f"entry/instrument/detector/{name}": value for name, value in content.items()})
    both.job("scan.nx", [{"normalize": {"flats_after": "own"}}])
    both.run_whole_and_split(slab_slices=2)
    flat = FLATS.mean(0) + (later.mean(0) - FLATS.mean(0)) * np.linspace(0, 1, 8)[:, None, None]
    assert np.allclose(both.data("scan").T, (VIEWS - DARKS.mean(0)) / (flat - DARKS.mean(0)), rtol=1e-5)


def test_linearize_is_a_polynomial(both):
    frames = 3 * random_array(9, 4, 5)
    both.save("scan.nii", frames)
    both.job("scan.nii", [{"linearize": {"coefficients": [0.9, 0.2, -0.01]}}])
    both.run()
    assert np.allclose(both.data("scan"), np.polyval([-0.01, 0.2, 0.9, 0], frames), rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "delta_beta", "pitch"),
    [((40, 150, 3), 1, (0.002, 0.002)), ((300, 120, 2), 200, (0.002, 0.004)), ((1500, 9, 1), 2000, (0.001, 0.001))],
    ids=["narrow", "usual", "wider than the frame"],
)
def test_paganin_filters_frames_with_their_edges_repeated(both, shape, delta_beta, pitch):
    frames = 0.3 + 0.4 * random_array(*shape)
    frames[: shape[0] // 3, shape[1] // 2 :] += 0.5
    both.save("scan.nii", frames)
    both.job("scan.nii", [paganin(delta_beta)], {"pixel_size": list(pitch)})
    both.run_whole_and_split(slab_slices=37)
    assert np.abs(both.data("scan") - retrieved(frames, delta_beta, 100, pitch)).max() < 1e-4


def test_paganin_follows_bin_and_magnification_and_leaves_gaps_alone(both):
    frames = 0.5 + 0.01 * random_array(60, 40, 2)
    frames[:30] += 0.4
    expected = retrieved(binned(frames, 2), 100, 100 / 4, (0.004, 0.004))
    frames[10, 10, 0] = np.nan
    both.save("scan.nii", frames)
    geometry = {"beam": "cone", "source_to_axis": 10, "source_to_detector": 40, "pixel_size": 0.008}
    both.job("scan.nii", [{"bin": {"factor": 2}}, paganin(100)], geometry)
    both.run()
    assert np.argwhere(np.isnan(both.data("scan"))).tolist() == [[5, 5, 0]]
    assert np.nanmax(np.abs(both.data("scan") - expected)) < 5e-4
    assert "paganin over" in both.run("--set", "geometry.pixel_size=0.004", status=None)


def test_paganin_recovers_a_thickness_from_a_fresnel_propagation(both):
    pitch, distance, delta_beta, attenuation = 0.001, 50, 300, 0.5
    radius = np.hypot(*np.meshgrid(*[(np.arange(256) - 127.5) * pitch] * 2))
    thickness = 0.1 * np.clip(1 - (radius / 0.06) ** 2, 0, None) ** 1.5
    wave = np.exp(-attenuation * thickness * (1 + 1j * delta_beta) / 2)
    propagator = np.exp(-1j * np.pi * WAVELENGTH * distance * squared_frequencies(wave.shape, (pitch, pitch)))
    intensity = np.abs(np.fft.ifft2(np.fft.fft2(wave) * propagator)) ** 2
    both.save("scan.nii", intensity[..., None].astype(np.float32))
    both.job("scan.nii", [paganin(delta_beta, distance), "minus_log"], {"pixel_size": pitch})
    both.run()
    error = relative_error(both.data("scan")[..., 0] / attenuation, thickness)
    print(f"thickness: {error:.1e}, and {relative_error(-np.log(intensity) / attenuation, thickness):.1e} unretrieved")
    assert error < 0.01
    assert relative_error(-np.log(intensity) / attenuation, thickness) > 0.2


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"remove_zingers": {"size": 4}}, "expected an odd number"),
        ({"normalize": {"flats": 2, "air": 5}}, "more than the data's 8 columns"),
        ({"normalize": {"flats": 2, "flats_after": "own"}}, "has no flats after its views"),
        ({"paganin": {"delta_beta": 100, "distance": 10}}, "energy_kev"),
        (paganin(1e9, 1e6), "above the limit of 200"),
        ("linearize", "coefficients"),
    ],
)
def test_mistakes_are_refused(work, stage, message):
    work.save("scan.nii", random_array(8, 4, 6))
    work.job("scan.nii", [stage], axes=FRAMES)
    assert message in work.run(status=2)
