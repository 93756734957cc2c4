"""Lung that is denser than the threshold for air, as in pneumonia, oedema or partial collapse."""

import numpy as np
from scipy import ndimage

from cad_core.anatomy.coarse import VOXEL_ML
from cad_core.anatomy.morphology import grown, regions
from cad_core.anatomy.pockets import RIBS_SHARE, bone_share, pockets
from cad_core.scan import Array

_AIRLESS_HU = -200
"""Fat is brighter than this."""
_STEP = 2
"""Every second voxel is enough to find so large a thing."""
_WINDOW = 5
"""In steps: 20 mm. The blurred edge between air and tissue fills under half of it."""
_MIN_ML = 20.0


def haze(hu: Array, threshold: float) -> Array:
    """Large, thick regions that are brighter than `threshold` but still hold some air, and unlike stool lie on ribs."""
    partly_aired = (hu >= threshold) & (hu < _AIRLESS_HU)
    share = ndimage.uniform_filter(partly_aired[::_STEP, ::_STEP, ::_STEP], _WINDOW, np.float32)
    labels, sizes = regions(share > 0.5)
    near = grown((sizes * _STEP**3 * VOXEL_ML >= _MIN_ML)[labels], _WINDOW // 2)
    lung = np.zeros_like(partly_aired)
    if near.any():
        partly_aired &= near[np.ix_(*(np.arange(length) // _STEP for length in hu.shape))]
        for box, region, _ in pockets(partly_aired, _MIN_ML):
            lung[box] |= region & (bone_share(hu[box], region) > RIBS_SHARE[0])
    return lung
