"""A small, quiet copy of a scan, on which its anatomy is found."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from cad_core.errors import Declined
from cad_core.scan import AIR_HU, Array, Grid, Scan

_CEILING_HU = 1000
_MAX_LITRES = 1500
"""Above 2.2 metres of an 800 mm field of view."""


def coarse_copy(scan: Scan, voxel_mm: float) -> Scan:
    """The scan's means over about `voxel_mm`, with its axes turned to run as nearly as they can along z, y and x.

    A tilted scan stays tilted, and the end slices stay where they were: coverage is judged on them.
    """
    hu, grid = _turned(scan)
    counts = np.maximum(np.round((np.array(grid.shape) - 1) * grid.spacing / voxel_mm).astype(int) + 1, 1)
    if counts.prod(dtype=float) * voxel_mm**3 > _MAX_LITRES * 1e6:
        raise Declined("The images span far more than a human body. Check their pixel spacing and positions.")
    steps = np.where(counts > 1, (np.array(grid.shape) - 1) / np.maximum(counts - 1, 1), 1.0)
    slices, rows, columns = map(_box_filter, grid.shape, counts, steps)
    planes = np.stack([(columns @ (rows @ plane.astype(np.float32)).T).T for plane in hu])
    small = (slices @ planes.reshape(len(planes), -1)).reshape(counts)
    return Scan(small.clip(AIR_HU, _CEILING_HU).round().astype(np.int16), grid.affine @ np.diag([*steps, 1.0]))


def _turned(scan: Scan) -> tuple[Array, Grid]:
    directions = (scan.affine[:3, :3] / scan.grid.spacing)[::-1]
    _, order = linear_sum_assignment(np.abs(directions), maximize=True)
    flips = tuple(slice(None, None, 1 if directions[axis, source] > 0 else -1) for axis, source in enumerate(order))
    hu = scan.hu.transpose(order)
    return hu[flips], Grid(hu.shape, scan.affine[:, [*order, 3]])[flips]


def _box_filter(length: int, count: int, step: float) -> sparse.csr_array:
    """The share of each fine voxel (columns) in each coarse one (rows). A step under 1 interpolates linearly."""
    distances = np.abs(np.arange(count)[:, None] * step - np.arange(length))
    overlaps = ((max(step, 1) + 1) / 2 - distances).clip(0, 1)
    return sparse.csr_array((overlaps / overlaps.sum(1, keepdims=True)).astype(np.float32))
