"""A FROC for data with few whole scans: nodules are sought in their own cubes, false marks on whole scans."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cad_core.errors import InputError
from cad_core.evaluation.froc import Froc, Interval, Matches, bootstrap, match
from cad_core.labels import Label
from cad_core.report import Mark
from cad_core.scan import Scan
from cad_core.training.dataset import Case

AGREED_READERS = 3
MOST_TRIMMED = 0.25
"""Of a cube's width, from one end of each axis."""


def scored_cases(cases: Iterable[Case], readers: int = AGREED_READERS) -> list[Case]:
    """The whole scans, and the cubes of nodules that enough readers outlined."""
    return [case for case in cases if not case.own or case.own.readers >= readers]


def trimmed(scan: Scan, case: Case) -> Scan:
    """A cube cut so that its nodule is off-centre, always in the same way. A whole scan stays whole."""
    if not case.own:
        return scan
    shares = np.random.default_rng(zlib.crc32(case.name.encode())).uniform(-MOST_TRIMMED, MOST_TRIMMED, 3)
    cuts = (shares * scan.hu.shape).astype(int).tolist()
    box = tuple(slice(max(cut, 0), size + min(cut, 0)) for cut, size in zip(cuts, scan.hu.shape, strict=True))
    return Scan(scan.hu[box], scan.grid[box].affine, scan.uid)


@dataclass(frozen=True)
class Trial:
    """How a detector did on one case."""

    case: Case
    truth: tuple[Label, ...]
    matches: Matches

    @classmethod
    def of(cls, case: Case, marks: Sequence[Mark], readers: int = AGREED_READERS) -> "Trial":
        truth = (case.own,) if case.own else tuple(label for label in case.nodules if label.readers >= readers)
        return cls(case, truth, match(marks, truth, (*case.nodules, *case.ignore)))


class Composite:
    """The curve of some trials. If none is of a cube, the whole scans give the nodules too."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.whole = [trial for trial in trials if not trial.case.own]
        self.sought = [trial for trial in trials if trial.case.own] or self.whole
        if not (self.whole and any(trial.truth for trial in self.sought)):
            raise InputError("Scoring needs at least one whole scan and one nodule.")
        self.nodule_scores = np.concatenate([trial.matches.nodule_scores for trial in self.sought])
        self.false_scores = np.concatenate([trial.matches.false_scores for trial in self.whole])
        self.froc = Froc(self.nodule_scores, self.false_scores, len(self.whole))

    def interval(self) -> Interval:
        """Patients and whole scans are drawn with replacement."""
        by_patient: dict[str, list[float]] = defaultdict(list)
        for trial in self.sought:
            by_patient[trial.case.patient] += list(trial.matches.nodule_scores)
        return bootstrap(list(by_patient.values()), [trial.matches.false_scores for trial in self.whole], paired=False)

    def found_in_whole_scans(self, threshold: float) -> tuple[int, int]:
        """How many of the whole scans' own nodules reach the threshold, and how many there are."""
        scores = np.concatenate([trial.matches.nodule_scores for trial in self.whole])
        return int((scores >= threshold).sum()), len(scores)
