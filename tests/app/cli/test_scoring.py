from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from app.cli import display
from cad_core import weights
from cad_core.labels import MARK_COLUMNS, POSITION
from cad_core.phantom import DEFAULT_NODULES, chest_phantom
from cad_core.phantom.torso import torso
from cad_core.tables import write_table
from cad_core.training.patients import write_patients
from cad_core.volume_file import write_nifti

ARGUMENTS = ("evaluate", "detection", "marks.csv", "--truth", "truth.csv", "--series", "series.csv")
MARKS = "seriesuid,coordX,coordY,coordZ,probability\n"


@pytest.fixture
def small_study(tmp_path):
    (tmp_path / "truth.csv").write_text("seriesuid,coordX,coordY,coordZ,diameter_mm\na,0,0,0,6\nb,0,0,0,-1\n")
    (tmp_path / "marks.csv").write_text(MARKS + "a,1,1,1,0.9\na,50,0,0,0.8\nb,4.5,0,0,0.7\nz,0,0,0,1\n")
    (tmp_path / "series.csv").write_text("a\nb\n")


def test_deeplung_on_luna16(run, shared_data):
    luna = shared_data / "luna16"
    result = run(
        *("evaluate", "detection", luna / "deeplung_dpn26.csv.gz", "--truth", luna / "annotations.csv"),
        *("--ignore", luna / "annotations_excluded.csv.gz", "--series", luna / "seriesuids.csv"),
    )
    assert "CPM 0.842 (95% interval 0.81" in result.stdout
    assert "888 scans, 1186 nodules: 1136 found, 50 missed" in result.stdout
    assert "46078 false, 5308 on ignored findings, 186 repeat hits, 2969 over the cap" in result.stdout
    sensitivities = [line.split()[1] for line in result.stdout.splitlines() if " to " in line][:7]
    assert sensitivities == ["0.692", "0.769", "0.824", "0.865", "0.893", "0.917", "0.933"]
    with Image.open("deeplung_dpn26-froc.png") as plot:
        assert plot.size == (910, 650)


@pytest.mark.usefixtures("small_study")
def test_marks_on_unlisted_scans_are_dropped_with_a_warning(run):
    result = run(*ARGUMENTS, "--plot", "plots/curve.svg")
    assert "CPM 0.857" in result.stdout  # Half the nodules at 1/8 and 1/4, both at the five other rates.
    assert "FROC area from 0 to 10 FP per scan: 9.75 of 10, a mean sensitivity of 0.975" in result.stdout
    assert result.stderr == "Warning: 1 scan with marks but not listed, so not scored: z\n"
    assert "marks: CPM 0.857" in Path("plots/curve.svg").read_text()


@pytest.mark.usefixtures("small_study")
def test_a_detector_without_marks_scores_zero(run):
    Path("marks.csv").write_text(MARKS)
    assert "CPM 0.000" in run(*ARGUMENTS).stdout


@pytest.mark.usefixtures("small_study")
def test_a_name_is_never_read_as_a_formula_in_the_plot(run):
    name = Path("marks.csv").rename(r"_$\bad$.csv")
    run(*ARGUMENTS[:2], name, *ARGUMENTS[3:], "--plot", "curve.svg")
    assert r"_$\bad$: CPM" in Path("curve.svg").read_text()


@pytest.mark.usefixtures("small_study")
@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("series.csv", "x\n", "truth.csv has no nodule in a scan that series.csv lists."),
        (
            "marks.csv",
            MARKS + "a.mhd,0,0,0,1",
            "No seriesuid in marks.csv is among the scans to score; the first is a.mhd.",
        ),
        ("marks.csv", MARKS + "a,0,0,0,nan", "marks.csv, row 2: probability 'nan' is not a number."),
        (
            "marks.csv",
            MARKS + "a,1.286.994,0,0,1",
            "marks.csv, row 2: coordX '1.286.994' is not between -10000 and 10000.",
        ),
    ],
)
def test_tables_that_cannot_be_scored(run, file, content, message):
    Path(file).write_text(content)
    result = run(*ARGUMENTS, status=1)
    assert (result.stdout, result.stderr) == ("", f"{message}\n")


