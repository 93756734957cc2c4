import pytest

from cad_core.rating_plot import rating_figure
from cad_core.report.rating import RatingScale
from tests.cad_core.malignancy.example import RATING_SCALE


def test_the_plot_has_both_densities_and_each_nodule():
    figure = rating_figure(RatingScale(**RATING_SCALE), {1: 0.83, 2: 0.41, 3: 0.4})
    benign, malignant, *marks = figure.axes[0].lines
    for line, peak in ((benign, (0.3, 2.493)), (malignant, (0.65, 2.660))):
        assert line.get_xydata()[line.get_ydata().argmax()] == pytest.approx(peak, abs=0.001)
    assert [mark.get_xdata()[0] for mark in marks] == [0.83, 0.41, 0.4]
    assert [text.get_text() for text in figure.axes[0].texts] == ["2, 3", "1"]
