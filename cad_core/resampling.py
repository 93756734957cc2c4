"""Moving voxel data from one grid to another."""

import numpy as np
import SimpleITK as sitk

from cad_core.scan import AIR_HU, Array, Grid, Scan

MODEL_WINDOW_HU = (AIR_HU, 300)
"""The training crops were clipped to this range, so every learnt model sees no more."""


def resample(values: Array, source: Grid, target: Grid, *, outside: float = 0.0) -> Array:
    """Interpolate `values` trilinearly at the voxel centres of `target`, as float32."""
    box = source.box_around(target.corners_mm)
    part = values[box]
    if part.size == 0:
        return np.full(target.shape, outside, np.float32)
    # Both images keep ITK's unit geometry, so the transform maps (column, row, slice) indices.
    mapping = np.linalg.solve(source[box].affine, target.affine)
    transform = sitk.AffineTransform(mapping[2::-1, 2::-1].ravel().tolist(), mapping[2::-1, 3].tolist())
    image = sitk.Resample(
        sitk.GetImageFromArray(part.view(np.uint8) if part.dtype == bool else part),
        size=target.shape[::-1],  # type: ignore[arg-type]
        transform=transform,
        interpolator=sitk.sitkLinear,
        defaultPixelValue=outside,
        outputPixelType=sitk.sitkFloat32,
    )
    return np.asarray(sitk.GetArrayFromImage(image))


def windowed(scan: Scan, target: Grid) -> Array:
    """The scan on `target` as learnt models take it: float32 HU within `MODEL_WINDOW_HU`."""
    box = scan.grid.box_around(target.corners_mm)
    return resample(scan.hu[box].clip(*MODEL_WINDOW_HU), scan.grid[box], target, outside=AIR_HU)
