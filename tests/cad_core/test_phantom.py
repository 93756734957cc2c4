import numpy as np
import pytest

from cad_core.phantom import DEFAULT_NODULES, NoduleKind, PhantomNodule, chest_phantom
from cad_core.phantom.tubes import FULL, Tubes, draw
from cad_core.scan import AIR_HU, Grid

COARSE = {"slice_mm": 2.5, "pixel_mm": 2.0}


@pytest.fixture(scope="module")
def chest():
    return chest_phantom()


@pytest.fixture(scope="module")
def healthy():
    return chest_phantom(nodules=())


def around(scan, center, radius):
    box = scan.grid.box_around(np.add(center, [[-radius], [radius]]))
    points = scan.grid[box].to_mm(np.moveaxis(np.indices(scan.grid[box].shape), 0, -1))
    return scan.hu[box][np.linalg.norm(points - center, axis=-1) <= radius]


def test_the_seed_fixes_the_scan():
    first, again, other = (chest_phantom(seed=seed, noise_hu=0, **COARSE).hu for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_grid_follows_the_settings():
    scan = chest_phantom(slice_mm=10, pixel_mm=360 / 512)
    assert (scan.hu.shape, scan.hu.dtype, scan.slice_mm) == ((30, 512, 512), np.int16, 10)
    assert scan.grid.corners_mm.mean(0) == pytest.approx([0, 0, 0])
    assert scan.hu.min() >= AIR_HU


@pytest.mark.parametrize(
    ("point", "hu"),
    [((0, -150, 0), -1000), ((-2, -4, 90), -1000), ((-115, 0, 30), -860), ((18, -25, -38), 40), ((0, 52, 12), 220)],
    ids=["room", "trachea", "lung", "heart", "vertebra"],
)
def test_tissues_have_their_density(healthy, point, hu):
    assert np.median(around(healthy, point, 5)) == pytest.approx(hu, abs=20)


def test_noise_has_the_stated_size(healthy):
    assert around(healthy, (18, -25, -38), 20).std() == pytest.approx(18, rel=0.1)


def test_nodules_are_all_that_differs_from_the_healthy_chest(chest, healthy):
    changed = chest.grid.to_mm(np.argwhere(chest.hu != healthy.hu))
    near = [np.linalg.norm(changed - n.center_mm, axis=1) < n.diameter_mm + 2 for n in DEFAULT_NODULES]
    assert np.any(near, axis=0).all()
    assert np.any(near, axis=1).all()
    assert {nodule.kind for nodule in DEFAULT_NODULES} == set(NoduleKind)


@pytest.mark.parametrize("nodule", DEFAULT_NODULES, ids=lambda nodule: nodule.kind)
def test_each_kind_has_its_density(chest, nodule):
    expected = {NoduleKind.NON_SOLID: -560, NoduleKind.CALCIFIED: 700}.get(nodule.kind, 35)
    assert np.median(around(chest, nodule.center_mm, 1.5)) == pytest.approx(expected, abs=60)


def test_a_solid_nodule_has_its_diameter(chest, healthy):
    nodule = next(nodule for nodule in DEFAULT_NODULES if nodule.kind == NoduleKind.SOLID)
    with_it, without = (around(scan, nodule.center_mm, nodule.diameter_mm) for scan in (chest, healthy))
    volume = (with_it - without).sum() / (35 + 850) * chest.grid.voxel_mm3
    assert (6 * volume / np.pi) ** (1 / 3) == pytest.approx(nodule.diameter_mm, rel=0.07)


def test_a_nodule_outside_the_scan_changes_nothing():
    far, none = (chest_phantom(nodules=nodules, **COARSE).hu for nodules in ([PhantomNodule((0, 0, 900), 8)], []))
    assert np.array_equal(far, none)


def test_impossible_settings_are_refused():
    with pytest.raises(ValueError, match="must be"):
        chest_phantom(pixel_mm=0)
    with pytest.raises(ValueError, match="positive"):
        PhantomNodule((0, 0, 0), -1)


@pytest.mark.parametrize("radius", [0.5, 1, 3])
def test_a_tube_has_its_cross_section_all_along_and_no_bulge_at_a_joint(radius):
    grid = Grid.cube((0, 0, 0), 40, 0.8)
    halves = Tubes.of([[(0, 0, -30), (0, 0, -15), (0, 0, 0)], [(0, 0, 0), (0, 0, 15), (0, 0, 30)]], [radius] * 4)
    areas = draw(halves, grid).sum((1, 2)) / FULL * 0.8**2
    assert areas.mean() == pytest.approx(np.pi * radius**2, rel=0.25)
    assert areas.max() < 1.15 * areas.min()
