"""A 300-slice scan through a warm service, and its receiving rate beside Orthanc's. Linux only.

Run `python -m benchmarks.service` in the repository, with DCMTK and Orthanc installed.
"""

import os
import re
import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from app.demo.pacs import SmallPacs
from app.demo.process import ServiceProcess
from cad_core.phantom import chest_phantom
from cad_core.scan import Scan
from dicom_io.ct import ct_slices
from dicom_io.remote import Peer
from tests.app.orthanc import Orthanc

RUNS = 3
TARGET_S, TARGET_GB = 15, 2
STORESCU, ORTHANC = "/usr/bin/storescu", "/usr/sbin/Orthanc"


def save_study(scan: Scan, folder: Path) -> str:
    """Write the scan as a new study, over the last one, and return its UID."""
    folder.mkdir(exist_ok=True)
    images = ct_slices(scan)
    for index, image in enumerate(images):
        image.save_as(folder / f"{index:03}.dcm", enforce_file_format=True)
    os.sync()
    return images[0].StudyInstanceUID


def push(folder: Path, peer: Peer) -> float:
    """Images a second over one association."""
    files = sorted(folder.iterdir())
    command = [STORESCU, "-aec", peer.ae_title, peer.host, str(peer.port), *files]
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | {"TCP_NODELAY": "1"}, check=True)
    return len(files) / (time.perf_counter() - start)


def peak_gb(pid: int) -> float:
    """The sum of the peak resident memory of a process and its children."""
    family = [pid, *subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()]
    statuses = "".join(Path(f"/proc/{member}/status").read_text() for member in family)
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", statuses))) * 1024 / 1e9


def main() -> None:
    scan = chest_phantom(slice_mm=1, pixel_mm=360 / 512)
    seconds, ours, theirs = [], [], []
    with (
        TemporaryDirectory() as name,
        closing(SmallPacs()) as pacs,
        closing(Orthanc(ORTHANC, Path(name, "orthanc"))) as orthanc,
        closing(ServiceProcess(Path(name, "service"), send_to=pacs.peer)) as service,
    ):
        folder = Path(name, "study")
        for _ in range(1 + RUNS):  # The first run warms up.
            uid = save_study(scan, folder)
            theirs.append(push(folder, orthanc.peer))
            pacs.objects.clear()
            ours.append(push(folder, service.peer))
            sent = time.perf_counter()
            service.wait_for(lambda: {"SR", "SEG", "OT"} <= {dataset.Modality for dataset in pacs.objects})
            seconds.append(time.perf_counter() - sent)
            service.settled(uid)
        memory_gb = peak_gb(service.process.pid)

    delay, rate, peer_rate = (statistics.median(values[1:]) for values in (seconds, ours, theirs))
    print(f"{' x '.join(map(str, scan.hu.shape))} voxels, {len(os.sched_getaffinity(0))} cores, median of {RUNS} runs")
    print(f"Last slice sent to results at the PACS: {delay:.1f} s (target {TARGET_S} s)")
    print(f"Peak memory, service and worker: {memory_gb:.2f} GB (target {TARGET_GB} GB)")
    print(f"Receiving: {rate:.0f} images/s, Orthanc {peer_rate:.0f}, ratio {rate / peer_rate:.2f}")


if __name__ == "__main__":
    main()
