"""The phantom's large organs. Shapes are approximate signed distances in millimetres, negative inside."""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from cad_core.scan import Array, Grid, Point

FIELD_MM = 360.0
LENGTH_MM = 300.0
ROOM_HU = -1000
BLOOD_HU = 40

_STEP_MM = 2.5
_FAT_HU, _MUSCLE_HU, _LIVER_HU, _TABLE_HU = -100, 50, 60, -100
_SPINE_Y, _VERTEBRA_MM, _RIB_PITCH_MM = 52.0, 17.0, 25.0


@dataclass(frozen=True, eq=False)
class Torso:
    """Smooth fields on a coarse grid, from which sharp edges can be drawn at any resolution."""

    grid: Grid
    soft_hu: Array
    """Everything but the lungs and bones."""
    lungs: Array
    bones: Array
    cage: Array
    abdomen: Array
    heart: Array
    aorta: Array
    vessels: Array
    """The great vessels, with the aorta."""


@cache
def torso() -> Torso:
    size = np.array([LENGTH_MM, FIELD_MM, FIELD_MM])
    grid = Grid.upright(-size[::-1] / 2, size / _STEP_MM + 1, _STEP_MM)
    z, y, x = (
        (index * _STEP_MM - side / 2).astype(np.float32)
        for index, side in zip(np.indices(grid.shape, sparse=True), size.tolist(), strict=True)
    )
    cage = _rib_cage(x, y, z)
    abdomen = _abdomen(x, y, z)
    heart = _ellipsoid(x - 0.3 * (-25 - y), y, z, (18, -25, -38), (60, 47, 55))
    aorta = _aorta(x, y, z)
    vessels = np.minimum(aorta, _central_vessels(x, y, z))
    spine = np.hypot(x, y - _SPINE_Y) - _VERTEBRA_MM
    septum = np.abs(x) - 4 - 15 * np.exp(-(((y - 8) / 48) ** 2))
    lungs = reduce(_carve, (septum, spine - 4, heart - 3, vessels - 2, abdomen), cage)

    skin = (((x / 170) ** 2) ** 1.4 + (((y - 4) / (116 - 18 * np.clip(z / 150, 0, 1) ** 2)) ** 2) ** 1.4) ** (1 / 2.8)
    skin = (skin - 1) * 125
    layers = (
        (np.abs(np.hypot(x, y + 470) - 602) - 1.5, _TABLE_HU),
        (skin, 0),
        (skin + 2, _FAT_HU),
        (skin + 11 + 2 * np.sin(x / 23 + z / 41), _MUSCLE_HU),
        (np.abs(cage - 19 - 3 * np.sin(y / 17 + z / 29)) - 1.2 + np.maximum(skin + 11, 0), _FAT_HU),
        (np.maximum(cage + 2, 2 - lungs), _FAT_HU),
        (np.maximum(abdomen, cage), _MUSCLE_HU),
        (np.maximum(abdomen + 5, cage + 5), _FAT_HU),
        (np.maximum(np.maximum(abdomen + 2, cage + 2), x - 10 + 0.6 * y), _LIVER_HU),
        (_ellipsoid(x, y, z, (88, 38, -132), (30, 30, 36)), _MUSCLE_HU),
        (_ellipsoid(x, y, z, (58, -22, -125), (40, 36, 36)), 25),
        (np.maximum(_ellipsoid(x, y, z, (58, -22, -125), (34, 30, 28)), y + 30), ROOM_HU),
        (np.minimum(heart, vessels), BLOOD_HU),
        (np.hypot(x - 3, y - 25) - 6, _MUSCLE_HU),
        (spine, 80),
    )
    soft = np.full(grid.shape, ROOM_HU, np.float32)
    for shape, hu in layers:
        soft += np.clip(0.5 - shape / _STEP_MM, 0, 1) * (hu - soft)
    return Torso(grid, soft, lungs, _bones(x, y, z, cage, spine), cage, abdomen, heart, aorta, vessels)


def _rib_cage(x: Array, y: Array, z: Array) -> Array:
    """Two overlapping domes, one for each half of the chest."""
    height = np.clip((z + 60) / 188, 0, None)
    across, along = (np.abs(x) - 48) / 88, (y - 3 - 14 * height) / 86
    return np.asarray((np.sqrt(across**2 + along**2 + height**3.2) - 1) * (86 + 10 * height))


def _abdomen(x: Array, y: Array, z: Array) -> Array:
    """All that lies under the diaphragm, whose right dome is the higher."""
    top = -70 - 5 * np.tanh(x / 30)
    drop = np.clip(np.abs(x) - 45, 0, None) ** 2 / 190 + (y + 15) ** 2 / 190
    return np.asarray((z - top + 62 * np.tanh(drop / 50)) * 0.8)


def _aorta(x: Array, y: Array, z: Array) -> Array:
    along, across = 0.41 * (x - 9) + 0.91 * (y - 4), 0.91 * (x - 9) - 0.41 * (y - 4)
    aorta = np.hypot(np.hypot(along, np.maximum(z - 35, 0)) - 36, across) - 13 + 1.5 * np.tanh(along / 20)
    return np.asarray(np.maximum(aorta, np.minimum(-30 - z, -along)))


def _central_vessels(x: Array, y: Array, z: Array) -> Array:
    """The superior vena cava and the pulmonary arteries."""
    cava = np.maximum(np.hypot(x + 22, y + 15) - 9, -30 - z)
    arteries = np.maximum(np.hypot(y + 8 - np.abs(x) / 5, z - 12) - 11 + np.abs(x) / 14, np.abs(x) - 30)
    return np.asarray(np.minimum(cava, arteries))


def _bones(x: Array, y: Array, z: Array, cage: Array, spine: Array) -> Array:
    def from_level(height: Array) -> Array:
        return np.asarray(np.abs(height % _RIB_PITCH_MM - _RIB_PITCH_MM / 2))

    ribs = (np.hypot((cage - 6.5) / 4, from_level(z - 0.42 * y) / 6.5) - 1) * 4
    ribs = np.maximum(ribs, np.minimum(55 - np.abs(x), 40 - y))
    vertebrae = np.maximum(spine, from_level(z) - 10)
    arches = np.maximum(np.abs(np.hypot(x, y - _SPINE_Y - 25) - 11) - 3, from_level(z) - 9)
    spinous = np.maximum(_ellipsoid(x, y, 0 * z, (0, _SPINE_Y + 44, 0), (4, 11, 1)), from_level(z + 0.6 * y) - 7)
    sternum = _ellipsoid(x, y + 82 - 42 * np.clip((z + 20) / 130, 0, None) ** 2, z, (0, 0, 25), (17, 6, 90))
    return reduce(np.minimum, (ribs, vertebrae, arches, spinous, sternum))


def _ellipsoid(x: Array, y: Array, z: Array, center: Point, radii: Point) -> Array:
    squares = sum(
        ((axis - middle) / radius) ** 2 for axis, middle, radius in zip((x, y, z), center, radii, strict=True)
    )
    return np.asarray((np.sqrt(squares) - 1) * float(np.median(radii)))


def _carve(shape: Array, cut: Array, rounding_mm: float = 8.0) -> Array:
    """`shape` without `cut`, the new edges rounded."""
    blend = np.maximum(rounding_mm - np.abs(shape + cut), 0)
    return np.asarray(np.maximum(shape, -cut) + blend**2 / (4 * rounding_mm))
