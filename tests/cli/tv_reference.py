"""The objective of tv, and its minimum by plain Chambolle-Pock iterations on a dense matrix in double."""

import numpy as np
from scipy import sparse


def differences(shape, scales):
    """From a volume [x, y, z] to its three differences."""

    def along(axis):
        factors = [sparse.identity(size) for size in shape]
        factors[axis] = sparse.diags([np.r_[-np.ones(shape[axis] - 1), 0], np.ones(shape[axis] - 1)], [0, 1])
        return scales[axis] * sparse.kron(sparse.kron(factors[0], factors[1]), factors[2])

    return sparse.vstack([along(axis) for axis in range(3)]).tocsr()


def minimize(matrix, measured, weight, shape, scales=(1, 1, 1), low=0, high=np.inf, free=True, iterations=3000):
    """`matrix` is [ray, voxel]. Voxels that are not `free` stay at their lower bound. Also returns the objective."""
    kept = np.isfinite(measured.ravel())
    low, high, free = (np.broadcast_to(side, shape).ravel() for side in (low, high, free))
    matrix, measured = sparse.csr_matrix(matrix[kept] * free), measured.ravel()[kept]
    gradient = weight * differences(shape, scales)
    both = sparse.vstack([matrix, gradient]).tocsr()
    transposed = both.T.tocsr()
    dual_step, step = (1 / np.maximum(np.asarray(abs(both).sum(axis)).ravel(), 1e-9) for axis in (1, 0))
    volume = ahead = low.astype(float)
    dual = np.zeros(both.shape[0])
    rays = len(measured)
    dual_step[rays:] = dual_step[rays:].min()
    for _ in range(iterations):
        dual += dual_step * (both @ ahead)
        dual[:rays] = (dual[:rays] - dual_step[:rays] * measured) / (1 + dual_step[:rays])
        dual[rays:] /= np.tile(np.maximum(1, np.linalg.norm(dual[rays:].reshape(3, -1), axis=0)), 3)
        old, volume = volume, np.where(free, np.clip(volume - step * (transposed @ dual), low, high), low)
        ahead = 2 * volume - old

    def objective(values):
        misfit = matrix @ values.ravel() - measured
        return misfit @ misfit / 2 + np.linalg.norm((gradient @ values.ravel()).reshape(3, -1), axis=0).sum()

    return volume.reshape(shape), objective
