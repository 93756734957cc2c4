"""The usual form of the fissures in whole chests, and the CPU time that placing ten nodules takes.

python benchmarks/lobes.py FOLDER...
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from app.inputs import load_scan
from cad_core.anatomy.lobes import Fissure, Lobes
from cad_core.anatomy.lungs import LABELS, Lungs, find_lungs
from cad_core.anatomy.place import locate
from cad_core.outline import Outline
from cad_core.report.place import Side
from cad_core.scan import Array, Grid, Scan, as_point

SHRINKAGE = 50_000.0
"""Draws a weight that few points bear on towards a flat fissure."""


def usual_bends(fissures: list[Fissure]) -> Array:
    """The weights that best fit all the seen points, when each fissure has a level of its own."""
    tables = [np.column_stack([one.terms(one.seen_mm), one.local(one.seen_mm)[:, 2]]) for one in fissures]
    table = np.vstack([rows - rows.mean(0) for rows in tables])
    terms, heights = table[:, :-1], table[:, -1]
    return np.linalg.solve(terms.T @ terms + SHRINKAGE * np.eye(terms.shape[1]), terms.T @ heights)


def seconds_for_ten(scan: Scan, lungs: Lungs) -> float:
    centres = lungs.grid.to_mm(np.random.default_rng(0).choice(np.argwhere(lungs.labels), 10))
    ball = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0) < 10
    nodules = [(as_point(centre), Outline.of(ball, Grid.cube(centre, 24, 0.5))) for centre in centres]
    start = time.process_time()
    locate(scan, lungs, nodules)
    return time.process_time() - start


def main(folders: list[Path]) -> None:
    seen, seconds = defaultdict(list), []
    for folder in folders:
        scan = load_scan(folder)
        lungs = find_lungs(scan)
        seconds.append(seconds_for_ten(scan, lungs))
        right, left = (Lobes(lungs.labels == LABELS[side], lungs.grid, side, scan) for side in (Side.RIGHT, Side.LEFT))
        fissures = {"right oblique": right.oblique, "left oblique": left.oblique, "horizontal": right.horizontal}
        for name, fissure in fissures.items():
            seen[name] += [fissure] if len(fissure.seen_mm) else []
    for name, found in seen.items():
        print(f"{name}: seen in {len(found)} of {len(folders)}", usual_bends(found).round(2) if found else "")
    print(f"Ten nodules: median {np.median(seconds):.2f} s, at most {max(seconds):.2f} s")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
