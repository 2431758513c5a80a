"""One measured comparison, and how a suite of them is printed."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field

from benchmarks.timing import format_seconds, print_table


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    rival: str
    rival_seconds: float
    target: float | None  # the least ratio that is aimed at
    details: dict[str, float] = field(default_factory=dict)  # seconds of everything else that was timed
    is_real: bool = False  # whether the data is

    @classmethod
    def against_fastest(
        cls, name: str, seconds: float, rivals: dict[str, float], target: float | None, is_real: bool = False
    ) -> Result:
        fastest = min(rivals, key=rivals.__getitem__)
        return cls(name, seconds, fastest, rivals[fastest], target, rivals, is_real)

    @property
    def ratio(self) -> float:
        """How many times faster than its rival cknn was."""
        return self.rival_seconds / self.seconds

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.ratio < self.target

    def cells(self) -> list[str]:
        target = "" if self.target is None else f"{self.target:.3g}{' missed' * self.is_missed}"
        ours, theirs = format_seconds(self.seconds), format_seconds(self.rival_seconds)
        return [self.name, ours, self.rival, theirs, f"{self.ratio:.2f}", target]


def print_results(results: list[Result]) -> None:
    print_table(["workload", "cknn", "against", "its time", "ratio", "target"], [r.cells() for r in results])
    with_target = [result for result in results if result.target is not None]
    print(f"Targets met: {sum(not result.is_missed for result in with_target)} of {len(with_target)}")


def print_summary(results: list[Result], mean_target: float | None) -> None:
    """Real data is summed up apart, since generated data flatters."""
    for kind, is_real in (("Real", True), ("Generated", False)):
        if not (chosen := [result for result in results if result.is_real == is_real]):
            continue
        mean = statistics.geometric_mean(result.ratio for result in chosen)
        target = f" (target {mean_target:g})" if mean_target else ""
        print(f"{kind} data, geometric mean of {len(chosen)}: {mean:.2f}{target}")
        if with_target := [result for result in chosen if result.target is not None]:
            worst = min(with_target, key=lambda result: result.ratio)
            print(f"{kind} data, worst where a peer takes over 1 ms: {worst.ratio:.2f}, on {worst.name}")
