"""What the stages for cohorts should give, from nibabel, SciPy and NumPy in double."""

import nibabel
import numpy as np
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

PERCENTILES = [1, *range(10, 100, 10), 99]


def oblique(spacing, degrees=(9, -14, 21)):
    """As a header stores it."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing
    affine[:3, 3] = [-31, 12.5, 7]
    return affine.astype(np.float32).astype(float)


def reoriented(array, affine, codes="RAS"):
    image = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
    image = image.as_reoriented(ornt_transform(io_orientation(affine), axcodes2ornt(codes)))
    return np.asarray(image.dataobj), image.affine


def resampled(array, affine, spacing, order=1):
    steps = spacing / np.linalg.norm(affine[:3, :3], axis=0)
    sizes = np.array(array.shape[:3])
    counts = np.maximum(1, np.floor(sizes / steps + 0.5)).astype(int)
    first = (sizes - 1 - (counts - 1) * steps) / 2
    places = np.meshgrid(*[first[axis] + steps[axis] * np.arange(counts[axis]) for axis in range(3)], indexing="ij")
    volumes = np.moveaxis(array.reshape(*sizes, -1).astype(float), -1, 0)
    values = np.stack([map_coordinates(volume, places, order=order, mode="nearest") for volume in volumes], -1)
    return values.reshape(*counts, *array.shape[3:]), affine @ nibabel.affines.from_matvec(np.diag(steps), first)


def counted(volume, mask=True):
    return volume[(np.asarray(mask) != 0) & np.isfinite(volume)].astype(float)


def standardized(volume, values):
    return (volume.astype(float) - values.mean()) / values.std()


def standard_of(all_values):
    landmarks = [np.percentile(values, PERCENTILES) for values in all_values]
    return np.mean([100 * (own - own[0]) / (own[-1] - own[0]) for own in landmarks], axis=0)


def onto_standard(volume, values, standard):
    landmarks = np.percentile(values, PERCENTILES)
    knots = np.unique(landmarks)
    levels = np.array([standard[landmarks == knot].mean() for knot in knots])
    piece = np.clip(np.searchsorted(knots, volume, "right") - 1, 0, len(knots) - 2)
    return levels[piece] + (volume - knots[piece]) * (np.diff(levels) / np.diff(knots))[piece]
