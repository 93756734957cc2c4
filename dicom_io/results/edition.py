"""What the objects of one revision have in common."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import UID, CTImageStorage, generate_uid

from cad_core.report import Report
from dicom_io.file_meta import with_file_meta
from dicom_io.headers import MANUFACTURER
from dicom_io.results.identity import identity_of

VERSION = version("nodulant")
FIRST_SERIES_NUMBER = 9000
RATING_NOTE = "The malignancy rating (1 to 10) is learnt from radiologists' opinion; it is not a chance of cancer."


def derived_uid(*parts: object) -> UID:
    """The same UID whenever the parts are the same."""
    return generate_uid(entropy_srcs=["/".join(map(str, (MANUFACTURER, *parts)))])


def findings_sentence(report: Report) -> str:
    count = len(report.nodules)
    if not count:
        return f"No nodules found{'' if report.coverage.complete else ' in the part of the lungs that was scanned'}."
    return f"{count} {'finding' if count == 1 else 'findings'} marked."


@dataclass(frozen=True)
class Edition:
    """One revision of the results for the study that `image` belongs to.

    highdicom rejects malformed patient attributes and quotes them in warnings, so it is given
    blank stand-ins, and `finish` puts the patient in.
    """

    image: Dataset
    revision: int = 1
    withdrawn: tuple[int, ...] = ()
    opinions: bool = True
    made: datetime = field(default_factory=datetime.now)

    @cached_property
    def identity(self) -> Dataset:
        return identity_of(self.image)

    @property
    def notes(self) -> list[str]:
        """What a reader of an earlier revision must be told."""
        notes = [f"Revision {self.revision} replaces all earlier results for this study."] if self.revision > 1 else []
        if self.withdrawn:
            notes.append(f"Earlier marks withdrawn: {', '.join(f'nodule {n}' for n in self.withdrawn)}.")
        return notes

    def stand_in(self, series_uid: str, sop_instance_uid: str, sop_class_uid: str = CTImageStorage) -> Dataset:
        """An image of this study, without a patient."""
        image = Dataset()
        for element in self.identity:
            image.add_new(element.tag, element.VR, "")
        image.StudyInstanceUID, image.SeriesInstanceUID = self.identity.StudyInstanceUID, series_uid
        image.SOPClassUID, image.SOPInstanceUID, image.Modality = sop_class_uid, sop_instance_uid, "CT"
        return with_file_meta(image)

    def new_series(self, position: int, subject: str) -> dict[str, Any]:
        """The arguments that every highdicom constructor takes. `position` orders the revision's series."""
        revision = f" rev {self.revision}" if self.revision > 1 else ""
        return {
            "series_instance_uid": generate_uid(None),
            "sop_instance_uid": generate_uid(None),
            "series_number": FIRST_SERIES_NUMBER + 10 * (self.revision - 1) + position,
            "instance_number": 1,
            "series_description": f"{MANUFACTURER} {subject}{revision}{', marks withdrawn' if self.withdrawn else ''}",
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": MANUFACTURER,
            "software_versions": VERSION,
            "device_serial_number": "0",
            "specific_character_set": "ISO_IR 192",
        }

    def finish(self, result: Dataset, report: Report | None = None) -> Dataset:
        """Add the patient, the study, the time, and the models that made the report."""
        result.update(identity_of(self.image))  # a copy of its own, so that no two results share an element
        result.SeriesDate = result.ContentDate = f"{self.made:%Y%m%d}"
        result.SeriesTime = result.ContentTime = f"{self.made:%H%M%S}"
        for name, digest in report.models.items() if report else ():
            model = hd.ContributingEquipment(
                MANUFACTURER, codes.DCM.ProcessingEquipment, manufacturer_model_name=name, software_versions=digest[:64]
            )
            model.DeviceUID = derived_uid("model", name, digest)
            result.ContributingEquipmentSequence.append(model)
        return result
