"""How far a nodule lies from the surface of its lung."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from cad_core.anatomy.morphology import surface
from cad_core.outline import Outline
from cad_core.scan import Array, Scan

_WALL_HU = -400
"""Midway between lung and the chest wall."""
_SLACK_MM = 12.0
"""The mask takes in a rim of the wall, so its nearest point need not be where the wall is nearest."""
_OVERSHOOT_MM = 2.0
_STEP_MM = 0.5
_MAX_RAYS = 300
_MAX_EDGE_POINTS = 3000


def pleura_distance(scan: Scan, rim_mm: Array, outline: Outline) -> float | None:
    """Millimetres from an outline to the wall, whose rough place is the lung mask's rim; None if the scan ends first.

    Rays run from the outline to the rim. On each, the wall begins where the image last rises from lung to tissue.
    """
    edge = _thinned(outline.grid.to_mm(np.argwhere(surface(outline.mask))), _MAX_EDGE_POINTS)
    centre = edge.mean(0)
    from_centre = np.linalg.norm(rim_mm - centre, axis=1)
    radius = np.linalg.norm(edge - centre, axis=1).max()
    rim_mm = rim_mm[from_centre < from_centre.min() + radius + _SLACK_MM]
    lengths, nearest = KDTree(edge).query(rim_mm)
    rays = _thinned(np.argsort(lengths)[: np.count_nonzero(lengths < lengths.min() + _SLACK_MM)], _MAX_RAYS)
    starts, lengths = edge[nearest[rays]], lengths[rays]
    directions = (rim_mm[rays] - starts) / np.maximum(lengths, 1e-6)[:, None]

    gaps = _lung_along(scan, starts, directions, lengths + _OVERSHOOT_MM)
    shortest = int(gaps.argmin())
    if gaps[shortest] and not scan.grid.contains(starts[shortest] + directions[shortest] * (gaps[shortest] + _STEP_MM)):
        return None
    # The rays start at the centres of the outline's outermost voxels.
    return round(max(float(gaps[shortest] - outline.grid.spacing.min() / 2), 0.0), 1)


def _lung_along(scan: Scan, starts: Array, directions: Array, lengths: Array) -> Array:
    """How far along each ray the last of the lung, or of the scan, lies."""
    steps = np.arange(0, lengths.max() + 2 * _STEP_MM, _STEP_MM)
    points = starts[:, None] + directions[:, None] * steps[:, None]
    hu = ndimage.map_coordinates(scan.hu, scan.grid.to_index(points).T, np.float32, order=1, mode="nearest").T
    lung = (hu < _WALL_HU) & (steps <= lengths[:, None]) & scan.grid.contains(points)
    last = (lung * np.arange(len(steps))).max(1)
    before, after = (hu[np.arange(len(hu)), index] for index in (last, last + 1))
    fraction = np.clip((_WALL_HU - before) / np.maximum(after - before, 1), 0, 1)
    return np.asarray((last + fraction) * _STEP_MM * lung.any(1))


def _thinned(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]
