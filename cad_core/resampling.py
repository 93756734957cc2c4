"""Moving voxel data from one grid to another."""

import numpy as np
from scipy import ndimage

from cad_core.scan import AIR_HU, Array, Grid, Scan

MODEL_WINDOW_HU = (AIR_HU, 300)
"""The training crops were clipped to this range, so every learnt model sees no more."""
_PARALLEL_VOXELS = 1e-3
"""Two grids are parallel if they drift apart by less than this."""
_PIECE_VOXELS = 2**17
"""Work on this many at a time stays in the processor's cache."""


def resample(values: Array, source: Grid, target: Grid, *, outside: float = 0.0) -> Array:
    """Interpolate `values` trilinearly at the voxel centres of `target`, as float32."""
    box = source.box_around(target.corners_mm)
    part = values[box]
    if part.size == 0:
        return np.full(target.shape, outside, np.float32)
    mapping = np.linalg.solve(source[box].affine, target.affine)[:3]
    steps = mapping.diagonal()
    if (np.abs(mapping[:, :3] - np.diag(steps)) @ target.shape).max() > _PARALLEL_VOXELS:
        return _oblique(part, mapping, target.shape, outside)
    lines = zip(mapping[:, 3], steps, target.shape, strict=True)
    return _parallel(part, [first + step * np.arange(count) for first, step, count in lines], outside)


def nearest(labels: Array, source: Grid, target: Grid) -> Array:
    """The label of the nearest voxel at each voxel centre of `target`, and 0 outside the source."""
    mapping = np.linalg.solve(source.affine, target.affine)
    return np.asarray(
        ndimage.affine_transform(labels, mapping, output_shape=target.shape, order=0, mode="grid-constant")
    )


def windowed(scan: Scan, target: Grid) -> Array:
    """The scan on `target` as learnt models take it: float32 HU within `MODEL_WINDOW_HU`."""
    box = scan.grid.box_around(target.corners_mm)
    return resample(scan.hu[box].clip(*MODEL_WINDOW_HU), scan.grid[box], target, outside=AIR_HU)


def _parallel(values: Array, indices: list[Array], outside: float) -> Array:
    """One axis at a time, at the fractional `indices` of each. Edge voxels reach half a voxel beyond their centres."""
    result = np.empty([len(index) for index in indices], np.float32)
    slices, rows, columns = map(_neighbours, indices, values.shape)
    count = max(_PIECE_VOXELS // max(values[0].size, result[0].size), 1)
    for first in range(0, len(result), count):
        below, above, weight = (part[first : first + count] for part in slices)
        piece = _blend(values[below], values[above], weight[:, None, None])
        piece = _blend(piece.take(rows[0], 1), piece.take(rows[1], 1), rows[2][:, None])
        left, right = (piece.take(side, 2, mode="clip") for side in columns[:2])  # The default mode checks each index.
        result[first : first + count] = _blend(left, right, columns[2])
    for axis, (index, length) in enumerate(zip(indices, values.shape, strict=True)):
        result.swapaxes(0, axis)[(index < -0.5) | (index >= length - 0.5)] = outside
    return result


def _neighbours(index: Array, length: int) -> tuple[Array, Array, Array]:
    """The voxels before and after each index, and the weight of the latter."""
    index = index.clip(0, length - 1)
    before = index.astype(int)
    return before, np.minimum(before + 1, length - 1), (index - before).astype(np.float32)


def _blend(before: Array, after: Array, weight: Array) -> Array:
    """Overwrites `after`."""
    before, after = before.astype(np.float32, copy=False), after.astype(np.float32, copy=False)
    after -= before
    after *= weight
    after += before
    return after


def _oblique(values: Array, mapping: Array, shape: tuple[int, ...], outside: float) -> Array:
    import SimpleITK as sitk  # It takes 90 MB, and few scans need it.

    # Both images keep ITK's unit geometry, so the transform maps (column, row, slice) indices.
    transform = sitk.AffineTransform(mapping[::-1, 2::-1].ravel().tolist(), mapping[::-1, 3].tolist())
    image = sitk.Resample(
        sitk.GetImageFromArray(values.view(np.uint8) if values.dtype == bool else values),
        size=shape[::-1],  # type: ignore[arg-type]
        transform=transform,
        interpolator=sitk.sitkLinear,
        defaultPixelValue=outside,
        outputPixelType=sitk.sitkFloat32,
    )
    return np.asarray(sitk.GetArrayFromImage(image))
