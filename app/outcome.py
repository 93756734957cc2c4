"""What came of analysing one stack of slices."""

from typing import Self

from pydantic import BaseModel

from cad_core.errors import InputError, NotAChest
from cad_core.report import Report


class Outcome(BaseModel, frozen=True):
    """A report, or the reason why there is none."""

    report: Report | None = None
    reason: str | None = None
    failed: bool = False
    """The fault is ours, so the same images may do better another time."""
    chest: bool = False
    """The images show a chest, or may do so, and so someone may be waiting for a report."""
    slices: tuple[tuple[float, int], ...] = ()
    """The z of each slice and a checksum of its HU, which no lossless re-encoding changes."""
    withdrawn: tuple[int, ...] = ()
    """In a revision: the numbers of nodules that earlier ones marked and this one does not."""

    @classmethod
    def declined(cls, refusal: InputError) -> Self:
        return cls(reason=str(refusal), chest=not isinstance(refusal, NotAChest))

    @classmethod
    def failure(cls, cause: Exception, *, chest: bool) -> Self:
        return cls(reason=f"The analysis failed: {cause}. Send the study again to retry.", failed=True, chest=chest)

    @property
    def complete(self) -> bool:
        return self.report is not None and self.report.coverage.complete

    @property
    def sides_cut(self) -> bool:
        return self.report is not None and self.report.coverage.sides_cut

    @property
    def lung_mm(self) -> float:
        """The height of the lung that was analysed."""
        low, high = self.report.coverage.z_range_mm if self.report else (0.0, 0.0)
        return high - low
