"""What the guidelines suggest."""

from enum import StrEnum

from pydantic import BaseModel, Field

from cad_core.clinical import Clinical, LungRads


class Guideline(StrEnum):
    LUNG_RADS = "Lung-RADS v2022"
    FLEISCHNER = "Fleischner 2017"
    BTS = "BTS 2015"


class Recommendation(BaseModel, frozen=True):
    """One guideline's suggestion for the whole scan."""

    guideline: Guideline
    category: LungRads | None = None
    modifier_s: bool = False
    action: str = Field(description="Sentences: what to do, or that it cannot be determined and why")
    missing: tuple[str, ...] = Field(default=(), description="The inputs that it lacks")
    notes: tuple[str, ...] = Field(default=(), description="Sentences: what it rests on and what could change it")

    @property
    def sentence(self) -> str:
        category = f", category {self.category}{'S' * self.modifier_s}" if self.category else ""
        return f"{self.guideline}{category}: {self.action}"


class NoduleAdvice(BaseModel, frozen=True):
    lung_rads: LungRads | None = Field(default=None, description="In screening only")
    bts: str | None = Field(default=None, description="The action that BTS 2015 gives for this nodule")
    brock_risk: float | None = Field(default=None, description="The Brock model's chance of cancer, 0 to 1")
    brock_missing: tuple[str, ...] = Field(default=(), description="The inputs that the Brock model lacks")


class Advice(BaseModel, frozen=True):
    clinical: Clinical = Clinical()
    recommendations: tuple[Recommendation, ...] = ()
    withheld: str | None = Field(default=None, description="A sentence: why there are no recommendations")
