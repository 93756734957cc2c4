"""Keeping and indexing what arrives. Nothing here waits for analysis."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import date
from pathlib import Path

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session

from app.access import audit
from app.clock import Clock
from app.database import Database
from app.delivery import cancel_deliveries, explain_delivery
from app.files import Files, digest
from app.inventory import IN_DOUBT
from app.pulls import forget_failed_search, prior_pull, pull_expecting, want_priors
from app.settings import Settings
from app.tables import UNSETTLED, Analysis, DeliveryState, Instance, Pull, SeriesRecord, Status, Study
from cad_core.errors import InputError
from dicom_io.headers import Header, read_header
from dicom_io.listener import readable
from dicom_io.selection import named_elsewhere

log = logging.getLogger(__name__)

HEAD_START_S = 0.2
"""After an association ends, analysis may begin this soon; only the results wait for the silence."""

UPLOAD, PULL = "upload", "pull"
"""What stands for a calling AE title when objects came over HTTP, or because we asked the PACS for them."""

Check = Callable[[Header], None]
"""Raises InputError to refuse an object."""


class Undecodable(InputError):
    """What the listener would have turned down in negotiation has come another way."""


class Intake:
    """Receives the objects of one association."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        files: Files,
        clock: Clock,
        uploader: tuple[str, str] | None = None,
    ) -> None:
        """`uploader` is the account and address of an HTTP request."""
        self._uploader = uploader
        self._audited: set[str] = set()
        self._settings, self._database, self._files, self._clock = settings, database, files, clock
        self._series: dict[int, set[str]] = defaultdict(set)
        """What this association has carried, by study."""
        self._last_carried: dict[int, float] = {}

    def store(
        self,
        content: bytes,
        caller: str,
        moved_by: str | None = None,
        check: Check | None = None,
        address: str | None = None,
    ) -> Header:
        """Keep a DICOM file, unless it is a result of ours. Raises InputError for one that can never be kept."""
        self._files.check_room()
        content_digest = digest(content)
        with self._files.staged(content) as staged:
            header = read_header(staged)
            if header.frames and not readable(header.sop_class_uid, header.transfer_syntax_uid):
                raise Undecodable("The CT image is in a transfer syntax that cannot be decoded here.")
            if check:
                check(header)
            if header.own_result:
                return header
            self._files.keep(staged, path := self._files.path(header.study_uid, content_digest))
        now = time.time()
        with self._database.write() as session:
            pull = self._pull(session, header, caller, moved_by, now)
            fetching = self._record(session, header, content_digest, PULL if pull else caller, pull, now)
            if not path.exists():  # A clean-up held the study's lock, and found a file that no row named yet.
                self._files.write(content, path)
            if header.study_uid not in self._audited:
                self._audit(session, header.study_uid, caller, address)
        self._audited.add(header.study_uid)
        self._clock.wake_by(now if fetching else now + self._settings.short_silence_s)
        return header

    def upload(self, file: Path, check: Check | None = None) -> Header:
        if file.stat().st_size > self._settings.max_object_mb << 20:
            raise InputError(f"The file is larger than {self._settings.max_object_mb:,} MB (max_object_mb).")
        return self.store(file.read_bytes(), UPLOAD, check=check)

    def released(self) -> None:
        soon = time.time() + HEAD_START_S
        with self._database.write() as session:
            for study_id, series in sorted(self._series.items()):
                if (study := session.get(Study, study_id, with_for_update=True)) is None:  # It has been deleted.
                    continue
                study.open_series = [uid for uid in study.open_series if uid not in series]
                if study.status in UNSETTLED:
                    # One head start only: a slow sender may use an association for each image.
                    started = session.scalar(select(exists().where(Analysis.study_id == study_id)))
                    study.due_at = study.last_received_at + self._settings.short_silence_s if started else soon
                    study.changes += 1
        self._clock.wake_by(soon)

    def _audit(self, session: Session, study_uid: str, caller: str, address: str | None) -> None:
        actor, address = self._uploader or (f"AE:{caller}" if address else audit.SERVICE, address)
        action = "fetched" if actor == audit.SERVICE else "sent"
        audit.record(session, actor, action, session.scalar(select(Study).filter_by(uid=study_uid)), address=address)

    def _record(
        self, session: Session, header: Header, content_digest: str, caller: str, pull: Pull | None, now: float
    ) -> bool:
        """Index an object, and say whether that has started a search for priors."""
        if issuer := self._settings.issuers.get(caller):
            header = header.model_copy(update={"patient_id_issuer": issuer})
        study = _study(session, header.study_uid, now)
        promoted = bool(header.frames) and self._set_purpose(study, header, pull)
        if header.frames and header.patient_id and study.patient is None:
            study.patient, study.taken_on = digest(header.patient_id), header.study_date
        if caller not in study.callers and not (pull and pull.priors_of):  # Nobody asked for a prior's results.
            study.callers = [*study.callers, caller]
        changed = _index(session, study, header, content_digest)
        doubted = _in_doubt(session, study, header) if changed else []
        for each in doubted:
            _dispute(each, now)
        if study.stopped:
            study.last_received_at, study.tidied = now, 0
            return False
        if _wants_another_chance(study):
            give_another_chance(session, study)
        elif not (changed or promoted) and study.status not in UNSETTLED:
            return False
        if study.status not in UNSETTLED:
            forget_failed_search(session, study)
        self._reopen(study, header.series_uid, now)
        self._hold_other_studies(session, study.id, now)
        return self._start_on_priors(session, study, header, now)

    def _pull(self, session: Session, header: Header, caller: str, moved_by: str | None, now: float) -> Pull | None:
        """The pull that brought an object. Some PACS name no originator of a C-MOVE, and some name themselves."""
        if caller == PULL or moved_by == self._settings.ae_title:
            return pull_expecting(session, header, now, surely_fetched=True)
        pacs = self._settings.pacs
        if pacs and pacs.moves_as(caller) and moved_by in (None, caller):
            return pull_expecting(session, header, now, surely_fetched=False)
        return None

    def _set_purpose(self, study: Study, header: Header, pull: Pull | None) -> bool:
        """Decide by a CT image whether the study is for comparison only, and say if it has just ceased to be."""
        limit, taken_on = self._settings.comparison_only_after_days, study.taken_on or header.study_date
        too_old = limit is not None and taken_on is not None and (date.today() - taken_on).days > limit
        if pull.priors_of is not None if pull else too_old:
            # Results that someone has, or is waiting for, are not taken away.
            if study.patient is None or (pull and study.status not in UNSETTLED and not study.revisions):
                study.comparison_only = study.comparison_only or not study.revisions
            return False
        if not study.comparison_only:
            return False
        # Its revisions never went anywhere, and the first that does is number 1.
        study.comparison_only, study.revisions, study.callers = False, [], []
        return True

    def _start_on_priors(self, session: Session, study: Study, header: Header, now: float) -> bool:
        """At the first image that may be of a chest. The review starts the search for any other that shows lung."""
        if not self._settings.fetches_priors or study.comparison_only or study.current or not study.taken_on:
            return False
        if not header.frames or named_elsewhere(header) or prior_pull(session, study):
            return False
        want_priors(session, study, now)
        return True

    def _reopen(self, study: Study, series_uid: str, now: float) -> None:
        study.status, study.reason, study.fetched, study.tidied = Status.RECEIVING, None, False, 0
        study.last_received_at = study.links_active_at = now
        study.due_at = now + self._settings.short_silence_s
        study.changes += 1
        if series_uid not in study.open_series:
            study.open_series = [*study.open_series, series_uid]
        self._series[study.id].add(series_uid)

    def _hold_other_studies(self, session: Session, study_id: int, now: float) -> None:
        """Tell the studies that this association carried lately that it is still sending."""
        since = now - self._settings.long_silence_s
        self._last_carried = {id: at for id, at in self._last_carried.items() if at > since} | {study_id: now}
        if others := self._last_carried.keys() - {study_id}:
            session.execute(update(Study).where(Study.id.in_(others)).values(links_active_at=now))


