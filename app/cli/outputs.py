"""Writing results so that none is half written, none is stale, and nothing else is lost."""

import itertools
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from app.cli.display import counted, say
from cad_core.errors import InputError


@contextmanager
def output_file(path: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """A scratch path, which replaces `path` if the block ends well."""
    if path.exists():
        _check_replaceable([path], inputs)
    target = path.resolve() if path.is_symlink() else path  # A link stays a link.
    with _staged(target.parent) as scratch:
        yield scratch / target.name


@contextmanager
def output_folder(folder: Path, names: Collection[str], inputs: Iterable[Path]) -> Iterator[Path]:
    """A scratch folder, whose files move into `folder` if the block ends well.

    `names` are all that the command's results can be called. Files that have them are first moved into a zip,
    so that they cannot pass for this run's even if it fails.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder for the results.")
    with _staged(folder) as scratch:
        # Some file systems ignore letter case, so a name in another case is in the way as well.
        folded = {name.casefold() for name in names}
        earlier = sorted(path for path in folder.iterdir() if path.name.casefold() in folded)
        _check_replaceable(earlier, inputs)
        if earlier:
            say(f"Moved {counted(len(earlier), 'earlier file')} into {_put_away(earlier, folder)}.")
        yield scratch


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".nodulant-", dir=folder)
    except OSError as error:
        raise InputError(f"Results cannot be written to {folder}: {error.strerror}.") from error
    with scratch as name:
        yield Path(name)
        for path in Path(name).iterdir():
            path.replace(folder / path.name)


def _check_replaceable(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    given = {identity(path) for path in inputs if path.exists()}
    for path in paths:
        if not path.is_file() or identity(path) in given:
            what = "an input" if path.is_file() else "not a regular file"
            raise InputError(f"A result would replace {path}, which is {what}; choose another place for the results.")


def _put_away(paths: Collection[Path], folder: Path) -> Path:
    free = next(p for n in itertools.count(1) if not (p := folder / f"earlier-results-{n}.zip").exists())
    with zipfile.ZipFile(free, "x", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for path in paths:
            archive.write(path, path.name.encode(errors="replace").decode())
    for path in paths:
        path.unlink()
    return free
