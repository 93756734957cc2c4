import pytest

from cad_core.measurement.density import Patch
from cad_core.measurement.size import size_of
from cad_core.measurement.solid_part import solid_part
from cad_core.outline import Outline
from cad_core.scan import Grid
from tests.cad_core.measurement.shapes import CENTER, ellipsoid, lung_with


def core_of(*parts, haze_hu=-600):
    grid = Grid.cube(CENTER, 44, 0.5)
    scan = lung_with((20, haze_hu), *parts, side_mm=32)
    return size_of(solid_part(Patch.of(scan, Outline.of(ellipsoid(grid, 20), grid))))


@pytest.mark.parametrize("haze_hu", [-700, -550, -400])
@pytest.mark.parametrize("axes", [(3, 3, 3), (7, 5, 6), (12, 12, 9)])
def test_a_core_has_its_size_in_any_ground_glass(axes, haze_hu):
    size = core_of((axes, 30, (2, 0, 0)), haze_hu=haze_hu)
    assert (size.long_axis_mm, size.short_axis_mm) == pytest.approx(axes[:2], abs=0.8)


def test_a_vessel_and_a_smaller_core_add_nothing():
    size = core_of((6, 30), ((30, 1.8, 1.8), 30), (3, 30, (0, 7, 0)))
    assert size.long_axis_mm == pytest.approx(6, abs=1.2)


def test_it_is_never_empty():
    assert core_of().short_axis_mm > 0
