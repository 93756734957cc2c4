from dataclasses import replace

import numpy as np
import pytest

from cad_core.anatomy.structures import Structure
from cad_core.parenchyma.emphysema import measure_emphysema
from cad_core.resampling import nearest


def changed(scan, hu):
    return replace(scan, hu=hu.astype(np.int16))


def noise(scan, sd_hu):
    return np.random.default_rng(0).standard_normal(scan.hu.shape[1:]) * sd_hu


def test_healthy_lungs_have_none(healthy, lungs):
    found = measure_emphysema(healthy, lungs)
    assert found.percent < 0.5
    assert "too little to suggest emphysema" in found.sentence


def test_the_share_is_that_of_all_voxels_and_lies_in_the_right_lobes(healthy, lungs):
    lung = nearest(lungs.labels, lungs.grid, healthy.grid) > 0
    upper = np.arange(len(lung))[:, None, None] > 0.7 * len(lung)
    holes = lung & upper & (np.random.default_rng(0).random(lung.shape, np.float32) < 0.6)
    found = measure_emphysema(changed(healthy, np.where(holes, -985, healthy.hu)), lungs)
    assert found.percent == pytest.approx(100 * holes.sum() / lung.sum(), abs=1)
    assert "which suggests emphysema" in found.sentence
    worst = sorted(found.regions, key=lambda share: -share.percent)
    assert [share.estimated_lobe for share in worst[:2]] == ["upper", "upper"]
    assert len(worst) == 5


UNFIT = {
    "contrast": lambda scan: changed(scan, np.where(scan.hu > -200, scan.hu + 150, scan.hu)),
    "too noisy": lambda scan: changed(scan, scan.hu + noise(scan, 35)),
    "too sharp": lambda scan: changed(scan, np.where(abs(scan.hu - 40) < 60, 40, scan.hu) + noise(scan, 18)),
    "mm thick": lambda scan: replace(scan, thickness_mm=5),
    "calibration": lambda scan: changed(scan, np.maximum(scan.hu, -900)),
    "too little air": lambda scan: changed(scan, np.where(abs(scan.hu + 840) < 90, scan.hu + 150, scan.hu)),
}


@pytest.mark.parametrize("reason", UNFIT)
def test_an_unfit_scan_gets_a_reason_and_no_figure(healthy, lungs, reason):
    found = measure_emphysema(UNFIT[reason](healthy), lungs)
    assert (found.percent, found.regions) == (None, ())
    assert reason in found.sentence


def test_nor_is_there_a_figure_without_whole_lungs_or_an_aorta(healthy, lungs):
    cut = replace(lungs, coverage=lungs.coverage.model_copy(update={"top_cut": True}))
    assert "whole" in measure_emphysema(healthy, cut).not_measured
    without = replace(lungs, structures=lungs.structures * (lungs.structures != Structure.AORTA))
    assert "not found" in measure_emphysema(healthy, without).not_measured
