import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cad_core.detection.merging import MOST_MARKS, USUAL_MARKS, distinct, strongest_marks


def test_a_small_mark_inside_a_large_one_goes_only_when_nested():
    centers, scores, reach = np.array([[0, 0, 0], [10, 0, 0], [40, 0, 0.0]]), np.array([3, 2, 5]), np.array([20, 3, 3])
    assert distinct(centers, scores, reach, nested=True) == [2, 0]
    assert distinct(centers, scores, reach, nested=False) == [2, 0, 1]


@given(st.integers(0, 10_000), st.integers(0, 40))
def test_kept_marks_are_apart_and_each_dropped_one_has_a_stronger_neighbour(seed, count):
    random = np.random.default_rng(seed)
    centers, scores = random.uniform(0, 20, (count, 3)), random.random(count)
    kept = distinct(centers, scores, np.full(count, 5.0), nested=True)
    near = cdist(centers, centers) < 5
    assert near[np.ix_(kept, kept)].sum() == len(kept)
    assert all((near[i, kept] & (scores[kept] >= scores[i])).any() for i in range(count))


@pytest.mark.parametrize(("likely", "expected"), [(0, USUAL_MARKS), (50, USUAL_MARKS), (130, 260), (1200, MOST_MARKS)])
def test_more_marks_are_passed_on_only_when_many_are_likely(likely, expected):
    centers = np.arange(1500)[:, None] * [20.0, 0, 0]
    scores = np.where(np.arange(1500) < likely, 0.9, 0.1)
    assert len(strongest_marks(centers, scores, np.full(1500, 6.0), 1.0)) == expected