@pytest.fixture
def rated_study(small_study, tmp_path):
    rows = "a,0,0,0,6,4,1", "a,50,0,0,6,2,3", "b,0,0,0,20,3,5", "b,90,0,0,6,3,5"
    (tmp_path / "truth.csv").write_text(
        "\n".join(["seriesuid,coordX,coordY,coordZ,diameter_mm,readers,texture", *rows])
    )


@pytest.mark.usefixtures("rated_study")
@pytest.mark.parametrize(("readers", "counts"), [(2, "4 nodules: 3"), (3, "3 nodules: 2"), (4, "1 nodule: 1")])
def test_nodules_of_too_few_readers_are_neither_true_nor_false(run, readers, counts):
    output = run(*ARGUMENTS, "--readers", readers, "--draws", 40).stdout
    assert f"{counts} found" in output
    assert "Other marks: 0 false" in output


@pytest.mark.usefixtures("rated_study")
def test_each_grouping_has_a_table_and_a_plot(run):
    output = " ".join(run(*ARGUMENTS, "--by", "texture", "--by", "size", "--plot", "curve.svg").stdout.split())
    assert "non-solid 1 of 1 1.000 0.207 to 1.000 1.000 1.000 1.000 solid 1 of 2 0.500" in output
    assert "15 mm or more 1 of 1" in output
    assert "solid, n = 2: CPM 0.500" in Path("curve-texture.svg").read_text()
    assert Path("curve-size.svg").exists()


@pytest.mark.usefixtures("rated_study")
@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--by subtlety", 1, "No nodule's subtlety is known; give the table of nodules a column subtlety."),
        ("--by thickness", 1, "give --scans, or --series a column thickness_mm."),
        ("--by attachment", 1, "No nodule's attachment is known; give --scans."),
        ("--detector absent", 1, "absent does not hold a trained detector."),
        ("--readers 5", 1, "has no nodule of 5 readers or more"),
        ("--match outline", 2, "go together"),
        ("--match outline --outlines .", 1, "has no volume that is named after a scan, such as a.nii.gz."),
    ],
)
def test_what_the_tables_cannot_answer_is_refused(run, options, status, message):
    result = run(*ARGUMENTS, *options.split(), status=status)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.usefixtures("small_study")
def test_training_patients_are_flagged(run, monkeypatch):
    Path("own").mkdir()
    assert "unknown whether the detector was trained" in run(*ARGUMENTS, "--detector", "own").stderr
    write_patients(Path("own/patients.csv"), [("someone", "b")])
    flagged = run(*ARGUMENTS, "--detector", "own").stdout
    assert "NOT HELD OUT: the detector was trained on the patients of 1 of 2 cases (b)" in flagged
    assert "NOT HELD OUT" not in run(*ARGUMENTS).stdout
    monkeypatch.setattr(weights, "DETECTOR", Path("own"))
    assert "NOT HELD OUT if the marks are from Nodulant's shipped detector" in run(*ARGUMENTS).stdout


def test_with_scans_false_marks_have_a_size_and_kind_and_nodules_an_attachment(run, monkeypatch):
    monkeypatch.setattr(display.stdout, "_width", 200)
    mass, solid, pleural = (DEFAULT_NODULES[number] for number in (0, 1, 4))
    scan = chest_phantom(nodules=(mass, solid, pleural), slice_mm=2.5, pixel_mm=1.5)
    Path("scans").mkdir()
    write_nifti(Path("scans/a.nii"), scan.hu, scan.grid)
    write_table(Path("truth.csv"), (*POSITION, "diameter_mm"), [("a", *pleural.center_mm, pleural.diameter_mm)])
    body = torso()
    heart = body.grid.to_mm(np.unravel_index(body.heart.argmin(), body.grid.shape)).tolist()
    points = pleural.center_mm, mass.center_mm, heart, (0, 0, 900), solid.center_mm
    write_table(Path("marks.csv"), MARK_COLUMNS, [("a", *point, -rank) for rank, point in enumerate(points)])

    result = run(*ARGUMENTS[:5], "--scans", "scans", "--by", "attachment", "--rate", 3, "--draws", 40)
    output = " ".join(result.stdout.split())
    assert "pleural 1 of 1" in output
    assert "False marks at 3 FP per scan: 3" in output
    assert "lung 0 0 1 outside the scan 1 0 0" in output
    assert "Marks on normal anatomy: 1" in output
    assert " a heart " in output
