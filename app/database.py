"""Opening the database, bringing it up to date, and transactions on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from cad_core.errors import InputError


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


class Database:
    def __init__(self, path: Path) -> None:
        self.engine = sqlite_engine(path)
        # SQLite has one writer at a time, and would make the others sleep and retry.
        self._writer = threading.Lock()

        @event.listens_for(self.engine, "begin")
        def begin(connection: Connection) -> None:
            connection.exec_driver_sql("BEGIN")  # The driver leaves reads and DDL outside the transaction.

        try:
            self._migrate()
        except DatabaseError as error:
            raise InputError(f"The database {path} cannot be used: {error.orig}.") from error

    def read(self) -> Session:
        """A consistent view, to use in a `with` block."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that commits at the end of the block. Keep it short: senders wait for it."""
        with self._writer, Session(self.engine, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "migrations:.")
        with self.engine.begin() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise InputError(f"The database was made by a newer version of Nodulant ({error}).") from error
