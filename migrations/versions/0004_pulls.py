"""What is asked of the PACS, and studies that serve only for comparison."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("comparison_only", "fetched"):
        op.add_column("studies", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "pulls",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("priors_of", sa.Integer, sa.ForeignKey("studies.id", ondelete="CASCADE"), unique=True),
        sa.Column("study_uid", sa.String(64)),
        sa.Column("accession_number", sa.Text),
        sa.Column("patient_id", sa.Text),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("notes", sa.JSON),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double, index=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "retrievals",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("pull_id", sa.Integer, sa.ForeignKey("pulls.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("study_uid", sa.String(64), nullable=False, index=True),
        sa.Column("series_uid", sa.String(64), nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("expected_until", sa.Double, nullable=False),
        sa.Column("done", sa.Boolean, nullable=False),
        sa.Column("problem", sa.Text),
    )
