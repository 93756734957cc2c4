"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from cad_core.options import Options

INPUT_HELP = "A folder of DICOM files, a zip of one, or a NIfTI, NRRD or MetaImage volume."

# An unreadable input is a failed input (status 1), not wrong usage, so Typer is told not to look.
Input = Annotated[Path, typer.Argument(metavar="INPUT", help=INPUT_HELP, readable=False)]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help=INPUT_HELP, readable=False)]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]


def option(field: str, *names: str, of: type[BaseModel] = Options, panel: str | None = None) -> Any:
    """The flag for a model's field, with that field's description as its help."""
    return typer.Option(*names, help=f"{of.model_fields[field].description}.", rich_help_panel=panel)
