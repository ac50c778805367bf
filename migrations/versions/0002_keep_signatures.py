"""Keep a signature of each item, to find its copies by"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("packs", sa.Column("signatures", sa.LargeBinary(), nullable=True))
