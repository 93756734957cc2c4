"""A folder whose disk can be filled without harm to the machine."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

BALLAST_MB = 4096


class Disk:
    """A tmpfs that is filled to its last byte. Where none may be mounted, ballast that crosses `min_free_mb`."""

    def __init__(self, folder, size_mb):
        self.folder = folder
        folder.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", f"size={size_mb}m", "tmpfs", folder]
        self.mounted = subprocess.run(command, capture_output=True).returncode == 0
        self.min_free_mb = 8 if self.mounted else self._free_mb() - BALLAST_MB // 2
        assert self.mounted or self.min_free_mb > BALLAST_MB, "There is too little disk space for the ballast."

    def close(self):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)

    @contextmanager
    def full(self):
        path = self.folder / "ballast"
        try:
            with path.open("wb", buffering=0) as ballast:
                if self.mounted:
                    with suppress(OSError):
                        while ballast.write(bytes(1 << 20)):
                            pass
                else:
                    os.posix_fallocate(ballast.fileno(), 0, BALLAST_MB << 20)
            yield
        finally:
            path.unlink()

    def _free_mb(self):
        return shutil.disk_usage(self.folder).free >> 20
