"""Training the detector, and the composite benchmark."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.display import counted, progress, say, stdout
from app.cli.measuring import Data, Tables
from app.cli.outputs import output_file
from app.cli.scoring import froc_table

if TYPE_CHECKING:
    from cad_core.evaluation.composite import Composite
    from cad_core.evaluation.plots import Curve

PEER = "DeepLung"


def train_detector(
    data: Data,
    tables: Tables,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the detector and its checkpoints.")],
    proposer_steps: Annotated[int, typer.Option(min=1, help="Batches for the first network.")] = 7200,
    judge_steps: Annotated[int, typer.Option(min=1, help="Batches for each of the second networks.")] = 7000,
    folds: Annotated[int, typer.Option(min=2, max=8, help="Second networks, each leaving a fold out.")] = 4,
    pasted: Annotated[int, typer.Option(min=0, help="Attempts to paste a nodule into another lung.")] = 2400,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the first weights and the batches.")] = 0,
    start: Annotated[Path | None, typer.Option(metavar="DIR", help="A detector to fine-tune.")] = None,
    background: Annotated[
        list[Path] | None, typer.Option(metavar="INPUT", help="A chest without labels to learn false marks from.")
    ] = None,
) -> None:
    """Train the detection networks. A run that was stopped goes on when the same command is given again."""
    from app.inputs import load_scan
    from cad_core.detection.network.detector import Detector
    from cad_core.training.dataset import lidc_cases
    from cad_core.training.detector.run import Plan, Training

    plan = Plan(
        proposer_steps, judge_steps, folds, pasted, seed, Detector.load(start) if start else None, background or ()
    )
    cases, work = lidc_cases(data, tables, "train"), out / "checkpoints"
    with progress("Reading", len(cases)) as bar:
        training = Training(cases, load_scan, plan, work, lambda stage, done, total: bar.update(done, total, stage))
        detector, composite = training.run()
    detector.save(out)
    shutil.rmtree(work)
    _show("Cross-validated, one judge at a time", composite)
    say(f"Wrote the detector to {out}. Use it with --detector.")


def evaluate_composite(
    data: Data,
    tables: Tables,
    split: Annotated[str, typer.Option(help="The folder of cubes/ and scans/ to score on.")] = "val",
    detector: Annotated[Path | None, typer.Option(metavar="DIR", help="A detector in place of ours.")] = None,
    plot: Annotated[Path, typer.Option(metavar="FILE", help="A PNG file for the curves.")] = Path("composite-froc.png"),
) -> None:
    """Score the detector beside DeepLung: nodules in their own cubes, false marks on whole scans."""
    from app.inputs import load_scan
    from cad_core.evaluation.composite import Composite, Trial, scored_cases, trimmed
    from cad_core.evaluation.plots import plot_froc
    from cad_core.labels import read_marks
    from cad_core.pipeline import candidates
    from cad_core.tables import read_list
    from cad_core.training.dataset import lidc_cases

    cases, ours = scored_cases(lidc_cases(data, tables, split)), []
    peer_marks = read_marks(tables / "luna16" / "deeplung_dpn26.csv.gz")
    peer_series = set(read_list(tables / "luna16" / "seriesuids.csv", "seriesuid"))
    with progress("Detecting", len(cases)) as bar:
        for case in cases:
            scan = trimmed(load_scan(case.path), case)
            ours.append(Trial.of(case, candidates(scan, crop=case.own is not None, detector=detector)))
            bar.advance()
    shared = [trial for trial in ours if trial.case.seriesuid in peer_series]
    theirs = [Trial.of(trial.case, peer_marks.get(trial.case.seriesuid, ())) for trial in shared]
    curves = [_show("Nodulant", Composite(ours))]
    if shared:
        curves += [_show(f"{name}, LUNA16's cases", Composite(t)) for name, t in (("Nodulant", shared), (PEER, theirs))]
    with output_file(plot, []) as scratch:
        plot_froc(curves, scratch, f"Composite benchmark, {split}")
    say(f"Wrote the curves to {plot}. These are not LUNA16 scores.")


def _show(name: str, composite: Composite) -> Curve:
    from cad_core.evaluation.plots import Curve

    froc, interval = composite.froc, composite.interval()
    found, nodules = composite.found_in_whole_scans(froc.threshold(1))
    say(f"{name}: {counted(froc.nodules, 'nodule')}, false marks from {counted(froc.scans, 'scan')}\n")
    stdout.print(froc_table(froc, interval))
    say(f"\nIn the whole scans, {found} of {counted(nodules, 'nodule')} found at 1 false mark a scan")
    say("Composite CPM {:.3f} (95% interval {:.3f} to {:.3f})\n".format(froc.cpm, *interval.cpm))
    return Curve(name, froc, interval)
