"""DICOM to `Scan`, `Report` to DICOM, and the network between."""
