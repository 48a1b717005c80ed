"""Figures beside PyTorch's, and their targets."""

import operator
from dataclasses import dataclass

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    theirs: float | None = None
    target: tuple[str, float] | None = None
    target_is_ratio: bool = False

    def cells(self) -> list[str]:
        ratio = self.ours / self.theirs if self.theirs else None
        judged = ratio if self.target_is_ratio else self.ours
        target = verdict = ""
        if self.target and judged is not None:
            sign, limit = self.target
            target = f"{'ratio ' if self.target_is_ratio else ''}{sign} {limit:g}"
            verdict = "met" if COMPARISONS[sign](judged, limit) else "MISSED"
        numbers = ["" if x is None else f"{x:.4g}" for x in (self.ours, self.theirs, ratio)]
        return [self.name, *numbers, target, verdict]


def print_table(rows: list[Row]) -> None:
    table = [["", "anygpu", "PyTorch", "ratio", "target", ""], *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        cells = zip(line, "<>>><<", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
