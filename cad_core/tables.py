"""CSV tables."""

import csv
import gzip
from pathlib import Path


def read_table(path: Path, required: tuple[str, ...]) -> list[dict[str, str]]:
    """The rows of a table that has the `required` columns."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
