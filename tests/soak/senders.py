"""Scanners, played by DCMTK's storescu, that keep trying until each image is acknowledged."""

import os
import subprocess
from enum import Enum, auto

from tests.app.small_chest import SLICES, small_chest, small_mr


class Habit(Enum):
    PLAIN = auto()
    BREAKS = auto()
    """Aborts in mid-lung, and comes back with the rest."""
    REPEATS = auto()
    GIVES_UP = auto()
    """Stops in mid-lung for good, though it ends its association in good order."""
    NOT_CT = auto()


class Sender:
    """Sends one study."""

    def __init__(self, habit, folder, rng):
        self.habit, self.acknowledged = habit, set()
        images = small_mr() if habit is Habit.NOT_CT else small_chest()
        self.uid, half = images[0].StudyInstanceUID, rng.randrange(SLICES // 2, SLICES * 2 // 3)
        self.files = [folder / f"{image.SOPInstanceUID}.dcm" for image in images]
        for image, file in zip(images, self.files, strict=True):
            image.save_as(file, enforce_file_format=True)
        if habit is Habit.GIVES_UP:
            self.files = self.files[:half]
        self._transfers = {
            Habit.BREAKS: [(self.files[:half], ["--abort"]), (self.files[half:], [])],
            Habit.REPEATS: [(self.files, [])] * 2,
        }.get(habit, [(self.files, [])])

    def run(self, storescu, peer, may_retry):
        for files, flags in self._transfers:
            while files := self._send([storescu, "-v", "-R", *flags, peer.host, str(peer.port)], files):
                if not may_retry():
                    return

    def _send(self, command, files):
        """The files that are still to be sent. It gives up at the first refusal."""
        left = list(files)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": os.environ | {"TCP_NODELAY": "1"}}
        with subprocess.Popen([*command, *files], **options) as process:
            for line in process.stdout:
                if b"Received Store Response" in line and b"(Success)" not in line:
                    process.kill()
                    break
                if b"Received Store Response" in line:
                    self.acknowledged.add(left.pop(0))
        return left
