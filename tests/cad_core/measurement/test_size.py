from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad_core.measurement.size import Size, size_of
from cad_core.outline import Outline
from cad_core.scan import Grid
from tests.cad_core.measurement.shapes import CENTER, ellipsoid, volume


@given(st.floats(4, 60), st.floats(0.5, 1), st.floats(0.5, 1.5), st.floats(0, 180))
def test_an_ellipsoid_has_its_axial_diameters_however_it_is_turned(long, narrowing, height, degrees):
    axes, step = (long, long * narrowing, long * height), long / 40
    grid = Grid.cube(CENTER + 0.3 * step, 64, step)
    size = size_of(Outline.of(ellipsoid(grid, axes, degrees=degrees), grid))
    assert size.long_axis_mm == pytest.approx(axes[0], abs=0.6 * step)
    assert size.short_axis_mm == pytest.approx(axes[1], abs=step)
    assert size.volume_mm3 == pytest.approx(volume(axes), rel=0.02)
    assert size.center_mm == pytest.approx(CENTER, abs=0.2 * step)


def test_both_axes_come_from_one_slice():
    grid = Grid.upright((0, 0, 0), (2, 60, 60), 0.5)
    mask = np.zeros(grid.shape, bool)
    mask[0] = ellipsoid(grid, (24, 6, 99), center=(15, 15, 0))[0]
    mask[1] = ellipsoid(grid, (14, 14, 99), center=(15, 15, 0))[1]
    size = size_of(Outline.of(mask, grid))
    assert (size.long_axis_mm, size.short_axis_mm) == pytest.approx((24, 6), abs=0.4)


def test_one_voxel_has_a_size():
    size = size_of(Outline.of(np.ones((1, 1, 1), bool), Grid.upright((1, 2, 3), 1, 0.5)))
    assert size.center_mm == (1, 2, 3)
    assert size.volume_mm3 == pytest.approx(0.125)
    assert 0 < size.short_axis_mm <= size.long_axis_mm <= 0.5


@given(st.integers(1, 999), st.integers(1, 999), st.floats(-0.049, 0.049))
def test_the_mean_axis_is_that_of_the_reported_axes_with_halves_up(long, short, rest):
    expected = (Decimal(long + short) / 20).quantize(Decimal("0.1"), ROUND_HALF_UP)
    assert Size((0, 0, 0), 1, long / 10 + rest, short / 10 + rest).mean_axis_mm == float(expected)
