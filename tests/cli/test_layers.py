"""Circular cone beams that are large enough for layers, against exact phantoms and the plain projector."""

import functools

import numpy as np
import pytest
from cone_reference import centred, orbit, rays
from harness import random_array, relative_error, tomobatch

N, VIEWS = 96, 144
# Centres and half axes in grid widths, and densities. The thin discs lie where the rays are steepest.
BODIES = [((0.02, 0, 0), (0.4, 0.35, 0.43), 1.0), ((-0.17, 0.12, -0.1), (0.07, 0.09, 0.11), 0.7)]
BODIES += [((0.03, -0.02, z), (0.19, 0.16, 1.8 / N), 1.0) for z in (0.24, 0.24 + 7 / N, -0.34)]


@functools.cache
def phantom():
    volume = np.zeros((N, N, N), np.float32)
    for shifts in np.ndindex(3, 3, 3):
        places = np.meshgrid(*((centred(N) + (shift - 1) / 3) / N for shift in shifts), indexing="ij", sparse=True)
        for centre, half, density in BODIES:
            volume += (
                density / 27 * (sum(((at - c) / h) ** 2 for at, c, h in zip(places, centre, half, strict=True)) < 1)
            )
    return volume


def exact_projections(vectors):
    """Each pixel is the mean of four rays."""
    total = 0
    for shifts in np.ndindex(2, 2):
        moved = vectors.copy()
        moved[:, 3:6] += (shifts[0] / 2 - 0.25) * vectors[:, 6:9] + (shifts[1] / 2 - 0.25) * vectors[:, 9:]
        way = rays(moved, (N, N))[1]
        way /= np.linalg.norm(way, axis=-1, keepdims=True)
        for centre, half, density in BODIES:
            start, step = (vectors[:, :3] / N - centre) / half, way / N / half
            a, b = np.einsum("crvi,crvi->crv", step, step), np.einsum("crvi,vi->crv", step, start)
            total = total + density * np.sqrt(np.maximum(b * b - a * ((start**2).sum(1) - 1), 0)) / a / 2
    return total.astype(np.float32)


def geometries(work, half_angle, views=VIEWS):
    """The circle, and the same as vectors, which get the plain projector."""
    to_axis = N / 2 / np.tan(np.radians(half_angle))
    angles = {"start": 1, "stop": 361, "count": views}
    vectors = orbit(1 + np.arange(views) * 360 / views, to_axis, 1.5 * to_axis, (1.5, 1.5))
    np.savetxt(work.folder / "vectors.txt", vectors)
    common = {"beam": "cone", "detector_size": [N, N], "volume_size": [N, N, N], "voxel_size": 1}
    circle = {
        "angles": angles,
        "source_to_axis": float(to_axis),
        "source_to_detector": 1.5 * float(to_axis),
        "pixel_size": 1.5,
    }
    return {**common, **circle}, {**common, "vectors": "vectors.txt"}, vectors


def result_of(work, name, stage, geometry, into):
    work.job(f"{name}.nii", [stage], geometry)
    return work.run(into=into), work.data(name, into)


@pytest.mark.unsanitized
@pytest.mark.parametrize("half_angle", [5, 14, 25])
def test_layers_are_as_exact_as_josephs_projector(both, half_angle):
    circle, by_vectors, vectors = geometries(both, half_angle)
    exact = exact_projections(vectors)
    both.save("body.nii", phantom())
    both.save("scan.nii", exact)
    sirt = {"sirt": {"iterations": 14, "momentum": True, "min": 0, "initial": "fbp"}}
    for stage, name, truth, bound in [
        ("project", "body", exact, 1.15),
        ("fbp", "scan", phantom(), 1.05),
        (sirt, "scan", phantom(), 1.05),
    ]:
        log, layered = result_of(both, name, stage, circle, f"layered{len(stage)}")
        errors = [
            relative_error(got, truth)
            for got in (layered, result_of(both, name, stage, by_vectors, f"plain{len(stage)}")[1])
        ]
        print(f"{half_angle} degrees, {stage}: {errors[0]:.4f} against {errors[1]:.4f}")
        assert errors[0] <= bound * errors[1]
    assert ("cone in layers" if half_angle < 20 else "plain upright cone") in log


