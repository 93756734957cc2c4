"""Resampling through a smooth deformation."""

import numpy as np
import torch
from torch.nn import functional

from cad_core.scan import Array, Grid


def nodes_mm(grid: Grid) -> Array:
    """The position of every voxel, as (slice, row, column, xyz)."""
    return grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1))


def warped(values: Array, source: Grid, places_mm: Array, shape: tuple[int, ...]) -> Array:
    """A float32 volume of `shape` drawn from `values`, and 0 outside them.

    `places_mm` says where it is drawn from, on a coarse lattice that spans the new volume from corner to corner.
    """
    # grid_sample wants (column, row, slice), each from -1 to 1 across the volume.
    where = ((2 * source.to_index(places_mm) + 1) / source.shape - 1)[..., ::-1].astype(np.float32, order="C")
    lattice = torch.from_numpy(where).movedim(-1, 0)[None]
    dense = functional.interpolate(lattice, shape, mode="trilinear", align_corners=True).movedim(1, -1)
    volume = torch.from_numpy(np.ascontiguousarray(values, np.float32))[None, None]
    return np.asarray(functional.grid_sample(volume, dense, align_corners=False)[0, 0].numpy())
