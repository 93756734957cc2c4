"""Reports with just the sizes and history that a guideline reads."""

from datetime import date, timedelta

from cad_core.clinical import Clinical
from cad_core.guidelines import advise
from cad_core.report.change import Change, Comparison
from cad_core.report.measurements import Measurements
from tests.app import builders
from tests.cad_core.measurement.example import MEASUREMENTS

TODAY = date(2026, 6, 1)
KNOWN = {"age_years": 62, "sex": "male", "family_history": False, "emphysema": False, "immunosuppressed": False}


def size(d, s=None, **more):
    """Solid, or with a solid part of `s`; 0 is non-solid."""
    attenuation = "solid" if s is None else "part-solid" if s else "non-solid"
    axes = dict.fromkeys(("long_axis_mm", "short_axis_mm", "mean_axis_mm"), d)
    solid = dict.fromkeys(("solid_long_axis_mm", "solid_mean_axis_mm"), s or None)
    return MEASUREMENTS | axes | solid | {"attenuation": attenuation, "volume_mm3": round(0.5236 * d**3)} | more


def was(days, before, trend="stable"):
    """`before` is None where the nodule is new, unless the trend says otherwise."""
    return Change(
        trend="new" if before is None and trend == "stable" else trend,
        prior_date=TODAY - timedelta(days),
        days=days,
        before=before and Measurements(**before),
    )


def nodule(now, *changes):
    return now | {"changes": changes}


def advised(*nodules, context="screening", report=None, **facts):
    built = [builders.nodule(number, **values) for number, values in enumerate(nodules, 1)]
    days = sorted({change.days for one in built for change in one.changes})
    compared = tuple(Comparison(study_uid="1", series_uid="2", prior_date=TODAY - timedelta(d), days=d) for d in days)
    whole = builders.report(built).model_copy(update={"comparisons": compared} | (report or {}))
    return advise(whole, Clinical(context=context, **KNOWN | facts))


def first(*nodules, **options):
    """Lung-RADS in screening, else Fleischner."""
    return advised(*nodules, **options).advice.recommendations[0]
