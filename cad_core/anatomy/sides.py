"""Telling the right lung from the left."""

import numpy as np
from skimage.segmentation import watershed

from cad_core.anatomy.coarse import VOXEL_MM
from cad_core.anatomy.morphology import grown, regions, shrunk
from cad_core.scan import Array

RIGHT, LEFT = 1, 2

_MAX_WEAR_MM = 8
_BAND_MM = 50
"""Lungs that touch do so within this distance of the midline."""
_MIN_CORE_SHARE = 0.05
_STRADDLING_SHARE = 0.2


def split_sides(hu: Array, lung: Array, midline: float) -> Array:
    """Label each voxel of `lung` RIGHT or LEFT.

    Lungs that touch are worn down until they part and then grown back, darkest voxels first, so that they meet on the
    pleura. A single lung stays whole even where it crosses the midline.
    """
    columns = np.arange(lung.shape[2]) - midline
    by_position = np.where(columns > 0, LEFT, RIGHT).astype(np.uint8) * lung
    if (sides := _separate_regions(lung, columns > 0, 0)) is not None:
        return sides
    core = lung
    for _ in range(round(_MAX_WEAR_MM / VOXEL_MM)):
        core = shrunk(core)
        if (cores := _separate_regions(core, columns > 0, _MIN_CORE_SHARE)) is not None:
            break
    else:
        return by_position
    band = (..., np.abs(columns) * VOXEL_MM < _BAND_MM)
    markers, worn = cores[band], lung[band] & (cores[band] == 0)
    regrown = watershed(hu[band], markers, mask=grown(worn) & lung[band])
    regrown = np.maximum(markers, regrown)
    by_position[band] = np.where(regrown > 0, regrown, by_position[band])
    return by_position


def _separate_regions(mask: Array, on_left: Array, min_share: float) -> Array | None:
    """The side of each region over `min_share` of the largest; None if a large one lies on both sides."""
    labels, sizes = regions(mask)
    left_share = np.bincount(labels[mask & on_left], minlength=len(sizes)) / np.maximum(sizes, 1)
    straddles = np.minimum(left_share, 1 - left_share) > _STRADDLING_SHARE
    if not mask.any() or (straddles & (sizes > _MIN_CORE_SHARE * sizes.max())).any():
        return None
    sides = np.where(left_share > 0.5, LEFT, RIGHT) * (sizes > min_share * sizes.max())
    return np.asarray(sides.astype(np.uint8)[labels])
