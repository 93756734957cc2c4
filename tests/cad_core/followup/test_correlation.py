import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from cad_core.followup.correlation import correlations, peaks, products
from cad_core.followup.matching import pairs


@given(st.integers(1, 7), st.integers(0, 6))
def test_products_are_plain_correlation(side, spare):
    block, window = (np.random.default_rng(n).normal(size=(n,) * 3) for n in (side, side + spare))
    assert products(block, window) == pytest.approx(signal.correlate(window, block, "valid", "direct"))


@given(st.tuples(*[st.floats(-2.4, 2.4)] * 3))
def test_a_shift_is_found_to_a_fraction_of_a_voxel(shift):
    fixed = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(25, 25, 25)), 1)
    (found,), (score,) = peaks(correlations(fixed, ndimage.shift(fixed, shift), np.array([[12, 12, 12]]), 13, 3))
    assert found == pytest.approx(shift, abs=0.2)
    assert 0.75 < score < 1.001


def test_close_neighbours_keep_their_own_partners():
    now, then = np.array([[0, 0, 0], [4, 0, 0], [50, 0, 0]]), np.array([[6, 0, 0], [2.5, 0, 0], [60, 0, 0]])
    sizes = np.full(3, 4.0)
    assert pairs(now, sizes, then, sizes) == {0: 1, 1: 0}
    assert pairs(now, sizes, np.empty(0), np.empty(0)) == pairs(np.empty(0), np.empty(0), then, sizes) == {}
