"""The processes of one site, each of which is started again when it has been killed, as systemd would."""

import itertools
import os
import signal
from contextlib import suppress
from unittest.mock import patch

from app.demo.process import ServiceProcess
from tests.app.orthanc import free_ports
from tests.app.processes import analysers, memory_mb


class Installation:
    """One service, or with `workers` a gateway and that many of them."""

    def __init__(self, folder, workers, **settings):
        self._folder, self._settings, self._starts = folder, settings, itertools.count(1)
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        dicom_port, http_port = free_ports(2)
        ports = {"dicom_port": dicom_port, "http_port": http_port}
        self._roles = {"service": ports | ({"role": "gateway"} if workers else {})}
        self._roles |= {f"worker {number + 1}": {"role": "worker"} for number in range(workers)}
        self.analysing = list(self._roles)[bool(workers) :]
        self.services = {}

    @property
    def front(self):
        return self.services["service"]

    def start(self, *names):
        for name in names or self._roles:
            logs = self._folder / f"{next(self._starts):02} {name}"
            with patch.dict(os.environ, TMPDIR=str(self.temporary), OMP_NUM_THREADS="1"):
                self.services[name] = ServiceProcess(logs, **self._settings | self._roles[name])

    def kill(self, name):
        self.services[name].process.kill()
        self.services[name].process.wait()
        self.start(name)

    def kill_analysis(self, name):
        for pid in analysers(self.services[name]):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def check_running(self):
        for name, service in self.services.items():
            assert service.process.poll() is None, f"The {name} has stopped: {service.log}"

    def memory_mb(self):
        """Of each process, by its service's name and whether it is the one that analyses."""
        own = {(name, False): memory_mb(one.process.pid) for name, one in self.services.items()}
        return own | {(name, True): sum(map(memory_mb, analysers(self.services[name]))) for name in self.analysing}

    def logs(self):
        return "".join(path.read_text() for path in sorted(self._folder.glob("*/service.log")))

    def close(self):
        for service in self.services.values():
            service.close()
