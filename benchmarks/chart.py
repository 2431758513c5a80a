"""Draw the ratios of a benchmark run: python -m benchmarks.chart results.json"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Result

FASTER_COLOUR = "#0072B2"
SLOWER_COLOUR = "#D55E00"


def draw(results: list[Result], caption: str) -> Figure:
    results = sorted(results, key=lambda result: result.ratio)
    ratios = [result.ratio for result in results]
    figure = Figure(figsize=(10, 1.2 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    colours = [FASTER_COLOUR if ratio >= 1 else SLOWER_COLOUR for ratio in ratios]
    bars = axes.barh(range(len(results)), [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{result.ratio:.1f}x {result.rival}" for result in results], padding=3, fontsize=8)
    axes.set_yticks(range(len(results)), [result.name for result in results], fontsize=8, parse_math=False)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(1 if ratios[0] >= 1 else ratios[0] / 4, max(1, ratios[-1]) * 3)
    axes.set_ylim(-0.7, len(results) - 0.3)
    axes.set_xlabel("times faster than the fastest peer (log scale)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(caption)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="a file written by python -m benchmarks --json")
    parser.add_argument("--suite", choices=["main", "real", "wide"], default="main")
    parser.add_argument("--output", type=Path, default=Path("docs", "images", "performance.png"))
    options = parser.parse_args()
    record = json.loads(options.results.read_text())
    if options.suite not in record["suites"]:
        parser.error(f"{options.results} holds no run of the {options.suite} suite")
    caption = "cknn {cknn} on {platform}, {threads} threads, {simd}".format(**record["machine"])
    results = [Result(**fields) for fields in record["suites"][options.suite]]
    options.output.parent.mkdir(parents=True, exist_ok=True)
    draw(results, caption).savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
