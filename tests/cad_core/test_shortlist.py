import numpy as np

from cad_core.options import Options
from cad_core.outline import Outline
from cad_core.report import Lesion, Mark
from cad_core.scan import Grid
from cad_core.shortlist import MOST_OUTLINED, shortlist, to_outline
from tests.findings import FINDINGS


def cubes(marks):
    """Outlines each mark as a cube of its diameter."""
    return [
        Lesion(
            **FINDINGS
            | {
                "center_mm": mark.center_mm,
                "volume_mm3": mark.diameter_mm**3,
                "long_axis_mm": mark.diameter_mm,
            },
            outline=Outline.of(np.ones((4, 4, 4), bool), Grid.cube(mark.center_mm, 4, mark.diameter_mm / 4)),
        )
        for mark in marks
    ]


def listed(*marks, **options):
    marks = [Mark(center_mm=(x, 0, 0), diameter_mm=size, score=score) for x, size, score in marks]
    nodules = shortlist(marks, cubes(marks), Options(**options))
    return [(nodule.number, nodule.long_axis_mm, nodule.score) for nodule in nodules]


def test_parts_of_one_lesion_become_the_whole_with_the_best_score():
    found = listed((10, 5, 0.9), (100, 6, 0.8), (-10, 5, 0.7), (0, 40, 0.6))
    assert found == [(1, 40, 0.9), (2, 6, 0.8)]


def test_marks_that_are_too_small_are_dropped():
    marks = (0, 2, 0.9), (20, 2.9, 0.8), (40, 3, 0.7), (60, 8, 0.6)
    assert listed(*marks) == [(1, 3, 0.7), (2, 8, 0.6)]


def test_of_too_many_marks_the_largest_are_outlined_whatever_their_scores():
    marks = [Mark(center_mm=(n, 0, 0), diameter_mm=3 + n / 10, score=1 - n / 1000) for n in range(MOST_OUTLINED + 30)]
    assert to_outline(marks, Options()) == marks[30:]
    assert to_outline(marks, Options(max_nodules=500)) == marks


def test_no_marks_give_no_nodules():
    assert listed() == []
