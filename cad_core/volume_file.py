"""NIfTI, NRRD and MetaImage volumes."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cad_core.scan import AIR_HU, Array, Grid, Scan

SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")


def volume_name(path: Path) -> str | None:
    """The file's name without its volume suffix, or None if it has no such suffix."""
    return next((path.name[: -len(s)] for s in SUFFIXES if path.name.lower().endswith(s)), None)


def read_array(path: Path) -> tuple[Array, Grid]:
    image = sitk.ReadImage(path)
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
    affine[:3, 3] = image.GetOrigin()
    values = sitk.GetArrayFromImage(image)
    return values, Grid(values.shape, affine)


def read_volume(path: Path) -> Scan:
    values, grid = read_array(path)
    return Scan(values.clip(AIR_HU, 32767).round().astype(np.int16), grid.affine, uid=volume_name(path) or path.name)
