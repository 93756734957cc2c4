"""The real service as a process, with a real Orthanc behind it."""

from contextlib import ExitStack, closing

import httpx
import pytest

from app.demo.process import ServiceProcess
from cad_core.phantom import chest_phantom
from tests.app.orthanc import Orthanc

QUICK = {"short_silence_s": 0.5, "long_silence_s": 2, "retry_max_s": 1, "preferred_slice_mm": 2}


def phantom(slice_mm=2, **options):
    """Coarser than a real scan, and so quicker to make and send."""
    return chest_phantom(slice_mm=slice_mm, pixel_mm=1.2, **options)


@pytest.fixture(scope="package")
def chest():
    return phantom()


@pytest.fixture(scope="package")
def orthanc(program, tmp_path_factory):
    with closing(Orthanc(program("Orthanc"), tmp_path_factory.mktemp("orthanc"))) as orthanc:
        yield orthanc


@pytest.fixture(scope="package")
def service(orthanc, tmp_path_factory):
    """Shared, since it is slow to start. Each test brings studies of its own."""
    with closing(ServiceProcess(tmp_path_factory.mktemp("service"), send_to=orthanc.peer, **QUICK)) as service:
        yield service
    assert "Traceback" not in service.log
    assert "Phantom" not in service.log


@pytest.fixture
def api(service):
    headers = {"Authorization": f"Bearer {service.token}"}
    with httpx.Client(base_url=service.url, headers=headers, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def start(tmp_path):
    """Starts a service of the test's own; every start finds the data of the last."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(ServiceProcess(tmp_path, **QUICK | settings)))
