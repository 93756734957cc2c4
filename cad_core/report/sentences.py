"""A report in words, the same in every output."""

from cad_core.report import Nodule, Report
from cad_core.report.change import Change, Gone, Trend
from cad_core.report.measurements import Calcification


def where(nodule: Nodule) -> str:
    """Empty for a piece of lung."""
    if nodule.estimated_lobe:
        return f"{nodule.side} {nodule.estimated_lobe} lobe (estimated)"
    return f"{nodule.side} lung" if nodule.side else ""


def looks(nodule: Nodule) -> list[str]:
    """What the sizes and the type leave unsaid."""
    phrases = [f"solid part {nodule.solid_long_axis_mm:.1f} mm"] if nodule.solid_long_axis_mm else []
    if nodule.calcification is not Calcification.NONE:
        phrases.append(f"{nodule.calcification} calcification")
    if (distance := nodule.pleura_distance_mm) is not None:
        phrases.append(f"{max(distance, 1):.0f} mm from the pleura" if distance else "on the pleura")
    return _sentence(phrases)


def reasons(nodule: Nodule) -> list[str]:
    signs = _sentence(nodule.reasons.phrases, "Signs behind the rating: ")
    return [*signs, *["The rating includes this site's model of growth."] * (nodule.growth_score is not None)]


def similar(nodule: Nodule) -> list[str]:
    """They are other patients', so nothing is said that could lead back to them."""
    phrases = [
        f"{one.long_axis_mm:.0f} mm {one.attenuation} rated {one.malignancy_rating}"
        + (f" (patient's diagnosis: {one.diagnosis})" if one.diagnosis else "")
        for one in nodule.similar
    ]
    return _sentence(phrases, "Similar nodules: ")


def changes(nodule: Nodule) -> list[str]:
    return [" ".join(filter(None, (_change(change), change.reason))) for change in nodule.changes]


def guidance(nodule: Nodule) -> list[str]:
    advice = nodule.advice
    sentences = [f"Lung-RADS {advice.lung_rads}."] if advice.lung_rads else []
    if advice.brock_risk is not None:
        sentences.append(f"Brock risk {advice.brock_risk:.1%}.")
    elif advice.brock_missing:
        sentences.append(f"The Brock risk needs: {', '.join(advice.brock_missing)}.")
    return [*sentences, *([f"BTS: {advice.bts}"] if advice.bts else [])]


def comparisons(report: Report) -> list[str]:
    """Which earlier scans were used, and their nodules that this report does not list."""
    sentences = []
    for comparison in report.comparisons:
        if comparison.not_compared is None:
            sentences.append(f"Compared with the scan of {comparison.prior_date}, {comparison.days} days earlier.")
            sentences += [f"From the scan of {comparison.prior_date}: {_gone(gone)}" for gone in comparison.gone]
    return sentences or ["Not compared with an earlier scan."]


def recommendations(report: Report) -> list[str]:
    """Each guideline's suggestion with what it lacks and rests on, or why there is none."""
    if report.advice.withheld:
        return [report.advice.withheld]
    return [
        " ".join([f"Suggested by {one.sentence}", *_sentence(one.missing, "Not known: "), *one.notes])
        for one in report.advice.recommendations
    ]


def _sentence(phrases: list[str] | tuple[str, ...], opening: str = "") -> list[str]:
    text = opening + ", ".join(phrases)
    return [f"{text[0].upper()}{text[1:]}."] if phrases else []


def _change(change: Change) -> str:
    trend = "Change indeterminate" if change.trend is Trend.INDETERMINATE else change.trend.capitalize()
    text = f"{trend} since {change.prior_date}"
    if change.volume_change_mm3 is not None:
        text += f": {change.volume_change_mm3:+,.0f} ± {change.uncertainty_mm3:,.0f} mm³"
        text += f" ({change.volume_change_percent:+.0f}%)"
    if change.doubling_days and change.trend is Trend.GROWN:
        text += f", doubling in {change.doubling_days:,.0f} days"
    return f"{text}."


def _gone(gone: Gone) -> str:
    nodule = f"a {gone.before.attenuation} nodule of {gone.before.long_axis_mm:.1f} mm"
    place = ", ".join(f"{mm:.0f}" for mm in gone.center_mm)
    state = "is gone." if gone.trend is Trend.GONE else f"is not listed here. {gone.reason}"
    return f"{nodule} at {place} (LPS mm) {state}"
