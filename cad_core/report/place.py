"""Where in the lungs a nodule lies."""

from enum import StrEnum

from pydantic import BaseModel, Field


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"


class Place(BaseModel, frozen=True):
    side: Side | None = Field(description="Empty for a piece of lung")
