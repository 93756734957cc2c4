import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad_core.training.discriminant import (
    Scatter,
    Thresholds,
    by_roc_area,
    discriminant,
    stepwise,
    stepwise_discriminant,
)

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


def test_ranking_puts_the_best_separation_first_whichever_its_sign():
    assert by_roc_area(noise(4) + np.outer(TRUTH, (0.5, -3, 0, 1)), TRUTH).tolist() == [1, 3, 0, 2]


def test_the_scatter_gives_scikit_learns_discriminant_in_standard_deviations():
    values = noise(3) * (1, 2, 1) + np.outer(TRUTH, (2, -4, 1)) + 7
    weights, bias = Scatter.of(values, TRUTH, np.ones(600), 0).fisher()
    scores, theirs = values @ weights + bias, discriminant(values, TRUTH, [0, 1, 2])
    assert weights / weights[0] == pytest.approx(theirs / theirs[0])
    assert (scores.mean(), scores[TRUTH].var() + scores[~TRUTH].var()) == pytest.approx((0, 2))
    assert scores[TRUTH].mean() == pytest.approx(1.5, abs=0.1)


def test_a_weight_counts_as_repeats():
    values, times = noise(2), np.arange(600) % 3
    repeated = Scatter.of(values.repeat(times, 0), TRUTH.repeat(times), np.ones(600), 0)
    assert Scatter.of(values, TRUTH, times, 0).fisher()[0] == pytest.approx(repeated.fisher()[0])


@pytest.mark.parametrize("chosen", [[], [2], [2, 0]])
def test_adding_each_feature_at_once_equals_fitting_each(chosen):
    values = noise(4) @ noise(4, seed=1)[:4] + TRUTH[:, None]
    scores = Scatter.of(values, TRUTH, np.ones(600), 0).with_each_added(values, chosen)
    for feature in (1, 3):
        assert scores[feature] == pytest.approx(values @ discriminant(values, TRUTH, [*chosen, feature]))
