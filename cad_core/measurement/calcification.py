"""The pattern of calcium in a nodule. Central and complete calcium end follow-up, so doubt gives another answer."""

import numpy as np
from scipy import ndimage

from cad_core.measurement.density import CALCIUM_HU, Patch
from cad_core.measurement.size import sphere_diameter
from cad_core.report.measurements import Calcification
from cad_core.scan import Array

BENIGN_PEAK_HU = 400
OWN_REACH_MM = 2.0
MIN_CALCIUM_MM3 = 1.0
COMPLETE_SHARE = 0.9
CENTRAL_SHARE = 0.1
CENTRAL_OFFSET = 0.25


def calcification_of(patch: Patch) -> Calcification:
    calcium = _own_calcium(patch)
    if calcium.sum() * patch.grid.voxel_mm3 < MIN_CALCIUM_MM3:
        return Calcification.NONE
    if patch.hu[calcium].max() < BENIGN_PEAK_HU:
        return Calcification.ECCENTRIC
    depth = ndimage.distance_transform_edt(patch.mask, patch.step_mm)
    if calcium[depth >= min(2.0, depth.max())].mean() >= COMPLETE_SHARE:
        return Calcification.COMPLETE
    offset = np.linalg.norm(np.argwhere(calcium).mean(0) - np.argwhere(patch.mask).mean(0))
    radius = sphere_diameter(patch.mask.sum()) / 2
    if offset <= CENTRAL_OFFSET * radius and calcium.sum() >= CENTRAL_SHARE * patch.mask.sum():
        return Calcification.CENTRAL
    return Calcification.ECCENTRIC


def _own_calcium(patch: Patch) -> Array:
    """Dense voxels in the outline, less those of a rib or a vessel full of contrast, which go on beyond it."""
    pieces, _ = ndimage.label(patch.hu > CALCIUM_HU)
    far = ndimage.distance_transform_edt(~patch.mask, patch.step_mm) > OWN_REACH_MM
    return np.asarray(patch.mask & ~np.isin(pieces, np.append(pieces[far], 0)))
