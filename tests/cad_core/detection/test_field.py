from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cad_core.anatomy.lungs import Lungs
from cad_core.detection.field import field_of
from cad_core.detection.lungcam.terrain import terrains
from cad_core.errors import Declined
from cad_core.scan import Grid, Scan

Z, Y, X = np.indices((48, 48, 60))
GRID = Grid.upright((0, 0, 0), Z.shape, 1)
WALL = X >= 36
PLEURAL = (Z - 24) ** 2 + (Y - 24) ** 2 + (X - 33) ** 2 <= 25
VESSEL = (Y - 10) ** 2 + (X - 15) ** 2 <= 9


def scan(beyond_hu=40):
    hu = np.where(X >= 46, beyond_hu, np.where(WALL | PLEURAL | VESSEL, 40, -850))
    return Scan(hu.astype(np.int16), GRID.affine)


@pytest.mark.parametrize("beyond_hu", [40, -1000, -1024, -850], ids=["body", "room", "padding", "other lung"])
def test_a_piece_keeps_its_vessel_and_pleural_nodule_and_loses_its_wall(beyond_hu):
    interior = field_of(scan(beyond_hu), None).interior
    assert interior[X < 33].all()
    assert not interior[WALL & (X < 46)].any()
    assert (interior[X >= 46] == (beyond_hu == -850)).all()


def test_a_whole_scans_lung_loses_its_rim():
    whole = field_of(scan(), replace(Lungs.filling(GRID), labels=(X < 42).astype(np.uint8)))
    assert whole.interior[..., :35].all()
    assert not whole.interior[..., 36:].any()


def test_a_mass_stays_though_the_ball_would_fit_in_it():
    hu = np.where((Z - 24) ** 2 + (Y - 24) ** 2 + (X - 30) ** 2 <= 22**2, 40, -850).astype(np.int16)
    assert field_of(Scan(hu, GRID.affine), None).interior.all()


def test_a_tilted_piece_ends_in_neither_air_nor_wall():
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xz", (30, 20), degrees=True).as_matrix()
    field = field_of(Scan(scan().hu, turn @ GRID.affine), None)
    assert (field.hu.min(), field.hu.max()) == pytest.approx((-850, 40), abs=0.01)
    assert (~field.unscanned).sum() == pytest.approx(Z.size, rel=0.01)
    (terrain,) = terrains(field)
    by_wall = Grid(Z.shape, turn @ GRID.affine).to_index(
        terrain.grid.to_mm(np.argwhere(terrain.by_wall & terrain.lung))
    )
    assert (by_wall[:, 2] > 30).mean() > 0.95


@pytest.mark.parametrize(("hu", "shape"), [(-850, 57), (40, 7)], ids=["some lung", "none"])
def test_a_large_piece_is_searched_only_around_its_lung(hu, shape):
    body = np.full((60, 60, 60), 40, np.int16)
    body[10:20, 10:20, 10:20] = hu
    field = field_of(Scan(body, Grid.upright((0, 0, 0), body.shape, 4).affine), None)
    assert field.hu.shape == pytest.approx((shape,) * 3, abs=4)
    assert (field.hu < -500).sum() == pytest.approx(40**3 * (hu < 0), rel=0.15)


def test_more_lung_than_any_chest_holds_is_declined():
    grid = Grid.upright((0, 0, 0), 11, 50)
    with pytest.raises(Declined, match="126 litres"):
        field_of(Scan(np.full(grid.shape, -850, np.int16), grid.affine), Lungs.filling(grid))
