"""The solid part of a part-solid nodule."""

import numpy as np
from scipy import ndimage

from cad_core.measurement.density import SOLID_HU, Patch
from cad_core.outline import Outline

VESSEL_RADIUS_MM = 1.0


def solid_part(patch: Patch) -> Outline:
    """The largest solid piece, without the thin vessels that run into it. It is never empty.

    A small core is blurred to less than solid density, so it ends halfway between its peak and the ground glass.
    """
    inside = patch.hu[patch.mask]
    solid = patch.mask & (patch.hu >= min(SOLID_HU, (np.median(inside) + inside.max()) / 2))
    depth = ndimage.distance_transform_edt(solid, patch.step_mm)
    cores, _ = ndimage.label(depth > min(VESSEL_RADIUS_MM, depth.max() / 2))
    core = cores == np.bincount(cores[cores > 0]).argmax()
    reach = ndimage.distance_transform_edt(~core, patch.step_mm)
    return Outline.of(solid & (reach <= VESSEL_RADIUS_MM + patch.step_mm), patch.grid)
