"""The clinical facts of a study: from its header, the site's rules, and what people have said."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from cad_core.clinical import Clinical, Context, Sex
from cad_core.errors import InputError
from cad_core.report import Report
from dicom_io.headers import Header

SEXES = {"F": Sex.FEMALE, "M": Sex.MALE}
OLDEST_YEARS = 130


class ContextRules(BaseModel, frozen=True):
    """Each list holds words to look for, in any letter case, in the names and codes of a study's procedure."""

    context: Context = Context.UNKNOWN
    oncology_procedures: tuple[str, ...] = ()
    screening_procedures: tuple[str, ...] = ()
    incidental_procedures: tuple[str, ...] = ()

    def context_of(self, header: Header) -> Context:
        """Oncology goes first, since advice for other patients could do harm there."""
        rules = {
            Context.ONCOLOGY: self.oncology_procedures,
            Context.SCREENING: self.screening_procedures,
            Context.INCIDENTAL: self.incidental_procedures,
        }
        names = [_folded(name) for name in (header.study_description, *header.procedure)]
        for context, phrases in rules.items():
            if any(phrase and phrase in name for phrase in map(_folded, phrases) for name in names):
                return context
        return self.context


def _folded(text: str) -> str:
    """Scanners write a procedure's name with ^ or _ for spaces."""
    return " ".join(text.casefold().replace("^", " ").replace("_", " ").split())


def stated_in(header: Header, rules: ContextRules) -> Clinical:
    age = header.age_years if header.age_years is not None and header.age_years <= OLDEST_YEARS else None
    return Clinical(context=rules.context_of(header), age_years=age, sex=SEXES.get(header.sex))


def amended(clinical: Clinical, given: Mapping[str, Any]) -> Clinical:
    return Clinical.model_validate({**dict(clinical), **given})


def merged(said: Mapping[str, Any], given: Clinical) -> dict[str, Any]:
    """What people have said, as JSON, after a further statement. Signs are replaced nodule by nodule."""
    facts = {**said, **given.model_dump(mode="json", exclude_unset=True)}
    signs = {**said.get("signs", {}), **facts.get("signs", {})}
    return facts | {"signs": {number: some for number, some in signs.items() if some}}


def refuse_strays(clinical: Clinical, report: Report | None) -> None:
    if strays := clinical.signs.keys() - {nodule.number for nodule in (report.nodules if report else ())}:
        raise InputError(f"A sign is given for nodule {min(strays)}, but there is no such nodule.")
