import numpy as np
import pytest

from cad_core.malignancy.network import POSES, block_around, patches, pose
from tests.cad_core.measurement.shapes import CENTER, lung_with


def widths_mm(view):
    """Of what is dense in each patch's middle layer: (patch, down and across)."""
    dense = view[:, 1].numpy() > -400
    return np.column_stack([dense.any(2).sum(1), dense.any(1).sum(1)]) * np.array([[20], [30], [40]]) / 32


def test_patches_span_20_30_and_40_mm_in_the_plane_asked_for():
    block = block_around(lung_with(((16, 10, 6), 30), side_mm=30), CENTER, 10)
    axial, upright = patches(block, np.array([pose(0, axial=True), pose(90, axial=False)]))
    np.testing.assert_allclose(widths_mm(axial), [(10, 16)] * 3, atol=1.3)
    np.testing.assert_allclose(widths_mm(upright), [(6, 10)] * 3, atol=1.3)


def test_a_mass_is_shrunk_to_fit_and_calcium_is_clipped():
    block = block_around(lung_with((70, 1500), slice_mm=2, pixel_mm=2, side_mm=110), CENTER, 70)
    assert block.max() == 300
    for view in patches(block, POSES):
        assert widths_mm(view)[2] == pytest.approx((28, 28), abs=2.5)
