"""One mark for each finding."""

import numpy as np

from cad_core.report import Mark
from cad_core.scan import Array, as_point

USUAL_MARKS, MOST_MARKS = 100, 1000
LIKELY_SCORE = 0.5
_CANDIDATES_PER_MARK = 4


def allowance(usual: int, likely: int) -> int:
    """How many candidates a stage passes on: the `usual` number, or twice the `likely` ones, up to `MOST_MARKS`.

    So a chest full of metastases is searched in full, and an ordinary one costs no more for that.
    """
    return max(usual, min(2 * likely, MOST_MARKS))


def distinct(centers_mm: Array, scores: Array, reach_mm: Array, *, nested: bool) -> list[int]:
    """The indices of the marks that no stronger mark reaches, strongest first.

    Two marks are one finding when each lies within the other's reach or, if `nested`, when either does.
    """
    kept = []
    remaining = np.argsort(-scores, kind="stable")
    while remaining.size:
        best, remaining = remaining[0], remaining[1:]
        kept.append(int(best))
        reach = (np.maximum if nested else np.minimum)(reach_mm[remaining], reach_mm[best])
        remaining = remaining[np.linalg.norm(centers_mm[remaining] - centers_mm[best], axis=1) >= reach]
    return kept


def strongest(centers_mm: Array, scores: Array, diameters_mm: Array, beyond_mm: float, per_mark: int) -> Array:
    """The indices of the best candidate of each finding, strongest first, as many as the `allowance`.

    Only the best `per_mark` times as many are looked at. One that lies up to `beyond_mm` outside another is on the
    same finding.
    """

    def merged(indices: Array) -> Array:
        return indices[
            distinct(centers_mm[indices], scores[indices], diameters_mm[indices] / 2 + beyond_mm, nested=True)
        ]

    order = np.argsort(-scores, kind="stable")
    limit = allowance(USUAL_MARKS, len(merged(order[scores[order] >= LIKELY_SCORE][: per_mark * MOST_MARKS])))
    return merged(order[: per_mark * limit])[:limit]


def as_marks(centers_mm: Array, scores: Array, diameters_mm: Array) -> list[Mark]:
    rows = zip(centers_mm, scores, diameters_mm, strict=True)
    return [Mark(center_mm=as_point(center), score=score, diameter_mm=diameter) for center, score, diameter in rows]


def strongest_marks(centers_mm: Array, scores: Array, diameters_mm: Array, beyond_mm: float) -> list[Mark]:
    kept = strongest(centers_mm, scores, diameters_mm, beyond_mm, _CANDIDATES_PER_MARK)
    return as_marks(centers_mm[kept], scores[kept], diameters_mm[kept])
