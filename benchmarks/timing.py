"""Time a call, and print the results as Markdown."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Sequence

ENOUGH_CALLS = 2000
# Long enough for every library's threads to fall asleep or end.
COLD_PAUSE_SECONDS = 0.3
COLD_CALLS = 3


def best_time[Result](function: Callable[[], Result], budget_seconds: float = 1.0) -> tuple[float, Result]:
    """The shortest of as many calls as fit in the budget (at least one), and the last call's result."""
    deadline = time.perf_counter() + budget_seconds
    best = float("inf")
    for _ in range(ENOUGH_CALLS):
        start = time.perf_counter()
        latest = function()
        stop = time.perf_counter()
        result = latest  # The previous result is freed here, off the clock.
        best = min(best, stop - start)
        if stop + best > deadline:
            break
    return best, result


def cold_time(function: Callable[[], object]) -> float:
    """The median of a few single calls, each after a pause, as a user's calls come."""
    seconds = []
    for _ in range(COLD_CALLS):
        time.sleep(COLD_PAUSE_SECONDS)
        seconds.append(best_time(function, 0)[0])
    return statistics.median(seconds)


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table whose columns also line up in a terminal."""
    lines = [[str(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |")
    print(flush=True)
