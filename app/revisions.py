"""Making a study's next set of results, and putting it in place of the last."""

import logging
import time
from collections.abc import Sequence

from app import jobs
from app.delivery import cancel_deliveries
from app.files import Files, digest
from app.inventory import Series
from app.lookalikes import findings_of
from app.outcome import Outcome
from app.tables import Delivery, DeliveryState, Result, Revision, Study
from app.worker import Worker
from dicom_io.remote import Peer

log = logging.getLogger(__name__)


def draft_revision(
    study: Study, series: Series, fingerprint: str, outcome: Outcome, worker: Worker, files: Files
) -> Revision:
    """A revision whose objects are on disk, but which is not yet part of the study."""
    number = len(study.revisions) + 1
    if outcome.report and series.stack:
        report, withdrawn = outcome.report, outcome.withdrawn
        old_results = study.current.results if study.current else []
        old_sr = next((files.path(study.uid, old.digest) for old in old_results if old.modality == "SR"), None)
        objects = worker.run(jobs.write_results, fingerprint, series.stack, report, number, withdrawn, old_sr)
    else:
        objects = worker.run(jobs.write_notice, series.headers[0].path, outcome.reason or "")
    revision = Revision(
        number=number, created_at=time.time(), fingerprint=fingerprint, outcome_json=outcome.model_dump(mode="json")
    )
    for item in objects:
        result = Result(
            uid=item.uid,
            series_uid=item.series_uid,
            sop_class_uid=item.sop_class_uid,
            modality=item.modality,
            digest=digest(item.content),
        )
        files.write(item.content, files.path(study.uid, result.digest))
        revision.results.append(result)
    return revision


def publish(study: Study, revision: Revision, series: Series, destinations: Sequence[Peer]) -> None:
    """Make a draft the current revision, within the caller's transaction."""
    cancel_deliveries(study, f"Replaced by revision {revision.number}.")
    if series.stack and revision.outcome.report:
        study.reported_patient = digest(series.stack.header.patient_id)
    for result in revision.results:
        result.deliveries = [
            Delivery(destination=str(peer), state=DeliveryState.PENDING, attempts=0, due_at=revision.created_at)
            for peer in destinations
        ]
    study.revisions.append(revision)
    study.findings = findings_of(revision.outcome.report)
    log.info("Study #%d has results, revision %d.", study.id, revision.number)
