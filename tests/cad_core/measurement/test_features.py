import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cad_core.measurement.density import Patch
from cad_core.measurement.features import features_of
from cad_core.measurement.size import size_of
from cad_core.outline import Outline
from cad_core.scan import Grid
from tests.cad_core.measurement.shapes import CENTER, lung_with

SCAN = lung_with((6, 30), side_mm=16)


@settings(max_examples=15)
@given(st.tuples(*[st.integers(1, 20)] * 3), st.floats(0.18, 1))
@example((1, 1, 1), 0.18)
def test_a_speck_a_thread_or_a_sheet_has_finite_features_and_keeps_its_place(shape, step):
    outline = Outline.of(np.ones(shape, bool), Grid.upright(CENTER, shape, step))
    assert np.isfinite(list(features_of(SCAN, outline, size_of(outline)).values())).all()
    assert 0 < Patch.of(SCAN, outline).mask.mean() < 0.6
