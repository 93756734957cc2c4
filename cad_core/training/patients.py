"""The list of the patients and series that a model was trained on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cad_core import weights
from cad_core.tables import read_table, write_table

FILE = "patients.csv"
"""The list's name in a detector's folder."""
ANATOMY = weights.FOLDER / f"anatomy.{FILE}"
"""The list of the shipped model of the chest."""
COLUMNS = ("patient", "seriesuid")


@dataclass(frozen=True)
class TrainingPatients:
    """The patient IDs and series UIDs of a training set."""

    patients: frozenset[str]
    series: frozenset[str]

    def includes(self, patient: str, seriesuid: str) -> bool:
        """Whether this series, or another of the same patient, is in the set."""
        return patient in self.patients or seriesuid in self.series


def write_patients(path: Path, pairs: Iterable[tuple[str, str]]) -> None:
    """Write each distinct pair of patient and series UID, in sorted order."""
    write_table(path, COLUMNS, sorted(set(pairs)))


def read_patients(path: Path) -> TrainingPatients | None:
    """The list in a file, or None if there is no such file. An empty cell matches nothing."""
    if not path.exists():
        return None
    pairs = pairs_in(path)
    return TrainingPatients(*(frozenset(pair[column] for pair in pairs if pair[column]) for column in (0, 1)))


def pairs_in(path: Path) -> list[tuple[str, str]]:
    """The file's patients and series UIDs; none if there is no such file."""
    return [(row["patient"], row["seriesuid"]) for row in read_table(path, COLUMNS)] if path.exists() else []
