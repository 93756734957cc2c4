"""The cheapest scan that the real analysis takes for a whole chest: the phantom at half its size."""

from dataclasses import replace
from functools import cache

from pydicom.uid import MRImageStorage, generate_uid

from cad_core.phantom import PhantomNodule, chest_phantom
from dicom_io.ct import ct_slices

SLICE_MM, SLICES, LUNG_MM = 5, 30, 120
"""A service needs `preferred_slice_mm=SLICE_MM` to report it after the short silence."""


@cache
def _scan():
    scan = chest_phantom(slice_mm=2 * SLICE_MM, pixel_mm=3.2, nodules=[PhantomNodule((92, 40, -35), 24)])
    return replace(scan, affine=scan.affine * [[0.5], [0.5], [0.5], [1]], thickness_mm=SLICE_MM)


def small_chest(**attributes):
    """A new study of a new patient, from the feet up."""
    return ct_slices(_scan(), **{"patient_id": generate_uid(None)[-12:]} | attributes)


def small_mr(count=3, **attributes):
    """What is declined by its headers, at no cost."""
    scan = replace(_scan(), hu=_scan().hu[:count, :8, :8])
    return ct_slices(scan, Modality="MR", SOPClassUID=MRImageStorage, description="MR", **attributes)
