"""Results for each destination's choice, what DICOMweb finds them by, and endings for the webhook."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("studies", sa.Column("unrouted", sa.Boolean, nullable=False, server_default="0"))
    op.create_index("ix_studies_unrouted", "studies", ["unrouted"])
    op.add_column("revisions", sa.Column("withheld", sa.Text))
    op.add_column("results", sa.Column("kind", sa.String(16), nullable=False, server_default="summary"))
    op.add_column("results", sa.Column("selection", sa.Text))
    op.add_column("results", sa.Column("opinions", sa.Boolean, nullable=False, server_default="1"))
    op.add_column("results", sa.Column("served", sa.Boolean, nullable=False, server_default="0"))
    op.add_column("results", sa.Column("attributes", sa.JSON, nullable=False, server_default="{}"))
    op.create_table(
        "endings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study_id", sa.Integer, sa.ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("public_id", sa.String(32), nullable=False, unique=True),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("revision", sa.Integer),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, index=True),
    )
