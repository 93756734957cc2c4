"""What two measurements of one nodule say, and whether the images bear it out."""

from dataclasses import dataclass
from datetime import date

from cad_core.followup.closeup import CloseUp
from cad_core.followup.growth import doubling_days, qiba_interval
from cad_core.followup.second_look import Sought, shows
from cad_core.measurement.size import sphere_diameter
from cad_core.report.change import Change, Trend
from cad_core.report.measurements import Attenuation, Measurements
from cad_core.scan import Array

MIN_STABLE_DAYS = 60
STABLE_RISE = 0.25
"""A volume that is up by this share or more is never called stable."""
SOLID_GROWTH_MM = 1.5
_BORNE_OUT = 0.4
"""The share of a measured change that the images must show."""


@dataclass(frozen=True)
class Interval:
    """What lies between two scans."""

    prior_date: date
    days: int
    widening: float

    def change(self, trend: Trend, reason: str | None = None, before: Measurements | None = None) -> Change:
        return Change(trend=trend, reason=reason, prior_date=self.prior_date, days=self.days, before=before)


def judge(now: Sought, before: Sought, shift_mm: Array, interval: Interval) -> Change:
    """The change in a nodule that both scans show. Volumes that cannot be compared give no figures at all."""
    new, old = now.measurements, before.measurements
    if not all(shows(one.scan, one.measurements.center_mm, one.measurements.short_axis_mm) for one in (now, before)):
        return interval.change(Trend.INDETERMINATE, "One of the scans holds only part of it.")

    gain, uncertainty = (
        new.volume_mm3 - old.volume_mm3,
        qiba_interval(old.volume_mm3, new.volume_mm3) * interval.widening,
    )
    risen = gain >= STABLE_RISE * old.volume_mm3
    view = _close_up(now, before, shift_mm)
    if _solid_part_grew(new, old, view, interval):
        trend, reason = Trend.GROWN, f"Its solid part has grown from {_solid_mm(old):.1f} to {_solid_mm(new):.1f} mm."
    elif (risen or -gain > uncertainty) and _gain_mm3(view, now, before) / gain < _BORNE_OUT:
        reason = "Its two outlines differ by more than the images do, so their volumes cannot be compared."
        return interval.change(Trend.INDETERMINATE, reason)
    else:
        trend, reason = by_volume(old.volume_mm3, new.volume_mm3, uncertainty, interval.days)
    doubling = doubling_days(old.volume_mm3, new.volume_mm3, interval.days) if risen else None
    figures = {
        "volume_change_mm3": round(gain, 2),
        "volume_change_percent": round(100 * gain / old.volume_mm3, 1),
        "uncertainty_mm3": round(uncertainty, 1),
        "doubling_days": doubling and round(doubling, 1),
    }
    return interval.change(trend, reason, old).model_copy(update=figures)


def by_volume(v1: float, v2: float, uncertainty: float, days: int) -> tuple[Trend, str | None]:
    """The trend from `v1` to `v2`, and the reason if it is indeterminate."""
    if abs(v2 - v1) > uncertainty:
        return Trend.GROWN if v2 > v1 else Trend.SHRUNK, None
    if v2 - v1 >= STABLE_RISE * v1:
        return Trend.INDETERMINATE, "It measures larger, but by no more than two measurements can differ."
    if days < MIN_STABLE_DAYS:
        return (
            Trend.INDETERMINATE,
            f"No change is shown, but scans under {MIN_STABLE_DAYS} days apart cannot show stability.",
        )
    return Trend.STABLE, None


def _close_up(now: Sought, before: Sought, shift_mm: Array) -> CloseUp:
    return CloseUp.of(now.scan, now.outline, before.scan, shift_mm, by_surroundings=False)


def _gain_mm3(view: CloseUp, now: Sought, before: Sought) -> float:
    """The view must be the one around the larger outline, which holds both."""
    if now.measurements.volume_mm3 >= before.measurements.volume_mm3:
        return view.gain_mm3(before.outline)
    return -_close_up(before, now, -view.shift_mm).gain_mm3(now.outline)


def _solid_part_grew(new: Measurements, old: Measurements, view: CloseUp, interval: Interval) -> bool:
    if new.attenuation is old.attenuation is Attenuation.SOLID:
        return False
    if round(_solid_mm(new) - _solid_mm(old), 1) <= SOLID_GROWTH_MM * interval.widening:
        return False
    here, there = view.solid_mm3()
    return sphere_diameter(here) - sphere_diameter(there) > SOLID_GROWTH_MM * interval.widening


def _solid_mm(nodule: Measurements) -> float:
    return nodule.mean_axis_mm if nodule.attenuation is Attenuation.SOLID else nodule.solid_mean_axis_mm or 0.0
