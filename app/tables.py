"""The service's records. A change here needs a revision in migrations/. Times are seconds since 1970."""

from __future__ import annotations

from datetime import date
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, Double, Enum, ForeignKey, MetaData, String, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from app.outcome import Outcome


class Status(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    ANALYZING = "analyzing"
    DELIVERING = "delivering"
    COMPLETED = "completed"
    DECLINED = "declined"
    FAILED = "failed"


UNSETTLED = (Status.RECEIVING, Status.QUEUED, Status.ANALYZING)


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        str: Text,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
        list[dict[str, Any]]: JSON,
        StrEnum: Enum(StrEnum, native_enum=False, length=16, values_callable=lambda kind: [e.value for e in kind]),
    }

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


def _belongs_to(table: str, *, index: bool = False) -> Mapped[int]:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), index=index)


class Study(Base):
    __tablename__ = "studies"

    uid: Mapped[str] = mapped_column(String(64), unique=True)
    status: Mapped[Status] = mapped_column(index=True)
    reason: Mapped[str | None]
    delivery_reason: Mapped[str | None]
    series: Mapped[list[dict[str, Any]]] = mapped_column(default=list)
    """What became of each series when the study was last concluded."""
    first_received_at: Mapped[float]
    last_received_at: Mapped[float]
    links_active_at: Mapped[float]
    """When an association that carried this study last brought an object of any study."""
    callers: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    """The calling AE titles that brought its images, or `UPLOAD` and `PULL` of app.intake."""
    open_series: Mapped[list[str]] = mapped_column(default=list)
    """Series whose last association has not been released."""
    changes: Mapped[int] = mapped_column(default=0)
    """Counts what senders did, so that a decision is committed only if the study has not moved on."""
    patient: Mapped[str | None] = mapped_column(String(64), index=True)
    """A digest of the patient ID of its first CT image."""
    taken_on: Mapped[date | None]
    clinical: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")
    """The fields of `Clinical` that people have given."""
    reported_patient: Mapped[str | None] = mapped_column(String(64))
    """A digest of the patient ID that its reports carry."""
    disputed: Mapped[bool] = mapped_column(default=False)
    """CT came under another patient ID after a report was made, so nothing more is sent."""
    due_at: Mapped[float | None] = mapped_column(index=True)
    """When to look at the study again."""

    revisions: Mapped[list[Revision]] = relationship(
        back_populates="study", order_by="Revision.number", cascade="all, delete-orphan", passive_deletes=True
    )

    findings: Mapped[list[Finding]] = relationship(cascade="all, delete-orphan", passive_deletes=True)

    @property
    def current(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None


class Instance(Base):
    """A received object. One that comes again under another series or patient is another row."""

    __tablename__ = "instances"
    __table_args__ = (UniqueConstraint("study_id", "identity"),)

    study_id: Mapped[int] = _belongs_to("studies")
    identity: Mapped[str] = mapped_column(String(64))
    """A digest of its patient, series and instance identifiers."""
    digest: Mapped[str] = mapped_column(String(64))
    """A digest of its bytes, which names its file."""
    header: Mapped[dict[str, Any]]


class Analysis(Base):
    """The work on one stack of slices, so that no stack is analysed twice or tried for ever."""

    __tablename__ = "analyses"
    __table_args__ = (UniqueConstraint("study_id", "fingerprint"),)

    study_id: Mapped[int] = _belongs_to("studies")
    fingerprint: Mapped[str] = mapped_column(String(64))
    attempts: Mapped[int] = mapped_column(default=0)
    outcome_json: Mapped[dict[str, Any] | None]

    @property
    def outcome(self) -> Outcome | None:
        return None if self.outcome_json is None else Outcome.model_validate(self.outcome_json)


class Revision(Base):
    """One set of results. It is never changed: the next one takes its place."""

    __tablename__ = "revisions"
    __table_args__ = (UniqueConstraint("study_id", "number"),)

    study_id: Mapped[int] = _belongs_to("studies")
    number: Mapped[int]
    created_at: Mapped[float]
    author: Mapped[str | None]
    """None for the analysis itself. What a person made is never replaced automatically."""
    fingerprint: Mapped[str] = mapped_column(String(64))
    outcome_json: Mapped[dict[str, Any]]

    study: Mapped[Study] = relationship(back_populates="revisions")
    results: Mapped[list[Result]] = relationship(
        back_populates="revision", order_by="Result.id", cascade="all, delete-orphan", passive_deletes=True
    )

    @property
    def outcome(self) -> Outcome:
        return Outcome.model_validate(self.outcome_json)

    @property
    def deliveries(self) -> list[Delivery]:
        return [delivery for result in self.results for delivery in result.deliveries]


class Finding(Base):
    """A nodule of a study's current report, so that it can be found by its tracking UID or by its looks."""

    __tablename__ = "findings"
    __table_args__ = ({"sqlite_autoincrement": True},)

    study_id: Mapped[int] = _belongs_to("studies", index=True)
    tracking_uid: Mapped[str] = mapped_column(String(64), index=True)
    entry: Mapped[dict[str, Any]]


class Result(Base):
    """A DICOM object of ours."""

    __tablename__ = "results"

    revision_id: Mapped[int] = _belongs_to("revisions", index=True)
    uid: Mapped[str] = mapped_column(String(64), unique=True)
    series_uid: Mapped[str] = mapped_column(String(64))
    sop_class_uid: Mapped[str] = mapped_column(String(64))
    modality: Mapped[str] = mapped_column(String(16))
    digest: Mapped[str] = mapped_column(String(64))

    revision: Mapped[Revision] = relationship(back_populates="results")
    deliveries: Mapped[list[Delivery]] = relationship(
        back_populates="result", order_by="Delivery.id", cascade="all, delete-orphan", passive_deletes=True
    )


class Delivery(Base):
    """One result on its way to one destination."""

    __tablename__ = "deliveries"

    result_id: Mapped[int] = _belongs_to("results", index=True)
    destination: Mapped[str]
    state: Mapped[DeliveryState] = mapped_column(default=DeliveryState.PENDING, index=True)
    attempts: Mapped[int] = mapped_column(default=0)
    reason: Mapped[str | None]
    due_at: Mapped[float]

    result: Mapped[Result] = relationship(back_populates="deliveries")
