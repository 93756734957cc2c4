"""The demonstration: a scan goes to the service by DICOM, and its results come back to a PACS."""

import signal
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from app.cli.display import nodule_table, progress, say, stdout, warn
from app.demo.pacs import SmallPacs
from app.demo.process import ServiceProcess
from app.logs import silence_dicom_libraries
from cad_core.errors import Declined
from cad_core.phantom import chest_phantom
from cad_core.report import Report
from dicom_io.attributes import read_dataset
from dicom_io.ct import ct_slices
from dicom_io.reading import open_study

SILENCE_S = 2
"""The demo knows that it has sent everything, so a thick or cut-off series need not wait for minutes."""

FILE_NAMES = {"SR": "report.dcm", "SEG": "outlines.dcm"}
PICTURE_NAME = "summary.dcm"


def show(ct: Path | None, out: Path) -> None:
    silence_dicom_libraries()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    images = _read(ct) if ct else None
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="nodulant-demo-")))
        pacs = stack.enter_context(closing(SmallPacs()))
        with progress("Starting the service"):
            service = ServiceProcess(folder, send_to=pacs.peer, long_silence_s=SILENCE_S, broken_silence_s=SILENCE_S)
            stack.callback(service.close)
        say(f"The service is {service.peer}; it sends its results to {pacs.peer}.")
        if images is None:
            with progress("Making a chest phantom"):
                images = ct_slices(chest_phantom())
        with progress("Sending", len(images)) as bar:
            service.push(images, bar.advance)
        say(f"Sent {len(images)} images of {ct or 'a generated chest phantom'} by C-STORE.")

        uid = images[0].StudyInstanceUID
        with progress("Waiting for the results"):
            study = service.settled(uid, timeout_s=3600)
        if study["status"] != "completed":
            raise Declined(study["reason"])
        _present(Report.model_validate(service.study(uid, "/report")), pacs.objects, out)
        if sys.stdout.isatty():
            _stay_up(service)


def _read(ct: Path) -> list[Dataset]:
    """The images of every series that could be analysed; the service makes the choice."""
    with open_study(ct) as choice:
        stacks = choice.stacks or (choice.best,)  # With no stack, `best` raises the reason.
        return [read_dataset(path, pixels=True) for stack in stacks for path in stack.paths]


def _present(report: Report, received: list[Dataset], out: Path) -> None:
    say("")
    if report.nodules:
        stdout.print(nodule_table(report.nodules))
    else:
        say("No nodules were found.")
    for warning in report.warnings:
        warn(warning)
    (out / "report.json").write_text(report.model_dump_json(indent=2))
    (out / FILE_NAMES["SEG"]).unlink(missing_ok=True)  # An earlier run's must not pass for this one's.
    say("\nThe PACS received:")
    for dataset in received:
        path = out / FILE_NAMES.get(dataset.Modality, PICTURE_NAME)
        dataset.save_as(path)
        say(f"  {dataset.SOPClassUID.name.removesuffix(' Storage'):<26}{path}")
        if dataset.SOPClassUID == SecondaryCaptureImageStorage:
            Image.fromarray(dataset.pixel_array).save(out / "summary.png")
    say(f"Open {out / 'summary.png'} to see the marks. {report.disclaimer}")


def _stay_up(service: ServiceProcess) -> None:
    say(f"\nAPI: {service.url}/docs\nToken: {service.token}")
    say(f"  curl -H 'Authorization: Bearer {service.token}' {service.url}/api/v1/studies")
    say("The service takes more studies until you press Ctrl+C.")
    with suppress(KeyboardInterrupt):
        threading.Event().wait()
