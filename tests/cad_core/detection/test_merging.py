import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cad_core.detection.merging import distinct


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
