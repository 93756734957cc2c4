"""DICOM to `Scan`, `Report` to DICOM, and the network between."""

import pydicom

from dicom_io import codecs

codecs.register()
# pydicom's complaints about malformed values quote them, which would put patient details in the log.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
