"""NIfTI, NRRD and MetaImage volumes.

NIfTI goes through NiBabel, because ITK fills a cut-off file with zeros, may turn NaN into zero, and reads
`a.nii` when it is asked for `a.nii.gz` beside it. Compressed MetaImage voxels are inflated here, because ITK
returns noise for a damaged stream.
"""

import gzip
import logging
import math
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.spatialimages import HeaderDataError

from cad_core.errors import InputError
from cad_core.scan import AIR_HU, Array, Grid, Scan

_ITK_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
SUFFIXES = (".nii.gz", ".nii", *_ITK_READERS)
MAX_VOXELS = 2**30
"""4,096 slices of 512 x 512, or 1,024 of 1,024 x 1,024."""
MAX_EXTENT_MM = 3000
MIN_SPACING_MM = 0.02
FAT_HU = -50
"""CT of anything that holds air or fat has values below this."""

_FLIP_RAS_LPS = np.diag([-1.0, -1, 1, 1])
_REVERSE_AXES = [2, 1, 0, 3]
_NIFTI_UNIT_MM = {"meter": 1000.0, "micron": 0.001}
_NO_ORIENTATION = "states no orientation, so left and right are unknown; convert it again."
_NO_SPACING = "states no voxel size, so nothing in it can be measured; convert it again."

logging.getLogger("nibabel.global").disabled = True  # It prints each repair that it makes to a header.


def volume_name(path: Path) -> str | None:
    """The file's name without its volume suffix, or None if it has no such suffix."""
    return next((path.name[: -len(s)] for s in SUFFIXES if path.name.lower().endswith(s)), None)


def read_array(path: Path) -> tuple[Array, Grid]:
    """A volume's values, whatever they mean, and their grid."""
    if volume_name(path) is None:
        raise InputError(f"{path} is not a volume file; its name must end in one of {', '.join(SUFFIXES)}.")
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    values, affine = _read_itk(path) if path.suffix.lower() in _ITK_READERS else _read_nifti(path)
    grid = Grid(values.shape, affine)
    if not np.isfinite(affine).all() or grid.voxel_mm3 <= 0.1 * grid.spacing.prod():
        raise InputError(f"{path} has no usable position, spacing or orientation in its header.")
    if grid.spacing.min() < MIN_SPACING_MM or (grid.spacing * grid.shape).max() > MAX_EXTENT_MM:
        spacing = " x ".join(f"{mm:g}" for mm in grid.spacing[::-1])
        raise InputError(f"{path} has voxels of {spacing} mm, which is not the scale of a patient; check its units.")
    return values, grid


def read_volume(path: Path) -> Scan:
    """A CT volume in Hounsfield units."""
    values, grid = read_array(path)
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(high - low):
        raise InputError(f"{path} holds NaN or infinite values; set those voxels to {AIR_HU} if they are air.")
    if low > FAT_HU:
        raise InputError(f"{path} is not in Hounsfield units: its values run from {low:g} to {high:g}, with no air.")
    hu = np.empty(values.shape, np.int16)
    for target, plane in zip(hu, values, strict=True):
        target[:] = plane.astype(np.float32).clip(AIR_HU, np.iinfo(np.int16).max).round()
    return Scan(hu, grid.affine, uid=volume_name(path) or path.name)


def write_nifti(path: Path, values: Array, grid: Grid) -> None:
    """Write a `.nii` or `.nii.gz` file that keeps the order of the voxels and their place in the patient."""
    affine = _FLIP_RAS_LPS @ grid.affine[:, _REVERSE_AXES]
    image = Nifti1Image(values.T, affine, dtype=values.dtype)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.to_filename(path)


def _shape(path: Path, size: Sequence[int], *, scalar: bool) -> tuple[int, ...]:
    """The array shape for a header's size (fastest axis first), checked before any voxel is read."""
    stated = " x ".join(map(str, size))
    if len(size) < 3 or min(size[:3]) < 2 or math.prod(size[3:]) != 1:
        raise InputError(f"{path} is not one 3D volume: its size is {stated}.")
    if not scalar:
        raise InputError(f"{path} has several values a voxel, as a colour image or a time series has; CT has one.")
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{path} is too large: {stated} is more than {MAX_VOXELS:,} voxels.")
    return tuple(size[2::-1])


