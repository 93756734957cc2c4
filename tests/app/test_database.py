from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.database import Database
from app.tables import Base
from cad_core.errors import InputError


def test_the_migrations_make_the_tables_that_the_code_describes(tmp_path):
    with closing(Database(tmp_path / "a b%?.sqlite")) as database, database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "db").write_text("no database" * 100)
    with pytest.raises(InputError, match="db cannot be used: file is not a database"):
        Database(tmp_path / "db")


def test_a_newer_database_is_refused(tmp_path):
    with closing(Database(tmp_path / "db")) as database, database.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer version"):
        Database(tmp_path / "db")
