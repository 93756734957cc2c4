"""What commands take as INPUT: a folder of DICOM files, a zip of one, or a volume file."""

from pathlib import Path

from cad_core.errors import InputError
from cad_core.scan import Scan
from cad_core.volume_file import read_volume, volume_name


def is_dicom(path: Path) -> bool:
    """Whether an input is DICOM rather than a volume file. Raises if it is neither."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() or path.suffix.lower() == ".zip":
        return True
    if volume_name(path) is None:
        raise InputError(f"{path} is not a folder of DICOM files, a zip of one, or a NIfTI, NRRD or MetaImage volume.")
    return False


def load_scan(path: Path) -> Scan:
    if not is_dicom(path):
        return read_volume(path)
    from dicom_io.reading import read_folder

    return read_folder(path).scan
