import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad_core.malignancy.growth.change import changes, evidence, learn_dictionary
from cad_core.malignancy.growth.shapes import DIRECTIONS, RAYS, radii_of, refined, unit_shapes, volume_mm3
from cad_core.outline import Outline
from cad_core.scan import Grid
from tests.cad_core.measurement.shapes import CENTER, ellipsoid, volume

GRID = Grid.cube(CENTER, 48, 0.5)


def ellipsoid_radii(axes_mm):
    return 1 / np.linalg.norm(2 * DIRECTIONS / axes_mm, axis=1)


@given(st.tuples(*[st.floats(8, 20)] * 3))
def test_radii_give_an_ellipsoids_surface_and_volume(axes_mm):
    radii = radii_of(Outline.of(ellipsoid(GRID, axes_mm), GRID))
    assert radii == pytest.approx(ellipsoid_radii(axes_mm), abs=0.35)
    assert volume_mm3(radii) == pytest.approx(volume(axes_mm), rel=0.04)


def test_a_ring_and_a_single_voxel_have_usable_radii():
    ring = ellipsoid(GRID, (20, 20, 6)) & ~ellipsoid(GRID, (12, 12, 100))
    for mask in (ring, ellipsoid(GRID, 0.5, center=CENTER + 0.25)):
        assert np.isfinite(np.log(radii_of(Outline.of(mask, GRID)))).all()


def test_the_prior_cuts_a_leak_back_and_leaves_a_known_shape_of_any_size():
    shapes = unit_shapes(np.array([ellipsoid_radii(axes) for axes in np.random.default_rng(0).uniform(6, 14, (40, 3))]))
    true = ellipsoid_radii((30, 22, 25))
    leak = DIRECTIONS @ (0.6, 0.8, 0) > 0.95
    kept, mended = refined(np.array([true, true * (1 + leak)]), shapes)
    assert kept == pytest.approx(true)
    assert (mended / true)[leak].max() < 1.2
    assert mended[~leak] == pytest.approx(true[~leak])


def yearly(*factors):
    return changes(
        np.array([[np.full(RAYS, 4.0), np.full(RAYS, 4.0 * f)] for f in factors]), np.full(len(factors), 365)
    )


def test_a_change_is_a_rate_whatever_the_size_and_direction():
    random = np.random.default_rng(0)
    before, growth = random.uniform(3, 5, RAYS), random.uniform(1, 1.3, RAYS)
    pair = np.array([before, before * growth])
    slower = np.array([before * growth**-0.5, before * growth**1.5])
    same = changes(np.array([pair, 3 * pair, pair[:, random.permutation(RAYS)], slower]), np.array([90, 90, 90, 180]))
    assert same == pytest.approx(np.tile(same[0], (4, 1)))


def test_shrinking_is_not_taken_for_growth():
    benign, malignant = (learn_dictionary(yearly(*np.linspace(*ends, 12)), 0) for ends in ((0.95, 1.05), (1.3, 2)))
    shrunk, still, grown = evidence(yearly(0.6, 1, 1.6), benign, malignant)
    assert max(shrunk, still) < 0 < grown