def _read_nifti(path: Path) -> tuple[Array, Array]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        try:
            if not Nifti1Header.may_contain_header(start := file.read(Nifti1Header.sizeof_hdr)):
                raise InputError(f"{path} is not a NIfTI-1 file.")
            image = Nifti1Image.from_file_map(Nifti1Image.make_file_map({"image": file}), mmap=False)
            header = image.header
            shape = _shape(path, image.shape, scalar=header.get_data_dtype().kind in "iuf")
            if not (header["sform_code"] or header["qform_code"]):
                raise InputError(f"{path} {_NO_ORIENTATION}")
            if not (header["sform_code"] or Nifti1Header(start, check=False)["pixdim"][1:4].all()):
                raise InputError(f"{path} {_NO_SPACING}")
            scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
            values = np.asarray(image.dataobj, np.float32 if scaled else header.get_data_dtype().newbyteorder("="))
            file.read(1)  # Reaching the end makes gzip compare its checksum.
            unit = _NIFTI_UNIT_MM.get(header.get_xyzt_units()[0], 1.0)
        except (OSError, EOFError, ValueError, KeyError, OverflowError, zlib.error, HeaderDataError) as error:
            raise InputError(f"{path} is damaged or cut off.") from error
    affine = np.diag([unit, unit, unit, 1]) @ _FLIP_RAS_LPS @ image.affine[:, _REVERSE_AXES]
    return values.T.reshape(shape), affine


def _read_itk(path: Path) -> tuple[Array, Array]:
    if str(path) != str(path).encode(errors="replace").decode():
        raise InputError(f"{path} has a name that is not valid Unicode; rename it.")
    path.open("rb").close()  # ITK would call a file that we may not read damaged.
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_ITK_READERS[path.suffix.lower()])
    reader.SetFileName(str(path))
    try:
        with _quiet_stderr():
            reader.ReadImageInformation()
            shape = _shape(path, reader.GetSize(), scalar=reader.GetNumberOfComponents() == 1)
            values = (_nrrd_values if reader.GetImageIO() == "NrrdImageIO" else _meta_values)(path, reader)
    except (RuntimeError, OSError, ValueError, KeyError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut off, or the data file that it names is missing.") from error
    axes = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:3, :3] = axes[:3, 2::-1]
    affine[:3, 3] = reader.GetOrigin()[:3]
    return values.reshape(shape), affine


def _nrrd_values(path: Path, reader: sitk.ImageFileReader) -> Array:
    # ITK turns every space that is fixed to the patient into this one.
    if not reader.HasMetaDataKey("NRRD_space") or reader.GetMetaData("NRRD_space") != "left-posterior-superior":
        raise InputError(f"{path} {_NO_ORIENTATION}")
    return sitk.GetArrayFromImage(reader.Execute())


def _meta_values(path: Path, reader: sitk.ImageFileReader) -> Array:
    with path.open("rb") as file:
        fields = {}
        for line in file:
            if field := re.match(r"\s*(\w+)\s*[=:](.*)", os.fsdecode(line)):
                fields[field[1]] = field[2].strip()
                if field[1] == "ElementDataFile":
                    break
        if not fields.keys() & {"ElementSpacing", "ElementSize"}:
            raise InputError(f"{path} {_NO_SPACING}")
        true = {name for name, value in fields.items() if value.startswith(("T", "t", "1"))}
        if "CompressedData" not in true:
            return sitk.GetArrayFromImage(reader.Execute())
        name = fields["ElementDataFile"]
        packed = file.read() if name.upper() == "LOCAL" else (path.parent / name).read_bytes()
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    size = math.prod(reader.GetSize()) * dtype.itemsize
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either a zlib or a gzip header.
    content = inflater.decompress(packed, size + 1)
    if len(content) != size or not inflater.eof:
        raise zlib.error
    big_endian = true & {"BinaryDataByteOrderMSB", "ElementByteOrderMSB"}
    return np.frombuffer(content, dtype.newbyteorder(">" if big_endian else "<")).astype(dtype)


@contextmanager
def _quiet_stderr() -> Iterator[None]:
    """ITK's MetaImage reader writes straight to the descriptor, and has no switch."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
