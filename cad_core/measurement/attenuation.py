"""Solid, part-solid or non-solid."""

from cad_core.measurement.classifier import Classifier
from cad_core.measurement.features import Features
from cad_core.report import Attenuation

TYPES = (Attenuation.NON_SOLID, Attenuation.PART_SOLID, Attenuation.SOLID)
"""In the order of the model's classes."""


def attenuation_of(model: Classifier, features: Features) -> Attenuation:
    return TYPES[model.shares([features]).argmax()]


def readers_attenuation(texture: float) -> Attenuation:
    """The third of LIDC's texture scale (1 non-solid, 3 part-solid, 5 solid) that the readers' mean falls in."""
    return TYPES[(texture > 7 / 3) + (texture > 11 / 3)]
