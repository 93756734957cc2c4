"""What the service's processes write to standard error."""

import logging
import warnings

from pynetdicom import _config


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("app").setLevel(logging.INFO)
    silence_dicom_libraries()


def silence_dicom_libraries() -> None:
    """The network library quotes what peers send. Importing `dicom_io` quiets those that read and write files."""
    _config.LOG_HANDLER_LEVEL = "none"
    logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pynetdicom")
