"""Telling lung from the other air in a body: bowel, sinuses, throat and gullet."""

import numpy as np

from cad_core.anatomy.coarse import VOXEL_MM
from cad_core.anatomy.morphology import grown, padded, shrunk
from cad_core.anatomy.pockets import RIBS_SHARE, bone_share, interior, pockets, vessel_share
from cad_core.scan import Array

_MIN_REGION_ML = 1.0
_MIN_SHARE = 0.01
"""Of the largest region of lung."""
_LARGE_ML = 500.0
_GAS_HU = -920
"""Most of a pocket of gas is darker than this, and most of a lung brighter, unless it is emphysematous."""
_VESSEL_HU = -880
_MIN_VESSEL_SHARE = 0.01
_MAX_GAP_MM = 20


def lung_air(hu: Array, air: Array) -> Array:
    """The part of `air` that is lung: spongy regions that are large or lie against ribs, at the largest one's level."""
    lung = np.zeros_like(air)
    level, least_ml = slice(0, len(air)), 0.0
    for box, region, ml in pockets(air & ~_bowel(hu, air), _MIN_REGION_ML):
        if ml < least_ml or box[0].start >= level.stop or box[0].stop <= level.start:
            continue
        caged = ml > _LARGE_ML or RIBS_SHARE[0] < bone_share(hu[box], region) < RIBS_SHARE[1]
        if caged and _spongy(hu[box], region):
            lung[box] |= region
            if not least_ml:
                level, least_ml = padded(box, round(_MAX_GAP_MM / VOXEL_MM))[0], _MIN_SHARE * ml
    return lung


def _bowel(hu: Array, air: Array) -> Array:
    """Gas far from the ribs. A thin diaphragm can join it to a lung, but wearing one voxel off parts them."""
    bowel = np.zeros_like(air)
    for box, core, ml in pockets(shrunk(air), _MIN_REGION_ML):
        if ml < _LARGE_ML and np.median(hu[box][core]) < _GAS_HU:
            region = grown(core, 2) & air[box]
            bowel[box] |= region & (bone_share(hu[box], region) <= RIBS_SHARE[0])
    return bowel


def _spongy(hu: Array, region: Array) -> bool:
    """Whether a region's inside is denser than gas, or is crossed by vessels."""
    inside = hu[interior(region)]
    dense = np.count_nonzero(inside > _GAS_HU) > inside.size / 2
    return bool(dense or vessel_share(hu, region, _VESSEL_HU) > _MIN_VESSEL_SHARE)
