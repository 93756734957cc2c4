"""A study that lies complete in a folder, reported on the series that the service would choose."""

import math
from dataclasses import replace
from pathlib import Path

from app import jobs
from app.outcome import Outcome
from app.readiness import Analyse, Candidate, Conclude, Patience, Silence, decide
from cad_core.errors import Declined, NotAChest
from cad_core.options import Options
from cad_core.report import Report
from dicom_io.reading import Source, open_study
from dicom_io.selection import preferred

NOTHING_MORE_COMES = Silence(math.inf, math.inf), Patience(0, 0, 0)


def analyse_folder(path: Path, options: Options) -> tuple[Report, Source]:
    """Analyse series in order of rank until one shows whole lungs; else report the one that shows most.

    Takes a folder, a zip or a multi-frame file. Raises Declined, or NotAChest, if no series gives a report.
    """
    with open_study(path) as choice:
        stacks = {stack.series_uid: stack for stack in choice.stacks}
        candidates = {uid: Candidate(uid, preferred(s), s.gapless, False, None) for uid, s in stacks.items()}
        for uid, refusal in choice.declined.items():
            candidates[uid] = Candidate(uid, False, False, False, Outcome.declined(refusal))
        while isinstance(decision := decide(list(candidates.values()), *NOTHING_MORE_COMES), Analyse):
            uid = decision.candidate.fingerprint
            candidates[uid] = replace(decision.candidate, outcome=jobs.analyse(uid, stacks[uid], options))
        assert isinstance(decision, Conclude)
        uid, outcome = decision.candidate.fingerprint, decision.candidate.outcome
        assert outcome is not None
        if outcome.report is None:
            raise (Declined if outcome.chest else NotAChest)(outcome.reason)
        return outcome.report, jobs.take_source(uid, stacks[uid])
