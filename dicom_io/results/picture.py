"""Secondary Capture pictures, which every viewer shows: the summary, and the notice that nothing was analysed."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset

from cad_core.pictures import AMBER, GREY, TILE_WIDTH, WHITE, Paragraph, marked_slices, paragraphs, stacked
from cad_core.report import DISCLAIMER, Report, sentences
from dicom_io.attributes import plain, text
from dicom_io.headers import MANUFACTURER
from dicom_io.reading import Source
from dicom_io.results.edition import RATING_NOTE, VERSION, Edition, findings_sentence
from dicom_io.results.sections import Sections

RED = (255, 90, 80)
MAX_COMMENT = 2500
"""Characters, so that their UTF-8 fits the 10,240 of ImageComments."""


def summary_picture(report: Report, marked: Sequence[Sections], source: Source, edition: Edition) -> Dataset:
    """The series used, the limits of the analysis, and each nodule on its slice."""
    slices = marked_slices(source.scan, report, {part.nodule.number: part.key_slice.name for part in marked})
    head = [
        (f"{MANUFACTURER}: {findings_sentence(report)}", 26, WHITE),
        (f"{_series(edition)}: {len(source.datasets)} images, {report.slice_mm:g} mm", 17, WHITE),
        *((note, 17, AMBER) for note in edition.notes),
        *[("Limits of this analysis:", 17, WHITE)] * bool(report.warnings),
        *((f"• {warning}", 17, AMBER) for warning in report.warnings),
        *((line, 17, WHITE) for line in (*sentences.comparisons(report), *sentences.recommendations(report))),
    ]
    foot = [*[(RATING_NOTE, 14, GREY)] * bool(marked), (f"Version {VERSION}. {report.disclaimer}", 14, GREY)]
    picture = stacked([paragraphs(head, slices.width), slices, paragraphs(foot, slices.width)])
    return edition.finish(_capture(picture, [*head, *foot], "summary", edition), report)


def not_analysed_picture(reason: str, edition: Edition) -> Dataset:
    content = [
        ("NOT ANALYSED", 56, RED),
        (f"{MANUFACTURER} did not search this study for nodules. This is not a negative result.", 22, WHITE),
        ("", 12, WHITE),
        (reason, 22, AMBER),
        ("", 12, WHITE),
        (_series(edition), 17, WHITE),
        (f"Version {VERSION}. {DISCLAIMER}", 14, GREY),
    ]
    return edition.finish(_capture(paragraphs(content, TILE_WIDTH), content, "NOT ANALYSED", edition))


def _series(edition: Edition) -> str:
    number, description = plain(edition.image, "SeriesNumber")[:12], text(edition.image, "SeriesDescription")[:64]
    return " ".join(filter(None, ["Series", number or "without a number", description and f"({description})"]))


def _capture(picture: Image.Image, content: Sequence[Paragraph], subject: str, edition: Edition) -> Dataset:
    capture = hd.sc.SCImage(
        pixel_array=np.asarray(picture),
        photometric_interpretation=hd.PhotometricInterpretationValues.RGB,
        bits_allocated=8,
        coordinate_system=hd.CoordinateSystemNames.PATIENT,
        study_instance_uid=edition.identity.StudyInstanceUID,
        patient_orientation=("L", "P"),
        **edition.new_series(3, subject),
    )
    capture.BodyPartExamined = "CHEST"
    capture.BurnedInAnnotation = "NO"  # the attribute is about text that identifies the patient
    lines = (" ".join("".join(filter(str.isprintable, words)).split()) for words, _, _ in content if words)
    capture.ImageComments = "\r\n".join(lines)[:MAX_COMMENT]
    return capture
