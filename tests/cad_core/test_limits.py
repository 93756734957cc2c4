import numpy as np
import pytest

from cad_core.errors import Declined
from cad_core.limits import refuse_unfit
from cad_core.options import Options
from cad_core.report import Coverage
from cad_core.scan import Grid, Scan

LUNGS = Coverage(top_cut=False, bottom_cut=False, z_range_mm=(20, 60))


def lacking(*missing):
    grid = Grid.upright((0, 0, 0), (80, 2, 2), 1)
    return Scan(np.zeros(grid.shape, np.int16), grid.affine, missing_slices=missing)


def test_only_a_hole_of_three_slices_that_reaches_the_lungs_is_declined():
    refuse_unfit(lacking(*range(5, 19), 30, 31, 40, *range(62, 70)), LUNGS, Options())
    for first in (18, 40, 60):
        with pytest.raises(Declined, match="3 slices in a row"):
            refuse_unfit(lacking(first, first + 1, first + 2), LUNGS, Options())
