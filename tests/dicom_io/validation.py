import os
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


def template_findings(path, program):
    """The lines of PixelMed's validator, whose style sheet exceeds Java's default limits."""
    limits = (f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprOp", "ExprGrp", "TotalOp"))
    environment = os.environ | {"JAVA_TOOL_OPTIONS": " ".join([*limits, "-XX:TieredStopAtLevel=1"])}
    run = subprocess.run([program("DicomSRValidator"), path], capture_output=True, text=True, env=environment)
    return (run.stdout + run.stderr).splitlines()
