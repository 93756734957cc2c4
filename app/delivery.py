"""Sending results to their destinations, and what that means for a study's status."""

import logging
import time
from collections.abc import Sequence

from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.database import Database
from app.files import Files
from app.settings import Settings
from app.tables import Delivery, DeliveryState, Result, Status, Study
from dicom_io.remote import Peer, Remote, Unreachable
from dicom_io.sender import Answer, Verdict, send

log = logging.getLogger(__name__)

PENDING = Delivery.state == DeliveryState.PENDING

_STATES = {
    Verdict.STORED: DeliveryState.DELIVERED,
    Verdict.TRY_AGAIN: DeliveryState.PENDING,
    Verdict.REJECTED: DeliveryState.REJECTED,
}


class Courier:
    def __init__(self, settings: Settings, database: Database, files: Files) -> None:
        self._settings, self._database, self._files = settings, database, files
        self._stopped = False

    def stop(self) -> None:
        """Finish the study in hand and leave the rest for the next start."""
        self._stopped = True

    def deliver(self, destination: str) -> None:
        """Send the results that are due there, a study at a time, until none is left or it cannot be reached."""
        while not self._stopped and (due := self._next_due(destination)):
            unanswered = list(due)
            try:
                for answer in send(list(due.values()), Remote(address=destination), self._settings.ae_title):
                    self._record([unanswered.pop(0)], answer)
            except Unreachable as error:
                # The rest of the backlog would fare no better, so it waits too.
                with self._database.read() as session:
                    backlog = session.scalars(select(Delivery.id).where(PENDING, Delivery.destination == destination))
                    ids = list(backlog)
                self._record(ids, Answer(Verdict.TRY_AGAIN, str(error)))
                return

    def resume(self) -> None:
        """At start: try the backlog at once, following a destination whose address was put right."""
        with self._database.write() as session:
            for destination in session.scalars(select(Delivery.destination).where(PENDING).distinct()).all():
                theirs = (PENDING, Delivery.destination == destination)
                if successor := _successor(Peer.parse(destination), self._settings.send_to):
                    session.execute(update(Delivery).where(*theirs).values(destination=str(successor), due_at=0))
                else:
                    held = Answer(Verdict.TRY_AGAIN, f"Held for {destination}, which is no longer in send_to.")
                    self._apply(session, session.scalars(select(Delivery).where(*theirs)).all(), held)

    def _next_due(self, destination: str) -> dict[int, Dataset]:
        """The objects of the revision that has waited longest, by the ids of their deliveries."""
        objects: dict[int, Dataset] = {}
        due = select(Delivery).where(PENDING, Delivery.destination == destination, Delivery.due_at <= time.time())
        with self._database.read() as session:
            if (first := session.scalar(due.order_by(Delivery.id).limit(1))) is None:
                return objects
            revision = first.result.revision
            for delivery in session.scalars(due.join(Result).where(Result.revision == revision).order_by(Delivery.id)):
                try:
                    objects[delivery.id] = dcmread(self._files.path(revision.study.uid, delivery.result.digest))
                except (FileNotFoundError, InvalidDicomError):
                    self._record([delivery.id], Answer(Verdict.REJECTED, "A result's file is missing or damaged."))
        return objects or self._next_due(destination)

    def _record(self, ids: Sequence[int], answer: Answer) -> None:
        with self._database.write() as session:
            self._apply(session, [session.get_one(Delivery, id) for id in ids], answer)

    def _apply(self, session: Session, deliveries: Sequence[Delivery], answer: Answer) -> None:
        if answer.reason and any(delivery.reason != answer.reason for delivery in deliveries):
            log.warning("%s%s", answer.reason, " The results are kept." * (answer.verdict is Verdict.TRY_AGAIN))
        now = time.time()
        for delivery in deliveries:
            if delivery.state is DeliveryState.PENDING or answer.verdict is Verdict.STORED:
                delivery.state, delivery.reason = _STATES[answer.verdict], answer.reason
                delivery.due_at = now + min(2 ** min(delivery.attempts, 20), self._settings.retry_max_s)
                delivery.attempts += 1
        for study in {delivery.result.revision.study for delivery in deliveries}:
            if study.status is Status.DELIVERING:
                show_delivery(study)
            else:
                explain_delivery(study)


def _successor(old: Peer, peers: Sequence[Peer]) -> Peer | None:
    """The one destination that kept the AE title or the address of `old`."""
    if old in peers:
        return old
    alike = [p for p in peers if p.ae_title == old.ae_title or (p.host, p.port) == (old.host, old.port)]
    return alike[0] if len(alike) == 1 else None


def cancel_deliveries(study: Study, reason: str) -> None:
    """Give up the deliveries of the current results that are still pending."""
    for delivery in study.current.deliveries if study.current else ():
        if delivery.state is DeliveryState.PENDING:
            delivery.state, delivery.reason = DeliveryState.CANCELLED, reason


def explain_delivery(study: Study) -> None:
    deliveries = study.current.deliveries if study.current else ()
    study.delivery_reason = " ".join(dict.fromkeys(d.reason for d in deliveries if d.reason)) or None


def show_delivery(study: Study) -> None:
    """Set the status of a study that has results from how far they have got."""
    assert study.current is not None
    deliveries = study.current.deliveries
    pending = [delivery for delivery in deliveries if delivery.state is DeliveryState.PENDING]
    explain_delivery(study)
    if study.current.outcome_json["report"] is None:
        # A destination that is down must not hide that the study was declined.
        study.status = Status.DELIVERING if any(not d.attempts for d in pending) else Status.DECLINED
    elif pending:
        study.status = Status.DELIVERING
    else:
        reached = {delivery.destination for delivery in deliveries if delivery.state is DeliveryState.DELIVERED}
        study.status = Status.COMPLETED if all(d.destination in reached for d in deliveries) else Status.FAILED
    if study.status is not Status.DELIVERING:
        log.info("Study #%d is %s.", study.id, study.status)
