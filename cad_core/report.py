"""What an analysis finds. One `Report` feeds every output, so no figure is computed twice."""

from enum import StrEnum

from pydantic import BaseModel, Field

from cad_core.outline import Outline
from cad_core.scan import Point

DISCLAIMER = "Research software, not a cleared medical device."
MASS_MM = 30.0


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"


class Attenuation(StrEnum):
    SOLID = "solid"
    PART_SOLID = "part-solid"
    NON_SOLID = "non-solid"


class Mark(BaseModel, frozen=True):
    """A place where a detector suspects a nodule."""

    center_mm: Point
    score: float
    diameter_mm: float | None = None
    """The detector's rough idea of the size, if it has one."""


class Findings(BaseModel, frozen=True):
    """The measurements and rating of one nodule."""

    center_mm: Point = Field(description="x, y, z in LPS patient coordinates")
    volume_mm3: float
    long_axis_mm: float = Field(description="Longest diameter in an axial plane")
    short_axis_mm: float = Field(description="Width across the long axis, in the same plane")
    mean_hu: float
    attenuation: Attenuation
    side: Side | None = Field(description="Empty for a piece of lung")
    malignancy_score: float = Field(description="0 to 1; learnt from radiologists' opinion, not a chance of cancer")
    malignancy_rating: int = Field(description="The score in ten equal bins, 1 to 10")


class Lesion(Findings, frozen=True):
    """Findings with the outline that they were measured on."""

    outline: Outline


class Nodule(Lesion, frozen=True):
    """A lesion that the detector found and the report names."""

    number: int = Field(description="From 1; stays the same across revisions of a report")
    score: float = Field(description="The detector's confidence, 0 to 1")

    @property
    def name(self) -> str:
        return f"{'Mass' if self.long_axis_mm > MASS_MM else 'Nodule'} {self.number}"


class Coverage(BaseModel, frozen=True):
    """How much of the lungs a scan holds."""

    top_cut: bool = Field(description="The uppermost slice still runs through lung")
    bottom_cut: bool = Field(description="The lowermost slice still runs through lung")
    sides_cut: bool = Field(default=False, description="The field of view runs through lung; more slices cannot help")
    z_range_mm: tuple[float, float] = Field(description="Lowest and highest z that holds lung")

    @property
    def complete(self) -> bool:
        return not (self.top_cut or self.bottom_cut)


class Report(BaseModel, frozen=True):
    """The result of analysing one scan. A scan that was not analysed has no report."""

    series_uid: str
    nodules: tuple[Nodule, ...]
    warnings: tuple[str, ...] = Field(description="Limits of this analysis, each a sentence")
    coverage: Coverage
    slice_mm: float
    software_version: str
    models: dict[str, str] = Field(description="Each model's name and the digest of its weights")
    disclaimer: str = DISCLAIMER
