import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cad_core.evaluation.froc import MISSED, RATES, Froc, bootstrap, froc_areas, match
from cad_core.labels import Label, read_labels, read_marks
from cad_core.report import Mark
from cad_core.tables import read_list


def mark(x, score=0.5):
    return Mark(center_mm=(x, 0, 0), score=score)


def nodule(x, diameter=10.0):
    return Label((x, 0, 0), diameter)


@pytest.fixture(scope="module")
def luna16(shared_data):
    folder = shared_data / "luna16"
    marks = read_marks(folder / "deeplung_dpn26.csv.gz")
    truth, ignore = read_labels(folder / "annotations.csv"), read_labels(folder / "annotations_excluded.csv.gz")
    series = read_list(folder / "seriesuids.csv", "seriesuid")
    return [(marks.get(uid, ()), truth.get(uid, ()), ignore.get(uid, ())) for uid in series]


@pytest.fixture(scope="module")
def deeplung(luna16):
    return [match(*scan) for scan in luna16]


def test_deeplung_counts(luna16, deeplung):
    assert len(deeplung) == 888
    assert sum(len(marks) for marks, _, _ in luna16) == 55_677
    assert sum(scan.capped > 0 for scan in deeplung) == 96
    assert sum(scan.capped for scan in deeplung) == 55_677 - 52_708
    assert sum(scan.found for scan in deeplung) == 1136
    assert sum(len(scan.false_marks) for scan in deeplung) == 46_078
    assert sum(scan.ignored for scan in deeplung) == 5308
    assert sum(scan.repeats for scan in deeplung) == 186
    assert sum((scan.nodule_scores == MISSED).sum() for scan in deeplung) == 50
    assert sum((scan.nodule_scores >= 0.9).sum() for scan in deeplung) == 1078
    assert sum((scan.false_scores >= 0.9).sum() for scan in deeplung) == 2900


def test_deeplung_curve(deeplung):
    froc = Froc.of(deeplung)
    assert froc.sensitivities() * 1186 == pytest.approx([821, 912, 977, 1026, 1059, 1088, 1107], abs=1e-9)
    assert froc.sensitivities().round(6).tolist() == [
        0.692243,
        0.768971,
        0.823777,
        0.865093,
        0.892917,
        0.917369,
        0.93339,
    ]
    assert round(froc.cpm, 6) == 0.841966


def test_deeplung_interval(deeplung):
    interval = bootstrap([s.nodule_scores for s in deeplung], [s.false_scores for s in deeplung], paired=True)
    assert interval.cpm == pytest.approx((0.812, 0.868), abs=0.006)
    low, high = interval.sensitivities
    assert (low < Froc.of(deeplung).sensitivities()).all()
    assert (high > Froc.of(deeplung).sensitivities()).all()


def test_deeplung_without_the_cap_or_the_ignored_findings(luna16):
    uncapped = [match(*scan, max_marks=10**6) for scan in luna16]
    assert sum(len(scan.false_marks) for scan in uncapped) == 48_907
    assert round(Froc.of(uncapped).cpm, 6) == 0.841966
    strict = [match(marks, truth) for marks, truth, _ in luna16]
    assert sum(len(scan.false_marks) for scan in strict) == 51_386
    assert round(Froc.of(strict).cpm, 6) == 0.742231


def test_a_mark_on_the_rim_misses():
    result = match([mark(5.0), mark(104.999, 0.7)], [nodule(0), nodule(100)])
    assert result.nodule_scores.tolist() == [MISSED, 0.7]
    assert result.false_marks == (mark(5.0),)


def test_one_mark_may_hit_two_nodules():
    result = match([mark(3, 0.9), mark(7, 0.4)], [nodule(0), nodule(6)])
    assert result.nodule_scores.tolist() == [0.9, 0.9]
    assert (result.found, result.repeats, result.false_marks) == (2, 1, ())


def test_a_nodule_outranks_an_ignored_finding():
    result = match([mark(2, 0.9), mark(7), mark(8), mark(50)], [nodule(0)], [nodule(5), nodule(6)])
    assert (result.found, result.ignored, result.false_marks) == (1, 2, (mark(50),))


