"""Finding the lungs in a scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from cad_core.anatomy.airways import find_airways
from cad_core.anatomy.body import air_threshold, find_body, inner_air, midline, surroundings
from cad_core.anatomy.closing import closed_sides
from cad_core.anatomy.coarse import VOXEL_MM, coarse_copy
from cad_core.anatomy.haze import haze
from cad_core.anatomy.morphology import IN_PLANE, bounds, grown, surface
from cad_core.anatomy.parenchyma import lung_air
from cad_core.anatomy.sides import LEFT, RIGHT, split_sides
from cad_core.errors import Declined, NotAChest
from cad_core.report import Coverage
from cad_core.report.place import Side
from cad_core.resampling import resample
from cad_core.scan import Array, Grid, Scan

__all__ = ["LABELS", "LEFT", "RIGHT", "Lungs", "find_lungs"]

LABELS = {Side.RIGHT: RIGHT, Side.LEFT: LEFT}
CUT_MM2 = 300.0
"""An end slice with this much lung in it cuts the lungs off."""
_SIDE_CUT_MM2 = 2000.0
_BODY_MARGIN_MM = 20
"""In a small field of view, lung may reach past all the tissue."""
_MIN_PART_ML = 20.0
_MIN_CHEST_ML = 100.0
_MIN_WHOLE_ML = 400.0
_NO_LUNG = "The images show no lung, so they are not a chest CT."


@dataclass(frozen=True, eq=False)
class Lungs:
    """Where nodules are sought: each lung with its vessels and whatever bulges into it."""

    grid: Grid
    """Upright, about 2 mm, and only as large as the lungs."""
    labels: Array
    """0, RIGHT or LEFT (uint8) for each voxel of the grid."""
    coverage: Coverage

    def outside_mm(self, points_mm: ArrayLike) -> Array:
        """For each point: 0 inside the mask, else the distance to the mask's nearest voxel."""
        return self._nearest(points_mm)[0]

    def side(self, point_mm: ArrayLike) -> Side:
        """The lung that holds a point, or is nearest to it."""
        return Side.RIGHT if self._nearest(point_mm)[1].item() == RIGHT else Side.LEFT

    def _nearest(self, points_mm: ArrayLike) -> tuple[Array, Array]:
        points = np.reshape(np.asarray(points_mm, float), (-1, 3))
        index = np.rint(self.grid.to_index(points)).clip(0, np.subtract(self.grid.shape, 1)).astype(int)
        labels = self.labels[tuple(index.T)] * self.grid.contains(points)
        distances = np.zeros(len(points))
        if (outside := labels == 0).any():
            tree, surface_labels = self._surface
            distances[outside], nearest = tree.query(points[outside])
            labels[outside] = surface_labels[nearest]
        shape = np.shape(points_mm)[:-1] if len(points) else (0,)
        return distances.reshape(shape), labels.reshape(shape)

    @cached_property
    def _surface(self) -> tuple[KDTree, Array]:
        rim = surface(self.labels > 0)
        return KDTree(self.grid.to_mm(np.argwhere(rim)), balanced_tree=False), self.labels[rim]


def find_lungs(scan: Scan) -> Lungs:
    """Segment the lungs, or as much of them as the scan holds.

    Raises `NotAChest` if it holds none, and `Declined` if they are there but nearly airless.
    """
    coarse = coarse_copy(scan)
    threshold = air_threshold(coarse.hu)
    body = find_body(coarse.hu >= threshold)
    if not body.any():
        raise NotAChest(_NO_LUNG)
    box = (slice(None), *bounds(body, round(_BODY_MARGIN_MM / VOXEL_MM))[1:])
    hu, body, grid = coarse.hu[box], body[box], coarse.grid[box]
    outside = surroundings(hu)

    middle = midline(hu, body)
    air = inner_air(hu, (hu < threshold) | haze(hu, threshold), body, outside)
    air = lung_air(hu, air & ~find_airways(hu, air, middle))
    if not air.any():
        raise NotAChest(_NO_LUNG)
    box = bounds(air, 3)
    hu, air, grid = hu[box], air[box], grid[box]

    coverage = _coverage(air, outside[box], grid)
    ml = np.count_nonzero(air) * grid.voxel_mm3 / 1000
    if ml < (_MIN_CHEST_ML if coverage.complete else _MIN_PART_ML):
        raise NotAChest("The images show too little lung to be a chest CT.")
    if coverage.complete and ml < _MIN_WHOLE_ML:
        raise Declined("Too little of the lungs holds air for them to be outlined.")
    labels = closed_sides(split_sides(hu, air, middle - box[2].start))
    if coverage.whole:
        coverage = coverage.model_copy(update={"shrunken": _shrunken(labels)})
    return Lungs(*_upright(labels, grid), coverage)


def _shrunken(labels: Array) -> Side | None:
    right, left = (np.count_nonzero(labels == side) for side in (RIGHT, LEFT))
    return Side.RIGHT if 2 * right < left else Side.LEFT if 2 * left < right else None


def _coverage(air: Array, outside: Array, grid: Grid) -> Coverage:
    pixel_mm2 = np.linalg.norm(np.cross(grid.affine[:3, 1], grid.affine[:3, 2]))
    z = grid.to_mm(np.argwhere(surface(air)))[:, 2]
    return Coverage(
        top_cut=bool(air[-1].sum() * pixel_mm2 >= CUT_MM2),
        bottom_cut=bool(air[0].sum() * pixel_mm2 >= CUT_MM2),
        sides_cut=bool((air & grown(outside, 1, IN_PLANE)).sum() * pixel_mm2 >= _SIDE_CUT_MM2),
        z_range_mm=(z.min(), z.max()),
    )


def _upright(labels: Array, grid: Grid) -> tuple[Grid, Array]:
    upright = Grid.upright(grid.affine[:3, 3], grid.shape, grid.spacing)
    if np.allclose(upright.affine, grid.affine, atol=1e-3):
        return upright, labels
    upright = Grid.enclosing(grid.corners_mm, VOXEL_MM)
    right, left = (resample(labels == side, grid, upright) for side in (RIGHT, LEFT))
    return upright, (np.where(right >= left, RIGHT, LEFT) * (right + left >= 0.5)).astype(np.uint8)
