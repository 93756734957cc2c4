"""`nodulant detect`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from app.cli.parameters import Inputs, option
from cad_core.options import Options

DEFAULT = Options()


class Engine(StrEnum):
    NETWORK = "network"


def detect(
    inputs: Inputs,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file for the marks.")],
    engine: Annotated[Engine, typer.Option(help="The detector to run.")] = Engine.NETWORK,
    crop: Annotated[bool, typer.Option("--crop", help="The inputs are pieces of lung; apply no lung mask.")] = False,
    max_slice_mm: Annotated[float, option("max_slice_mm")] = DEFAULT.max_slice_mm,
    detector: Annotated[Path | None, option("detector")] = None,
) -> None:
    """List every candidate nodule, weak ones too, in LUNA16's format."""
    try:
        options = Options(max_slice_mm=max_slice_mm, detector=detector)
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"], param_hint="--max-slice-mm") from error

    from app.cli.marks import list_marks

    list_marks(inputs, out, options, crop=crop)
