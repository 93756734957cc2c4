"""A `Report` as DICOM objects in the source study: a structured report, a segmentation and a summary picture."""

from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset

from cad_core.report import Report
from dicom_io.attributes import read_dataset
from dicom_io.reading import Source
from dicom_io.results.edition import Edition
from dicom_io.results.picture import not_analysed_picture, summary_picture
from dicom_io.results.sections import sections_of
from dicom_io.results.segmentation import segmentation
from dicom_io.results.structured_report import structured_report

__all__ = ["not_analysed_object", "result_objects"]


def result_objects(
    report: Report,
    source: Source,
    *,
    revision: int = 1,
    withdrawn: Sequence[int] = (),
    replaces: Dataset | None = None,
) -> list[Dataset]:
    """The SR, the SEG if there are nodules, and the summary picture, each a new series with new UIDs.

    `withdrawn` has the numbers of nodules that an earlier revision marked and this one does not;
    `replaces` is that revision's SR.
    """
    edition = Edition(next(iter(source.datasets.values())), revision, tuple(withdrawn))
    marked = [sections_of(nodule, source) for nodule in report.nodules]
    seg = segmentation(report, marked, source, edition) if marked else None
    sr = structured_report(report, marked, source, edition, seg, replaces)
    return [sr, *([seg] if seg else []), summary_picture(report, marked, source, edition)]


def not_analysed_object(path: Path, reason: str) -> Dataset:
    """The picture that says NOT ANALYSED and why, for the study of the DICOM file at `path`."""
    return not_analysed_picture(reason, Edition(read_dataset(path)))
