"""`nodulant detect`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.cli.display import counted, say
from app.cli.outputs import output_file
from app.cli.parameters import Inputs, option
from cad_core.errors import InputError


class Engine(StrEnum):
    NETWORK = "network"


def detect(
    inputs: Inputs,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file for the marks.")],
    engine: Annotated[Engine, typer.Option(help="The detector to run.")] = Engine.NETWORK,
    crop: Annotated[bool, typer.Option("--crop", help="The inputs are pieces of lung; apply no lung mask.")] = False,
    detector: Annotated[Path | None, option("detector")] = None,
) -> None:
    """List every candidate nodule, weak ones too, in LUNA16's format."""
    from app.cli.batch import for_each_scan
    from cad_core.labels import write_marks
    from cad_core.pipeline import candidates, load_detector

    load_detector(detector)  # A wrong folder is told once, not for every input.
    with output_file(out, inputs) as scratch:
        marks, failed = for_each_scan(inputs, "Detecting", partial(candidates, crop=crop, detector=detector))
        if not marks:
            raise InputError(f"No input could be analysed, so {out} was not written.")
        write_marks(scratch, marks)
    say(f"Wrote {counted(sum(map(len, marks.values())), 'mark')} of {counted(len(marks), 'input')} to {out}.")
    if failed:
        raise InputError(f"{counted(failed, 'input')} could not be analysed; see above.")
