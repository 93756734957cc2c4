import pytest

from cad_core.errors import InputError
from cad_core.training.patients import read_patients, write_patients


def test_a_case_is_included_by_its_patient_or_its_series(tmp_path):
    write_patients(path := tmp_path / "patients.csv", [("B", "1.2"), ("A", "1.1"), ("B", "1.2"), ("", "1.3")])
    assert path.read_text() == "patient,seriesuid\n,1.3\nA,1.1\nB,1.2\n"
    trained = read_patients(path)
    assert trained.includes("A", "9.9")
    assert trained.includes("renamed", "1.2")
    assert not trained.includes("C", "9.9")
    assert not trained.includes("", "9.9")


def test_an_absent_list_is_unknown_and_a_wrong_one_is_refused(tmp_path):
    path = tmp_path / "patients.csv"
    assert read_patients(path) is None
    path.write_text("patient\nA\n")
    with pytest.raises(InputError, match="no column seriesuid"):
        read_patients(path)
