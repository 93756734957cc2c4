import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from cad_core.anatomy.morphology import grown, regions, shrunk, slice_regions

masks = arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=7))


@given(masks)
def test_growing_and_shrinking_agree_with_scipy(mask):
    assert np.array_equal(grown(mask, 2), ndimage.binary_dilation(mask, iterations=2))
    assert np.array_equal(shrunk(mask, 2), ndimage.binary_erosion(mask, iterations=2, border_value=1))


def sizes_by_scipy(mask):
    return np.bincount(ndimage.label(mask)[0].ravel())[1:].tolist()


@given(masks)
def test_regions_agree_with_scipy(mask):
    assert sorted(regions(mask)[1][1:]) == sorted(sizes_by_scipy(mask))
    labels, sizes = slice_regions(mask)
    assert np.array_equal(labels > 0, mask)
    assert sorted(sizes[1:]) == sorted(size for plane in mask for size in sizes_by_scipy(plane))
