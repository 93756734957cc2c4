import gzip
import json
import re

import pytest

from cad_core import weights
from cad_core.phantom import DEFAULT_NODULES, chest_phantom
from cad_core.scan import Grid
from cad_core.tables import write_table
from cad_core.volume_file import write_nifti
from dicom_io.ct import ct_slices
from tests.cad_core.measurement.shapes import ellipsoid

POSITION = ("seriesuid", "coordX", "coordY", "coordZ")
BRIEFLY = ("--proposer-steps", 2, "--judge-steps", 2, "--folds", 2, "--pasted", 6)


@pytest.fixture(scope="module")
def lidc(tmp_path_factory):
    """The options for a data set in LIDC's layout: two patients' cubes and one whole scan, all from the phantom."""
    root = tmp_path_factory.mktemp("lidc")
    for folder in ("cubes/train", "scans/train/whole", "votes", "lidc", "luna16"):
        (root / folder).mkdir(parents=True)
    chest = chest_phantom(slice_mm=2.5, pixel_mm=1.5)
    for number, dataset in enumerate(ct_slices(chest)):
        dataset.save_as(root / "scans" / "train" / "whole" / f"{number}.dcm", enforce_file_format=True)
    cubes = []
    for number, nodule in enumerate(DEFAULT_NODULES[:2]):
        box = chest.grid.box_around(Grid.cube(nodule.center_mm, 2, 48).corners_mm)
        votes = 4 * ellipsoid(chest.grid[box], nodule.diameter_mm, center=nodule.center_mm).astype("u1")
        write_nifti(root / "cubes" / "train" / f"cube{number}.nii.gz", chest.hu[box], chest.grid[box])
        write_nifti(root / "votes" / f"cube{number}.nii.gz", votes, chest.grid[box])
        cubes.append((f"cube{number}", "train", number, f"series{number}"))
    series = ("series0", "series1", "whole")
    nodules = [(uid, *n.center_mm, n.diameter_mm, number) for uid in series for number, n in enumerate(DEFAULT_NODULES)]
    write_table(root / "lidc" / "cubes.csv", ("cube", "split", "nodule", "seriesuid"), cubes)
    write_table(root / "lidc" / "scans.csv", ("seriesuid", "patient", "thickness_mm"), [(s, s, 2.5) for s in series])
    write_table(root / "lidc" / "nodules.csv", (*POSITION, "diameter_mm", "nodule"), nodules)
    tables = {
        "annotations_excluded.csv.gz": "seriesuid,coordX,coordY,coordZ,diameter_mm",
        "deeplung_dpn26.csv.gz": "seriesuid,coordX,coordY,coordZ,probability\nseries0,-72,5,72,0.9",
    }
    for name, text in tables.items():
        (root / "luna16" / name).write_bytes(gzip.compress(text.encode()))
    (root / "luna16" / "seriesuids.csv").write_text("\n".join(series))
    return "--data", root, "--tables", root


def cpms(output):
    return [float(figure) for figure in re.findall(r"Composite CPM (\S+)", output)]


def test_the_composite_benchmark_sets_the_peer_beside_us(run, lidc, tmp_path):
    output = run("evaluate", "composite", *lidc, "--split", "train").output
    assert cpms(output) == [1, 1, 0.5]
    assert (tmp_path / "composite-froc.png").read_bytes().startswith(b"\x89PNG")


def test_fine_tuning_gives_another_detector_that_still_finds_the_nodules(run, lidc, tmp_path):
    background = "--background", lidc[1] / "scans" / "train" / "whole"
    output = run("train", "detector", *lidc, *BRIEFLY, *background, "--start", weights.DETECTOR, "--out", "new").output
    assert cpms(output) == [1]
    files = sorted(path.name for path in (tmp_path / "new").iterdir())
    assert files == ["calibration.json", "judge-0.safetensors", "judge-1.safetensors", "proposer.safetensors"]
    run("analyze", background[1], "--detector", "new", "--threshold", 0.5, "--out", "results")
    report = json.loads((tmp_path / "results" / "report.json").read_text())
    assert report["models"]["detector"] != weights.digests()["detector"]
    assert len(report["nodules"]) >= 4
