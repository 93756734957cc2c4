"""Cancelling, withdrawing and cleaning up."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("studies", sa.Column("stopped", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("studies", sa.Column("unwritten", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("studies", sa.Column("tidied", sa.Integer, nullable=False, server_default="0"))
    op.create_index("ix_studies_tidied", "studies", ["tidied"])
    op.add_column("revisions", sa.Column("withdrawn_at", sa.Double))
    op.add_column("results", sa.Column("pruned", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("endings", sa.Column("created_at", sa.Double, nullable=False, server_default="0"))
    op.create_table(
        "series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study_id", sa.Integer, sa.ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("series_uid", sa.String(64), nullable=False, index=True),
        sa.Column("patient", sa.String(64), nullable=False, index=True),
        sa.Column("ct", sa.Boolean, nullable=False),
        sa.Column("header", sa.JSON, nullable=False),
        sa.Column("removed", sa.Integer, nullable=False),
        sa.Column("disowned", sa.Boolean, nullable=False),
    )
