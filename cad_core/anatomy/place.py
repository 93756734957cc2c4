"""Where in the lungs each nodule lies."""

from collections.abc import Sequence

import numpy as np

from cad_core.anatomy.lobes import estimate_lobe
from cad_core.anatomy.lungs import LEFT, RIGHT, Lungs
from cad_core.anatomy.morphology import surface
from cad_core.anatomy.pleura import pleura_distance
from cad_core.outline import Outline
from cad_core.report.place import Place, Side
from cad_core.scan import Point, Scan


def locate(scan: Scan, lungs: Lungs | None, nodules: Sequence[tuple[Point, Outline]]) -> list[Place]:
    """The place of each centre and outline. Without `lungs` the scan is a piece of lung, and places are empty."""
    if lungs is None:
        return [Place(side=None, estimated_lobe=None, pleura_distance_mm=None) for _ in nodules]
    places = []
    for center, outline in nodules:
        side = lungs.side(center)
        lung = lungs.labels == (RIGHT if side is Side.RIGHT else LEFT)
        inside, rim = (lungs.grid.to_mm(np.argwhere(mask)) for mask in (lung, surface(lung)))
        lobe = estimate_lobe(inside[::11], side, center) if lungs.coverage.complete else None
        places.append(Place(side=side, estimated_lobe=lobe, pleura_distance_mm=pleura_distance(scan, rim, outline)))
    return places
