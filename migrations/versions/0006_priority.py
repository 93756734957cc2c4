"""Which studies are analysed first."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("studies", sa.Column("priority", sa.Integer, nullable=False, server_default="0"))
