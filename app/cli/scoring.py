"""`nodulant evaluate detection`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from app.cli.display import counted, say, stdout, table, warn
from app.cli.outputs import output_file
from cad_core.errors import InputError

if TYPE_CHECKING:
    from cad_core.evaluation.froc import Froc, Interval, Matches

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def detection(
    marks: Annotated[Path, typer.Argument(metavar="MARKS", help="CSV: seriesuid,coordX,coordY,coordZ,probability.")],
    truth: Annotated[Path, typer.Option(metavar="FILE", help="CSV: seriesuid,coordX,coordY,coordZ,diameter_mm.")],
    series: Annotated[Path, typer.Option(metavar="FILE", help="The scans to score, one seriesuid a row.")],
    ignore: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Findings that are neither true nor false; as --truth.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A PNG, SVG or PDF file for the curve.", show_default="MARKS-froc.png, here"),
    ] = None,
    draws: Annotated[int, typer.Option(min=40, max=100_000, help="Bootstrap draws.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the bootstrap.")] = 0,
) -> None:
    """Score a detector's marks by the rules of LUNA16: FROC table, CPM and plot."""
    name = Path(marks.name.removesuffix(".gz")).stem
    plot = plot or Path(f"{name}-froc.png")
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise typer.BadParameter(f"must end in one of {', '.join(PLOT_SUFFIXES)}", param_hint="--plot")

    from cad_core.evaluation.froc import Froc, bootstrap
    from cad_core.evaluation.plots import Curve, plot_froc

    scans = _match_files(marks, truth, series, ignore)
    froc = Froc.of(scans)
    nodule_scores, false_scores = [scan.nodule_scores for scan in scans], [scan.false_scores for scan in scans]
    interval = bootstrap(nodule_scores, false_scores, paired=True, draws=draws, seed=seed)

    say(_counts(scans))
    stdout.print(froc_table(froc, interval))
    say("\nCPM {:.3f} (95% interval {:.3f} to {:.3f})".format(froc.cpm, *interval.cpm))
    with output_file(plot, filter(None, [marks, truth, series, ignore])) as scratch:
        plot_froc([Curve(name, froc, interval)], scratch)
    say(f"Wrote the curve to {plot}.")


def froc_table(froc: Froc, interval: Interval) -> Table:
    from cad_core.evaluation.froc import RATES

    rows = (
        (str(Fraction(rate)), f"{value:.3f}", f"{low:.3f} to {high:.3f}", f"{froc.threshold(rate):.6g}")
        for rate, value, low, high in zip(RATES, froc.sensitivities(), *interval.sensitivities, strict=True)
    )
    return table(("FP per scan", "Sensitivity", "95% interval", "Threshold"), rows)


def _counts(scans: Sequence[Matches]) -> str:
    counts = ((len(s.nodule_scores), s.found, len(s.false_marks), s.ignored, s.repeats, s.capped) for s in scans)
    nodules, found, false, ignored, repeats, capped = map(sum, zip(*counts, strict=True))
    return (
        f"{counted(len(scans), 'scan')}, {counted(nodules, 'nodule')}: {found} found, {nodules - found} missed\n"
        f"Other marks: {false} false, {ignored} on ignored findings, {repeats} repeat hits, {capped} over the cap\n"
    )


def _match_files(marks_file: Path, truth_file: Path, series_file: Path, ignore_file: Path | None) -> list[Matches]:
    from cad_core.evaluation.froc import match
    from cad_core.labels import read_labels, read_marks
    from cad_core.tables import read_list

    series = sorted(read_list(series_file, "seriesuid"))
    marks, truth = read_marks(marks_file), read_labels(truth_file)
    ignore = read_labels(ignore_file) if ignore_file else {}
    if not truth.keys() & series:
        raise InputError(f"{truth_file} has no nodule in a scan that {series_file} lists, so nothing can be scored.")
    if marks and not marks.keys() & series:
        raise InputError(f"No seriesuid in {marks_file} is listed in {series_file}; the first is {next(iter(marks))}.")
    _point_out(marks.keys() - series, "with marks but not listed, so not scored")
    _point_out(set(series) - marks.keys(), "listed but without marks, and scored all the same")
    return [match(marks.get(uid, ()), truth.get(uid, ()), ignore.get(uid, ())) for uid in series]


def _point_out(series: Collection[str], oddity: str) -> None:
    if series:
        warn(f"{counted(len(series), 'scan')} {oddity}: {', '.join(sorted(series)[:3])}{' ...' * (len(series) > 3)}")
