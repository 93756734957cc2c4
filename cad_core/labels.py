"""Findings that radiologists marked, and the tables that list them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cad_core.scan import Point
from cad_core.tables import read_table

POSITION = ("seriesuid", "coordX", "coordY", "coordZ")
RATINGS = ("subtlety", "sphericity", "margin", "lobulation", "spiculation", "texture", "malignancy", "calcified")
READERS = 4
UNSIZED_MM = 10.0
"""LUNA16 gives some findings a diameter of -1, which stands for this."""


@dataclass(frozen=True)
class Label:
    """A finding that radiologists marked."""

    center_mm: Point
    diameter_mm: float
    name: str = ""
    readers: int = READERS
    """How many of four readers outlined it. A table without that column holds agreed nodules."""
    volume_mm3: float | None = None
    ratings: Mapping[str, float] = field(default_factory=dict)
    """The readers' means, by the names in `RATINGS`."""


def read_labels(path: Path) -> dict[str, tuple[Label, ...]]:
    """Findings by series, from LUNA16's five columns and, where present, LIDC's readers and ratings."""
    labels = defaultdict(list)
    for row in read_table(path, (*POSITION, "diameter_mm")):
        diameter = float(row["diameter_mm"])
        label = Label(
            center_mm=(float(row["coordX"]), float(row["coordY"]), float(row["coordZ"])),
            diameter_mm=diameter if diameter >= 0 else UNSIZED_MM,
            name=row.get("nodule", ""),
            readers=int(row.get("readers") or READERS),
            volume_mm3=float(row["volume_mm3"]) if row.get("volume_mm3") else None,
            ratings={name: float(row[name]) for name in RATINGS if row.get(name)},
        )
        labels[row["seriesuid"]].append(label)
    return {series: tuple(found) for series, found in labels.items()}
