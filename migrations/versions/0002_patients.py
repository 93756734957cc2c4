"""What finds a patient's earlier studies and similar nodules, and the clinical facts that people give."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("studies", sa.Column("patient", sa.String(64)))
    op.add_column("studies", sa.Column("taken_on", sa.Date))
    op.add_column("studies", sa.Column("clinical", sa.JSON, nullable=False, server_default="{}"))
    op.create_index("ix_studies_patient", "studies", ["patient"])
    op.create_table(
        "findings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study_id", sa.Integer, sa.ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("tracking_uid", sa.String(64), nullable=False, index=True),
        sa.Column("entry", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
    )
