"""One mark for each finding."""

import numpy as np

from cad_core.scan import Array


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
