"""Estimating lobes from a lung's shape."""

import numpy as np

from cad_core.report.place import Lobe, Side
from cad_core.scan import Array, Point

_DOWN_AND_BACK = np.array([0, 0.77, -0.64])
_LOWER_SHARE = 0.47
_MIDDLE_SHARE_OF_REST = 0.3


def estimate_lobe(lung_mm: Array, side: Side, point: Point) -> Lobe:
    """The lobe at a point, if flat fissures at their usual slopes gave each lobe its usual share of the lung."""
    depth = lung_mm @ _DOWN_AND_BACK
    oblique = np.quantile(depth, 1 - _LOWER_SHARE)
    if point @ _DOWN_AND_BACK > oblique:
        return Lobe.LOWER
    if side is Side.RIGHT and point[2] < np.quantile(lung_mm[depth <= oblique, 2], _MIDDLE_SHARE_OF_REST):
        return Lobe.MIDDLE
    return Lobe.UPPER
