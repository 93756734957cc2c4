"""What the service's processes write to standard error."""

import logging
import warnings

from pynetdicom import _config


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("app").setLevel(logging.INFO)
    silence_dicom_libraries()


def silence_dicom_libraries() -> None:
    """Their messages quote header values, names included. Ours say what an administrator needs."""
    _config.LOG_HANDLER_LEVEL = "none"
    for library in ("pydicom", "pynetdicom", "highdicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module=library)
