"""Advice from the nodule guidelines. It needs no image, so it can be worked out again for other clinical facts."""

from cad_core.clinical import Clinical, Context
from cad_core.guidelines import brock, bts, fleischner, lung_rads
from cad_core.guidelines.exam import Case, Exam
from cad_core.report import Report
from cad_core.report.advice import Advice, NoduleAdvice

ADULT_YEARS = 18
WITHHELD = {
    Context.UNKNOWN: "No guideline advice is given, since it is not known why the scan was made.",
    Context.ONCOLOGY: "No guideline advice is given, since the nodule guidelines do not cover patients with cancer.",
}


def advise(report: Report, clinical: Clinical) -> Report:
    """The report with the advice that the context allows, in place of any that it had."""
    withheld = WITHHELD.get(clinical.context)
    if clinical.age_years is not None and clinical.age_years < ADULT_YEARS:
        withheld = "No guideline advice is given, since the nodule guidelines are for adults."
    if withheld:
        advice, each = Advice(clinical=clinical, withheld=withheld), [NoduleAdvice()] * len(report.nodules)
    else:
        exam, screening = Exam.of(report, clinical), clinical.context is Context.SCREENING
        first = lung_rads.recommend(exam) if screening else fleischner.recommend(exam)
        advice = Advice(clinical=clinical, recommendations=(first, bts.recommend(exam)))
        each = [_for_nodule(case, exam) for case in exam.cases]
    nodules = tuple(n.model_copy(update={"advice": own}) for n, own in zip(report.nodules, each, strict=True))
    return report.model_copy(update={"advice": advice, "nodules": nodules})


def _for_nodule(case: Case, exam: Exam) -> NoduleAdvice:
    """Where the scan leaves doubt, words of comfort are kept back here too: they would be read as the patient's."""
    category = lung_rads.category(case) if exam.clinical.context is Context.SCREENING else None
    action = None if exam.clinical.age_years is None else bts.action(case, exam)
    risk = brock.estimate(case, exam)
    return NoduleAdvice(
        lung_rads=None if exam.doubt and category in lung_rads.REASSURING else category,
        bts=None if action is None or (exam.doubt and action in bts.REASSURING) else action.words,
        brock_risk=risk.chance,
        brock_missing=risk.missing,
    )
