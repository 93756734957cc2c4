"""The processes that share the database, their periodic jobs, and what keeps a large database quick."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "members",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("role", sa.String(16), nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("terms", sa.String(64), nullable=False),
        sa.Column("study_id", sa.Integer),
    )
    op.create_table(
        "turns",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("taken_at", sa.Double, nullable=False),
    )
    op.drop_index("ix_studies_status", "studies")
    op.create_index("ix_studies_status", "studies", ["status", "id"])
    if op.get_bind().dialect.name == "postgresql":  # SQLite's ids have 64 bits already.
        op.alter_column("instances", "id", type_=sa.BigInteger)
        op.execute("ALTER SEQUENCE instances_id_seq AS bigint")
    _summarise_revisions()


def _summarise_revisions() -> None:
    op.add_column("revisions", sa.Column("nodule_count", sa.Integer))
    op.add_column("revisions", sa.Column("warnings", sa.JSON, nullable=False, server_default="[]"))
    outcome = sa.column("outcome_json", sa.JSON)
    revisions = sa.table("revisions", outcome, sa.column("nodule_count"), sa.column("warnings"))
    nodules, warnings = outcome["report", "nodules"], outcome["report", "warnings"]
    reported = revisions.update().where(nodules.as_string().is_not(None))
    op.execute(reported.values(nodule_count=sa.func.json_array_length(nodules), warnings=warnings))
