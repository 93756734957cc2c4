"""Curved, tapering tubes, drawn as a scanner would blur them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cad_core.scan import Array, Grid

FULL = 255
"""The value of a voxel that lies wholly in a tube."""
_BATCH_VOXELS = 500_000


@dataclass(frozen=True, eq=False)
class Tubes:
    """Quadratic Bézier curves: `points` is (tubes, 3 control points, xyz), and `radii` is (tubes, start and end)."""

    points: Array
    radii: Array

    @classmethod
    def of(cls, points: ArrayLike, radii: ArrayLike) -> Tubes:
        return cls(np.reshape(np.asarray(points, float), (-1, 3, 3)), np.reshape(np.asarray(radii, float), (-1, 2)))

    @classmethod
    def joined(cls, parts: Iterable[Tubes]) -> Tubes:
        points, radii = zip(*((part.points, part.radii) for part in parts), strict=True)
        return cls(np.concatenate(points), np.concatenate(radii))

    def hollow(self, wall_mm: float) -> Tubes:
        """The lumens of those tubes that are wide enough to have one."""
        wide = self.radii[:, 0] > wall_mm
        return Tubes(self.points[wide], np.maximum(self.radii[wide] - wall_mm, 0))

    def beads(self, step_mm: float) -> tuple[Array, Array]:
        """Centres and radii of overlapping balls along all the curves."""
        lengths = np.linalg.norm(np.diff(self.points, axis=1), axis=2).sum(1)
        counts = np.ceil(lengths / np.maximum(step_mm, self.radii.min(1) / 3)).astype(int) + 1
        tube = np.repeat(np.arange(len(counts)), counts)
        t = (np.arange(len(tube)) - (counts.cumsum() - counts)[tube]) / counts[tube]
        weights = np.stack([(1 - t) ** 2, 2 * t * (1 - t), t**2], 1)
        return np.einsum("nc,ncx->nx", weights, self.points[tube]), (1 - t) * self.radii[tube, 0] + t * self.radii[
            tube, 1
        ]


def blur_mm(grid: Grid) -> Array:
    """The scanner's Gaussian blur along slices, rows and columns."""
    return np.asarray(np.hypot(0.35, 0.42 * grid.spacing))


def filled(depth: Array) -> Array:
    """How much of a voxel a shape fills, given the voxel's depth in it in units of the blur."""
    ramp = np.clip(0.5 + depth / 4, 0, 1)
    return np.asarray(ramp * ramp * (3 - 2 * ramp))


def draw(tubes: Tubes, grid: Grid) -> Array:
    """How much of each voxel of an upright grid the tubes fill, from 0 to `FULL`.

    Overlaps take the maximum, not the sum, so forks and joints are no brighter than the tubes that meet there.
    """
    blur = blur_mm(grid).astype(np.float32)
    centres, radii = tubes.beads(1.3 * float(blur.min()))
    # A tube thinner than the blur looks as wide as the blur, but fainter.
    widths = ((radii[:, None] ** 4 + (1.2 * blur) ** 4) ** 0.25).astype(np.float32)
    peaks = (FULL * -np.expm1(-(radii**2) / (2 * blur[0] * blur[1]))).astype(np.float32)
    index, spacing = grid.to_index(centres), grid.spacing.astype(np.float32)
    spans = np.ceil(2 * (widths + 1.6 * blur) / spacing).astype(int)
    volume = np.zeros(grid.shape, np.uint8)
    sizes = spans.prod(1)
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        span = spans[alike].max(0)
        for beads in np.array_split(alike, min(len(alike), 1 + len(alike) * size // _BATCH_VOXELS)):
            flat, squares = np.zeros((), int), np.zeros((), np.float32)
            for axis, steps in enumerate(np.indices((*span, 1), sparse=True)[:3]):
                voxels = np.ceil(index[beads, axis] - span[axis] / 2).astype(int) + steps
                voxels = voxels.clip(0, grid.shape[axis] - 1)
                offsets = (voxels - index[beads, axis]).astype(np.float32) * spacing[axis] / widths[beads, axis]
                flat, squares = flat * grid.shape[axis] + voxels, squares + offsets**2
            values = peaks[beads] * filled((1 - np.sqrt(squares)) * widths[beads, 1] / blur[1])
            np.maximum.at(volume.ravel(), flat.ravel(), values.astype(np.uint8).ravel())
    return volume
