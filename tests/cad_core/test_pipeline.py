from dataclasses import replace

import numpy as np
import pytest

from cad_core.errors import Declined
from cad_core.options import Options
from cad_core.phantom import DEFAULT_NODULES, PhantomNodule, chest_phantom
from cad_core.pipeline import analyze
from cad_core.report import Report
from cad_core.scan import Scan

COARSE = {"slice_mm": 2.0, "pixel_mm": 1.0}


@pytest.fixture(scope="module")
def chest():
    return chest_phantom(**COARSE)


@pytest.fixture(scope="module")
def report(chest):
    return analyze(chest)


def on(nodule, report):
    radius = nodule.diameter_mm / 2
    return [n for n in report.nodules if np.linalg.norm(np.subtract(n.center_mm, nodule.center_mm)) < radius]


def test_every_kind_of_nodule_is_reported_once_and_nothing_else(report):
    assert [len(on(nodule, report)) for nodule in DEFAULT_NODULES] == [1] * len(DEFAULT_NODULES)
    assert [nodule.number for nodule in report.nodules] == list(range(1, len(DEFAULT_NODULES) + 1))
    assert (report.warnings, report.diffuse_opacity) == ((), None)
    assert report.emphysema.percent < 1
    assert Report.model_validate_json(report.model_dump_json()) == report


def test_masses_get_one_mark_each():
    masses = (PhantomNodule((-80.0, 10.0, 0.0), 65.0), PhantomNodule((112.0, 25.0, -10.0), 42.0))
    report = analyze(chest_phantom(nodules=masses, **COARSE))
    assert len(report.nodules) == 2
    for mass in masses:
        (found,) = on(mass, report)
        assert found.name.startswith("Mass")
        assert found.long_axis_mm == pytest.approx(mass.diameter_mm, rel=0.25)


def test_the_cap_keeps_the_most_important_and_is_stated(chest, report):
    capped = analyze(chest, Options(max_nodules=2))
    assert capped.nodules == report.nodules[:2]
    assert capped.nodules[0] in on(DEFAULT_NODULES[0], capped), "the spiculated one"
    assert capped.warnings[0].startswith("Of 6 nodules marked, the list holds the 2 most important. It leaves out 4 ")


def test_marks_that_are_too_many_to_measure_are_counted(chest, monkeypatch):
    monkeypatch.setattr("cad_core.shortlist.MOST_OUTLINED", 1)
    report = analyze(chest, Options(max_nodules=2))
    assert report.capped
    assert report.warnings == ("There were too many marks to measure: the smallest, 4 in all, are left out.",)


def test_a_scan_that_cuts_the_lungs_says_so(chest):
    top = np.s_[len(chest.hu) * 2 // 3 :, :, :]
    report = analyze(Scan(chest.hu[top], chest.grid[top].affine, thickness_mm=4.0, warnings=("From reading.",)))
    assert report.warnings == (
        "The scan cuts the lungs off at the bottom; lung outside it was not analysed.",
        "The slices are 4 mm thick, so small nodules may be missed.",
        "From reading.",
    )


def test_thick_slices_are_declined(chest):
    with pytest.raises(Declined, match=r"7\.5 mm thick"):
        analyze(replace(chest, thickness_mm=7.5))


def test_a_hole_in_the_lungs_is_declined(chest):
    middle = len(chest.hu) // 2
    with pytest.raises(Declined, match="3 slices in a row"):
        analyze(replace(chest, missing_slices=(middle - 9, middle, middle + 1, middle + 2)))
