"""Where in the lungs each nodule lies."""

from collections.abc import Sequence

from cad_core.anatomy.lungs import Lungs
from cad_core.outline import Outline
from cad_core.report.place import Place
from cad_core.scan import Point, Scan


def locate(scan: Scan, lungs: Lungs | None, nodules: Sequence[tuple[Point, Outline]]) -> list[Place]:
    """The place of each centre and outline. Without `lungs` the scan is a piece of lung, and places are empty."""
    return [Place(side=None if lungs is None else lungs.side(center)) for center, _ in nodules]
