import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad_core.anatomy.structures import LUNG, UNLABELLED, Structure
from cad_core.training.anatomy.atlas import phantom_atlas
from cad_core.training.anatomy.painting import no_chest, paint
from cad_core.training.anatomy.run import BATCHES, SITES
from cad_core.training.anatomy.warping import warped_crop


@pytest.fixture(scope="module")
def atlas():
    return phantom_atlas(0)


@given(st.integers(0, 10**6), st.sampled_from(sorted(SITES)), st.sampled_from([shape for _, shape in BATCHES]))
def test_a_varied_crop_is_a_ct_with_valid_labels(atlas, seed, site, shape):
    random, site = np.random.default_rng(seed), site if site in atlas.sites else "lung"
    crop = warped_crop(atlas, site, shape, random)
    hu, labels = crop.hu.numpy(), crop.labels.numpy()
    assert hu.shape == labels.shape == shape
    assert (hu[np.isin(labels, LUNG)] < -400).sum() >= 0.9 * np.isin(labels, LUNG).sum() - 30
    paint(crop, site, random)
    assert np.isfinite(hu).all()
    assert set(np.unique(labels)) <= {*Structure, UNLABELLED}


def test_a_mirrored_chest_keeps_its_right_lung_on_the_right(atlas):
    for seed in range(30):
        labels = warped_crop(atlas, "heart", (24, 64, 96), np.random.default_rng(seed)).labels.numpy()
        right, left = (np.nonzero(labels == side)[2].mean() for side in LUNG)
        assert right < left


def test_painted_tumours_are_dense_and_take_nothing_from_the_aorta_or_bones(atlas):
    lesions = []
    for seed in range(20):
        crop = warped_crop(atlas, "aorta", (40, 40, 40), random := np.random.default_rng(seed))
        before = crop.labels.numpy().copy()
        paint(crop, "aorta", random)
        lesion = crop.labels.numpy() == Structure.LESION
        assert np.isin(before[lesion], (Structure.AORTA, Structure.BONE)).sum() <= 0.02 * lesion.sum() + 5
        lesions += crop.hu.numpy()[lesion].tolist()
    assert -100 < np.median(lesions) < 100


@given(st.integers(0, 10**6))
def test_what_is_no_chest_has_no_lung(seed):
    assert set(no_chest((24, 40, 40), np.random.default_rng(seed)).labels.unique().tolist()) <= {0, Structure.BONE}
