"""Telling lung from other air in the body, and the right lung from the left."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from cad_core.anatomy.coarse import VOXEL_MM
from cad_core.anatomy.morphology import IN_PLANE, grown, regions, shrunk
from cad_core.scan import Array

RIGHT, LEFT = 1, 2
VOXEL_ML = VOXEL_MM**3 / 1000

_MIN_REGION_ML = 2.0
_GAS_HU = -950
_MAX_BRIDGE_MM = 16


def lung_air(hu: Array, air: Array) -> Array:
    """The regions of `air` that are lung, not gas in the bowel, sinuses or throat."""
    labels, sizes = regions(air)
    inner = shrunk(air, 2, IN_PLANE) & shrunk(air)
    inner_size, textured = (np.bincount(labels[part], minlength=len(sizes)) for part in (inner, inner & (hu > _GAS_HU)))
    is_lung = (sizes * VOXEL_ML >= _MIN_REGION_ML) & (textured > 0.5 * inner_size) | (sizes * VOXEL_ML > 1000)
    is_lung &= sizes > 0.02 * sizes[is_lung].max(initial=0)
    return np.asarray(is_lung.take(labels))


def split_sides(hu: Array, lung: Array, midline: float) -> Array:
    """Label each voxel RIGHT or LEFT. Lungs that touch are worn down until they part, and then grown back."""
    on_left = np.arange(lung.shape[2]) > midline
    core = lung
    for _ in range(round(_MAX_BRIDGE_MM / 2 / VOXEL_MM) + 1):
        labels, sizes = regions(core)
        left_share = np.bincount(labels[core & on_left], minlength=len(sizes)) / np.maximum(sizes, 1)
        large = sizes > 0.05 * sizes.max()
        if not (large & (np.abs(left_share - 0.5) < 0.3)).any():
            sides = np.where(left_share > 0.5, LEFT, RIGHT) * (large if core is not lung else sizes > 0)
            markers = sides.astype(np.uint8).take(labels)
            break
        core = shrunk(core)
    else:
        markers = np.zeros(lung.shape, np.uint8)
    if core is lung:
        return markers
    by_position = (np.where(on_left, LEFT, RIGHT) * lung).astype(np.uint8)
    band = np.abs(np.arange(lung.shape[2]) - midline) * VOXEL_MM < 40
    markers[..., ~band] = by_position[..., ~band]
    markers[..., band] = watershed(hu[..., band], markers[..., band], mask=lung[..., band])
    return np.where(markers > 0, markers, by_position)
