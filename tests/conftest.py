"""What tests need from outside the repository. Under CI, a missing part fails instead of skipping."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.constants_ast import Constants

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# Hypothesis also draws the constants of whichever of our modules are loaded, which differs with the order of tests.
pytest.MonkeyPatch().setattr("hypothesis.internal.conjecture.providers._get_local_constants", Constants)


def missing(what):
    if os.environ.get("NODULANT_TESTS_REQUIRE_ALL"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        missing("the reference data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def sample_folder(shared_data):
    """LIDC-IDRI-0003: one real chest of 140 JPEG-LS slices."""
    return shared_data / "sample" / "LIDC-IDRI-0003"


@pytest.fixture(scope="session")
def program():
    """Find a system program, passing over the virtual environment, where pynetdicom shadows DCMTK's names."""
    folders = [*os.environ["PATH"].split(os.pathsep), "/usr/sbin"]
    path = os.pathsep.join(f for f in folders if not (Path(f) / ".." / "pyvenv.cfg").exists())
    return lambda name: shutil.which(name, path=path) or missing(f"the program {name}")


@pytest.fixture(scope="session")
def nodulant():
    """The installed command."""
    return str(Path(sys.executable).with_name("nodulant"))


@pytest.fixture(scope="session")
def postgresql():
    """A real server. A test that calls its `stop` must also call its `start`."""
    from tests.postgresql import Postgresql, postgresql_programs

    if not postgresql_programs().is_dir():
        missing("Debian's postgresql")
    server = Postgresql()
    yield server
    server.close()
