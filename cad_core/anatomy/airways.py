"""The trachea and main bronchi, followed by a wavefront."""

import numpy as np
from scipy import ndimage

from cad_core.anatomy.coarse import VOXEL_MM
from cad_core.anatomy.morphology import bounds, grown, regions, slice_regions
from cad_core.scan import Array

_LUMEN_HU = -750
_CLEAR_HU = 70
"""The front advances through voxels no more than this above the trachea's median."""
_TRACHEA_MM2 = (30, 600)
_TRACHEA_OFF_MIDLINE_MM = 30
_REACH_MM = 45
"""How far from the trachea the main bronchi end."""
_MAX_FRONT_MM2 = 500
"""A piece of the front that is wider than any bronchus has broken into the lung."""


def find_airways(hu: Array, air: Array, midline: float) -> Array:
    """The part of `air` that is trachea and main bronchi; empty if the scan shows no trachea."""
    airways = np.zeros_like(air)
    reach = (_TRACHEA_OFF_MIDLINE_MM + _REACH_MM) / VOXEL_MM
    first = max(round(midline - reach), 0)
    band = (..., slice(first, round(midline + reach)))
    airways[band] = _trachea(hu[band], air[band], midline - first)
    if airways.any():
        box = bounds(airways, round(_REACH_MM / VOXEL_MM))
        lumen = _advance(airways[box], air[box] & (hu[box] < np.median(hu[airways]) + _CLEAR_HU))
        airways[box] = grown(lumen, 2) & air[box]
    return airways


def _trachea(hu: Array, air: Array, midline: float) -> Array:
    """The stack of narrow sections of air near the midline with the most height times volume."""
    lumen = air & (hu < _LUMEN_HU)
    labels, sizes = slice_regions(lumen)
    far = np.abs(np.arange(hu.shape[2]) - midline) * VOXEL_MM > _TRACHEA_OFF_MIDLINE_MM
    off_midline = np.bincount(labels[lumen & far], minlength=len(sizes))
    area = sizes * VOXEL_MM**2
    narrow = (area >= _TRACHEA_MM2[0]) & (area <= _TRACHEA_MM2[1])
    stacks, volumes = regions((narrow & (off_midline < sizes / 2))[labels])
    heights = [0, *(box[0].stop - box[0].start for box in ndimage.find_objects(stacks))]
    return np.asarray(stacks == max(int((volumes * heights).argmax()), 1))


def _advance(reached: Array, lumen: Array) -> Array:
    """Move a front through the lumen one voxel at a time, halting each piece of it that swells."""
    front, reached, free = reached, reached.copy(), lumen & ~reached
    while (front := grown(front) & free).any():
        free &= ~front
        box = bounds(front)
        pieces, _ = ndimage.label(front[box], np.ones((3, 3, 3)))
        areas = np.bincount(pieces.ravel()) * VOXEL_MM**2
        if areas[1:].sum() > 2 * _MAX_FRONT_MM2:
            break
        front[box] &= (areas <= _MAX_FRONT_MM2)[pieces]
        reached |= front
    return reached
