"""Plausible findings, for tests that care about few of them."""

from tests.cad_core.anatomy.example import PLACE
from tests.cad_core.malignancy.example import RATING
from tests.cad_core.measurement.example import MEASUREMENTS

FINDINGS = MEASUREMENTS | RATING | PLACE
