"""How well outlines, types and ratings agree with LIDC's readers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from cad_core.characterization import characterize
from cad_core.errors import InputError
from cad_core.labels import Label
from cad_core.malignancy.rating import clearly_malignant
from cad_core.measurement.attenuation import readers_attenuation
from cad_core.outline import Outline
from cad_core.report import Mark
from cad_core.report.measurements import Attenuation
from cad_core.training.dataset import Case
from cad_core.training.outline_examples import Example, examples

MIN_READERS = 3
SHIFT_MM = 2.0
"""Each nodule is outlined a second time from a point this far from its centre, in a random direction."""


@dataclass(frozen=True)
class Separation:
    """Areas under the ROC curve for telling clearly malignant from clearly benign ratings."""

    nodules: int
    score_auc: float
    diameter_auc: float
    """Of the readers' own diameter, alone."""


@dataclass(frozen=True)
class Agreement:
    dice: list[float]
    shifted_dice: list[float]
    volume_errors: list[float]
    """Our volume over that of the readers' mean, less 1."""
    confusion: Counter[tuple[Attenuation, Attenuation]]
    """Nodules by the readers' type, then ours."""
    separation: Separation | None


def agreement(cases: Iterable[Case], *, seed: int = 0) -> Agreement:
    """Characterize each cube's nodule of three readers or more from a point alone. No cube is left out as misplaced."""
    random = np.random.default_rng(seed)
    labels, lesions, dice, shifted_dice = [], [], [], []
    for example in examples(cases, min_readers=MIN_READERS):
        center, direction = np.array(example.label.center_mm), random.standard_normal(3)
        points = (center, center + SHIFT_MM * direction / np.linalg.norm(direction))
        lesion, shifted = characterize(example.scan, [Mark(center_mm=tuple(p), score=1) for p in points], None)
        labels.append(example.label)
        lesions.append(lesion)
        dice.append(_dice(lesion.outline, example))
        shifted_dice.append(_dice(shifted.outline, example))
    if not labels:
        raise InputError(f"The data holds no nodule that {MIN_READERS} readers or more outlined.")
    pairs = list(zip(labels, lesions, strict=True))
    return Agreement(
        dice,
        shifted_dice,
        [lesion.volume_mm3 / label.volume_mm3 - 1 for label, lesion in pairs if label.volume_mm3],
        Counter(
            (readers_attenuation(label.ratings["texture"]), lesion.attenuation)
            for label, lesion in pairs
            if "texture" in label.ratings
        ),
        separation(labels, [lesion.malignancy_score for lesion in lesions]),
    )


def separation(labels: Sequence[Label], scores: Iterable[float]) -> Separation | None:
    """Over the clearly rated nodules of three readers or more; None unless there are some of each kind."""
    clear = [
        (malignant, score, label.diameter_mm)
        for label, score in zip(labels, scores, strict=True)
        if label.readers >= MIN_READERS
        and (malignant := clearly_malignant(label.ratings.get("malignancy", 3))) is not None
    ]
    if len({malignant for malignant, _, _ in clear}) < 2:
        return None
    truth, ours, diameters = zip(*clear, strict=True)
    return Separation(len(clear), roc_auc_score(truth, ours), roc_auc_score(truth, diameters))


def _dice(outline: Outline, example: Example) -> float:
    box, mask = outline.on(example.scan.grid)
    return float(2 * (mask & example.mask[box]).sum() / (mask.sum() + example.mask.sum()))
