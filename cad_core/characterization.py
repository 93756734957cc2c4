"""From marks to lesions: each is outlined, measured, typed and rated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from cad_core.anatomy.lungs import Lungs
from cad_core.malignancy.rating import malignancy_rating, malignancy_score
from cad_core.measurement.attenuation import attenuation_of
from cad_core.measurement.classifier import Classifier
from cad_core.measurement.density import mean_hu
from cad_core.measurement.features import features_of
from cad_core.measurement.network import OutlineNetwork
from cad_core.measurement.outlining import outline_at
from cad_core.measurement.size import size_of
from cad_core.networks import load_weights
from cad_core.report import Lesion, Mark
from cad_core.scan import Scan, as_point
from cad_core.weights import shipped


@dataclass(frozen=True)
class Models:
    outline: OutlineNetwork
    attenuation: Classifier
    malignancy: Classifier


@cache
def load_models() -> Models:
    return Models(
        load_weights(OutlineNetwork(), shipped("outline")),
        Classifier.load(shipped("attenuation")),
        Classifier.load(shipped("malignancy")),
    )


def characterize(scan: Scan, marks: Sequence[Mark], lungs: Lungs | None) -> list[Lesion]:
    """One lesion for each mark, in order. Without `lungs` the scan is a piece of lung, and sides are empty."""
    return [_lesion(load_models(), scan, mark, lungs) for mark in marks]


def _lesion(models: Models, scan: Scan, mark: Mark, lungs: Lungs | None) -> Lesion:
    outline = outline_at(models.outline, scan, mark.center_mm, mark.diameter_mm)
    size = size_of(outline)
    features = features_of(scan, outline, size)
    score = malignancy_score(models.malignancy, features)
    return Lesion(
        center_mm=as_point([round(mm, 2) for mm in size.center_mm]),
        volume_mm3=round(size.volume_mm3, 2),
        long_axis_mm=round(size.long_axis_mm, 1),
        short_axis_mm=round(size.short_axis_mm, 1),
        mean_hu=round(mean_hu(scan, outline)),
        attenuation=attenuation_of(models.attenuation, features),
        side=None if lungs is None else lungs.side(size.center_mm),
        malignancy_score=score,
        malignancy_rating=malignancy_rating(score),
        outline=outline,
    )
