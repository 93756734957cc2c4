import numpy as np
import pytest

from cad_core.anatomy.network import AnatomyNetwork
from cad_core.labels import POSITION
from cad_core.networks import load_weights
from cad_core.tables import write_table
from cad_core.training.anatomy.atlas import phantom_atlas
from cad_core.training.patients import read_patients
from cad_core.volume_file import write_nifti


@pytest.fixture
def labels(tmp_path):
    """For the whole scan of the `lidc` fixture, under another series UID, and a `val` chest."""
    folder, atlas = tmp_path / "labels", phantom_atlas(0)
    (folder / "anatomy").mkdir(parents=True)
    write_nifti(folder / "anatomy" / "whole.nii.gz", atlas.labels.numpy(), atlas.grid)
    rows = [("scans/train/whole", "1.2", "learnt", "train"), ("scans/val/whole", "1.3", "kept back", "val")]
    write_table(folder / "chests.csv", ("folder", "seriesuid", "patient", "split"), rows)
    write_table(folder / "findings.csv", (*POSITION, "diameter_mm", "kind"), [("1.2", -72, 5, 72, 18, "Tumour")])
    return folder


def test_training_writes_the_weights_and_names_the_patients_of_train(run, lidc, labels, tmp_path):
    output = run("train", "anatomy", *lidc[:2], "--labels", labels, "--steps", 3, "--out", "new/anatomy.safetensors")
    assert "Learnt from 1 chest" in output.stdout
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["anatomy.patients.csv", "anatomy.safetensors"]
    assert read_patients(tmp_path / "new" / "anatomy.patients.csv").patients == {"learnt"}
    network = load_weights(AnatomyNetwork(), tmp_path / "new" / "anatomy.safetensors")
    assert all(weight.isfinite().all() for weight in network.parameters())


def test_a_label_map_with_other_values_is_named(run, lidc, labels):
    write_nifti(labels / "anatomy" / "whole.nii.gz", np.full((4, 4, 4), 52, "u1"), phantom_atlas(0).grid[:4, :4, :4])
    output = run("train", "anatomy", *lidc[:2], "--labels", labels, "--out", "anatomy.safetensors", status=1)
    assert "has values other than 0 to 10 and 255" in " ".join(output.stderr.split())


def test_the_detector_learns_from_labelled_chests_and_lists_them_with_those_of_its_start(run, lidc, labels, tmp_path):
    briefly = "--proposer-steps", 0, "--judge-steps", 1, "--pasted", 4
    output = run("train", "detector", *lidc, "--labels", labels, *briefly, "--start", "shipped", "--out", "new")
    assert "Learning from 2 whole scans and 2 cubes." in output.stdout
    patients = read_patients(tmp_path / "new" / "patients.csv").patients
    assert {"learnt", "whole", "series0", "LIDC-IDRI-0001"} <= patients
    assert "kept back" not in patients
    run("train", "detector", *lidc, "--proposer-steps", 0, "--out", "other", status=2)
