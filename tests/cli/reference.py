"""The formulas of docs/geometry.md for parallel beam, as a dense matrix in double."""

import numpy as np


def system_matrix(degrees, columns, size, center=None, pixel=1.0, voxel=1.0):
    """[angle, column, x, y]"""
    angle = np.radians(degrees)[:, None, None, None]
    x = ((np.arange(size[0]) - (size[0] - 1) / 2) * voxel)[:, None]
    y = (np.arange(size[1]) - (size[1] - 1) / 2) * voxel
    offset = ((np.arange(columns) - ((columns - 1) / 2 if center is None else center)) * pixel)[:, None, None]
    c = np.maximum(abs(np.cos(angle)), abs(np.sin(angle)))
    return voxel / c * np.maximum(0, 1 - abs(x * np.cos(angle) + y * np.sin(angle) - offset) / (voxel * c))


def project(matrix, volume):
    """[x, y, z] to [column, row, angle]"""
    return np.einsum("adxy,xyz->dza", matrix, volume, optimize=True)


def sirt(matrix, measured, iterations, mask=1.0, rays=1.0, low=-np.inf, high=np.inf, start=0.0, relaxation=1, voxel=1):
    """The volume, and the residual norms as [slice, iteration]."""

    def back(values):
        return np.einsum("adxy,dza->xyz", matrix, values, optimize=True)

    def inverse(sums, least):
        return np.where(sums >= least, 1 / np.maximum(sums, least), 0)

    ones = np.ones((*matrix.shape[2:], measured.shape[1]))
    ray_weights = rays * inverse(project(matrix, mask * ones), 0.01 * voxel)
    voxel_weights = relaxation * mask * inverse(back(rays * np.ones_like(measured)), 1e-6)
    volume = start * ones
    norms = []
    for iteration in range(iterations + 1):
        residual = rays * (measured - project(matrix, mask * volume))
        norms.append(np.sqrt((residual**2).sum(axis=(0, 2))))
        if iteration < iterations:
            volume = np.minimum(np.maximum(volume + voxel_weights * back(ray_weights * residual), low), high)
    return volume, np.array(norms).T
