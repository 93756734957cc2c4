"""What is left of the lungs is searched, whether disease or the scan's range took the rest."""

import numpy as np
import pytest

from cad_core.phantom.torso import torso
from cad_core.pipeline import analyze
from cad_core.resampling import resample
from cad_core.scan import Grid, Scan
from tests.end_to_end.chest import SCALE, full_size_axes, nodule_at


@pytest.fixture(scope="module")
def in_lung(chest):
    full_size = Grid(chest.hu.shape, np.diag([1 / SCALE] * 3 + [1]) @ chest.affine)
    return resample(torso().lungs, torso().grid, full_size) < 3


def denser(chest, where, air_left=0.0):
    """The chest with fluid in place of some or all of the air there."""
    return Scan(np.where(where, 20 + air_left * (chest.hu - 20), chest.hu).astype(np.int16), chest.affine)


def test_an_effusion_and_a_collapsed_lobe_beside_nodules(chest, in_lung):
    x, y, z = full_size_axes(chest)
    effusion, upper_lobe = (x > 0) & (y > 45), (x < 0) & (z > 15 + y / 2)
    report = analyze(denser(chest, in_lung & (effusion | upper_lobe)))
    assert nodule_at("left lower", report.nodules)
    assert nodule_at("right lower", report.nodules)
    assert report.coverage.whole


def test_a_nodule_deep_in_pneumonia(chest, in_lung):
    x, _, z = full_size_axes(chest)
    report = analyze(denser(chest, in_lung & (x < 0) & (z > 0), air_left=0.52))
    assert nodule_at("right upper", report.nodules)
    assert report.diffuse_opacity.regions[0].side == "right"
    assert report.warnings == (report.diffuse_opacity.warning,)
    assert report.emphysema.percent is None


def test_one_lung(chest, in_lung):
    report = analyze(denser(chest, in_lung & (full_size_axes(chest)[0] < 0)))
    assert nodule_at("left lower", report.nodules)
    assert {nodule.side for nodule in report.nodules} == {"left"}
    assert report.coverage.complete
    assert "The right lung is small or absent; any airless part of it was not searched." in report.warnings


@pytest.mark.parametrize(
    ("box", "name", "limits"),
    [
        (np.s_[:50, :, :], "left lower", ["cuts the lungs off at the top;"]),
        (np.s_[62:, :, :], "right upper", ["cuts the lungs off at the bottom;"]),
        (np.s_[25:60, 20:160, 45:205], "left lower", ["at the top and the bottom;", "field of view leaves out"]),
    ],
    ids=["abdomen", "neck", "heart"],
)
def test_part_of_the_lungs(chest, box, name, limits):
    report = analyze(Scan(chest.hu[box], chest.grid[box].affine))
    assert nodule_at(name, report.nodules)
    assert all(limit in warning for limit, warning in zip(limits, report.warnings, strict=True))
