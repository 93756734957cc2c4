import shutil
from pathlib import Path

import numpy as np

from cad_core.evaluation.froc import match
from cad_core.labels import read_marks
from cad_core.scan import Scan
from cad_core.volume_file import read_volume, write_nifti
from dicom_io.ct import ct_slices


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


def test_a_piece_without_the_flag_is_pointed_to_it_and_a_wide_scan_without_lung_is_not(run, pieces, thick_chest):
    write_nifti(Path("air.nii"), np.full_like(thick_chest.hu[:5], -1000), thick_chest.grid[:5, :, :])
    lines = run("detect", pieces[0], "air.nii", "--out", "marks.csv", status=1).stderr.splitlines()
    assert lines[0].endswith("too small for a chest; for a piece of lung, use `nodulant detect --crop`.")
    assert lines[1] == "air.nii: The images show no lung, so they are not a chest CT."


def test_a_hole_in_the_lungs_is_declined_as_by_analyze(run, chest):
    box = np.s_[50:90, ::4, ::4]
    Path("holed").mkdir()
    for index, image in enumerate(ct_slices(Scan(chest.hu[box], chest.grid[box].affine))):
        if not 20 <= index < 24:
            image.save_as(f"holed/{index}", enforce_file_format=True)
    for flags in ([], ["--crop"]):
        result = run("detect", "holed", *flags, "--out", "marks.csv", status=1)
        assert "holed: 4 slices in a row are missing from the lungs." in result.stderr
    assert not Path("marks.csv").exists()


def test_thick_slices_are_declined_unless_allowed_and_then_stated(run, pieces):
    piece = read_volume(pieces[0])
    write_nifti(Path("thick.nii"), piece.hu[::3], piece.grid[::3, :, :])
    command = ("detect", "thick.nii", "--crop", "--out", "marks.csv")
    assert "the limit is 5 mm" in run(*command, status=1).stderr
    assert run(*command, "--max-slice-mm", 8).stderr == (
        "Warning: thick: The slices are 7.5 mm thick, so small nodules may be missed.\n"
    )
    run(*command, "--max-slice-mm", 0, status=2)
