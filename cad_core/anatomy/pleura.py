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
"""The rim lies a little way into the wall, so its nearest point need not be where the wall is nearest."""
_OVERSHOOT_MM = 3.0
_DEEPEST_RIM_MM = 6.0
"""The rim lies no further into the wall. A ray that is dense for longer has run along a vessel or a strand."""
_STEP_MM = 0.5
_MAX_RAYS = 200
_MAX_EDGE_POINTS = 1500


def pleura_distance(scan: Scan, rim_mm: Array, outline: Outline, *, sides_cut: bool) -> float | None:
    """Millimetres from an outline to the wall, which lies near a rim around the lung; None if the image ends first.

    Rays run from the outline to the rim. On each, the wall begins where the image last rises from lung to tissue.
    Where it does not rise, as between two lungs that touch, the rim stands in for the wall.
    """
    starts, directions, lengths = _rays(outline, rim_mm)
    steps = np.arange(0, lengths.max() + _OVERSHOOT_MM + 2 * _STEP_MM, _STEP_MM)
    index = scan.grid.to_index(starts[:, None] + directions[:, None] * steps[:, None])
    hu = ndimage.map_coordinates(scan.hu, index.T, np.float32, order=1, mode="nearest").T
    lung = (hu < _WALL_HU) & (steps <= lengths[:, None] + _OVERSHOOT_MM)
    last = (lung * np.arange(len(steps))).max(1)
    before, after = (hu[np.arange(len(hu)), step] for step in (last, last + 1))
    walled = after >= _WALL_HU
    wall = (last + np.clip((_WALL_HU - before) / np.maximum(after - before, 1), 0, 1)) * _STEP_MM
    gaps = np.where(walled, np.maximum(wall, lengths - _DEEPEST_RIM_MM), lengths)

    ray = int(gaps.argmin())
    if not walled[ray]:
        end = index[ray, last[ray] + 1]
        if sides_cut or (end < 0).any() or (end + 1 > scan.grid.shape).any():
            return None
    # The rays start at the centres of the outline's outermost voxels.
    return round(max(float(gaps[ray] - outline.grid.spacing.min() / 2), 0.0), 1)


def _rays(outline: Outline, rim_mm: Array) -> tuple[Array, Array, Array]:
    """The start, direction and length of the shortest line from the outline to each nearby point of the rim."""
    edge = _thinned(outline.grid.to_mm(np.argwhere(surface(outline.mask))), _MAX_EDGE_POINTS)
    centre = edge.mean(0)
    from_centre = np.linalg.norm(rim_mm - centre, axis=1)
    radius = np.linalg.norm(edge - centre, axis=1).max()
    rim_mm = _thinned(rim_mm[from_centre < max(from_centre.min() + _SLACK_MM, radius) + radius], 4 * _MAX_RAYS)
    lengths, nearest = KDTree(edge).query(rim_mm)
    rays = _thinned(np.argsort(lengths)[: np.count_nonzero(lengths < lengths.min() + _SLACK_MM)], _MAX_RAYS)
    starts, lengths = edge[nearest[rays]], lengths[rays]
    return starts, (rim_mm[rays] - starts) / np.maximum(lengths, 1e-6)[:, None], lengths


def _thinned(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]
