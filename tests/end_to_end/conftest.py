import pytest

from tests.end_to_end.chest import small_chest


@pytest.fixture(scope="package")
def chest():
    return small_chest()
