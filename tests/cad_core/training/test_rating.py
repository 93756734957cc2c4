import numpy as np
import pytest

from cad_core.errors import InputError
from cad_core.labels import Label
from cad_core.measurement.attenuation import TYPES, attenuation_of
from cad_core.measurement.classifier import Classifier
from cad_core.training.rating import Rated, fit_attenuation, fit_malignancy

PLAIN = dict.fromkeys(
    ("core_hu", "solid_share", "log_diameter", "log_long_axis", "log_short_axis", "log_diameter_over_8"), 0.0
)


def rated(patient, features, **ratings):
    return Rated(str(patient), Label((0, 0, 0), 5, ratings=ratings), PLAIN | features)


def test_a_known_law_is_recovered_saved_and_not_extrapolated(tmp_path):
    sizes = np.linspace(8, 12, 200)
    nodules = [rated(i, {"size": size}, malignancy=1 + 4 / (1 + np.exp(10 - size))) for i, size in enumerate(sizes)]
    fit_malignancy(nodules).model.save(tmp_path / "model")
    shares = Classifier.load(tmp_path / "model").shares([PLAIN | {"size": size} for size in (9, 10, 11, 12, 500)])
    assert shares[:, 1] == pytest.approx([0.269, 0.5, 0.731, 0.881, 0.881], abs=0.005)


def test_cross_validation_cannot_recognise_a_patient():
    nodules = [
        rated(patient, {str(other): float(other == patient) for other in range(10)}, malignancy=1 + 4 * (patient < 5))
        for patient in range(10)
        for _ in range(5)
    ]
    fit = fit_malignancy(nodules)
    assert fit.held_out[:25, 1].mean() <= fit.held_out[25:, 1].mean() + 0.01


def test_types_follow_texture():
    nodules = [rated(i, {"hu": hu}, texture=texture) for i in range(10) for hu, texture in ((-7, 1), (-4, 3), (0, 5))]
    model = fit_attenuation(nodules).model
    assert tuple(attenuation_of(model, PLAIN | {"hu": hu}) for hu in (-7, -4, 0)) == TYPES
    assert attenuation_of(model, PLAIN | {"hu": -7, "solid_share": 0.2}) == "part-solid"


def test_too_little_data_is_refused():
    nodules = [rated(i, {"hu": i}, texture=5, malignancy=3) for i in range(4)]
    with pytest.raises(InputError, match="at least 5 patients"):
        fit_malignancy(nodules)
    with pytest.raises(InputError, match="part-solid"):
        fit_attenuation(nodules)
