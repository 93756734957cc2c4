"""Small outcomes for the tests of the pure rules."""

import numpy as np

from app.outcome import Outcome
from cad_core.outline import Outline
from cad_core.report import Coverage, Nodule, Report
from cad_core.scan import Grid


def nodule(number, center_mm, long_axis_mm=8.0):
    return Nodule(
        number=number,
        score=0.9,
        center_mm=center_mm,
        volume_mm3=200,
        long_axis_mm=long_axis_mm,
        short_axis_mm=6,
        mean_hu=0,
        attenuation="solid",
        side="left",
        malignancy_score=0.45,
        malignancy_rating=5,
        outline=Outline.of(np.ones((2, 2, 2), bool), Grid.cube(center_mm, 2, 1.0)),
    )


def report(nodules=(), series_uid="1.1", slice_mm=1.0, cut=False, lung=(0, 250), narrow=False):
    return Report(
        series_uid=series_uid,
        nodules=nodules,
        warnings=(),
        coverage=Coverage(top_cut=cut, bottom_cut=False, sides_cut=narrow, z_range_mm=lung),
        slice_mm=slice_mm,
        software_version="0",
        models={},
    )


def analysed(slices=((-20, 1), (100, 2), (270, 3)), **details):
    return Outcome(report=report(**details), chest=True, slices=slices)


NOT_A_CHEST = Outcome(reason="No lungs.")
DECLINED_CHEST = Outcome(reason="Too thick.", chest=True)
FAILED = Outcome(reason="It crashed.", failed=True)
