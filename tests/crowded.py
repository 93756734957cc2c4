"""A phantom chest with many nodules, as in metastatic disease."""

import numpy as np
from scipy import ndimage

from cad_core.phantom import PhantomNodule, chest_phantom
from cad_core.phantom.torso import torso

GAP_MM = 8


def scattered(diameters, seed=0):
    """Solid nodules of these diameters, at random in the lungs, clear of the pleura and of each other."""
    body = torso()
    depth = ndimage.distance_transform_edt(body.lungs < 0, body.grid.spacing)
    order = np.random.default_rng(seed).permutation(int((depth > 0).sum()))
    places, room = body.grid.to_mm(np.argwhere(depth > 0))[order], depth[depth > 0][order]
    nodules = []
    for diameter in sorted(diameters, reverse=True):
        center = places[np.flatnonzero(room > diameter / 2 + GAP_MM)[0]]
        room = np.minimum(room, np.linalg.norm(places - center, axis=1) - diameter / 2)
        nodules.append(PhantomNodule(tuple(center), float(diameter)))
    return nodules


def crowded_chest(diameters):
    nodules = scattered(diameters)
    return chest_phantom(nodules=nodules, slice_mm=2.0, pixel_mm=1.0), nodules
