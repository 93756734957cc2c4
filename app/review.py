"""Carrying out the readiness rule on one study: analyse, wait or conclude."""

import logging
import time
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from app import jobs
from app.completion import advised_anew, complete
from app.database import Database
from app.delivery import explain_delivery, show_delivery
from app.drafts import discard_stray_results
from app.files import Files
from app.inventory import Inventory, Series
from app.lookalikes import Lookalikes
from app.metrics.events import FAILURES, STAGES, Failure, Stage, count_results
from app.outcome import Outcome
from app.priors import Priors, held_priors
from app.pulls import want_priors, with_search
from app.readiness import Analyse, Candidate, Conclude, Patience, Silence, Wait, decide
from app.replacement import carry_on, replaces
from app.revisions import draft_revision, publish, write_missing_sets
from app.settings import Settings
from app.tables import UNSETTLED, Analysis, Revision, Status, Study
from app.worker import JobFailed, Stopping, Worker, WorkerDied
from cad_core.malignancy.lookup import with_similar
from dicom_io.headers import Header
from dicom_io.selection import named_elsewhere

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
PRIOR_POLL_S = 1.0


class Reviewer:
    def __init__(self, settings: Settings, database: Database, files: Files, worker: Worker) -> None:
        self._settings, self._database, self._files, self._worker = settings, database, files, worker
        self._started_at = time.time()
        self._lookalikes = Lookalikes()
        self._last_inventory: dict[tuple[int, int], Inventory] = {}

    def advance(self, study_id: int) -> str | None:
        """Act on the readiness rule, returning the fingerprint of a series if that must be analysed first."""
        with self._database.read() as session:
            study = session.get(Study, study_id, options=[selectinload(Study.revisions).selectinload(Revision.results)])
            if study is None or self._worker.closed or not _awaits_review(study):
                return None
            inventory = self._inventory(study, session)
            candidates = inventory.candidates(study, session)
        if study.unwritten:
            try:
                write_missing_sets(study, inventory, self._database, self._worker, self._files, self._settings)
            except Stopping:
                return None
        match decide(candidates, self._silence(study, time.time()), self._patience(study)):
            case Analyse(candidate):
                return candidate.fingerprint
            case Wait() as wait:
                self._wait(study, wait)
            case Conclude(candidate):
                return self._conclude(study, inventory, candidates, candidate)
        return None

    def analyse(self, study_id: int, fingerprint: str) -> None:
        """Give a series its outcome. An attempt is counted before it starts, since it may take the service down."""
        with self._database.read() as session:
            if (study := session.get(Study, study_id)) is None or study.stopped:
                return
            series = self._inventory(study, session).series.get(fingerprint)
        if series is None or series.stack is None:
            return
        with self._database.write() as session:
            if not (latest := _unchanged(study, session)):
                return
            if (analysis := _analysis(session, study_id, fingerprint)).outcome is not None:
                return
            latest.status, latest.reason = Status.ANALYZING, None
            analysis.attempts += 1
            if analysis.attempts == 1 and not latest.revisions:
                STAGES.observe(session, Stage.WAITING, time.time() - latest.last_received_at)
        began = time.monotonic()
        try:
            if analysis.attempts > MAX_ATTEMPTS:
                raise JobFailed(f"it was cut short {MAX_ATTEMPTS} times, perhaps for lack of memory")
            outcome = self._worker.run(jobs.analyse, fingerprint, series.stack, self._settings.options)
        except WorkerDied:
            with self._database.write() as session:
                FAILURES.add(session, Failure.WORKER_DIED)
            return
        except Stopping:
            with self._database.write() as session:
                _analysis(session, study_id, fingerprint).attempts -= 1
            return
        except JobFailed as failure:
            outcome = Outcome.failure(failure, chest=not named_elsewhere(series.stack.header))
            with self._database.read() as session:  # We may have stood still, while another worker did it.
                done = select(Analysis.outcome_json).filter_by(study_id=study_id, fingerprint=fingerprint)
                if session.scalar(done):
                    return
        self._record(study_id, fingerprint, outcome, time.monotonic() - began)

    def _conclude(
        self, study: Study, inventory: Inventory, candidates: list[Candidate], chosen: Candidate
    ) -> str | None:
        outcome = chosen.outcome
        assert outcome is not None
        revision, trouble, began = None, None, time.monotonic()
        try:
            match self._next_results(study, inventory, chosen.fingerprint, outcome):
                case Wait() as wait:
                    self._wait(study, wait)
                    return None
                case fingerprint, results:
                    series = inventory.series[fingerprint]
                    revision = self._draft(study, series, fingerprint, results)
        except Stopping:
            return None
        except OSError as error:
            reason = f"The results cannot be written yet: {error.strerror}."
            log.error("Study #%d: %s", study.id, reason)
            self._wait(study, Wait(self._settings.retry_max_s, reason))
            return None
        except JobFailed as failure:
            with self._database.write() as session:
                if not _unchanged(study, session):  # Another worker may have written them.
                    return None
            if outcome.report and self._replaces(study, outcome):  # Unwritten results are a failure like any other.
                self._record(study.id, chosen.fingerprint, Outcome.failure(failure, chest=True))
                return chosen.fingerprint
            log.error("Study #%d gets no new results: %s.", study.id, failure)
            if outcome.report:
                trouble = f"The results do not have the latest clinical facts: {failure}. Give them again to retry."
        with self._database.write() as session:
            if latest := _unchanged(study, session):
                if revision:
                    publish(latest, revision, series, self._settings)
                    discard_stray_results(latest, session, self._files)
                    count_results(session, latest, series.headers[0], time.monotonic() - began)
                    if latest.comparison_only:
                        revision.withheld = "It is held for comparison only; pull it to have results sent."
                latest.series, latest.due_at = inventory.notes(latest, candidates), None
                latest.changes += 1  # A worker that was taken for lost may be about to conclude it too.
                _settle(latest, outcome)
                latest.reason = latest.reason or trouble
                return None
        for result in revision.results if revision else ():
            self._files.path(study.uid, result.digest).unlink(missing_ok=True)
        return None

    def _next_results(
        self, study: Study, inventory: Inventory, fingerprint: str, outcome: Outcome
    ) -> tuple[str, Outcome] | Wait | None:
        """The series and the content of the next revision, if the study deserves one."""
        settings, stack = self._settings, inventory.series[fingerprint].stack
        if not self._replaces(study, outcome):
            current = study.current.outcome if study.current else None
            if not (current and current.report and (advised := advised_anew(current.report, study))):
                return None
            if not (reported := inventory.fingerprint_of(advised)):
                raise JobFailed("the reported series can no longer be used")
            return reported, current.model_copy(update={"report": advised})
        if outcome.report is None or stack is None:
            return fingerprint, outcome
        priors, since = self._priors(study, stack.header)
        if priors.awaited and (left := since + settings.prior_wait_s - time.time()) > 0:
            return Wait(min(PRIOR_POLL_S, left), "Waiting for an earlier study of this patient.")
        with self._database.read() as session:
            known = self._lookalikes.for_study(study, session) if outcome.report.nodules else []
        earlier = [old for each in study.revisions if not each.withdrawn_at and (old := each.outcome.report)]
        report, withdrawn = carry_on(outcome.report, earlier)
        report = complete(with_similar(report, known), study, fingerprint, stack, priors, settings, self._worker)
        return fingerprint, outcome.model_copy(update={"report": report, "withdrawn": withdrawn})

    def _replaces(self, study: Study, outcome: Outcome) -> bool:
        current, edited = (study.current.outcome, bool(study.current.author)) if study.current else (None, False)
        return replaces(outcome, current, preferred_mm=self._settings.preferred_slice_mm, edited=edited)

    def _priors(self, study: Study, header: Header) -> tuple[Priors, float]:
        """Its earlier studies, and the time from which the wait for more of them is counted."""
        if study.comparison_only:
            return Priors(unknown="This scan is held for comparison only, and was not itself compared."), 0
        pull = None
        if self._settings.fetches_priors and study.taken_on:
            # Read first: a search that has ended has left its studies for the next line to find.
            with self._database.write() as session:
                pull = want_priors(session, study, time.time())
        with self._database.read() as session:
            priors = held_priors(study, header, session, self._files, self._settings.profile)
        if pull:
            return with_search(priors, pull), max(study.last_received_at, pull.created_at)
        if self._settings.fetches_priors and not priors.unknown:
            priors = replace(priors, unknown="Earlier scans could not be looked for, since the images have no date.")
        return priors, study.last_received_at

    def _draft(self, study: Study, series: Series, fingerprint: str, outcome: Outcome) -> Revision:
        if study.comparison_only:
            number, content = len(study.revisions) + 1, outcome.model_dump(mode="json")
            return Revision(number=number, created_at=time.time(), fingerprint=fingerprint, outcome_json=content)
        try:
            return draft_revision(study, series, fingerprint, outcome, self._worker, self._files, self._settings)
        except WorkerDied:
            return draft_revision(study, series, fingerprint, outcome, self._worker, self._files, self._settings)

    def _wait(self, study: Study, wait: Wait) -> None:
        with self._database.write() as session:
            if latest := _unchanged(study, session):
                latest.status, latest.reason, latest.due_at = Status.RECEIVING, wait.reason, time.time() + wait.seconds

    def _record(self, study_id: int, fingerprint: str, outcome: Outcome, analysis_s: float = 0) -> None:
        with self._database.write() as session:
            if outcome.failed:
                FAILURES.add(session, Failure.ANALYSIS)
            elif outcome.report:
                STAGES.observe(session, Stage.ANALYSIS, analysis_s)
            _analysis(session, study_id, fingerprint).outcome_json = outcome.model_dump(mode="json")

    def _inventory(self, study: Study, session: Session) -> Inventory:
        key = study.id, study.changes
        if (inventory := self._last_inventory.get(key)) is None:
            inventory = Inventory.of(study, session, self._files, self._settings.profile)
            self._last_inventory = {key: inventory}
        return inventory

    def _patience(self, study: Study) -> Patience:
        """A report is waiting for a prior, and nothing more follows what the PACS has finished sending."""
        patience = self._settings.patience
        if study.fetched:
            return replace(patience, long_s=patience.short_s, broken_s=patience.short_s)
        if study.comparison_only and not study.open_series:
            return replace(patience, long_s=patience.short_s)
        return patience

    def _silence(self, study: Study, now: float) -> Silence:
        """A sender that our own stop cut off was not silent while we were away."""
        since = max(study.last_received_at, self._started_at if study.open_series else 0)
        return Silence(study_s=now - since, links_s=now - study.links_active_at)


