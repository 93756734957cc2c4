"""Cutting the networks' input from a scan, alike in training and in use."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import functional

from cad_core.resampling import MODEL_WINDOW_HU
from cad_core.scan import AIR_HU, Array, Grid, Scan


def brightness(hu: torch.Tensor) -> torch.Tensor:
    """Network input. Air is 0, like a convolution's padding, and the range of ground glass is stretched."""
    return hu.clamp(*MODEL_WINDOW_HU).sub_(AIR_HU).div_(400).log1p_().mul_(1.5)


def lattice(steps: Array) -> torch.Tensor:
    """The (x, y, z) offsets of a cube's voxels, given their offsets along one axis."""
    axis = torch.as_tensor(steps, dtype=torch.float32)
    return torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij")[::-1]).movedim(0, -1)


def pooled(values: torch.Tensor, grid: Grid, factors: ArrayLike) -> tuple[torch.Tensor, Grid]:
    """The means of blocks of voxels, and their grid."""
    block = np.clip(factors, 1, grid.shape).astype(int)
    if (block == 1).all():
        return values, grid
    means = functional.avg_pool3d(values[None], block.tolist(), ceil_mode=True)[0]
    affine = grid.affine @ np.diag([*block, 1.0])
    affine[:3, 3] = grid.to_mm((block - 1) / 2)
    return means, Grid(tuple(means.shape), affine)


def sample(
    scan: Scan, center_mm: Array, axes: Array, offsets: torch.Tensor, detail_mm: ArrayLike, *, mirrored: bool = False
) -> torch.Tensor:
    """Clipped HU at `center_mm + axes @ offset` for each offset of a lattice.

    Voxels are first averaged up to `detail_mm`, which is one figure or one for each axis of the scan.
    Outside the scan is air or, if `mirrored`, the scan's reflection.
    """
    corners = offsets[:: len(offsets) - 1, :: len(offsets) - 1, :: len(offsets) - 1].reshape(8, 3).numpy()
    blocks = np.floor(detail_mm / scan.grid.spacing + 1e-3).clip(min=1).astype(int)
    needed = zip(scan.grid.box_around(center_mm + corners @ axes.T), (blocks - 1).tolist(), strict=True)
    box = tuple(slice(max(span.start - more, 0), span.stop + 2 * more) for span, more in needed)
    part = scan.hu[box]
    if part.size == 0:
        return torch.full(offsets.shape[:3], float(AIR_HU))
    density = torch.from_numpy(np.subtract(part.clip(*MODEL_WINDOW_HU), AIR_HU, dtype=np.float32, order="C"))
    density, grid = pooled(density, scan.grid[box], blocks)
    # grid_sample wants (column, row, slice), each from -1 to 1 across the volume.
    size = np.array(grid.shape)
    linear = (np.linalg.solve(grid.affine[:3, :3], axes) * (2 / size)[:, None])[::-1]
    shift = ((2 * grid.to_index(center_mm) + 1) / size - 1)[::-1]
    planes = offsets.movedim(-1, 0)
    where = torch.addmm(torch.tensor(shift[:, None].astype("f4")), torch.tensor(linear.astype("f4")), planes.flatten(1))
    where = where.view(planes.shape).movedim(0, -1)
    if mirrored:  # twice as fast as grid_sample's own reflection
        where = 1 - where.add_(1).remainder_(4).sub_(2).abs_()
    outside = "border" if mirrored else "zeros"
    values = functional.grid_sample(density[None, None], where[None], padding_mode=outside, align_corners=False)
    return values[0, 0].add_(AIR_HU)
