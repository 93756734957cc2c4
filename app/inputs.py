"""What commands take as INPUT: a volume file, or DICOM as a folder, a zip or one multi-frame file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cad_core.scan import Scan
from cad_core.volume_file import read_volume, volume_name

if TYPE_CHECKING:
    from dicom_io.reading import Source


def is_volume(path: Path) -> bool:
    return volume_name(path) is not None and not path.is_dir()


def read_dicom(path: Path) -> Source:
    from dicom_io.reading import read_folder

    return read_folder(path)


def load_scan(path: Path) -> Scan:
    return read_volume(path) if is_volume(path) else read_dicom(path).scan