def _awaits_review(study: Study) -> bool:
    """A study that is receiving has its own time, which each new object puts off."""
    if study.status is Status.RECEIVING:
        return study.due_at is None or study.due_at <= time.time()
    return study.status in UNSETTLED


def _unchanged(study: Study, session: Session) -> Study | None:
    """The study's row, locked, unless a sender has done something to it since `study` was read."""
    return session.scalar(select(Study).where(Study.id == study.id, Study.changes == study.changes).with_for_update())


def _analysis(session: Session, study_id: int, fingerprint: str) -> Analysis:
    analysis = session.scalar(select(Analysis).filter_by(study_id=study_id, fingerprint=fingerprint))
    if analysis is None:
        analysis = Analysis(study_id=study_id, fingerprint=fingerprint, attempts=0)
        if session.get(Study, study_id, with_for_update=True):  # It may have been deleted meanwhile.
            session.add(analysis)
    return analysis


def _settle(study: Study, outcome: Outcome) -> None:
    study.reason = outcome.reason
    explain_delivery(study)
    if study.disputed:
        study.status = Status.DECLINED
        study.reason = f"{outcome.reason} Results that were delivered earlier may be filed under the wrong patient."
        return
    if study.current and study.current.outcome.report and outcome.reason:
        study.reason = f"The results are from before the latest images, which were not analysed. {outcome.reason}"
    elif study.current is None or outcome.failed:
        study.status = Status.FAILED if outcome.failed else Status.DECLINED
        log.info("Study #%d is %s. %s", study.id, study.status, outcome.reason)
        return
    show_delivery(study)
