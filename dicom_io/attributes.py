"""Reading files and attribute values, tolerating the harmless defects that real headers have."""

import math
import re
from datetime import date
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from cad_core.errors import InputError

# pydicom's complaints about malformed values quote them, which would put patient details in the log.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


class NotDicom(InputError):
    """A file is of another kind altogether, as opposed to a damaged DICOM file."""


def read_dataset(path: Path, *, pixels: bool = False) -> Dataset:
    """A DICOM file, with or without its preamble. Values are parsed only when they are asked for."""
    with path.open("rb") as file:
        start = file.read(132)
        if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            raise NotDicom("The file is not DICOM.")
        file.seek(0)
        try:
            dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
        except Exception as error:  # pydicom lets a dozen kinds of error out of a damaged file
            raise InputError("The DICOM file is damaged.") from error
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    return dataset


def text(dataset: Dataset, keyword: str) -> str:
    """Free text in the dataset's character set, with backslashes between values; empty if absent."""
    value: Any = dataset.get(keyword)
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value)).strip()
    return "" if value is None else str(value).strip()


def plain(dataset: Dataset, keyword: str) -> str:
    """A UID, code, date or decimal as written. This bypasses pydicom's slow and strict conversion."""
    element = dataset.get_item(keyword)
    if isinstance(element, RawDataElement):
        return (element.value or b"").decode("latin-1").strip("\0 ")
    return text(dataset, keyword)


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """Exactly `count` finite decimals, or None."""
    try:
        values = tuple(float(part) for part in plain(dataset, keyword).replace(",", ".").split("\\"))
    except ValueError:
        return None
    return values if len(values) == count and all(map(math.isfinite, values)) else None


def number(dataset: Dataset, keyword: str) -> float | None:
    values = numbers(dataset, keyword, 1)
    return values[0] if values else None


def integer(dataset: Dataset, keyword: str) -> int | None:
    value = number(dataset, keyword)
    return None if value is None else int(value)


def day(dataset: Dataset, keyword: str) -> date | None:
    """A date written year first, with or without separators; None if it is no date."""
    try:
        return date.fromisoformat(re.sub(r"[-./]", "", plain(dataset, keyword)))
    except ValueError:
        return None
