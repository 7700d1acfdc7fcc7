"""Geometries that take each kind of projector."""

import cone_reference
import numpy as np
import tomobatch
import torch

TURN = np.arange(0, 360, 7.5).tolist()
SOURCE = {"source_to_axis": 60, "source_to_detector": 90}
HELIX = cone_reference.orbit(np.arange(0, 500, 20), 60, 90, (1.5, 1.4), rise=0.2, tilt=8)
GEOMETRIES = {
    "parallel": {"angles": np.arange(3, 183, 5).tolist(), "volume_size": [22, 19], "detector_size": 31, "center": 14.3},
    "fan": {"beam": "fan", "angles": TURN, **SOURCE, "pixel_size": 1.4, "volume_size": [20, 23], "detector_size": 33},
    "fine voxels": {"angles": TURN, "voxel_size": [0.4, 0.6], "volume_size": [40, 30], "detector_size": 20},
    "wide cone": {
        **{"beam": "cone", "angles": TURN[::4], "source_to_axis": 22, "source_to_detector": 33, "pixel_size": 1.5},
        **{"volume_size": [14, 12, 13], "detector_size": [21, 19]},
    },
    "layered cone": {
        **{"beam": "cone", "angles": np.arange(0, 360, 3).tolist(), "source_to_axis": 200, "source_to_detector": 300},
        **{"pixel_size": 1.5, "volume_size": [70, 64, 17], "detector_size": [77, 20], "center_row": 9.2},
    },
    "helix": {"beam": "cone", "vectors": HELIX, "volume_size": [14, 12, 13], "detector_size": [21, 10]},
    "leaning": {"angles": TURN, "roll": 6, "pixel_size": [1, 1.3], "volume_size": [18, 18], "detector_size": 25},
    "leaning cone": {
        **{"beam": "cone", "angles": TURN, **SOURCE, "roll": -25, "pixel_size": 1.5, "center": 8},
        **{"volume_size": [14, 12, 13], "detector_size": [21, 16]},
    },
}


def projector(name, **changes):
    return tomobatch.Projector(**{**GEOMETRIES[name], **changes})


def with_rows(shape):
    """Of one item of a job."""
    return shape if len(shape) == 3 else (5, *shape)


def noise(shape, device="cpu", seed=0):
    return torch.tensor(np.random.default_rng(seed).random(shape, np.float32), device=device)


def error(got, expected):
    got, expected = (np.asarray(torch.as_tensor(own).detach().cpu(), float) for own in (got, expected))
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)
