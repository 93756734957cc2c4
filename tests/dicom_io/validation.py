import subprocess

import pydicom


def validated(dataset, folder, program):
    """The dataset as read back from a file in which dciodvfy finds no error."""
    path = folder / f"{dataset.SOPInstanceUID}.dcm"
    dataset.save_as(path)
    output = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace").stderr
    assert output.strip()
    assert [line for line in output.splitlines() if "Error" in line or "Abort" in line] == []
    return pydicom.dcmread(path)
