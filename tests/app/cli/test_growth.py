import gzip
import re
from dataclasses import astuple, replace

import numpy as np
import pytest
from safetensors.numpy import save_file
from typer.testing import CliRunner

from app.cli import app
from cad_core.errors import InputError
from cad_core.malignancy.growth.model import GrowthModel
from cad_core.scan import as_point
from cad_core.tables import write_table
from cad_core.training.growth.pairs import read_pairs
from cad_core.volume_file import write_nifti
from tests.cad_core.measurement.shapes import CENTER, lung_with

PATIENTS = 20
ELSEWHERE = np.array([100.0, -50, 20])
"""The prior's origin differs."""


def ball(diameter, seed, shift=0):
    scan = lung_with((diameter, 30), side_mm=30, seed=seed)
    affine = scan.affine.copy()
    affine[:3, 3] += shift
    return replace(scan, affine=affine)


def row(number):
    return {
        "patient": f"P{number}",
        "diagnosis": ("benign", "Malignant")[number % 2],
        "prior": f"prior{number}.nii",
        "current": f"current{number}.nii",
        **{f"prior{axis}": mm for axis, mm in zip("XYZ", (CENTER + ELSEWHERE).tolist(), strict=True)},
        **{f"current{axis}": mm for axis, mm in zip("XYZ", CENTER.tolist(), strict=True)},
        "prior_date": "2023-03-01",
        "current_date": "20240301",
        "days": "",
    }


def listing(path, **first):
    rows = [row(0) | first, *map(row, range(1, PATIENTS))]
    write_table(path, list(rows[0]), (list(cells.values()) for cells in rows))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    for number in range(PATIENTS):
        size = 6 + number / 5
        scans = {"prior": ball(size, number, ELSEWHERE), "current": ball(size * (1 + number % 2 * 0.3), 99 - number)}
        for time, scan in scans.items():
            write_nifti(root / f"{time}{number}.nii", scan.hu, scan.grid)
    return root


@pytest.fixture(scope="module")
def trained(folder):
    arguments = ["train", "growth", "--pairs", listing(folder / "pairs.csv"), "--out", folder / "model"]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_training_prints_cross_validated_areas(trained):
    assert "10 benign and 10 malignant pairs of 20 patients" in trained
    for title in ("Growth", "Fused", "Volume change"):
        assert re.search(title + r"( +1.000 \(1.000 to 1.000\)){2}", trained)


def test_the_model_scores_a_new_pair(trained, folder):
    model, prior = GrowthModel.load(folder / "model"), ball(8, 1, ELSEWHERE)

    def scores(diameter, days=365):
        return model.score(ball(diameter, 2), prior, as_point(CENTER), as_point(CENTER + ELSEWHERE), days, 0.4)

    still, shrunk, grown = map(astuple, map(scores, (8, 6, 10.5)))
    assert max(still) < 0.3
    assert max(shrunk) < 0.5
    assert min(grown) > 0.7
    assert scores(10.5, days=59) is None


@pytest.mark.parametrize(
    "cells",
    [{}, {"days": 366}, {"days": 366, "prior_date": ""}, {"prior_date": "2023/3/1 00:00:00"}],
    ids=["dates", "both", "days", "spreadsheet"],
)
def test_the_interval_comes_from_days_or_dates(folder, cells):
    assert read_pairs(listing(folder / "other.csv", **cells))[0].days == 366


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"diagnosis": "unknown"}, "row 2: diagnosis must be benign or malignant"),
        ({"diagnosis": "malignant"}, "there are 9 and 11"),
        ({"prior": "gone.nii"}, "row 2: the prior scan"),
        ({"prior": "current0.nii"}, "the same scan"),
        ({"prior": "prior1.nii"}, "row 3: an earlier row gives one of these scans to another patient"),
        (row(2), "row 4: it repeats the pair of row 2"),
        ({"prior": "other.csv"}, "row 2: "),
        ({"prior_date": "01/03/2023"}, "year first"),
        ({"prior_date": "2023-02-30"}, "year first"),
        ({"prior_date": "2025-03-01"}, "60 to 3650 days after the prior, not -365"),
        ({"prior_date": ""}, "needs days"),
        ({"days": 300}, "disagree"),
        ({"priorX": 0}, "row 2: the prior point lies outside its scan"),
    ],
)
def test_a_bad_row_is_named_and_the_old_model_kept(run, folder, tmp_path, cells, cause):
    (tmp_path / "model").write_text("old")
    table = listing(folder / "other.csv", **cells)
    assert cause in run("train", "growth", "--pairs", table, "--out", "model", status=1).output
    assert (tmp_path / "model").read_text() == "old"


def test_an_input_is_never_replaced(run, folder):
    table = listing(folder / "other.csv")
    for out in (table, folder / "prior3.nii"):
        assert "which is an input" in run("train", "growth", "--pairs", table, "--out", out, status=1).output


@pytest.mark.parametrize("options", [(), ("--simulated",), ("--pairs", "a", "--simulated"), ("--pairs=a", "--data=b")])
def test_one_source_of_pairs_is_needed(run, options):
    run("train", "growth", "--out", "model", *options, status=2)


def test_a_simulated_model_learns_but_is_refused_for_rating(run, tmp_path):
    for part in ("cubes/train", "lidc", "luna16"):
        (tmp_path / part).mkdir(parents=True)
    names, scan = [f"cube{number}" for number in range(PATIENTS)], ball(7, 0)
    for name in names:
        write_nifti(tmp_path / "cubes" / "train" / f"{name}.nii.gz", scan.hu, scan.grid)
    columns = ("seriesuid", "coordX", "coordY", "coordZ", "diameter_mm")
    lidc = tmp_path / "lidc"
    write_table(lidc / "cubes.csv", ("split", "cube", "nodule", "seriesuid"), (("train", n, n, n) for n in names))
    write_table(lidc / "scans.csv", ("seriesuid", "patient", "thickness_mm"), ((n, n, 1) for n in names))
    write_table(lidc / "nodules.csv", (*columns, "nodule"), ((n, *CENTER.tolist(), 7, n) for n in names))
    (tmp_path / "luna16" / "annotations_excluded.csv.gz").write_bytes(gzip.compress(",".join(columns).encode()))
    output = run("train", "growth", "--simulated", "--data", ".", "--tables", ".", "--out", "model").output
    assert float(re.search(r"Growth +(\S+)", output)[1]) > 0.85
    with pytest.raises(InputError, match="simulated growth, so it cannot rate"):
        GrowthModel.load(tmp_path / "model")


def test_other_files_are_not_growth_models(trained, folder, tmp_path):
    (tmp_path / "cut").write_bytes((folder / "model").read_bytes()[:-8])
    (tmp_path / "empty").touch()
    save_file({"weights": np.zeros(3)}, tmp_path / "other")
    for name in ("cut", "empty", "other", "missing"):
        with pytest.raises(InputError, match=r"not a growth model|does not exist"):
            GrowthModel.load(tmp_path / name)
