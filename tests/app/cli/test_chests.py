import shutil
from pathlib import Path

import numpy as np
import pytest

from app.cli import display
from cad_core import weights
from cad_core.anatomy.lungs import find_lungs
from cad_core.anatomy.structures import Structure
from cad_core.labels import POSITION
from cad_core.phantom import DEFAULT_NODULES, chest_phantom
from cad_core.scan import Grid
from cad_core.tables import write_table
from cad_core.training.patients import write_patients
from cad_core.volume_file import write_nifti

COMMAND = "evaluate", "chests", "--data", ".", "--labels", "labels"
MASS, SOLID, PART_SOLID = (nodule.center_mm for nodule in DEFAULT_NODULES[:3])


@pytest.fixture
def labels(tmp_path):
    """Two chests in `val`, of which `air` holds nothing, and that one again in `train`."""
    (tmp_path / "labels" / "anatomy").mkdir(parents=True)
    write_nifti(tmp_path / "air.nii", np.full((20, 20, 20), -1000, np.int16), Grid.cube((0, 0, 0), 20, 2))
    (tmp_path / "chest.nii").touch()
    chests = [("chest.nii", "1.1", "A", "val"), ("air.nii", "1.2", "B", "val"), ("air.nii", "1.3", "C", "train")]
    write_table(tmp_path / "labels" / "chests.csv", ("folder", "seriesuid", "patient", "split"), chests)
    findings = [("1.1", *MASS, 18, "tumour"), ("1.1", *SOLID, 9, "vessel"), ("1.2", 0, 0, 0, 20, "tumour")]
    write_table(tmp_path / "labels" / "findings.csv", (*POSITION, "diameter_mm", "kind"), findings)


@pytest.mark.usefixtures("labels")
def test_the_whole_analysis_is_scored_against_the_labels(run, monkeypatch):
    monkeypatch.setattr(display.stdout, "_width", 200)
    scan = chest_phantom(nodules=DEFAULT_NODULES[:2], slice_mm=2.5, pixel_mm=1.5)
    lungs = find_lungs(scan)
    write_nifti(Path("chest.nii"), scan.hu, scan.grid)
    without_heart = np.where(lungs.structures == Structure.HEART, Structure.OTHER, lungs.structures).astype("u1")
    write_nifti(Path("labels/anatomy/chest.nii.gz"), without_heart, lungs.grid)
    shutil.copytree(weights.DETECTOR, "own")
    write_patients(Path("own/patients.csv"), [("A", "another series")])

    result = run(*COMMAND, "--detector", "own", "--threshold", 0.5)
    output = " ".join(result.stdout.split())
    assert "air.nii was declined" in result.stderr
    assert "2 chests, 1 declined" in output
    assert "Tumours: 1 of 2 found (50%), 1 at a score of 0.5 or more" in output
    assert "air.nii 0, 0, 0 20 missed" in output
    assert "Marks on normal anatomy: 1" in output
    assert "chest.nii vessel 92, 40, -35" in output
    assert "right lung 1 1.000" in output
    assert "heart 1 0.000" in output
    assert "NOT HELD OUT: the detector was trained on the patients of 1 of 2 cases (A)" in output
    assert "NOT HELD OUT: the model of the chest" not in output


@pytest.mark.usefixtures("labels")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--split test", "has no chest in the split test."),
        ("--split train", "Every chest was declined"),
        ("--data labels", "which does not exist."),
        ("--labels .", "No such file or directory: findings.csv"),
    ],
)
def test_chests_that_cannot_be_scored_are_refused(run, options, message):
    result = run(*COMMAND, *options.split(), status=1)
    assert message in result.stderr
    assert not result.stdout
