"""The size and kind of false marks on scans whose anatomy is not labelled, as the analysis itself sees them."""

from collections.abc import Sequence

from cad_core.anatomy.lungs import Lungs, find_lungs
from cad_core.anatomy.structures import Structure
from cad_core.characterization import characterize
from cad_core.errors import Declined
from cad_core.evaluation.false_marks import NORMAL_KINDS, FalseMark
from cad_core.report import Mark
from cad_core.scan import Scan

IN_LUNG = "lung"
UNKNOWN = "unknown"
"""The scan is not a chest that can be segmented."""
OUTSIDE = "outside the scan"


def described(name: str, scan: Scan, marks: Sequence[Mark]) -> list[FalseMark]:
    """Each mark with the long axis that a report would give it, and the structure at its centre."""
    try:
        lungs = find_lungs(scan)
    except Declined:
        lungs = None
    inside = [mark for mark in marks if scan.grid.contains(mark.center_mm)]
    lesions = characterize(scan, inside, lungs)
    return [
        FalseMark(name, mark.center_mm, mark.score, lesion.long_axis_mm, _kind(mark, lungs))
        for mark, lesion in zip(inside, lesions, strict=True)
    ] + [FalseMark(name, mark.center_mm, mark.score, 0.0, OUTSIDE) for mark in marks if mark not in inside]


def _kind(mark: Mark, lungs: Lungs | None) -> str:
    if lungs is None:
        return UNKNOWN
    return NORMAL_KINDS.get(Structure(lungs.structure_at([mark.center_mm]).item()), IN_LUNG)
