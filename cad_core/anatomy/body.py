"""The patient's body, and the air that lies within it."""

import numpy as np
from skimage.filters import threshold_isodata

from cad_core.anatomy.coarse import BONE_HU
from cad_core.anatomy.morphology import IN_PLANE, grown, largest, regions, shrunk, slice_edges, touching
from cad_core.anatomy.pockets import pockets, vessel_share
from cad_core.scan import AIR_HU, Array

_THRESHOLD_RANGE_HU = (-600, -350)
_VOID_HU = -975
"""Room air and the padding around the field of view are darker than this; lung is not."""
_FLANKED_SHARE = 0.5
"""Air is inside if this much of it has body on two opposite sides."""
_CUT_FLANKED_SHARE = 0.2
_MIN_OPEN_ML = 5.0
_VESSEL_HU = -700
"""Brighter than cloth, foam or noise in the room."""
_MIN_VESSEL_SHARE = 0.004


def air_threshold(hu: Array) -> float:
    """The HU midway between the histogram's air and tissue classes."""
    values = np.arange(AIR_HU, BONE_HU + 1)
    # One count in every bin keeps a uniform image from having an empty class.
    counts = np.bincount(hu[::2, ::2, ::2].clip(AIR_HU, BONE_HU).ravel() - AIR_HU, minlength=len(values)) + 1
    return float(np.clip(threshold_isodata(hist=(counts, values)), *_THRESHOLD_RANGE_HU))


def find_body(tissue: Array) -> Array:
    """The largest mass of tissue, without the thin shell of the table."""
    return grown(largest(shrunk(tissue, 1, IN_PLANE)), 1, IN_PLANE)


def surroundings(hu: Array) -> Array:
    """The edges of the slices, and the empty room or padding that reaches in from them."""
    edges = slice_edges(hu.shape)
    return np.asarray(edges | grown(touching(hu < _VOID_HU, edges), 1, IN_PLANE))


def inner_air(hu: Array, air: Array, body: Array, outside: Array) -> Array:
    """The part of `air` inside the body: lungs, airways and gas, but not blankets or the table.

    Slices are judged apart, so a path to the room through the nose or a stoma costs only the slices it opens in.
    Air that borders on `outside` also counts if vessels cross it: it is a lung that the field of view cuts through.
    """
    air = air & ~outside
    opened = touching(air, grown(outside, 1, IN_PLANE))
    flanked = _between(body, 1) | _between(body, 2)
    labels, sizes = regions(air & ~opened)
    inner = (np.bincount(labels[air & flanked], minlength=len(sizes)) > _FLANKED_SHARE * sizes) & (sizes > 0)
    inner = inner[labels]
    for box, region, _ in pockets(opened, _MIN_OPEN_ML):
        is_flanked = flanked[box][region].mean() > _CUT_FLANKED_SHARE
        if is_flanked and vessel_share(hu[box], region, _VESSEL_HU) > _MIN_VESSEL_SHARE:
            inner[box] |= region
    return np.asarray(inner)


def midline(hu: Array, body: Array) -> float:
    """The column of the spine and breastbone, or the body's middle one if it has no bones."""
    bones = body & (hu > BONE_HU)
    counts = (bones if bones.sum() > 0.01 * body.sum() else body).sum(1).cumsum(1)
    counts = counts[counts[:, -1] > 0]
    # Each slice has one vote, because contrast in the stomach or an arm is as bright as bone.
    return float(np.median((counts >= counts[:, -1:] / 2).argmax(1)))


def _between(mask: Array, axis: int) -> Array:
    """Voxels that have some of the mask both before and after them along an axis."""
    index = np.arange(mask.shape[axis]).reshape([-1 if other == axis else 1 for other in range(3)])
    first = np.where(mask.any(axis, keepdims=True), mask.argmax(axis, keepdims=True), mask.shape[axis])
    last = mask.shape[axis] - 1 - np.flip(mask, axis).argmax(axis, keepdims=True)
    return np.asarray((index >= first) & (index <= last))
