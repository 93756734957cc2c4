"""The series that a study holds at one moment, sorted out by their headers."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.files import Files, digest
from app.outcome import Outcome
from app.readiness import Candidate
from app.tables import Analysis, Instance, Study
from dicom_io.headers import Header
from dicom_io.selection import Choice, Profile, choose_series, preferred
from dicom_io.stack import Stack


@dataclass(frozen=True)
class Series:
    headers: list[Header]
    stack: Stack | None
    """None if the headers alone rule it out."""

    @property
    def uid(self) -> str:
        return self.headers[0].series_uid


@dataclass(frozen=True)
class Inventory:
    choice: Choice
    series: dict[str, Series]
    """By a fingerprint that changes with any byte of any of its objects; the best first."""

    @classmethod
    def of(cls, study: Study, session: Session, files: Files, profile: Profile) -> "Inventory":
        headers = defaultdict(list)
        rows = select(Instance.digest, Instance.header).where(Instance.study_id == study.id).order_by(Instance.digest)
        for content_digest, fields in session.execute(rows):
            header = Header.model_validate({**fields, "path": files.path(study.uid, content_digest)})
            headers[header.series_uid].append(header)
        choice = choose_series([header for series in headers.values() for header in series], profile)
        ranked = [Series(headers[stack.series_uid], stack) for stack in choice.stacks]
        ranked += [Series(headers[uid], None) for uid in choice.declined]
        return cls(choice, {digest(" ".join(h.path.name for h in series.headers)): series for series in ranked})

    def candidates(self, study: Study, session: Session) -> list[Candidate]:
        """In order of rank, except that a preferred series which has been reported stays first."""
        analyses = select(Analysis).where(Analysis.study_id == study.id, Analysis.fingerprint.in_(self.series))
        outcomes = {analysis.fingerprint: analysis.outcome for analysis in session.scalars(analyses)}
        candidates = [
            Candidate(
                fingerprint,
                preferred=series.stack is not None and preferred(series.stack, self.choice.profile),
                gapless=series.stack is not None and series.stack.gapless,
                broken_off=series.uid in study.open_series,
                outcome=outcomes.get(fingerprint)
                if series.stack
                else Outcome.declined(self.choice.declined[series.uid]),
            )
            for fingerprint, series in self.series.items()
        ]
        reported = _reported_series(study)
        return sorted(candidates, key=lambda c: not (c.preferred and self.series[c.fingerprint].uid == reported))

    def notes(self, study: Study, candidates: list[Candidate]) -> list[dict[str, Any]]:
        """For each series, whether it is the one reported on, and if not, why."""
        reported = _reported_series(study)
        chosen = next((stack for stack in self.choice.stacks if stack.series_uid == reported), None)
        passed_over = self.choice.passed_over(chosen)
        notes = []
        for candidate in candidates:
            series, outcome = self.series[candidate.fingerprint], candidate.outcome
            reason = outcome.reason if outcome else None
            if reason is None and series.uid != reported:
                cut_off = outcome is not None and not outcome.complete
                reason = "It cuts the lungs off." if cut_off else passed_over.get(series.uid, "Another was reported.")
            notes.append(
                {
                    "uid": series.uid,
                    "description": series.headers[0].series_description,
                    "images": len(series.headers),
                    "reported": series.uid == reported,
                    "reason": reason,
                }
            )
        return notes


def _reported_series(study: Study) -> str | None:
    report = study.current.outcome.report if study.current else None
    return report.series_uid if report else None
