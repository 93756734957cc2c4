"""An outline by clustering, refined by a 3D active contour.

Volumes are isotropic cubes (z, y, x) of an odd side with the nodule at the middle voxel, and lengths are in voxels.
The contour is a closed surface given by its distance along each of `RAYS`.
"""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from cad_core.scan import Array

RINGS, MERIDIANS = 12, 24
_HEIGHT, _AZIMUTH = np.meshgrid(
    (np.arange(RINGS) + 0.5) * 2 / RINGS - 1, np.arange(MERIDIANS) * 2 * np.pi / MERIDIANS, indexing="ij"
)
_WIDTH = np.sqrt(1 - _HEIGHT**2)
RAYS = np.array([_HEIGHT, _WIDTH * np.sin(_AZIMUTH), _WIDTH * np.cos(_AZIMUTH)])
"""(axis, ring, meridian): unit vectors that each stand for an equal area of the sphere."""
STEP = 0.5
"""Between the samples of a ray."""
STIFFNESS = 0.08
MAX_MOVES = 25


def along_rays(volume: Array, lengths: Array) -> Array:
    """The volume at `lengths` (ring, meridian, sample) from its middle."""
    points = RAYS[..., None] * lengths + len(volume) // 2
    return np.asarray(ndimage.map_coordinates(volume, points, float, order=1, mode="nearest"))


def clustered(hu: Array, semiaxes: Array) -> Array:
    """The denser of two clusters within an ellipsoid, without holes or thin vessels.

    On one feature, the smoothed density, Otsu's threshold is the exact answer of two-means.
    """
    within = np.linalg.norm(_offsets(len(hu)) / semiaxes[:, None, None, None], axis=0) <= 1
    smooth = ndimage.gaussian_filter(hu, 0.7).round().astype(np.int16)
    dense = ndimage.binary_fill_holes(within & (smooth > threshold_otsu(smooth[within])))
    return np.asarray(ndimage.binary_opening(dense))


def active_contour(hu: Array, start: Array, semiaxes: Array) -> Array:
    """The rays' lengths (ring, meridian), moved from the edge of `start` to where the density falls most steeply.

    The surface resists bending, which carries it across vessels and the chest wall, and it stays within the ellipsoid.
    """
    limits = 1 / np.linalg.norm(RAYS / semiaxes[:, None, None], axis=0)
    samples = np.arange(0, limits.max() + 2, STEP)
    fall = -ndimage.gaussian_filter1d(along_rays(hu, samples), 1.5, order=1, mode="nearest")
    energy = -fall / max(float(np.median(fall.max(-1))), 1.0)
    energy[(samples > limits[..., None]) | (samples < 1)] = np.inf

    lengths = (along_rays(start.astype(np.float32), samples) >= 0.5).sum(-1) * STEP
    free = lengths < limits - 1.5
    if free.any():
        lengths = np.where(free, lengths, limits * np.median((lengths / limits)[free]))
    at = (lengths.clip(1, limits) / STEP).astype(int)
    for _ in range(MAX_MOVES):
        around = ndimage.uniform_filter(at.astype(float), 3, mode=("nearest", "wrap"))
        moves = at[..., None] + (0, -1, 1)
        cost = np.take_along_axis(energy, moves, -1) + STIFFNESS * (STEP * (moves - around[..., None])) ** 2
        last, at = at, np.take_along_axis(moves, cost.argmin(-1)[..., None], -1)[..., 0]
        if (at == last).all():
            break
    return np.asarray(at * STEP)


def depth_within(lengths: Array, side: int) -> Array:
    """How far each voxel of a cube lies inside the surface, along its ray; negative outside."""
    z, y, x = offsets = _offsets(side)
    distance = np.linalg.norm(offsets, axis=0)
    ring = (z / distance.clip(1) + 1) * RINGS / 2 - 0.5
    meridian = np.arctan2(y, x) * MERIDIANS / (2 * np.pi) % MERIDIANS
    closed = np.column_stack([lengths, lengths[:, 0]])
    return np.asarray(ndimage.map_coordinates(closed, [ring, meridian], order=1, mode="nearest") - distance)


def _offsets(side: int) -> Array:
    return np.indices((side,) * 3, np.float32) - side // 2