@pytest.mark.parametrize(
    "pipeline",
    [
        ["project"],
        [{"project": {"precision": "mixed"}}],
        ["fbp"],
        [{"normalize": {"flats": "flat.nii", "darks": 0.01}}, "minus_log", "fbp"],
    ],
    ids=["project", "project in halves", "fbp", "fbp of counts"],
)
def test_one_projection_in_layers_keeps_its_bits_and_warnings_in_any_slabs_and_memory(both, pipeline):
    both.save("in.nii", random_array(N, N, 40 if "fbp" in pipeline else N) * np.logspace(0, -2, N, dtype="f4")[:, None])
    both.save("flat.nii", random_array(N, N, 1))
    both.job("in.nii", pipeline, {**geometries(both, 14, 40)[0], "center": 40.3, "center_row": 30.1})
    both.run_whole_and_split(37, ranks=2)
    tight = ["--set", f"resources.{'gpu' if both.device == 'gpu' else 'host'}_memory=3200KiB"]
    assert "read in parts" in tomobatch(
        "check", both.job_file, "--device", both.device, *tight, "--set", "output.directory=tight"
    )
    both.run(*tight, into="tight")
    assert both.results("tight") == both.results()


def test_one_wild_value_does_not_round_the_other_slices_of_an_fdk_away(both):
    circle, _, vectors = geometries(both, 14, 40)
    scan = exact_projections(vectors)
    both.save("clean.nii", scan)
    scan[40, 2, 7] = 1e15
    both.save("wild.nii", scan)
    both.job("*.nii", ["fbp"], circle)
    both.run()
    assert relative_error(both.data("wild")[..., N // 2 :], both.data("clean")[..., N // 2 :]) < 2e-3


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_project_in_halves_is_close_to_float32_in_any_unit(both, beam, unit):
    both.save("body.nii", phantom() * np.float32(unit))
    geometry = geometries(both, 14, 40)[0] if beam == "cone" else {"angles": {"stop": 180, "count": 40}}
    exact = result_of(both, "body", "project", geometry, "exact")[1]
    rounded = result_of(both, "body", {"project": {"precision": "mixed"}}, geometry, "rounded")[1]
    assert relative_error(rounded / unit, exact / unit) < 1e-3
    assert (rounded == exact).all() == (both.device == "cpu")


@pytest.mark.parametrize(
    "solver",
    [
        {"sirt": {"iterations": 2, "subsets": 2, "momentum": True, "initial": "fbp", "pad": 3, "max": 0.02}},
        {"sirt": {"iterations": 2, "supersampling": 2}},
        {"cgls": {"iterations": 3}},
    ],
    ids=["fast", "fine", "cgls"],
)
def test_a_solve_in_layers_is_the_same_over_ranks(both, solver):
    circle, _, vectors = geometries(both, 10, 48)
    both.save("scan.nii", exact_projections(vectors))
    both.job("scan.nii", [solver], circle)
    both.run()
    log = both.run("--set", f"resources.{'gpu' if both.device == 'gpu' else 'host'}_memory=9MiB", into="split", ranks=3)
    assert "cgls" in solver or "cone in layers" in log
    assert relative_error(both.data("scan", "split"), both.data("scan")) < 1e-4


@pytest.mark.unsanitized
def test_negative_weights_upset_no_solve_of_a_thin_noisy_volume(both):
    """Many rays graze its faces, and many voxels lie at the rim of what is seen."""
    geometry = {**geometries(both, 14, 60)[0], "volume_size": [N, N, 18], "detector_size": [N, 20], "center_row": 3}
    both.save("scan.nii", 40 + 4 * random_array(N, 20, 60))
    both.job("scan.nii", [{"sirt": {"iterations": 100, "relaxation": 1.9}}], geometry)
    assert "cone in layers" in both.run()
    assert "diverged" not in both.warnings("scan")
    np.savetxt(
        both.folder / "vectors.txt",
        orbit(
            1 + np.arange(60) * 6.0,
            *(geometry[f"source_to_{end}"] for end in ["axis", "detector"]),
            (1.5, 1.5),
            (0, 6.5),
        ),
    )
    sizes = {key: geometry[key] for key in ["beam", "volume_size", "voxel_size"]}
    both.job("scan.nii", [{"sirt": {"iterations": 100, "relaxation": 1.9}}], {**sizes, "vectors": "vectors.txt"})
    both.run(into="plain")
    print("largest", abs(both.data("scan")).max(), abs(both.data("scan", "plain")).max())
    assert abs(both.data("scan")).max() < 1.5 * abs(both.data("scan", "plain")).max()
