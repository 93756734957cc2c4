"""`nodulant analyze`."""

from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from app.cli.parameters import Input, OutFolder, option
from cad_core.options import OperatingPoint, Options

DEFAULT = Options()


def analyze(
    context: typer.Context,
    path: Input,
    out: OutFolder,
    operating_point: Annotated[OperatingPoint, option("operating_point")] = DEFAULT.operating_point,
    threshold: Annotated[float | None, option("threshold")] = DEFAULT.threshold,
    min_diameter_mm: Annotated[float, option("min_diameter_mm")] = DEFAULT.min_diameter_mm,
    max_nodules: Annotated[int, option("max_nodules")] = DEFAULT.max_nodules,
    max_slice_mm: Annotated[float, option("max_slice_mm")] = DEFAULT.max_slice_mm,
    detector: Annotated[Path | None, option("detector")] = DEFAULT.detector,
) -> None:
    """Find, measure and rate the nodules in one chest CT."""
    try:
        options = Options(**{name: value for name, value in context.params.items() if name in Options.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise typer.BadParameter(first["msg"], param_hint=f"--{first['loc'][0]}".replace("_", "-")) from error

    from app.cli.study import analyze_study

    analyze_study(path, out, options)
