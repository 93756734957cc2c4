"""Generated nodules whose true size is known."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from cad_core.scan import Grid, Scan

CENTER = np.array([31.3, -42.6, 118.2])
LUNG_HU = -850


def depth_mm(grid, axes_mm, center, degrees):
    """How far each voxel lies inside an ellipsoid of these diameters along x, y and z, turned about z."""
    offsets = grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1)) - center
    scaled = 2 * offsets @ Rotation.from_euler("z", degrees, degrees=True).as_matrix() / axes_mm + 1e-9
    radius = np.linalg.norm(scaled, axis=-1)
    return (1 - radius) * radius / np.linalg.norm(2 * scaled / axes_mm, axis=-1)


def ellipsoid(grid, axes_mm, *, center=CENTER, degrees=0):
    return depth_mm(grid, axes_mm, center, degrees) >= 0


def volume(axes_mm):
    return np.pi / 6 * np.prod(np.broadcast_to(axes_mm, 3))


def lung_with(*parts, slice_mm=1.0, pixel_mm=0.7, side_mm=48, degrees=0, seed=0):
    """Noisy lung with ellipsoids (diameters, HU, offset from CENTER), blurred as a scanner would. Later ones cover."""
    slices, pixels, thin = round(side_mm / slice_mm), round(side_mm / pixel_mm), max(2, round(slice_mm / 0.5))
    first = CENTER - side_mm / 2 + 0.17
    fine = Grid.upright(first, (slices * thin, pixels, pixels), (slice_mm / thin, pixel_mm, pixel_mm))
    hu = np.full(fine.shape, LUNG_HU, np.float32)
    for axes_mm, density, *offset in parts:
        center = CENTER + (offset[0] if offset else 0)
        box = fine.box_around(center + np.array([[-1], [1]]) * (np.max(axes_mm) / 2 + 1))
        hu[box] += (0.5 + depth_mm(fine[box], axes_mm, center, degrees) / pixel_mm).clip(0, 1) * (density - hu[box])
    hu = ndimage.gaussian_filter(hu, 0.4 / fine.spacing).reshape(slices, thin, pixels, pixels).mean(1)
    grid = Grid.upright(fine.to_mm(((thin - 1) / 2, 0, 0)), hu.shape, (slice_mm, pixel_mm, pixel_mm))
    return Scan(np.random.default_rng(seed).normal(hu, 20).astype(np.int16), grid.affine)
