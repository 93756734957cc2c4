"""Plausible findings, for tests that care about few of them."""

from cad_core.report.parenchyma import DiffuseOpacity, Emphysema, Share
from tests.cad_core.anatomy.example import PLACE
from tests.cad_core.malignancy.example import RATING
from tests.cad_core.measurement.example import MEASUREMENTS

FINDINGS = MEASUREMENTS | RATING | PLACE

OPACITY = DiffuseOpacity(
    patterns=["widespread opacity"],
    percent=12.3,
    volume_ml=480,
    regions=[Share(side="left", estimated_lobe="lower", percent=31.0)],
    center_mm=(0, 0, -100),
    marks_mm=[(1, 2, 3), (4, 5, 6)],
)
EXTENT = "Widespread opacity: about 12% of the lungs (480 ml). By estimated lobe: left lower 31.0%."
EMPHYSEMA = Emphysema(percent=14.2, regions=[Share(side="right", estimated_lobe="upper", percent=28.5)])
