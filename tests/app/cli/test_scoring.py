from pathlib import Path

import pytest
from PIL import Image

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
        ("series.csv", "x\n", "truth.csv has no nodule in a scan that series.csv lists, so nothing can be scored."),
        (
            "marks.csv",
            MARKS + "a.mhd,0,0,0,1",
            "No seriesuid in marks.csv is listed in series.csv; the first is a.mhd.",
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
