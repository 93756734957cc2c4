"""The density within an outline."""

from cad_core.outline import Outline
from cad_core.resampling import resample
from cad_core.scan import AIR_HU, Scan

SOLID_HU = -300
CALCIUM_HU = 200


def mean_hu(scan: Scan, outline: Outline) -> float:
    """The mean of the unclipped image over the whole outline, its blurred edge included."""
    return float(resample(scan.hu, scan.grid, outline.grid, outside=AIR_HU)[outline.mask].mean())
