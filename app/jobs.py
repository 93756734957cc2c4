"""What the worker process does. The models and DICOM writers are imported late, to keep them out of its parent."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from app.destinations import Selection
from app.outcome import Outcome
from app.visits import visit_of
from cad_core.errors import Declined, InputError
from cad_core.options import Options
from cad_core.report import Report
from cad_core.scan import Scan
from dicom_io.kinds import Kind
from dicom_io.reading import Source, decode
from dicom_io.searchable import searchable
from dicom_io.stack import Stack

_decoded: dict[str, Source] = {}
"""The last series by its fingerprint, kept from its analysis until its results are written."""


@dataclass(frozen=True)
class Encoded:
    """A result object as a DICOM file."""

    kind: Kind
    selection: Selection | None
    attributes: dict[str, str]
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
    fingerprint: str,
    stack: Stack,
    report: Report,
    revision: int,
    withdrawn: tuple[int, ...],
    selections: Mapping[Selection, Path | None],
) -> list[Encoded]:
    """The objects of each selection, which is given with the SR that its own replaces."""
    from dicom_io.results import result_objects

    write = partial(result_objects, report, take_source(fingerprint, stack), revision=revision, withdrawn=withdrawn)
    encoded = []
    for selection, old_sr in selections.items():
        objects = write(
            kinds=selection.kinds, opinions=selection.opinions, replaces=dcmread(old_sr) if old_sr else None
        )
        if not objects and revision > 1:  # Otherwise nothing would tell the reader that earlier results are void.
            objects = write(kinds=[Kind.SUMMARY], opinions=selection.opinions)
        encoded += [_encode(dataset, kind, selection) for kind, dataset in objects]
    return encoded


def write_notice(image: Path, reason: str) -> list[Encoded]:
    from dicom_io.results import not_analysed_object

    return [_encode(not_analysed_object(image, reason), Kind.SUMMARY, None)]


def _checksums(scan: Scan) -> tuple[tuple[float, int], ...]:
    middle = np.divide(scan.hu.shape[1:], 2)
    return tuple(
        (float(scan.grid.to_mm((index, *middle))[2]), zlib.crc32(plane.tobytes()))
        for index, plane in enumerate(scan.hu)
    )


def _encode(dataset: Dataset, kind: Kind, selection: Selection | None) -> Encoded:
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return Encoded(kind, selection, searchable(dataset), file.getvalue())
