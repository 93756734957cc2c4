"""The data folder. Files are named by digests, never by what a header says."""

import errno
import fcntl
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cad_core.errors import InputError


def digest(content: bytes | str) -> str:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()


class Files:
    """Holds the folder for this process alone, until `close`."""

    def __init__(self, root: Path, min_free_mb: int = 0) -> None:
        self.root, self._min_free_bytes = root, min_free_mb << 20
        self.incoming = root / "incoming"
        """For what has not been acknowledged. Each start empties it."""
        root.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = (root / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise InputError(f"Another Nodulant service is using {root}; stop it or choose another folder.") from None
        shutil.rmtree(self.incoming, ignore_errors=True)
        _make_folder(self.incoming)
        _make_folder(root / "studies")

    def close(self) -> None:
        self._lock.close()

    @property
    def full(self) -> bool:
        return shutil.disk_usage(self.root).free < self._min_free_bytes

    def check_room(self) -> None:
        if self.full:
            raise OSError(errno.ENOSPC, "Less disk space is left than min_free_mb")

    def path(self, study_uid: str, content_digest: str) -> Path:
        """Where an image or result lies. Everything of a study is in one folder."""
        return self.root / "studies" / digest(study_uid)[:32] / f"{content_digest[:32]}.dcm"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty file, which is gone after the block unless it was given to `keep`."""
        descriptor, name = tempfile.mkstemp(".part", dir=self.incoming)
        os.close(descriptor)
        try:
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    @contextmanager
    def staged(self, content: bytes) -> Iterator[Path]:
        """A scratch file whose content has been flushed to disk."""
        with self.scratch() as path:
            with path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file)
            yield path

    def keep(self, staged: Path, path: Path) -> None:
        _make_folder(path.parent)
        staged.replace(path)
        _sync(path.parent)

    def write(self, content: bytes, path: Path) -> None:
        with self.staged(content) as staged:
            self.keep(staged, path)

    @property
    def token_path(self) -> Path:
        return self.root / "token"

    def token(self) -> str:
        """The API's bearer token, made at the first call."""
        if not self.token_path.exists() or not self.token_path.read_text().strip():
            self.write(f"{secrets.token_urlsafe(32)}\n".encode(), self.token_path)
        return self.token_path.read_text().strip()


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(0o700, exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