@pytest.mark.parametrize(("strong", "tied", "kept"), [(98, 2, 100), (98, 3, 98), (100, 1, 100), (0, 101, 0)])
def test_marks_tied_at_the_cap_all_go(strong, tied, kept):
    result = match([mark(0, 0.1)] * tied + [mark(0, 0.9)] * strong, [])
    assert (len(result.false_marks), result.capped) == (kept, strong + tied - kept)


def test_a_tie_of_true_and_false_is_interpolated_linearly():
    froc = Froc([0.5, 0.5, 0.9, MISSED], [0.5] * 4, scans=1)
    assert froc.sensitivities([0, 1, 2, 4, 8]).tolist() == [0.25, 0.375, 0.5, 0.75, 0.75]


def test_a_rate_on_a_vertical_step_takes_its_top():
    assert Froc([0.8, 0.7], [0.9, 0.1], scans=2).sensitivities([0.25, 0.5, 0.75]).tolist() == [0, 1, 1]


def test_no_marks_score_zero_and_no_false_marks_score_one():
    assert Froc.of([match([], [nodule(0)]), match([], [])]).cpm == 0
    assert Froc.of([match([mark(0, -3.0)], [nodule(0)])]).cpm == 1


def test_a_curve_needs_a_nodule():
    with pytest.raises(ValueError, match="at least one nodule"):
        Froc([], [0.5], scans=1)


def test_threshold_is_the_lowest_score_within_the_rate():
    froc = Froc([0.8, 0.6], [0.9, 0.7, 0.5, 0.5], scans=2)
    assert [froc.threshold(rate) for rate in (0.25, 0.5, 1, 1.5, 2, 8)] == [math.inf, 0.8, 0.6, 0.6, 0.5, 0.5]


scores = st.integers(0, 8).map(lambda n: n / 8)


@given(st.lists(scores | st.just(MISSED), min_size=1), st.lists(scores), st.integers(1, 9))
def test_the_curve_agrees_with_counting_at_each_score(true, false, scans):
    levels = sorted({*true, *false} - {MISSED}, reverse=True)
    points = [(0, 0)] + [(sum(s >= t for s in false) / scans, sum(s >= t for s in true) / len(true)) for t in levels]
    for rate, sensitivity in zip(RATES, Froc(true, false, scans).sensitivities(), strict=True):
        x0, y0 = max(point for point in points if point[0] <= rate)
        x1, y1 = min((point for point in points if point[0] > rate), default=(math.inf, y0))
        assert sensitivity == pytest.approx(y0 + (y1 - y0) * (rate - x0) / (x1 - x0))


def test_unpaired_draws_give_the_binomial_interval_and_repeat_with_the_seed():
    nodules = [[0.9]] * 50 + [[MISSED]] * 50
    first, again = (bootstrap(nodules, [[0.1], []], paired=False, seed=3) for _ in range(2))
    assert first.cpm == pytest.approx((0.40, 0.60), abs=0.015)
    assert np.array_equal(first.band, again.band)


def test_paired_draws_keep_a_scans_nodules_and_false_marks_together():
    nodules, false = [[0.5], []], [[0.9] * 20, []]
    assert bootstrap(nodules, false, paired=True).cpm == (0, 0)
    assert bootstrap(nodules, false, paired=False).cpm == (0, 1)


def test_the_froc_area_counts_the_strongest_false_marks_that_each_nodule_outscores():
    nodules, false = np.array([[9, 5, 0], [4, 4, 4]]), np.array([[1, 6, 4], [4, 4, 0]])
    assert froc_areas(nodules, false, 2).tolist() == [0.5, 0]


@pytest.mark.parametrize("false_marks", [0, 7, 100])
def test_the_area_is_that_under_the_curve_up_to_ten_false_marks_a_scan(false_marks):
    random = np.random.default_rng(0)
    froc = Froc([*random.normal(size=9), MISSED], random.normal(size=false_marks), scans=2)
    assert froc.area == pytest.approx(froc.sensitivities(np.arange(0.25, 10, 0.5)).mean())
