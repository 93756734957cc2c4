"""The malignancy score, which estimates the mean of radiologists' ratings, and its 1 to 10 rating."""

from cad_core.measurement.classifier import Classifier
from cad_core.measurement.features import Features


def malignancy_score(model: Classifier, features: Features) -> float:
    """From 0, "highly unlikely" to every reader, to 1, "highly suspicious" to every reader."""
    return round(float(model.shares([features])[0, 1]), 4)


def malignancy_rating(score: float) -> int:
    return min(int(score * 10) + 1, 10)


def readers_score(malignancy: float) -> float:
    """LIDC's 1 to 5 rating on the scale of the score."""
    return (malignancy - 1) / 4


def clearly_malignant(malignancy: float) -> bool | None:
    """Which way the readers' mean rating leans, or None if it is within half a point of the middle."""
    return malignancy > 3 if abs(malignancy - 3) >= 0.5 else None
