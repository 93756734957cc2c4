import pytest

from cad_core.labels import Label
from cad_core.malignancy.scales import leaning, malignancy_rating


@pytest.mark.parametrize(("score", "rating"), [(0, 1), (0.0999, 1), (0.1, 2), (0.3, 4), (0.7, 8), (0.9, 10), (1, 10)])
def test_ratings_are_ten_equal_bins(score, rating):
    assert malignancy_rating(score) == rating


@pytest.mark.parametrize(("mean", "expected"), [(2.5, False), (2.67, None), (3.33, None), (3.5, True)])
def test_a_clear_rating_is_half_a_point_from_the_middle(mean, expected):
    assert leaning(Label((0, 0, 0), 5, ratings={"malignancy": mean})) is expected
