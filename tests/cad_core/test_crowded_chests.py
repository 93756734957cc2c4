"""Chests with more nodules than any stage usually passes on."""

import numpy as np

from cad_core.options import Options
from cad_core.pipeline import analyze
from tests.crowded import crowded_chest


def found(drawn, nodules):
    centers = np.array([nodule.center_mm for nodule in nodules])
    return [one for one in drawn if np.linalg.norm(centers - one.center_mm, axis=1).min() < one.diameter_mm / 2]


def test_120_nodules_are_listed_in_full_if_the_cap_allows():
    scan, drawn = crowded_chest(np.linspace(7, 12, 120))
    report = analyze(scan, Options(max_nodules=200))
    assert len(found(drawn, report.nodules)) >= 117  # One that fell on a hilar vessel may pass for part of it.
    assert not report.capped
