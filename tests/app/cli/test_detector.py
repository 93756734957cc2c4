import json
import re
from pathlib import Path

import pytest
import SimpleITK as sitk

from cad_core import weights
from cad_core.phantom import DEFAULT_NODULES, chest_phantom
from cad_core.tables import write_table
from cad_core.volume_file import write_nifti
from tests.cad_core.measurement.shapes import ellipsoid

POSITION = ("seriesuid", "coordX", "coordY", "coordZ")
BRIEFLY = ("--proposer-steps", 2, "--judge-steps", 2, "--folds", 2, "--pasted", 6)


def cpms(output):
    return [float(figure) for figure in re.findall(r"Composite CPM (\S+)", output)]


def test_the_composite_benchmark_sets_the_peer_beside_us(run, lidc, tmp_path):
    output = run("evaluate", "composite", *lidc, "--split", "train", "--by", "thickness", "--by", "attachment").output
    assert "Attachment" in output
    assert "False marks at 1 FP per scan" in output
    assert "over 1.25 to 2.5 mm  2 of 2" in output
    assert cpms(output) == [1, 1, 0.5]
    assert (tmp_path / "composite-froc.png").read_bytes().startswith(b"\x89PNG")


def test_fine_tuning_gives_another_detector_that_still_finds_the_nodules(run, lidc, tmp_path):
    background = "--background", lidc[1] / "scans" / "train" / "whole"
    output = run("train", "detector", *lidc, *BRIEFLY, *background, "--start", weights.DETECTOR, "--out", "new").output
    assert cpms(output) == [1]
    files = sorted(path.name for path in (tmp_path / "new").iterdir())
    assert files == [
        "calibration.json",
        "judge-0.safetensors",
        "judge-1.safetensors",
        "patients.csv",
        "proposer.safetensors",
        "tuning.json",
    ]
    run("analyze", background[1], "--detector", "new", "--threshold", 0.5, "--out", "results")
    report = json.loads((tmp_path / "results" / "report.json").read_text())
    assert report["models"]["detector"] != weights.folder_digest(weights.DETECTOR)
    assert len(report["nodules"]) >= 4


@pytest.fixture
def luna16(tmp_path):
    """Two small chests in LUNA16's layout, the first with an outline."""
    chest, nodules = chest_phantom(slice_mm=2.5, pixel_mm=1.5), []
    first = DEFAULT_NODULES[0]
    box = chest.grid.box_around([(-180, -180, first.center_mm[2] - 25), (180, 180, first.center_mm[2] + 25)])
    hu, grid = chest.hu[box], chest.grid[box]
    for number in range(2):
        image = sitk.GetImageFromArray(hu)
        image.SetSpacing(grid.spacing[::-1])
        image.SetOrigin(grid.affine[:3, 3])
        (tmp_path / f"luna/subset{number}").mkdir(parents=True)
        sitk.WriteImage(image, tmp_path / f"luna/subset{number}/1.{number}.mhd")
        nodules += [(f"1.{number}", *n.center_mm, n.diameter_mm) for n in DEFAULT_NODULES if grid.contains(n.center_mm)]
    write_table(tmp_path / "truth.csv", (*POSITION, "diameter_mm"), nodules)
    (tmp_path / "outlines").mkdir()
    outline = ellipsoid(grid, first.diameter_mm, center=first.center_mm).astype("u1")
    write_nifti(tmp_path / "outlines" / "1.0.nii.gz", outline, grid)
    return "--scans", "luna", "--truth", "truth.csv"


def test_fine_tuning_detecting_and_scoring_on_luna16s_layout(run, luna16):
    output = run("train", "detector", *luna16, *BRIEFLY, "--outlines", "outlines", "--start", "shipped", "--out", "new")
    assert "Learning from 2 whole scans and 0 cubes." in output.stdout
    assert "over 1.25 to 2.5 mm" in output.stdout
    assert "Texture" not in output.stdout
    run("detect", "luna/subset1/1.1.mhd", "--detector", "new", "--out", "marks.csv")
    scored = run("evaluate", "detection", "marks.csv", *luna16[2:], "--scans", "luna/subset1", "--by", "thickness")
    assert re.search(r"^1 scan, .* 0 missed.*over 1.25 to 2.5 mm", scored.stdout, re.DOTALL)


def test_training_stops_at_once_for_what_would_spoil_it_later(run, luna16):
    command = "train", "detector", *luna16, *BRIEFLY, "--out", "."
    assert "No such file or directory: absent" in run(*command, "--background", "absent", status=1).stderr
    assert "does not hold a trained detector" in run(*command, "--start", "luna", status=1).stderr
    Path("checkpoints").mkdir()
    Path("checkpoints/judge-0.checkpoint").touch()
    assert "checkpoints is in the way" in run(*command, status=1).stderr
    Path("checkpoints/run").write_text("another")
    assert "from a run with other patients" in run(*command, status=1).stderr
    Path("truth.csv").write_text("seriesuid,coordX,coordY,coordZ,diameter_mm,readers\n1.0,0,0,0,6,1")
    assert "needs a nodule of 3 readers or more" in run(*command, status=1).stderr


@pytest.mark.parametrize("options", ["", "--scans s", "--data d --truth t", "--scans s --truth t --tables d"])
def test_training_takes_one_kind_of_data(run, options):
    run("train", "detector", "--out", "new", *options.split(), status=2)
