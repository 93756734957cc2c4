"""Solid, part-solid or non-solid."""

import numpy as np
from scipy import ndimage

from cad_core.measurement.density import SOLID_HU, Patch
from cad_core.report.measurements import Attenuation
from cad_core.scan import Array

TYPES = (Attenuation.NON_SOLID, Attenuation.PART_SOLID, Attenuation.SOLID)
"""In the order of the model's classes."""
MAX_NON_SOLID_SHARE = 0.15
"""More solid tissue than this is more than passing vessels."""
CORE_RADIUS_MM = 1.5
BLUR_MM = 1.5
"""How far from solid tissue its own blur still looks like ground glass."""
GLASS_HU = -800
MIN_GLASS_SHARE = 0.15


def attenuation_of(shares: Array, patch: Patch) -> Attenuation:
    """The model's likeliest of `TYPES`, unless the image plainly shows both ground glass and solid tissue.

    Such nodules are too few among LIDC's for the model to learn them.
    """
    found: Attenuation = TYPES[shares.argmax()]
    patch = patch.trimmed()
    solid = patch.mask & (patch.hu > SOLID_HU)
    if found == Attenuation.NON_SOLID and solid[patch.mask].mean() > MAX_NON_SOLID_SHARE:
        return Attenuation.PART_SOLID
    return Attenuation.PART_SOLID if _core_in_glass(patch, solid) else found


def _core_in_glass(patch: Patch, solid: Array) -> bool:
    blur_mm = np.maximum((max(2 * BLUR_MM, patch.slice_mm), BLUR_MM, BLUR_MM), 2 * patch.step_mm)
    glass = (ndimage.distance_transform_edt(~solid, patch.step_mm / blur_mm) > 1) & (patch.hu > GLASS_HU)
    return bool(
        glass[patch.mask].mean() > MIN_GLASS_SHARE
        and ndimage.distance_transform_edt(solid, patch.step_mm).max() >= CORE_RADIUS_MM
    )


def readers_attenuation(texture: float) -> Attenuation:
    """The third of LIDC's texture scale (1 non-solid, 3 part-solid, 5 solid) that the readers' mean falls in."""
    return TYPES[(texture > 7 / 3) + (texture > 11 / 3)]
