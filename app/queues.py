"""Puts studies and deliveries on the DBOS queues when they fall due.

What is due is written in our own tables, in the transaction that causes it, so no crash can lose it.
"""

import time
from contextlib import suppress

from dbos import DBOS, SetEnqueueOptions, SetWorkflowID, error
from sqlalchemy import func, select, update

from app.clock import Clock
from app.database import Database, sqlite_engine
from app.delivery import PENDING, Courier
from app.review import Reviewer
from app.settings import Settings
from app.tables import UNSETTLED, Delivery, Status, Study
from app.workflow import Workflows

WORKFLOW_VERSION = "1"
"""Pending workflows resume only under the same version. Change it only when their steps change."""

REVIEWS = "reviews"
LEASE_S = 600.0
"""A study is queued again after this long, in case its review ended in an error."""
STOP_WAIT_S = 30
HANDOVER_S = 0.05
"""The time a workflow needs, after its last line, to give up its place on the queue."""


class Queues:
    def __init__(
        self, settings: Settings, database: Database, clock: Clock, reviewer: Reviewer, courier: Courier
    ) -> None:
        self._database, self._clock, self._courier = database, clock, courier
        self._destinations = [str(peer) for peer in settings.send_to]
        engine = sqlite_engine(settings.data_dir / "queue.sqlite")
        DBOS(
            config={
                "name": "nodulant",
                "system_database_url": str(engine.url),
                "system_database_engine": engine,
                "application_version": WORKFLOW_VERSION,
                "executor_id": "local",
                "log_level": "WARNING",
            }
        )
        self._workflows = Workflows(reviewer, courier, lambda: clock.wake_by(time.time() + HANDOVER_S))

    def start(self) -> None:
        self._courier.resume()
        with self._database.write() as session:
            session.execute(update(Study).where(Study.status.in_(UNSETTLED)).values(due_at=time.time()))
        queues = [REVIEWS, *self._destinations]
        DBOS.listen_queues(queues)  # The queue of a destination that was taken out of the settings lies idle.
        DBOS.launch()
        for queue in queues:
            DBOS.register_queue(queue, worker_concurrency=1)
        self._clock.start(self._tick)

    def close(self) -> None:
        self._clock.stop()
        self._courier.stop()
        DBOS.destroy(workflow_completion_timeout_sec=STOP_WAIT_S)

    def _tick(self) -> float | None:
        times = [self._queue_reviews(), *map(self._queue_delivery, self._destinations)]
        return min((when for when in times if when is not None), default=None)

    def _queue_reviews(self) -> float | None:
        with self._database.read() as session:
            due = session.execute(
                select(Study.id, Study.due_at).where(Study.due_at <= time.time()).order_by(Study.due_at)
            ).all()
        for study_id, due_at in due:
            with SetWorkflowID(f"review-{study_id}-{due_at}"):
                DBOS.enqueue_workflow(REVIEWS, self._workflows.review_study, study_id)
            with self._database.write() as session:
                study = session.get_one(Study, study_id)
                if study.due_at == due_at:  # Otherwise an object has arrived, or the review has already ended.
                    study.due_at = time.time() + LEASE_S
                    if study.status is Status.RECEIVING:
                        study.status = Status.QUEUED
        DBOS.wake_queue(REVIEWS)
        with self._database.read() as session:
            return session.scalar(select(func.min(Study.due_at)))

    def _queue_delivery(self, destination: str) -> float | None:
        with self._database.read() as session:
            first = session.scalar(
                select(func.min(Delivery.due_at)).where(PENDING, Delivery.destination == destination)
            )
        if first is None or first > time.time():
            return first
        with suppress(error.DBOSQueueDeduplicatedError), SetEnqueueOptions(deduplication_id=destination):
            DBOS.enqueue_workflow(destination, self._workflows.deliver_results, destination)
        DBOS.wake_queue(destination)
        return time.time() + 1  # A run that was already under way may end without having seen it.
