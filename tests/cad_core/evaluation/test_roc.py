import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from cad_core.evaluation.roc import Estimate, areas, patient_draws


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3)), max_size=30))
def test_areas_are_scikit_learns(cases):
    truth, scores, weights = map(np.array, zip(*cases, (True, 3, 1), (False, 2, 1), strict=True))
    assert areas(truth, scores, weights[None]) == pytest.approx(roc_auc_score(truth, scores, sample_weight=weights))
    # With the classes swapped, high sensitivity is few false positives, which scikit-learn gives in McClish's form.
    mcclish = roc_auc_score(~truth, -scores, sample_weight=weights, max_fpr=0.1)
    assert areas(truth, scores, weights[None], above=0.9) == pytest.approx(0.05 + 0.95 * (2 * mcclish - 1))


def test_copies_of_a_patients_nodule_do_not_narrow_the_interval():
    truth, patients = np.arange(200) < 100, np.arange(200)
    scores = np.random.default_rng(0).normal(truth, 1)
    once, often = (
        Estimate.of(areas(truth.repeat(n), scores.repeat(n), patient_draws(truth.repeat(n), patients.repeat(n))))
        for n in (1, 3)
    )
    assert often == pytest.approx(once)
    assert once.value == pytest.approx(roc_auc_score(truth, scores))
    assert once.high - once.low == pytest.approx(2 * 1.96 * 0.034, rel=0.15)  # Hanley and McNeil's standard error.
