"""The time and memory that `nodulant analyze` needs for 1,500 slices of 512 x 512.

python benchmarks/long_scan.py

One scan is the phantom's chest in very thin slices; the other has it above 1.2 metres of abdomen.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cad_core.phantom import chest_phantom
from cad_core.scan import Grid, Scan
from dicom_io.ct import ct_slices

SLICES, PART = 1500, 100
SCANS = {
    "chest, 0.2 mm apart": (0.2, np.arange(SLICES) // 5),
    "whole body, 1 mm apart": (1.0, np.arange(300 - SLICES, 300).clip(0)),
}
"""The spacing, and which of the phantom's 300 slices each image shows."""


def write(chest: Scan, step_mm: float, shown: np.ndarray, folder: Path) -> None:
    """A part at a time, since a child's peak memory starts at its parent's."""
    grid = Grid.upright(chest.affine[:3, 3], (SLICES, 512, 512), (step_mm, *chest.grid.spacing[1:]))
    for first in range(0, SLICES, PART):
        part = Scan(chest.hu[shown[first : first + PART]], grid[first : first + PART, :, :].affine, thickness_mm=1)
        for number, image in enumerate(ct_slices(part, study_uid="1.2", series_uid="1.2.3"), first + 1):
            image.InstanceNumber, image.SOPInstanceUID = number, f"1.2.3.{number}"
            image.save_as(folder / str(number))


def main() -> None:
    chest = chest_phantom(slice_mm=1, pixel_mm=360 / 512)
    for name, (step_mm, shown) in SCANS.items():
        with TemporaryDirectory() as folder, TemporaryDirectory() as out:
            write(chest, step_mm, shown, Path(folder))
            child = subprocess.Popen([Path(sys.executable).with_name("nodulant"), "analyze", folder, "--out", out])
            _, _, usage = os.wait4(child.pid, 0)
        print(f"{name}: {usage.ru_utime + usage.ru_stime:.0f} CPU-s, {usage.ru_maxrss / 1024:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
