"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

INPUT_HELP = "A folder of DICOM files, a zip of one, or a NIfTI, NRRD or MetaImage volume."

# An unreadable input is a failed input (status 1), not wrong usage, so Typer is told not to look.
Input = Annotated[Path, typer.Argument(metavar="INPUT", help=INPUT_HELP, readable=False)]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help=INPUT_HELP, readable=False)]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
