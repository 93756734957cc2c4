"""A report as the guidelines read it: each nodule with its past, and what the scan cannot rule out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from cad_core.clinical import Clinical, Sign
from cad_core.report import MASS_MM, Nodule, Report
from cad_core.report.change import Trend
from cad_core.report.measurements import Attenuation, Calcification, Measurements

LYMPH_NODE_MM = 10
THREE_MONTHS = 60
"""The fewest days after which a scan counts as the one at 3 months."""
MASS_ACTION = "A mass over 30 mm is beyond the schedules for nodules: work it up without waiting."


@dataclass(frozen=True)
class Sighting:
    """A nodule's place in one scan."""

    days_ago: int
    size: Measurements | None
    """None if it was not there."""
    grown_since: bool = False
    """By more than the uncertainty of the measurement."""


@dataclass(frozen=True)
class Case:
    nodule: Nodule
    signs: tuple[Sign, ...] = ()

    @property
    def earlier(self) -> list[Sighting]:
        """The priors that show the nodule, or show that it was not there; the oldest first."""
        return [
            Sighting(change.days, change.before, change.trend is Trend.GROWN)
            for change in sorted(self.nodule.changes, key=lambda change: -change.days)
            if change.before or change.trend is Trend.NEW
        ]

    @property
    def first_seen(self) -> Sighting | None:
        return next((sighting for sighting in self.earlier if sighting.size), None)

    @property
    def solid(self) -> bool:
        return self.nodule.attenuation is Attenuation.SOLID

    @property
    def mass(self) -> bool:
        return self.nodule.long_axis_mm > MASS_MM

    @property
    def benign_pattern(self) -> bool:
        calcified = self.nodule.calcification in (Calcification.CENTRAL, Calcification.COMPLETE)
        return Sign.BENIGN_PATTERN in self.signs or (calcified and not self.mass and Sign.SUSPICIOUS not in self.signs)

    @property
    def lymph_node(self) -> bool:
        return Sign.LYMPH_NODE in self.signs and self.solid and self.nodule.mean_axis_mm < LYMPH_NODE_MM

    @property
    def harmless(self) -> bool:
        """Whether it needs no follow-up, whatever its size."""
        quiet_node = self.lymph_node and not any(sighting.grown_since for sighting in self.earlier)
        return self.benign_pattern or quiet_node or Sign.PROVEN_BENIGN in self.signs


@dataclass(frozen=True)
class Exam:
    cases: tuple[Case, ...]
    clinical: Clinical
    slice_mm: float
    capped: bool
    lungs_cut: bool
    compared: bool
    prior_unused: bool
    """There is, or may be, an earlier scan, but none could be compared."""

    @classmethod
    def of(cls, report: Report, clinical: Clinical) -> Self:
        compared = any(comparison.not_compared is None for comparison in report.comparisons)
        return cls(
            cases=tuple(Case(nodule, clinical.signs.get(nodule.number, ())) for nodule in report.nodules),
            clinical=clinical,
            slice_mm=report.slice_mm,
            capped=report.capped,
            lungs_cut=not report.coverage.complete or report.coverage.sides_cut,
            compared=compared,
            prior_unused=not compared and bool(report.comparisons or report.priors_unknown),
        )

    @property
    def doubt(self) -> str | None:
        """Why the patient cannot be reassured, as a clause."""
        if self.lungs_cut:
            return "part of the lungs was not scanned"
        if self.capped:
            return "more nodules were marked than are reported"
        if self.prior_unused and not all(case.harmless for case in self.cases):
            return "the nodules could not be compared with an earlier scan"
        return None

    @property
    def notes(self) -> list[str]:
        """What every guideline's advice rests on."""
        notes = [f"It may be too mild, since {self.doubt}."] if self.doubt else []
        if self.cases and not self.compared and not self.prior_unused:
            notes.append("No earlier scan was at hand, so the nodules are judged as on a first scan.")
        if unseen := [case for case in self.cases if self.compared and not case.earlier]:
            notes.append(f"Judged as on a first scan, since no earlier one settles it: {named(unseen)}.")
        if calcified := [c for c in self.cases if c.benign_pattern and Sign.BENIGN_PATTERN not in c.signs]:
            notes.append(f"Taken as benign for the pattern of calcification: {named(calcified)}.")
        return notes


def named(cases: Iterable[Case]) -> str:
    return ", ".join(case.nodule.name.lower() for case in cases)


def tenths(mm: float) -> int:
    """Sizes are compared in whole tenths of a millimetre, since 4.4 - 2.9 exceeds 1.5 in floating point."""
    return round(mm * 10)


def solid_mm(size: Measurements) -> float:
    """The mean axis of the solid part: all of a solid nodule, and none of a non-solid one."""
    return size.mean_axis_mm if size.attenuation is Attenuation.SOLID else size.solid_mean_axis_mm or 0.0
