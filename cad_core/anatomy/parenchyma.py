"""Telling lung from the other air in a body: bowel, sinuses, throat and gullet."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from cad_core.anatomy.coarse import BONE_HU, VOXEL_ML, VOXEL_MM
from cad_core.anatomy.morphology import IN_PLANE, grown, padded, regions, shrunk
from cad_core.scan import Array, Box

_MIN_REGION_ML = 1.0
_MIN_SHARE = 0.01
"""Of the largest region of lung."""
_LARGE_ML = 500.0
_GAS_HU = -920
"""Most of a pocket of gas is darker than this, and most of a lung brighter, unless it is emphysematous."""
_VESSEL_HU = -880
_VESSEL_CONTRAST_HU = 40
_MIN_VESSEL_SHARE = 0.01
_RIBS_SHARE = (0.015, 0.3)
"""The share of bone in a lung's wall. Bowel has less, and the skull's cavities more."""
_WALL_STEPS = 2
_MAX_GAP_MM = 20


def lung_air(hu: Array, air: Array) -> Array:
    """The part of `air` that is lung: spongy regions that are large or lie against ribs, at the largest one's level."""
    lung = np.zeros_like(air)
    level, least_ml = slice(0, len(air)), 0.0
    for box, region, ml in _pockets(air & ~_bowel(hu, air)):
        if ml < least_ml or box[0].start >= level.stop or box[0].stop <= level.start:
            continue
        caged = ml > _LARGE_ML or _RIBS_SHARE[0] < _bone_share(hu[box], region) < _RIBS_SHARE[1]
        if caged and _spongy(hu[box], region):
            lung[box] |= region
            if not least_ml:
                level, least_ml = padded(box, round(_MAX_GAP_MM / VOXEL_MM))[0], _MIN_SHARE * ml
    return lung


def _bowel(hu: Array, air: Array) -> Array:
    """Gas far from the ribs. A thin diaphragm can join it to a lung, but wearing one voxel off parts them."""
    bowel = np.zeros_like(air)
    for box, core, ml in _pockets(shrunk(air)):
        if ml < _LARGE_ML and np.median(hu[box][core]) < _GAS_HU:
            region = grown(core, 2) & air[box]
            bowel[box] |= region & (_bone_share(hu[box], region) <= _RIBS_SHARE[0])
    return bowel


def _pockets(air: Array) -> Iterator[tuple[Box, Array, float]]:
    """Each region's surroundings, its mask within them, and its millilitres; the largest first."""
    labels, sizes = regions(air)
    boxes = ndimage.find_objects(labels)
    for number in np.argsort(-sizes)[: np.count_nonzero(sizes * VOXEL_ML >= _MIN_REGION_ML)]:
        box = padded(boxes[number - 1], _WALL_STEPS + 2)
        yield box, labels[box] == number, sizes[number] * VOXEL_ML


def _bone_share(hu: Array, region: Array) -> float:
    wall = hu[grown(region, _WALL_STEPS) & ~region]
    return np.count_nonzero(wall > BONE_HU) / max(wall.size, 1)


def _spongy(hu: Array, region: Array) -> bool:
    """Whether a region's inside is denser than gas, or is crossed by vessels."""
    inside = shrunk(shrunk(region, 1, IN_PLANE))
    if not inside.any():
        return False
    if np.count_nonzero(hu[inside] > _GAS_HU) > inside.sum() / 2:
        return True
    centre = hu[:, 1:-1, 1:-1]
    around = np.maximum(hu[:, 2:, 1:-1] + hu[:, :-2, 1:-1], hu[:, 1:-1, 2:] + hu[:, 1:-1, :-2]) // 2
    vessels = inside[:, 1:-1, 1:-1] & (centre > around + _VESSEL_CONTRAST_HU) & (centre > _VESSEL_HU)
    return bool(vessels.sum() > _MIN_VESSEL_SHARE * inside.sum())