def _study(session: Session, uid: str, now: float) -> Study:
    study = session.scalar(select(Study).where(Study.uid == uid).with_for_update())
    if study is None:
        study = Study(
            uid=uid, status=Status.RECEIVING, first_received_at=now, last_received_at=now, links_active_at=now
        )
        session.add(study)
        session.flush()
        log.info("Study #%d is arriving.", study.id)
    return study


def _index(session: Session, study: Study, header: Header, content_digest: str) -> bool:
    """Record an object, and say whether it is new or differs from the one that came before."""
    identity = digest(repr((header.patient_id, header.series_uid, header.sop_instance_uid)))
    instance = session.scalar(select(Instance).where(Instance.study_id == study.id, Instance.identity == identity))
    if instance is None:
        instance = Instance(study_id=study.id, identity=identity)
        session.add(instance)
    elif instance.digest == content_digest:
        return False
    instance.digest, instance.header = content_digest, header.model_dump(mode="json", exclude={"path"})
    return True


def _in_doubt(session: Session, study: Study, header: Header) -> list[Study]:
    """Remember the object's series, and give the studies whose patient it puts in doubt.

    A corrected worklist entry may bring a new study UID, so the same images are looked for in every study.
    """
    patient, fields = digest(header.patient_id), header.model_dump(mode="json", exclude={"path", "frames"})
    known = select(SeriesRecord).where(SeriesRecord.series_uid == header.series_uid, ~SeriesRecord.disowned)
    records = session.scalars(known).all()
    began_with_it = [record for record in records if record.header["sop_instance_uid"] == header.sop_instance_uid]
    own = next((record for record in records if (record.study_id, record.patient) == (study.id, patient)), None)
    if own is None:
        ct = header.modality == "CT"
        session.add(
            SeriesRecord(study_id=study.id, series_uid=header.series_uid, patient=patient, ct=ct, header=fields)
        )
    elif own in began_with_it:
        own.header = fields
    if not header.frames:
        return []
    if ids := {record.study_id for record in began_with_it if record.patient != patient}:
        both = select(Study).where(Study.id.in_({study.id, *ids})).order_by(Study.id).with_for_update()
        return list(session.scalars(both))
    return [] if study.reported_patient in (None, patient) else [study]


