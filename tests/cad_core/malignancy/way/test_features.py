import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad_core.malignancy.way.features import way_features
from cad_core.scan import Grid, Scan
from tests.cad_core.measurement.shapes import CENTER, lung_with, volume


def features(scan, sides_mm):
    return way_features(scan, CENTER + np.outer((-0.5, 0.5), np.broadcast_to(sides_mm, 3)))


@pytest.mark.parametrize(("axes", "hu"), [(8, 30), ((20, 12, 14), 30), (14, -550)])
def test_the_contour_finds_the_edge_in_a_loose_box(axes, hu):
    found = features(lung_with((axes, hu), side_mm=36), np.add(axes, 4))
    assert np.exp(found["log_volume"]) == pytest.approx(volume(axes), rel=0.15)
    assert found["hu_high"] == pytest.approx(hu, abs=50)
    assert found["surface_alignment_mean"] > 0.85
    assert (found["ray_length_sd"] > 0.1) == isinstance(axes, tuple)


@pytest.mark.parametrize("neighbour", [((40, 2.5, 2.5), 30), ((20, 90, 90), 30, (14, 0, 0))], ids=["vessel", "wall"])
def test_the_contour_does_not_follow_what_the_nodule_touches(neighbour):
    found = features(lung_with((12, 30), neighbour, side_mm=36), 14)
    assert np.exp(found["log_volume"]) == pytest.approx(volume(12), rel=0.2)
    assert np.exp(found["log_perimeter"]) == pytest.approx(12 * np.pi, rel=0.12)


@given(st.integers(-1024, 3000), st.sampled_from([0, 400]), st.tuples(*[st.floats(0.5, 170)] * 3))
def test_any_box_in_anything_gives_finite_features(hu, noise, sides):
    grid = Grid.cube(CENTER, 12, 2.0)
    scan = Scan(np.random.default_rng(0).normal(hu, noise, grid.shape).astype(np.int16), grid.affine)
    assert np.isfinite(list(features(scan, sides).values())).all()
