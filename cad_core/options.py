"""The choices that a site can make about an analysis."""

from pydantic import BaseModel, Field


class Options(BaseModel, frozen=True, extra="forbid"):
    threshold: float = Field(0.5, ge=0, le=1, description="Lowest detection score that is reported")
    min_diameter_mm: float = Field(3.0, ge=0, description="Nodules with a shorter long axis are left out")
    max_nodules: int = Field(20, ge=1, description="At most this many are reported; the report says when more were found")
    max_slice_mm: float = Field(5.0, gt=0, description="Scans with thicker slices are declined")
