import pytest

from cad_core.malignancy.rating import clearly_malignant, malignancy_rating


@pytest.mark.parametrize(("score", "rating"), [(0, 1), (0.0999, 1), (0.1, 2), (0.3, 4), (0.7, 8), (0.9, 10), (1, 10)])
def test_ratings_are_ten_equal_bins(score, rating):
    assert malignancy_rating(score) == rating


@pytest.mark.parametrize(("mean", "leaning"), [(2.5, False), (2.67, None), (3.33, None), (3.5, True)])
def test_a_clear_rating_is_half_a_point_from_the_middle(mean, leaning):
    assert clearly_malignant(mean) is leaning
