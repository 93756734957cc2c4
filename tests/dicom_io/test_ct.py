from dicom_io.ct import ct_slices
from tests.dicom_io.series import GRIDS, body
from tests.dicom_io.validation import validated


def test_slices_are_valid_and_carry_what_was_asked(tmp_path, program):
    first, *others = ct_slices(body(GRIDS["oblique"]), series_uid="1.2.7", patient_name="Åberg^Eva", PatientAge="071Y")
    image = validated(first, tmp_path, program)
    assert (image.SeriesInstanceUID, image.PatientName, image.PatientAge) == ("1.2.7", "Åberg^Eva", "071Y")
    assert len({other.SOPInstanceUID for other in others} - {image.SOPInstanceUID}) == 23
