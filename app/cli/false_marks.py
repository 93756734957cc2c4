"""The tables of false marks by size and kind."""

from collections.abc import Sequence

from app.cli.display import position, say, stdout, table
from cad_core.evaluation.false_marks import LARGE_MM, SIZES, FalseMark, by_kind_and_size


def show_false_marks(title: str, marks: Sequence[FalseMark]) -> None:
    """The counts, then each mark on normal anatomy and each other large one."""
    say(f"\n{title}: {len(marks)}")
    if counts := by_kind_and_size(marks):
        counts["all"] = [sum(column) for column in zip(*counts.values(), strict=True)]
        stdout.print(table(("Kind", *SIZES), ((kind, *map(str, row)) for kind, row in counts.items())))
    _list("Marks on normal anatomy", [mark for mark in marks if mark.on_normal_anatomy])
    others = [mark for mark in marks if mark.large and not mark.on_normal_anatomy]
    _list(f"Other false marks of {LARGE_MM:g} mm or more", others)


def _list(title: str, marks: Sequence[FalseMark]) -> None:
    say(f"\n{title}: {len(marks)}")
    rows = [(m.scan, m.kind, position(m.center_mm), f"{m.long_axis_mm:.1f}", f"{m.score:.2f}") for m in marks]
    if rows:
        stdout.print(table(("Scan", "Kind", "Centre, LPS mm", "Long axis, mm", "Score"), rows))
