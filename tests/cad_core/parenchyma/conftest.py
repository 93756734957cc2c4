import pytest

from cad_core.anatomy.lungs import find_lungs
from cad_core.phantom import chest_phantom


@pytest.fixture(scope="package")
def healthy():
    return chest_phantom(nodules=(), slice_mm=2.0, noise_hu=12)


@pytest.fixture(scope="package")
def lungs(healthy):
    return find_lungs(healthy)
