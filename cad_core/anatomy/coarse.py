"""A small, quiet copy of a scan, on which its anatomy is found."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from cad_core.errors import Declined
from cad_core.scan import AIR_HU, Array, Grid, Scan

VOXEL_MM = 2.0
VOXEL_ML = VOXEL_MM**3 / 1000
BONE_HU = 200
_CEILING_HU = 1000
_MAX_LITRES = 1500
"""Above 2.2 metres of an 800 mm field of view."""


def coarse_copy(scan: Scan) -> Scan:
    """The scan at about `VOXEL_MM`, with its axes turned to run as nearly as they can along z, y and x.

    A tilted scan stays tilted, and the end slices stay where they were: coverage is judged on them.
    """
    hu, grid = _turned(scan)
    counts = np.maximum(np.round((np.array(grid.shape) - 1) * grid.spacing / VOXEL_MM).astype(int) + 1, 1)
    if counts.prod(dtype=float) * VOXEL_ML > _MAX_LITRES * 1000:
        raise Declined("The images span far more than a human body. Check their pixel spacing and positions.")
    steps = np.where(counts > 1, (np.array(grid.shape) - 1) / np.maximum(counts - 1, 1), 1.0)
    small = np.empty(counts, np.int16)
    rows, columns = (_taps(grid.shape[axis], counts[axis], steps[axis]) for axis in (1, 2))
    for number, position in enumerate(np.arange(counts[0]) * steps[0]):
        plane = hu[round(position)].clip(AIR_HU, _CEILING_HU)
        small[number] = _mean_rows(_mean_rows(plane, rows).T, columns).T
    return Scan(small, grid.affine @ np.diag([*steps, 1.0]))


def _turned(scan: Scan) -> tuple[Array, Grid]:
    directions = (scan.affine[:3, :3] / scan.grid.spacing)[::-1]
    _, order = linear_sum_assignment(np.abs(directions), maximize=True)
    flips = tuple(slice(None, None, 1 if directions[axis, source] > 0 else -1) for axis, source in enumerate(order))
    hu = scan.hu.transpose(order)
    return hu[flips], Grid(hu.shape, scan.affine[:, [*order, 3]])[flips]


def _taps(length: int, count: int, step: float) -> Array:
    """For each of `count` coarse voxels (columns), the fine voxels that it averages (rows)."""
    width = max(round(step), 1)
    positions = np.arange(count) * step + np.arange(width)[:, None] - (width - 1) / 2
    return np.asarray(np.floor(positions + 0.5).clip(0, length - 1), int)


def _mean_rows(plane: Array, taps: Array) -> Array:
    return np.asarray(plane[taps].sum(0, dtype=np.int32) // len(taps), np.int16)