def _dispute(study: Study, now: float) -> None:
    """Stop the results at once: the review comes only after the sender has fallen silent."""
    if study.disputed and not study.stopped:
        return
    study.disputed, study.stopped = True, False
    study.changes += 1
    cancel_deliveries(study, "Cancelled, since the patient is in doubt.")
    explain_delivery(study)
    if study.status in UNSETTLED:
        study.due_at = now
    else:
        study.status, study.reason = Status.DECLINED, IN_DOUBT
    log.warning("Study #%d came under two patient IDs, and is held. See `nodulant admin alerts`.", study.id)


def _wants_another_chance(study: Study) -> bool:
    """A settled study has a reason whenever its latest images were not analysed, even if older results stand."""
    if study.status in UNSETTLED or study.disputed:
        return False
    return study.status is Status.FAILED or study.reason is not None


def give_another_chance(session: Session, study: Study) -> None:
    """Sending a study again is how an administrator says that the cause has been put right."""
    for analysis in session.scalars(select(Analysis).where(Analysis.study_id == study.id)):
        if analysis.outcome is None or analysis.outcome.report is None:
            session.delete(analysis)
    for delivery in study.current.deliveries if study.current else ():
        if delivery.state is DeliveryState.REJECTED:
            delivery.state = DeliveryState.PENDING
