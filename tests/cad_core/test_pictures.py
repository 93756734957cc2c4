import numpy as np
import pytest
from scipy import ndimage

from cad_core.pictures import MARGIN, PANEL, colour_of, marked_slices
from tests.dicom_io.series import CENTER, GRIDS, body, nodule, report


@pytest.mark.parametrize("name", GRIDS)
def test_a_left_anterior_nodule_is_drawn_at_the_upper_right_whatever_the_axes(name):
    picture = np.asarray(marked_slices(body(GRIDS[name], ball=True), report(nodule())))
    for panel, offset in enumerate([(-1, 1), (0, 0)]):
        left = MARGIN + panel * (PANEL + 2)
        pixels = picture[MARGIN : MARGIN + PANEL, left : left + PANEL]
        ball = ndimage.center_of_mass(ndimage.binary_erosion((pixels == 255).all(-1), iterations=3))
        mark = ndimage.center_of_mass((pixels == colour_of(nodule())).all(-1))
        assert mark == pytest.approx(ball, abs=4)
        assert np.sign(np.fix(np.subtract(ball, PANEL / 2) / 10)).tolist() == list(offset)


def test_every_nodule_has_a_tile_in_its_colour():
    nodules = [nodule(n, CENTER + n, 2.0) for n in range(1, 6)]
    colours = {colour for _, colour in marked_slices(body(), report(*nodules)).getcolors(2**20)}
    assert {colour_of(each) for each in nodules} <= colours


def test_a_negative_report_shows_an_unmarked_slice():
    picture = np.asarray(marked_slices(body(), report()))
    assert np.ptp(picture, axis=-1).max() == 0
    assert 100 < picture[PANEL, PANEL, 0] < 150
