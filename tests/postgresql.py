"""A real PostgreSQL server on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.app.orthanc import free_ports


def postgresql_programs():
    return max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("/missing/initdb")).parent


class Postgresql:
    """Runs by the time it is constructed. `new_database` gives the URL of an empty database."""

    password = "kept-from-the-log"

    def __init__(self):
        self._programs = postgresql_programs()
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="postgresql-"))
        (self._folder / "password").write_text(self.password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        (self.port,) = free_ports(1)
        login = "--username=nodulant", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", *login, "--encoding=UTF8", "--locale=C", "--no-sync")
        self.running = False
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "--timeout=300", "--log=log", f"--options={options}")
        self.running = True

    def stop(self, mode="fast"):
        """The mode `immediate` is a crash."""
        self._run("pg_ctl", "stop", "--wait", "--timeout=300", f"--mode={mode}")
        self.running = False

    def close(self):
        if self.running:
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://nodulant:{self.password}@127.0.0.1:{self.port}/{name}"

    def _run(self, name, *arguments):
        command = [self._programs / name, *arguments, "--pgdata=data"]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)
