"""Taking vessels, pleural nodules and masses into the mask of a lung's air."""

import numpy as np
from scipy import ndimage

from cad_core.anatomy.coarse import VOXEL_MM
from cad_core.anatomy.morphology import bounds, grown
from cad_core.scan import Array

BALL_MM = 40.0
"""The closing's radius: above that of the largest mass, below those of the heart and the diaphragm's domes."""
_MARGIN_MM = 2.0


def closed_sides(sides: Array) -> Array:
    """Close each labelled lung by itself, so that the mediastinum between them stays out."""
    labels = np.zeros_like(sides)
    deepest = np.zeros(sides.shape, np.float32)
    for side in range(1, sides.max() + 1):
        air = sides == side
        if air.any():
            box = bounds(air, 3)
            depth = _depth(air[box])
            depth[grown(air[box])] = 2 * BALL_MM
            depth[air[box]] = np.inf
            labels[box][depth > deepest[box]] = side
            np.maximum(deepest[box], depth, out=deepest[box])
    return labels


def _depth(air: Array) -> Array:
    """Millimetres by which each voxel is out of reach of a ball rolled around the lung, found at half resolution."""
    step = 2 * VOXEL_MM
    pad = int(BALL_MM / step) + 1
    centres = ndimage.distance_transform_edt(~np.pad(grown(air)[::2, ::2, ::2], pad)) * step > BALL_MM
    reach = ndimage.distance_transform_edt(~centres) * step
    depth = (reach[pad : 1 - pad, pad : 1 - pad, pad : 1 - pad] - BALL_MM - _MARGIN_MM).astype(np.float32)
    for axis, length in enumerate(air.shape):
        index = np.arange(length)
        depth = (depth.take(index // 2, axis) + depth.take((index + 1) // 2, axis)) / 2
    return depth
