"""When advice is given at all, and when it may not reassure."""

import pytest

from cad_core.clinical import Clinical
from cad_core.guidelines import advise
from cad_core.report import sentences
from cad_core.report.advice import NoduleAdvice
from tests.app.builders import report
from tests.cad_core.guidelines.cases import advised, first, nodule, size, was

DOUBTS = {
    "cut off": {"coverage": report(cut=True).coverage},
    "narrow": {"coverage": report(narrow=True).coverage},
    "capped": {"capped": True},
    "no comparison": {"priors_unknown": "The PACS did not answer."},
}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"context": "screening"}, ["Lung-RADS v2022", "BTS 2015"]),
        ({"context": "incidental"}, ["Fleischner 2017", "BTS 2015"]),
        ({"context": "oncology"}, []),
        ({"context": "unknown"}, []),
        ({"context": "screening", "age_years": 17}, []),
    ],
)
def test_the_context_decides_the_guidelines(facts, expected):
    given = advised(size(12), **facts)
    assert [one.guideline for one in given.advice.recommendations] == expected
    assert (given.advice.withheld is None, given.nodules[0].advice != NoduleAdvice()) == (bool(expected),) * 2
    assert (given.nodules[0].advice.lung_rads is not None) == ("Lung-RADS v2022" in expected)


def test_new_facts_replace_the_old_advice():
    assert advise(advised(size(12)), Clinical(context="oncology")).nodules[0].advice == NoduleAdvice()


@pytest.mark.parametrize("context", ["screening", "incidental"])
@pytest.mark.parametrize("doubt", DOUBTS.values(), ids=DOUBTS)
def test_doubt_never_reassures(doubt, context):
    given = advised(size(4), context=context, report=doubt, high_risk=False)
    text = " ".join([*sentences.recommendations(given), *sentences.guidance(given.nodules[0])]).lower()
    assert not any(words in text for words in ("no follow-up", "no routine", "category 1", "category 2", "rads 2"))
    assert "cannot be determined, since" in text


@pytest.mark.parametrize("doubt", DOUBTS.values(), ids=DOUBTS)
def test_doubt_does_not_hide_a_worrying_nodule(doubt):
    advice = first(size(20), report=doubt)
    assert advice.category == "4B"
    assert advice.notes[0].startswith("It may be too mild")


def test_clear_lungs_need_no_prior_but_must_be_whole():
    assert [first(report=DOUBTS[name]).category for name in ("no comparison", "cut off")] == ["1", "0"]
    assert first(context="incidental", report=DOUBTS["cut off"]).action.startswith("Cannot be determined")


def test_a_first_scan_is_said_to_be_one():
    assert "first scan" in first(size(7)).notes[0]
    assert first(nodule(size(7), was(365, None, "indeterminate"))).notes[0].endswith("settles it: nodule 1.")
