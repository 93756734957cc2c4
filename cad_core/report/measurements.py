"""A nodule's size and density."""

from enum import StrEnum

from pydantic import BaseModel, Field

from cad_core.scan import Point


class Attenuation(StrEnum):
    SOLID = "solid"
    PART_SOLID = "part-solid"
    NON_SOLID = "non-solid"


class Measurements(BaseModel, frozen=True):
    center_mm: Point = Field(description="x, y, z in LPS patient coordinates")
    volume_mm3: float
    long_axis_mm: float = Field(description="Longest diameter in an axial plane")
    short_axis_mm: float = Field(description="Width across the long axis, in the same plane")
    mean_hu: float
    attenuation: Attenuation
