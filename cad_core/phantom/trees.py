"""Arteries, veins and airways, grown to fill the phantom's lungs."""

import numpy as np

from cad_core.phantom.torso import Torso
from cad_core.phantom.tubes import Tubes
from cad_core.scan import Array, Point

_TIP_MM = 0.12
_TWIG_MM = 0.36
_CLEAR_OF_PLEURA_MM = 3.0
_ADVANCE = 0.36
"""How far a branch runs towards the middle of the part of the lung that it serves."""
_CARINA = (-3.0, 10.0, 38.0)


def vessel_trees(torso: Torso, rng: np.random.Generator) -> Tubes:
    """An artery and a vein for the upper, middle and lower part of each lung."""
    trees = []
    for side in (-1, 1):
        for y, z in ((-3, 12), (2, -18)):
            targets = _targets(torso, side, 2000, rng)
            zones = np.digitize(targets[:, 2] - 0.25 * targets[:, 1], (-25, 35))
            for zone, rise in enumerate((-0.8, 0.0, 0.8)):
                trees.append(_tree(targets[zones == zone], (side * 20, y, z), (side, 0.2, rise), 4.6, rng))
    return Tubes.joined(trees)


def airway_tree(torso: Torso, rng: np.random.Generator) -> Tubes:
    """The outer walls of the trachea and bronchi."""
    parts = [Tubes.of([(0, -14, 160), (-3, -4, 90), _CARINA], (9.5, 9.5))]
    for side in (-1, 1):
        hilum, heading = (side * 32, 18, 8), (side, 0.25, -0.7)
        parts.append(Tubes.of([_CARINA, (side * 12, 13, 22), hilum], (8, 5.5)))
        parts.append(_tree(_targets(torso, side, 150, rng), hilum, heading, 5.5, rng))
    return Tubes.joined(parts)


def _targets(torso: Torso, side: int, count: int, rng: np.random.Generator) -> Array:
    points = torso.grid.to_mm(np.argwhere(torso.lungs < -_CLEAR_OF_PLEURA_MM))
    return np.asarray(
        rng.choice(points[points[:, 0] * side > 0], count, replace=False) + rng.uniform(-1, 1, (count, 3))
    )


def _tree(targets: Array, root: Point, heading: Point, radius: float, rng: np.random.Generator) -> Tubes:
    """Grow towards the targets a generation at a time, dividing each branch's targets between its two children.

    A branch's radius follows a power of the number of targets that it serves, as in Murray's law.
    """
    exponent = np.log(radius / _TWIG_MM) / np.log(len(targets))
    starts, headings, radii = np.array([root], float), _unit(np.array([heading], float)), np.array([radius])
    branch = np.zeros(len(targets), int)
    generations: list[Tubes] = []
    while len(targets):
        counts = np.bincount(branch)
        middles = _sums(branch, targets) / counts[:, None]
        last = counts == 1
        ends = starts + (middles - starts) * np.where(last, 1, _ADVANCE if generations else 0.2)[:, None]
        # Leaving partly along the parent's heading makes a fork a smooth Y.
        lengths = np.linalg.norm(ends - starts, axis=1, keepdims=True)
        bends = starts + 0.4 * lengths * _unit(headings + _unit(ends - starts))
        own = _TWIG_MM * counts**exponent
        first, final = np.minimum(radii, 1.15 * own), np.where(last, _TIP_MM, own)
        generations.append(Tubes(np.stack([starts, bends, ends], 1), np.stack([first, final], 1)))

        headings = _unit(ends - bends)
        targets, branch = targets[~last[branch]], branch[~last[branch]]
        halves = _halves(targets - middles[branch], branch, headings, rng)
        children, branch = np.unique(2 * branch + halves, return_inverse=True)
        starts, headings, radii = ends[children // 2], headings[children // 2], final[children // 2]
    return Tubes.joined(generations)


def _halves(offsets: Array, branch: Array, headings: Array, rng: np.random.Generator) -> Array:
    """Part each branch's targets unevenly along their widest spread, which counts for less along its heading."""
    offsets = offsets - 0.6 * (offsets * headings[branch]).sum(1, keepdims=True) * headings[branch]
    spread = np.zeros((len(headings), 3, 3))
    np.add.at(spread, branch, offsets[:, :, None] * offsets[:, None, :])
    squares, axes = np.linalg.eigh(spread)
    deviation = np.sqrt(squares[:, -1] / np.maximum(np.bincount(branch, minlength=len(headings)), 1))
    cuts = deviation * rng.uniform(-0.8, 0.8, len(headings))
    return np.asarray((offsets * axes[branch, :, -1]).sum(1) > cuts[branch])


def _sums(branch: Array, points: Array) -> Array:
    return np.stack([np.bincount(branch, column) for column in points.T], 1)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
