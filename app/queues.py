"""Puts studies and deliveries on the DBOS queues when they fall due.

What is due is written in our own tables, in the transaction that causes it, so no crash can lose it.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from dbos import DBOS, SetEnqueueOptions, SetWorkflowID, error
from sqlalchemy import func, select, update

from app.clock import Clock
from app.database import Database, sqlite_engine
from app.delivery import Courier
from app.fetching import Fetcher
from app.review import Reviewer
from app.settings import Settings
from app.tables import UNSETTLED, Pull, Status, Study
from app.webhook import Announcer
from app.workflow import Workflows

WORKFLOW_VERSION = "1"
"""Pending workflows resume only under the same version. Change it only when their steps change."""

REVIEWS, WEBHOOK = "reviews", "webhook"
PULLS = {"pulls": (Pull.priors_of.is_(None), 1), "priors": (Pull.priors_of.is_not(None), 3)}
"""What each queue takes, and how many at once. A long list of pulls must not keep a report from its priors."""
LEASE_S = 600.0
"""A study is queued again after this long, in case its review ended in an error."""
STOP_WAIT_S = 30
"""How long a stop waits for the delivery in hand."""
HANDOVER_S = 0.05
"""The time a workflow needs, after its last line, to give up its place on the queue."""


class Queues:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        clock: Clock,
        reviewer: Reviewer,
        courier: Courier,
        fetcher: Fetcher,
    ) -> None:
        self._database, self._clock, self._courier = database, clock, courier
        self._destinations = [str(destination) for destination in settings.destinations]
        self._announcer = Announcer(None if settings.shadow else settings.webhook, database, settings.retry_max_s)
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
        self._workflows = Workflows(
            reviewer, courier, self._announcer, fetcher, lambda: clock.wake_by(time.time() + HANDOVER_S)
        )

    def start(self) -> None:
        self._courier.resume()
        with self._database.write() as session:
            session.execute(update(Study).where(Study.status.in_(UNSETTLED)).values(due_at=time.time()))
        queues = [REVIEWS, WEBHOOK, *PULLS, *self._destinations]
        DBOS.listen_queues(queues)  # The queue of a destination that was taken out of the settings lies idle.
        DBOS.launch()
        for queue in queues:
            DBOS.register_queue(queue, worker_concurrency=PULLS[queue][1] if queue in PULLS else 1)
        self._clock.start(self._tick)

    def close(self) -> None:
        self._clock.stop()
        self._courier.stop()
        self._announcer.stop()
        DBOS.destroy(workflow_completion_timeout_sec=STOP_WAIT_S)

    def _tick(self) -> float | None:
        self._courier.route_late_callers()
        times = [
            self._queue_reviews(),
            *map(self._queue_pulls, PULLS),
            *map(self._queue_delivery, self._destinations),
            _queue_when_due(self._announcer.next_due(), WEBHOOK, self._workflows.announce_endings),
        ]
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

    def _queue_pulls(self, queue: str) -> float | None:
        kind, at_once = PULLS[queue]
        with self._database.read() as session:
            waiting = select(Pull.id, Pull.due_at).where(kind, Pull.due_at.is_not(None))
            first = session.execute(waiting.order_by(Pull.due_at).limit(at_once)).all()
        times = [_queue_when_due(pull.due_at, queue, self._workflows.pull_from_pacs, pull.id) for pull in first]
        return min(filter(None, times), default=None)

    def _queue_delivery(self, address: str) -> float | None:
        return _queue_when_due(self._courier.next_due(address), address, self._workflows.deliver_results, address)


def _queue_when_due(
    due_at: float | None, queue: str, workflow: Callable[..., None], *arguments: str | int
) -> float | None:
    if due_at is None or due_at > time.time():
        return due_at
    with suppress(error.DBOSQueueDeduplicatedError), SetEnqueueOptions(deduplication_id=f"{queue}{arguments}"):
        DBOS.enqueue_workflow(queue, workflow, *arguments)
    DBOS.wake_queue(queue)
    return time.time() + 1  # A run that was already under way may end without having seen it.
