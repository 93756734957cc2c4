"""The arithmetic of growth: doubling time, and how far two volumes of one nodule can differ by chance."""

import bisect
import math

from cad_core.followup.visit import Visit

_QIBA_MM3 = (113, 154, 268, 382, 524, 697, 905)
_QIBA_VARIATION = (0.29, 0.23, 0.19, 0.16, 0.14, 0.12, 0.11)
_SAME_THICKNESS = 1.15
_VARIANCE_PER_DIFFERENCE = 0.5


def doubling_days(v1: float, v2: float, days: float) -> float | None:
    """The time in which a volume that went from `v1` to `v2` in `days` doubles; None if it did not grow."""
    if not (v1 > 0 and v2 > 0 and days > 0):
        raise ValueError("Volumes and days must be positive.")
    return days * math.log(2) / math.log(v2 / v1) if v2 > v1 else None


def volume_sd(volume_mm3: float) -> float:
    """The standard deviation of one measured volume, by the QIBA small lung nodule profile.

    Below the profile's smallest volume, the error in diameter is taken to stay what it is there.
    """
    if volume_mm3 < _QIBA_MM3[0]:
        return _QIBA_VARIATION[0] * _QIBA_MM3[0] * math.cbrt(volume_mm3 / _QIBA_MM3[0]) ** 2
    return _QIBA_VARIATION[bisect.bisect(_QIBA_MM3, volume_mm3) - 1] * volume_mm3


def qiba_interval(v1: float, v2: float) -> float:
    """Half the 95% interval of `v2 - v1`, in mm³, for scans that were made alike."""
    return 1.96 * math.hypot(volume_sd(v1), volume_sd(v2))


def widening(current: Visit, prior: Visit) -> float:
    """By how much intervals widen for a different slice thickness, kernel or contrast."""
    thin, thick = sorted((current.scan.slice_mm, prior.scan.slice_mm))
    kernel, prior_kernel = (visit.kernel.strip().casefold() for visit in (current, prior))
    differences = (
        thick > _SAME_THICKNESS * thin,
        not kernel or kernel != prior_kernel,
        current.contrast != prior.contrast,
    )
    return math.sqrt(1 + _VARIANCE_PER_DIFFERENCE * sum(differences))
