"""The malignancy score, which estimates the mean of radiologists' ratings, and its 1 to 10 rating."""

from collections.abc import Sequence
from functools import cache
from math import log

import numpy as np

from cad_core.measurement.classifier import Classifier, feature_matrix
from cad_core.measurement.features import Features
from cad_core.measurement.measuring import Measured
from cad_core.report.rating import SPICULATED_FROM, Rating, Reasons
from cad_core.scan import Scan
from cad_core.weights import shipped

CALCIFIED_CORE_HU = (150, 270)
"""Across this range of its windowed core's mean, a nodule goes from soft to wholly calcified."""
_SMALL = {"log_diameter": log(5), "log_long_axis": log(5), "log_short_axis": log(5), "log_diameter_over_8": 0.0}


@cache
def load_models() -> tuple[Classifier, Classifier]:
    return Classifier.load(shipped("malignancy")), Classifier.load(shipped("reasons"))


def rate(scan: Scan, nodules: Sequence[Measured]) -> list[Rating]:
    return [_rating(*load_models(), nodule.features) for nodule in nodules]


def _rating(malignancy: Classifier, signs: Classifier, features: Features) -> Rating:
    score = malignancy_score(malignancy, features)
    values = feature_matrix([features], signs.names)[0].clip(*signs.limits) @ signs.weights + signs.bias
    values = np.append(values[:-1].clip(1, 5), values[-1].clip(0, 1)).round(2)
    reasons = Reasons(**dict(zip(Reasons.model_fields, values.tolist(), strict=True)))
    return Rating(
        malignancy_score=score,
        malignancy_rating=malignancy_rating(score),
        spiculated=reasons.spiculation >= SPICULATED_FROM,
        reasons=reasons,
    )


def malignancy_inputs(features: Features) -> Features:
    """The features, with a wholly calcified nodule sized as one of 5 mm.

    Size is no worry in such a nodule, but large ones are too rare for the model to learn that.
    """
    calcified = np.interp(features["core_hu"], CALCIFIED_CORE_HU, (0, 1))
    return features | {name: features[name] + calcified * (small - features[name]) for name, small in _SMALL.items()}


def malignancy_score(model: Classifier, features: Features) -> float:
    """From 0, "highly unlikely" to every reader, to 1, "highly suspicious" to every reader."""
    return round(float(model.shares([malignancy_inputs(features)])[0, 1]), 4)


def malignancy_rating(score: float) -> int:
    return min(int(score * 10) + 1, 10)


def readers_score(malignancy: float) -> float:
    """LIDC's 1 to 5 rating on the scale of the score."""
    return (malignancy - 1) / 4


def clearly_malignant(malignancy: float) -> bool | None:
    """Which way the readers' mean rating leans, or None if it is within half a point of the middle."""
    return malignancy > 3 if abs(malignancy - 3) >= 0.5 else None
