"""The phantom at two thirds of its size, which is analysed in a third of the time."""

import numpy as np

from cad_core.phantom import PhantomNodule, chest_phantom
from cad_core.scan import AIR_HU, Scan

SCALE = 0.675
NODULES = {
    "right upper": PhantomNodule((-72, 5, 62), 19),
    "right lower": PhantomNodule((-92, 25, -30), 15),
    "left lower": PhantomNodule((92, 30, -25), 17),
}
CENTERS = {name: np.multiply(nodule.center_mm, SCALE) for name, nodule in NODULES.items()}


def small_chest():
    """Slices of 2.025 mm, wider than they are high, with the air of a round field of view in their corners."""
    whole = chest_phantom(nodules=list(NODULES.values()), slice_mm=3, pixel_mm=1.5)
    box = np.s_[:, 28:212, :]
    x, y, _ = full_size_axes(scan := Scan(whole.hu[box], np.diag([SCALE] * 3 + [1]) @ whole.grid[box].affine))
    return Scan(np.where(np.hypot(x, y) > 200, AIR_HU, scan.hu).astype(np.int16), scan.affine)


def full_size_axes(scan):
    """The x, y and z of an upright scan's voxels in the phantom's own millimetres, ready to broadcast."""
    steps, first = scan.grid.spacing / SCALE, scan.affine[2::-1, 3] / SCALE
    return [first[axis] + steps[axis] * np.indices(scan.hu.shape, sparse=True)[axis] for axis in (2, 1, 0)]


def nodule_at(name, nodules):
    """The one nodule that is reported where that one was drawn, and on its side."""
    (found,) = (nodule for nodule in nodules if np.linalg.norm(nodule.center_mm - CENTERS[name]) < 1.5)
    assert found.side == name.split()[0]
    return found
