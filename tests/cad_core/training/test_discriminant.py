import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad_core.training.discriminant import Thresholds, discriminant, stepwise, stepwise_discriminant

STRICT = Thresholds(enter=10, remove=9, tolerance=0.01)
TRUTH = np.arange(600) % 2 == 1


def noise(columns, seed=0):
    return np.random.default_rng(seed).standard_normal((len(TRUTH), columns))


def test_selection_passes_over_noise_copies_and_constants():
    values = noise(8)
    values[:, 5] += 2 * TRUTH
    values[:, 2] -= TRUTH
    values[:, 6], values[:, 0] = 3 * values[:, 5], 7
    first, *others = stepwise(values, TRUTH, STRICT)
    assert (first in (5, 6), others) == (True, [2])


def test_a_feature_leaves_once_its_parts_have_joined():
    values = noise(3)
    values[:, :2] += 1.5 * TRUTH[:, None]
    values[:, 2] = values[:, :2].sum(1) + 0.8 * values[:, 2]
    assert stepwise(values, TRUTH, Thresholds(1e6, 0, 0.01)) == [2]
    assert sorted(stepwise(values, TRUTH, STRICT)) == [0, 1]


def test_a_feature_joins_at_the_partial_f_of_a_regression():
    values = noise(2) + np.outer(TRUTH, (2, 0.5))
    one, two = (np.linalg.lstsq(np.c_[np.ones(600), values[:, :n]], 1.0 * TRUTH)[1][0] for n in (1, 2))
    partial = (one - two) / (two / 597)
    assert [len(stepwise(values, TRUTH, Thresholds(partial * f, 1, 0.01))) for f in (0.9999, 1.0001)] == [2, 1]


def test_the_weights_are_fishers():
    values = noise(3) * (1, 2, 1) + np.outer(TRUTH, (2, -4, 1))
    assert discriminant(values, TRUTH, [1, 0]) == pytest.approx([2, -1, 0], rel=0.15)


def test_the_inner_loop_keeps_out_features_that_only_recognise_a_patient():
    patients = np.arange(600) % 60
    values = noise(30)[patients] + 0.2 * noise(30, seed=1)
    values[:, 0] = noise(1, seed=2)[:, 0] + 2 * TRUTH
    weights = stepwise_discriminant(values, TRUTH, patients)
    assert weights.argmax() == 0
    assert np.count_nonzero(weights) < len(stepwise(values, TRUTH, Thresholds(2.5, 1.5, 0.01)))


@given(st.integers(4, 12), st.integers(1, 20), st.integers(0, 2), st.integers(0, 99))
def test_few_cases_and_coarse_features_give_finite_weights(cases, columns, top, seed):
    values = np.random.default_rng(seed).integers(top + 1, size=(cases, columns)).astype(float)
    chosen = stepwise(values, TRUTH[:cases], Thresholds(2.5, 1.5, 0.01))
    assert len(set(chosen)) == len(chosen) < cases
    assert np.isfinite(discriminant(values, TRUTH[:cases], chosen)).all()
