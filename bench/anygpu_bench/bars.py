"""A chart of times, as shares of a rival's, in text."""

CELLS_TO_PARITY, MOST_CELLS = 30, 40
EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(ratio: float) -> str:
    """Draw to an eighth of a cell, with a mark at parity. One that is too long ends in an arrow."""
    cells, eighths = divmod(round(8 * CELLS_TO_PARITY * ratio), 8)
    drawn = "█" * cells + EIGHTHS[eighths]
    if cells >= MOST_CELLS:
        drawn = drawn[: MOST_CELLS - 1] + "▶"
    drawn = drawn.ljust(MOST_CELLS)
    return f"{drawn[:CELLS_TO_PARITY]}│{drawn[CELLS_TO_PARITY:]}".rstrip()


def draw(title: str, rival: str, rows: dict[str, dict[str, float | str]]) -> str:
    """For each case and route, `rows` has a ratio, or the reason that there is none."""
    lines = [f"{title:34}{f'faster than {rival}':>{CELLS_TO_PARITY - 1}} │ slower"]
    for name, results in rows.items():
        for place, (route, result) in enumerate(results.items()):
            cell = result if isinstance(result, str) else f"{result:5.2f} {bar(result)}"
            lines.append(f"{'' if place else name:21}{route:7}{cell}")
    return "\n".join(lines)
