"""What the worker process does. The models and DICOM writers are imported late, to keep them out of its parent."""

import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from app.outcome import Outcome
from app.visits import visit_of
from cad_core.errors import Declined, InputError
from cad_core.options import Options
from cad_core.report import Report
from cad_core.scan import Scan
from dicom_io.reading import Source, decode
from dicom_io.stack import Stack

_decoded: dict[str, Source] = {}
"""The last series by its fingerprint, kept from its analysis until its results are written."""


@dataclass(frozen=True)
class Encoded:
    """A result object as a DICOM file."""

    uid: str
    series_uid: str
    sop_class_uid: str
    modality: str
    content: bytes


def warm_up(options: Options) -> None:
    import dicom_io.results  # noqa: F401
    from cad_core import pipeline

    pipeline.warm_up(options)


def analyse(fingerprint: str, stack: Stack, options: Options) -> Outcome:
    from cad_core import pipeline

    _decoded.clear()
    try:
        source = decode(stack)
        report = pipeline.analyze(source.scan, options)
    except Declined as refusal:
        return Outcome.declined(refusal)
    _decoded[fingerprint] = source
    return Outcome(report=report, chest=True, slices=_checksums(source.scan))


def follow(
    fingerprint: str, stack: Stack, report: Report, prior_stack: Stack, prior_report: Report, options: Options
) -> Report:
    from cad_core import pipeline

    source = _decoded[fingerprint] = take_source(fingerprint, stack)
    current, prior = visit_of(source), visit_of(decode(prior_stack))
    if current is None or prior is None:
        raise InputError("A study date is missing.")
    return pipeline.follow(report, current, prior, prior_report, options)


def take_source(fingerprint: str, stack: Stack) -> Source:
    """The decoded series, which is kept no longer."""
    source = _decoded.pop(fingerprint, None)
    _decoded.clear()
    return source or decode(stack)


def write_results(
    fingerprint: str, stack: Stack, report: Report, revision: int, withdrawn: tuple[int, ...], old_sr: Path | None
) -> list[Encoded]:
    from dicom_io.results import result_objects

    source = take_source(fingerprint, stack)
    replaces = dcmread(old_sr) if old_sr else None
    objects = result_objects(report, source, revision=revision, withdrawn=withdrawn, replaces=replaces)
    return [_encode(dataset) for _, dataset in objects]


def write_notice(image: Path, reason: str) -> list[Encoded]:
    from dicom_io.results import not_analysed_object

    return [_encode(not_analysed_object(image, reason))]


def _checksums(scan: Scan) -> tuple[tuple[float, int], ...]:
    middle = np.divide(scan.hu.shape[1:], 2)
    return tuple(
        (float(scan.grid.to_mm((index, *middle))[2]), zlib.crc32(plane.tobytes()))
        for index, plane in enumerate(scan.hu)
    )


def _encode(dataset: Dataset) -> Encoded:
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    uid, series_uid, sop_class_uid = map(str, (dataset.SOPInstanceUID, dataset.SeriesInstanceUID, dataset.SOPClassUID))
    return Encoded(uid, series_uid, sop_class_uid, dataset.Modality, file.getvalue())
