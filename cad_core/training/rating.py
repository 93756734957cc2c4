"""Fitting the attenuation and malignancy models to readers' ratings, on the features of our own outlines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from cad_core.errors import InputError
from cad_core.labels import Label
from cad_core.malignancy.rating import malignancy_inputs, readers_score
from cad_core.measurement.attenuation import TYPES, readers_attenuation
from cad_core.measurement.classifier import Classifier, feature_matrix
from cad_core.measurement.features import Features, features_of
from cad_core.measurement.network import OutlineNetwork
from cad_core.measurement.outlining import outline_at
from cad_core.measurement.size import size_of
from cad_core.scan import Array
from cad_core.training.dataset import Case
from cad_core.training.outline_examples import AGREEING_READERS, examples

FOLDS = 5
STRENGTHS = (1.0, 10.0, 100.0)
"""The ridge penalties among which cross-validation chooses."""


@dataclass(frozen=True)
class Rated:
    patient: str
    label: Label
    features: Features


@dataclass(frozen=True, eq=False)
class Fit:
    model: Classifier
    held_out: Array
    """(nodule, class): the shares given by models that had not seen the nodule's patient."""


def rated_nodules(network: OutlineNetwork, cases: Iterable[Case]) -> list[Rated]:
    """The cubes' nodules of two readers or more, outlined from their centres as a mark would be."""
    rated = []
    for example in examples(cases, min_readers=AGREEING_READERS):
        if {"texture", "malignancy"} <= example.label.ratings.keys() and not example.misplaced:
            outline = outline_at(network, example.scan, example.label.center_mm)
            features = features_of(example.scan, outline, size_of(outline))
            rated.append(Rated(example.case.patient, example.label, features))
    return rated


def fit_malignancy(rated: Sequence[Rated]) -> Fit:
    scores = np.array([readers_score(nodule.label.ratings["malignancy"]) for nodule in rated])
    inputs = [replace(nodule, features=malignancy_inputs(nodule.features)) for nodule in rated]
    return _cross_validated(inputs, np.column_stack([1 - scores, scores]))


def fit_attenuation(rated: Sequence[Rated]) -> Fit:
    """Rare types weigh more, by the root of their rarity, or nearly every part-solid nodule would be called solid."""
    classes = np.eye(len(TYPES))[[TYPES.index(readers_attenuation(n.label.ratings["texture"])) for n in rated]]
    if not classes.any(0).all():
        raise InputError("Training needs solid, part-solid and non-solid nodules.")
    return _cross_validated(rated, classes / np.sqrt(classes.mean(0)))


def _cross_validated(rated: Sequence[Rated], targets: Array) -> Fit:
    """`targets` is (nodule, class): how much each nodule counts for each class, per reader who rated it."""
    patients = [nodule.patient for nodule in rated]
    if len(set(patients)) < FOLDS:
        raise InputError(f"Training needs rated nodules of at least {FOLDS} patients.")
    rows = [nodule.features for nodule in rated]
    targets = targets * [[nodule.label.readers] for nodule in rated]
    held_out = {strength: np.zeros(targets.shape) for strength in STRENGTHS}
    for seen, unseen in GroupKFold(FOLDS).split(targets, groups=patients):
        for strength, shares in held_out.items():
            model = _logistic([rows[i] for i in seen], targets[seen], strength)
            shares[unseen] = model.shares([rows[i] for i in unseen])
    best = max(STRENGTHS, key=lambda strength: xlogy(targets, held_out[strength]).sum())
    return Fit(_logistic(rows, targets, best), held_out[best])


def _logistic(rows: Sequence[Features], targets: Array, strength: float) -> Classifier:
    names, classes = tuple(rows[0]), targets.shape[1]
    values = feature_matrix(rows, names)
    limits = np.percentile(values, (0.2, 99.8), axis=0)
    scaler = StandardScaler()
    # A soft target is the same nodule once in each class, with that class's weight.
    fitted = LogisticRegression(C=1 / strength, max_iter=2000).fit(
        scaler.fit_transform(values.clip(*limits)).repeat(classes, axis=0),
        np.tile(np.arange(classes), len(rows)),
        sample_weight=targets.ravel(),
    )
    weights = fitted.coef_ / scaler.scale_
    bias = fitted.intercept_ - weights @ scaler.mean_
    implied = classes - len(weights)  # Of two classes, scikit-learn leaves out the first, whose logit is 0.
    return Classifier(names, limits, np.pad(weights, ((implied, 0), (0, 0))).T, np.pad(bias, (implied, 0)))
