import shutil
from pathlib import Path

from cad_core.evaluation.froc import match
from cad_core.labels import read_marks


def test_a_chest_is_listed_under_its_uid_with_weak_marks_too(run, sample_folder, chest, agreed):
    run("detect", sample_folder, "--out", "new/marks.csv", "--engine", "network")
    assert Path("new/marks.csv").read_text().startswith("seriesuid,coordX,coordY,coordZ,probability\n")
    marks = read_marks(Path("new/marks.csv"))
    assert list(marks) == [chest.uid]
    assert match(marks[chest.uid], agreed).found == 3
    assert min(mark.score for mark in marks[chest.uid]) < 0.2


def test_bad_inputs_do_not_lose_the_marks_of_the_others(run, pieces, agreed):
    Path("cut.nii.gz").write_bytes(pieces[0].read_bytes()[:5000])
    Path("empty").mkdir()
    twin = shutil.copy(pieces[0], ".")
    result = run("detect", "cut.nii.gz", *pieces, "empty", "absent", twin, "--crop", "--out", "marks.csv", status=1)
    assert result.stderr.splitlines() == [
        "cut.nii.gz is damaged or cut off.",
        "empty holds no readable DICOM files.",
        "absent does not exist.",
        f"piece0.nii.gz has the same seriesuid as {pieces[0]}, so it was left out.",
        "4 inputs could not be analysed; see above.",
    ]
    marks = read_marks(Path("marks.csv"))
    assert [match(marks[f"piece{index}"], [label]).found for index, label in enumerate(agreed)] == [1, 1, 1]


def test_when_every_input_fails_no_empty_table_is_written(run):
    Path("marks.csv").write_text("earlier")
    assert "marks.csv was not written" in run("detect", "absent", "--out", "marks.csv", status=1).stderr
    assert Path("marks.csv").read_text() == "earlier"


def test_a_missing_detector_is_told_once(run, pieces):
    result = run("detect", *pieces, "--crop", "--detector", "absent", "--out", "marks.csv", status=1)
    (line,) = result.stderr.splitlines()
    assert "absent" in line
