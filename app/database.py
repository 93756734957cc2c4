"""Opening the database, bringing it up to date, and transactions on it."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from cad_core.errors import InputError

_NOTICE_LOSS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "25000",
}
"""Without these, a connection to a machine that has lost its power hangs for hours."""


def sqlite_engine(path: Path) -> Engine:
    """An engine whose readers never wait and whose commits survive a power cut."""
    url = URL.create("sqlite", database=str(path))
    # Parameters hold headers, which must not reach the log by way of an error message.
    engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def postgresql_engine(url: URL) -> Engine:
    """An engine that replaces lost connections."""
    return create_engine(
        url.set(query=_NOTICE_LOSS | dict(url.query)), pool_pre_ping=True, max_overflow=-1, hide_parameters=True
    )


def lock(session: Session, name: str) -> None:
    """Make other writers who ask for this name wait for the transaction's end. For what has no row to lock yet."""
    if session.get_bind().dialect.name == "postgresql":  # SQLite has one writer at a time anyway.
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode(errors="backslashreplace")))))


class Database:
    """Several processes may have it open at once. `place` is a SQLite file, or `Settings.database`."""

    def __init__(self, place: Path | URL) -> None:
        self._one_writer: AbstractContextManager[object]
        if isinstance(place, Path):
            self.engine = sqlite_engine(place)
            event.listen(self.engine, "begin", _begin)
            self._reading, self._writing = self.engine, self.engine.execution_options(begin="BEGIN IMMEDIATE")
            self._one_writer = threading.Lock()  # SQLite would make our other threads sleep and retry.
        else:
            self.engine = postgresql_engine(place)
            self._reading, self._writing = self.engine.execution_options(isolation_level="REPEATABLE READ"), self.engine
            self._one_writer = nullcontext()
        try:
            self._migrate()
        except DatabaseError as error:
            name = place if isinstance(place, Path) else place.database
            problem = str(error.orig).partition("\n")[0]
            raise InputError(f"The database {name} cannot be used: {problem}.") from error

    def read(self) -> Session:
        """A consistent view, to use in a `with` block."""
        return Session(self._reading)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that commits at the end of the block. Keep it short, and lock a study before changing it."""
        with self._one_writer, Session(self._writing, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "migrations:.")
        with self.write() as session:
            lock(session, "migrations")
            config.attributes["connection"] = session.connection()
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise InputError(f"The database was made by a newer version of Nodulant ({error}).") from error


def _begin(connection: Connection) -> None:
    """SQLite's driver leaves reads and DDL outside the transaction."""
    connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))
