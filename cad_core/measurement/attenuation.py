"""Solid, part-solid or non-solid."""

from cad_core.measurement.features import Features
from cad_core.report.measurements import Attenuation
from cad_core.scan import Array

TYPES = (Attenuation.NON_SOLID, Attenuation.PART_SOLID, Attenuation.SOLID)
"""In the order of the model's classes."""
MAX_NON_SOLID_SHARE = 0.15
"""More solid tissue than this is more than passing vessels, whatever the model says."""


def attenuation_of(shares: Array, features: Features) -> Attenuation:
    """The type, given the model's share for each of `TYPES`."""
    found = TYPES[shares.argmax()]
    if found == Attenuation.NON_SOLID and features["solid_share"] > MAX_NON_SOLID_SHARE:
        return Attenuation.PART_SOLID
    return found


def readers_attenuation(texture: float) -> Attenuation:
    """The third of LIDC's texture scale (1 non-solid, 3 part-solid, 5 solid) that the readers' mean falls in."""
    return TYPES[(texture > 7 / 3) + (texture > 11 / 3)]
