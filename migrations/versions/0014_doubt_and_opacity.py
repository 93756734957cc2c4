"""What lists of studies show of doubtful marks and of opacity."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("studies", sa.Column("doubtful", sa.Integer))
    op.add_column("studies", sa.Column("category_without_doubtful", sa.String(16)))
    op.add_column("revisions", sa.Column("doubtful_count", sa.Integer))
    op.add_column("revisions", sa.Column("diffuse_opacity", sa.JSON(none_as_null=True)))
