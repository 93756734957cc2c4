"""The patient's body, and the air that lies within it."""

import numpy as np
from skimage.filters import threshold_isodata

from cad_core.anatomy.coarse import BONE_HU
from cad_core.anatomy.morphology import IN_PLANE, grown, largest, regions, shrunk, slice_edges, touching
from cad_core.scan import AIR_HU, Array

_THRESHOLD_RANGE_HU = (-600, -350)
_VOID_HU = -975
"""Room air and the padding around the field of view are darker than this; lung is not."""
_MIN_FLANKED_SHARE = 0.5
_MIN_OPEN_VOXELS = 5000


def air_threshold(hu: Array) -> float:
    """The HU midway between the histogram's air and tissue classes."""
    values = np.arange(AIR_HU, BONE_HU + 1)
    # One count in every bin keeps a uniform image from having an empty class.
    counts = np.bincount(hu[::2, ::2, ::2].clip(AIR_HU, BONE_HU).ravel() - AIR_HU, minlength=len(values)) + 1
    return float(np.clip(threshold_isodata(hist=(counts, values)), *_THRESHOLD_RANGE_HU))


def find_body(tissue: Array) -> Array:
    """The largest mass of tissue, without the thin shell of the table."""
    return grown(largest(shrunk(tissue, 1, IN_PLANE)), 1, IN_PLANE)


def inner_air(hu: Array, air: Array, body: Array) -> Array:
    """The part of `air` inside the body: lungs, airways and gas, but not the room or the table.

    Slices are judged apart, so a path to the room through the nose or a stoma costs only the slices it opens in.
    Air that reaches the edge of the field of view counts if the body flanks it, as it does a lung that is cut off.
    """
    edges = slice_edges(hu.shape)
    void = grown(touching(hu < _VOID_HU, edges), 1, IN_PLANE)
    air = air & ~void
    opened = touching(air, edges | grown(void, 1, IN_PLANE))
    flanked = _between(body, 1) | _between(body, 2)
    return _mostly_within(air & ~opened, flanked, 1) | _mostly_within(opened, flanked, _MIN_OPEN_VOXELS)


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


def _mostly_within(mask: Array, area: Array, min_voxels: int) -> Array:
    labels, sizes = regions(mask)
    within = np.bincount(labels[mask & area], minlength=len(sizes))
    return np.asarray(((within > _MIN_FLANKED_SHARE * sizes) & (sizes >= min_voxels)).take(labels))
