"""Studies, their images, analyses and revisions, and the delivery of results."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: type[sa.types.TypeEngine] | sa.types.TypeEngine, index: bool = False) -> sa.Column:
    return sa.Column(name, kind, nullable=False, index=index)


def _belongs_to(name: str, table: str, index: bool = False) -> sa.Column:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, index=index)


def _table(name: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(name, sa.Column("id", sa.Integer, primary_key=True), *parts, sqlite_autoincrement=True)


def upgrade() -> None:
    _table(
        "studies",
        _required("uid", sa.String(64)),
        _required("status", sa.String(16), index=True),
        sa.Column("reason", sa.Text),
        sa.Column("delivery_reason", sa.Text),
        _required("series", sa.JSON),
        _required("first_received_at", sa.Double),
        _required("last_received_at", sa.Double),
        _required("links_active_at", sa.Double),
        _required("open_series", sa.JSON),
        _required("changes", sa.Integer),
        sa.Column("reported_patient", sa.String(64)),
        _required("disputed", sa.Boolean),
        sa.Column("due_at", sa.Double, index=True),
        sa.UniqueConstraint("uid"),
    )
    _table(
        "instances",
        _belongs_to("study_id", "studies"),
        _required("identity", sa.String(64)),
        _required("digest", sa.String(64)),
        _required("header", sa.JSON),
        sa.UniqueConstraint("study_id", "identity"),
    )
    _table(
        "analyses",
        _belongs_to("study_id", "studies"),
        _required("fingerprint", sa.String(64)),
        _required("attempts", sa.Integer),
        sa.Column("outcome_json", sa.JSON),
        sa.UniqueConstraint("study_id", "fingerprint"),
    )
    _table(
        "revisions",
        _belongs_to("study_id", "studies"),
        _required("number", sa.Integer),
        _required("created_at", sa.Double),
        sa.Column("author", sa.Text),
        _required("fingerprint", sa.String(64)),
        _required("outcome_json", sa.JSON),
        sa.UniqueConstraint("study_id", "number"),
    )
    _table(
        "results",
        _belongs_to("revision_id", "revisions", index=True),
        _required("uid", sa.String(64)),
        _required("series_uid", sa.String(64)),
        _required("sop_class_uid", sa.String(64)),
        _required("modality", sa.String(16)),
        _required("digest", sa.String(64)),
        sa.UniqueConstraint("uid"),
    )
    _table(
        "deliveries",
        _belongs_to("result_id", "results", index=True),
        _required("destination", sa.Text),
        _required("state", sa.String(16), index=True),
        _required("attempts", sa.Integer),
        sa.Column("reason", sa.Text),
        _required("due_at", sa.Double),
    )
