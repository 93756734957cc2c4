"""Training and scoring the models that outline, type and rate a nodule."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.display import Bar, progress, say, stdout, table
from cad_core.weights import FOLDER, shipped

if TYPE_CHECKING:
    from cad_core.evaluation.characterization import Separation
    from cad_core.training.dataset import Case

Data = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds cubes/ and votes/.")]
Tables = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds lidc/ and luna16/.")]
Weights = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Where to write the weights.", show_default="those in use")
]


def train_outline(
    data: Data,
    tables: Tables,
    out: Weights = None,
    steps: Annotated[int, typer.Option(min=1, help="Batches to learn from.")] = 2400,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the first weights and the batches.")] = 0,
) -> None:
    """Train the network that outlines a nodule. A run that was stopped goes on from its checkpoint."""
    from cad_core.training import outline
    from cad_core.training.dataset import lidc_cases

    out = out or shipped("outline")
    with progress("Training", steps) as bar:
        count = outline.train_outline(
            lidc_cases(data, tables, "train"),
            out,
            steps=steps,
            seed=seed,
            progress=lambda done, total, loss: bar.update(done, total, f"Training, loss {loss:.3f}"),
        )
    say(f"Learnt from {count} nodules and wrote {out}.")


def train_rating(
    data: Data,
    tables: Tables,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write the two models.", show_default="over those in use")
    ] = FOLDER,
) -> None:
    """Fit the attenuation type and the malignancy score. Repeat this whenever the outline network changes."""
    from cad_core.evaluation.characterization import separation
    from cad_core.measurement.network import OutlineNetwork
    from cad_core.networks import load_weights
    from cad_core.training import rating
    from cad_core.training.dataset import lidc_cases

    cases = lidc_cases(data, tables, "train")
    out.mkdir(parents=True, exist_ok=True)
    with progress("Outlining", len(cases)) as bar:
        rated = rating.rated_nodules(load_weights(OutlineNetwork(), shipped("outline")), _counted(cases, bar))
    fits = {"attenuation": rating.fit_attenuation(rated), "malignancy": rating.fit_malignancy(rated)}
    for name, fit in fits.items():
        fit.model.save(out / shipped(name).name)
    say(f"Learnt from {len(rated)} nodules and wrote both models to {out}.")
    held_out = separation([nodule.label for nodule in rated], fits["malignancy"].held_out[:, 1])
    _say_separation("Cross-validated rating", held_out)


def evaluate_characterization(
    data: Data,
    tables: Tables,
    split: Annotated[str, typer.Option(help="The folder of cubes/ to score on.")] = "val",
    seed: Annotated[int, typer.Option(min=0, help="Fixes the off-centre points.")] = 0,
) -> None:
    """Compare outlines, volumes, types and ratings with the readers', on nodules of three readers or more."""
    import numpy as np

    from cad_core.evaluation.characterization import SHIFT_MM, agreement
    from cad_core.report.measurements import Attenuation
    from cad_core.training.dataset import lidc_cases

    cases = lidc_cases(data, tables, split)
    with progress("Measuring", len(cases)) as bar:
        found = agreement(_counted(cases, bar), seed=seed)
    say(f"Nodules {len(found.dice)}")
    say(f"Dice mean {np.mean(found.dice):.3f}, median {np.median(found.dice):.3f}")
    say(f"Dice from {SHIFT_MM:g} mm off-centre, mean {np.mean(found.shifted_dice):.3f}")
    if errors := found.volume_errors:
        say(f"Volume error median {np.median(np.abs(errors)):.1%}, signed {np.median(errors):+.1%}")
    _say_separation("Rating", found.separation)
    rows = ([theirs, *(str(found.confusion[theirs, ours]) for ours in Attenuation)] for theirs in Attenuation)
    stdout.print(table(["Readers' type", *(f"Called {ours}" for ours in Attenuation)], rows))


def _counted(cases: "list[Case]", bar: Bar) -> "Iterator[Case]":
    for case in cases:
        yield case
        bar.advance()


def _say_separation(title: str, found: "Separation | None") -> None:
    if found is None:
        say(f"{title} AUC needs both clearly benign and clearly malignant nodules.")
    else:
        areas = f"AUC {found.score_auc:.3f}, diameter alone {found.diameter_auc:.3f}"
        say(f"{title} {areas}, on {found.nodules} clearly rated nodules")
