import pytest

from cad_core.errors import InputError
from cad_core.evaluation.attachment import attachment_of
from cad_core.labels import Label
from cad_core.scan import Scan
from tests.cad_core.measurement.shapes import CENTER, lung_with

NODULE, LABEL = (8, 30), Label(tuple(CENTER), 8)
VESSEL = ((40, 2.5, 2.5), 30, (18, 0, 0))
FISSURE = ((1.5, 200, 200), -650)


def wall(gap_mm):
    return (30, 200, 200), 30, (19 + gap_mm, 0, 0)


@pytest.mark.parametrize(
    ("beside", "attachment"),
    [
        ([], "isolated"),
        ([wall(0)], "pleural"),
        ([wall(5)], "isolated"),
        ([FISSURE], "fissural"),
        ([(*FISSURE, (9, 0, 0))], "isolated"),
        ([VESSEL], "vascular"),
        ([((40, 2.5, 2.5), 30, (0, 9, 0))], "isolated"),
        ([FISSURE, VESSEL], "fissural"),
        ([FISSURE, wall(0)], "pleural"),
    ],
)
def test_a_nodule_is_classed_by_what_it_touches(beside, attachment):
    assert attachment_of(lung_with(*beside, NODULE, pixel_mm=1), LABEL) == attachment


def test_a_small_flipped_cube_gives_the_same_class():
    scan, box = lung_with(wall(0), NODULE, pixel_mm=1), (slice(38, 9, -1), slice(10, 39), slice(38, 9, -1))
    assert attachment_of(Scan(scan.hu[box], scan.grid[box].affine), LABEL) == "pleural"


def test_a_nodule_outside_its_scan_is_refused():
    with pytest.raises(InputError, match=r"\(0, 0, 0\) lies outside"):
        attachment_of(lung_with(pixel_mm=2), Label((0, 0, 0), 8))
