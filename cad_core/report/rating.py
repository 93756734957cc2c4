"""How worrying a nodule looks."""

from pydantic import BaseModel, Field


class Rating(BaseModel, frozen=True):
    malignancy_score: float = Field(description="0 to 1; learnt from radiologists' opinion, not a chance of cancer")
    malignancy_rating: int = Field(description="The score in ten equal bins, 1 to 10")
