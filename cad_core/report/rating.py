"""How worrying a nodule looks, and why."""

from pydantic import BaseModel, Field

SPICULATED_FROM = 2.5
"""Predictions shrink towards the mean, so this marks about as many nodules as readers rate 3 or more."""


class Reasons(BaseModel, frozen=True):
    """How radiologists would be expected to describe a nodule, on LIDC's scales."""

    subtlety: float = Field(description="1 extremely subtle, 5 obvious")
    sphericity: float = Field(description="1 linear, 3 ovoid, 5 round")
    margin: float = Field(description="1 poorly defined, 5 sharp")
    lobulation: float = Field(description="1 none, 5 marked")
    spiculation: float = Field(description="1 none, 5 marked")
    texture: float = Field(description="1 non-solid, 3 part-solid, 5 solid")
    calcified: float = Field(description="The share of readers who would see calcium, 0 to 1")

    @property
    def phrases(self) -> tuple[str, ...]:
        """The notable signs, worrying ones first. An unremarkable nodule has none."""
        signs = {
            "spiculated": self.spiculation >= SPICULATED_FROM,
            "lobulated": self.lobulation >= 2.5,
            "ill-defined margin": self.margin <= 3,
            "hazy": self.texture <= 3,
            "looks calcified": self.calcified >= 0.5,
            "smooth, sharp margin": self.margin >= 4.5 and max(self.spiculation, self.lobulation) <= 1.5,
            "round": self.sphericity >= 4.3,
            "flat or elongated": self.sphericity <= 3,
            "subtle": self.subtlety <= 2.5,
        }
        return tuple(phrase for phrase, present in signs.items() if present)


class Rating(BaseModel, frozen=True):
    malignancy_score: float = Field(description="0 to 1; learnt from radiologists' opinion, not a chance of cancer")
    malignancy_rating: int = Field(description="The score in ten equal bins, 1 to 10")
    spiculated: bool = Field(description="Whether radiologists would be expected to call the margin spiculated")
    reasons: Reasons
