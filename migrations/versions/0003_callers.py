"""Who brought a study's images."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("studies", sa.Column("callers", sa.JSON, nullable=False, server_default="[]"))
