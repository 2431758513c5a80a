"""Score many candidates and many k on the same rows, while holding a bounded number of predictions.

Mostly they all fit, and there is one search. If not, the values of k are taken in batches, which count the
same lists again if those fit, and otherwise search again. A score that is a mean over the rows can always
use the first way, as it can take a block of rows at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cknn._search.query.schedule import PAIR_BYTES
from cknn._threads import spans
from cknn._vote.vote import Output
from cknn.selection._grid import Candidate
from cknn.selection._scoring import Scorer
from cknn.selection._tallies import Wanted
from cknn.selection._task import Rows, Task, at_rows

MOST_BYTES = 64 << 20  # of predictions, and again of lists

Ks = dict[Candidate, np.ndarray]
# Sees the first judge's scores on all the rows, with the predictions behind them.
Watcher = Callable[[Wanted, np.ndarray, np.ndarray], None]


class Judge(NamedTuple):
    """A score, of all the rows or of those that a mask keeps."""

    scorer: Scorer
    kept: np.ndarray | None = None


def score_all(
    task: Task, predictor: Any, rows: Rows, ks: Ks, judges: list[Judge], watch: Watcher | None = None
) -> dict[Candidate, np.ndarray]:
    """Each candidate's scores on the rows that `predictor` predicts, of shape (judges, ks)."""
    scoring = _Scoring(task, predictor, rows, ks, judges, watch)
    everyone = list(range(len(judges)))
    by_blocks = [number for number in everyone if judges[number].scorer.is_mean_over_rows]
    # A `weights` function must see all the queries at once.
    can_split = hasattr(predictor, "hold") and not any(callable(each.rules.weights) for each in ks)
    if can_split and by_blocks and (size := scoring.block_size(by_blocks)) < scoring.n_rows:
        scoring.score(by_blocks, spans(scoring.n_rows, size))
        everyone = [number for number in everyone if number not in by_blocks]
    if everyone:
        scoring.score(everyone, [slice(0, scoring.n_rows)])
    return scoring.scores


class _Scoring:
    def __init__(
        self, task: Task, predictor: Any, rows: Rows, ks: Ks, judges: list[Judge], watch: Watcher | None
    ) -> None:
        self._task, self._predictor, self._ks, self._judges, self._watch = task, predictor, ks, judges, watch
        self._truth, self._weights = at_rows(task.truth, rows), at_rows(task.weights, rows)
        self._list_bytes = PAIR_BYTES * max(int(own[-1]) for own in ks.values())
        self.n_rows = len(self._truth)
        self.scores = {candidate: np.zeros((len(judges), len(own))) for candidate, own in ks.items()}

    def block_size(self, numbers: list[int]) -> int:
        """The most rows that one search can serve: all their predictions fit, or else their lists do."""
        one_k = self._bytes_of(self._outputs(numbers))
        every_k = one_k * sum(map(len, self._ks.values()))
        return max(MOST_BYTES // min(every_k, max(self._list_bytes, one_k)), 1)

    def score(self, numbers: list[int], blocks: list[slice]) -> None:
        outputs = self._outputs(numbers)
        totals = {number: self._weight_of(number, slice(0, self.n_rows)) for number in numbers}
        for block in blocks:
            size = block.stop - block.start
            shares = {
                number: 1.0 if len(blocks) == 1 or not total else self._weight_of(number, block) / total
                for number, total in totals.items()
            }
            batches = list(
                _batches(self._ks, outputs, max(MOST_BYTES // (size * self._bytes_of(outputs)), 1))
            )
            if (
                len(batches) > 1
                and size * self._list_bytes <= MOST_BYTES
                and hasattr(self._predictor, "hold")
            ):
                self._predictor.hold([wanted for batch in batches for wanted in batch], block)
            for batch in batches:
                self._score_batch(batch, block, shares)

    def _score_batch(self, batch: list[Wanted], block: slice, shares: dict[int, float]) -> None:
        for wanted, predicted in zip(batch, self._predictor.predict(batch, block), strict=True):
            places = self._ks[wanted.candidate].searchsorted(wanted.ks)
            for number, share in shares.items():
                scorer, kept = self._judges[number]
                if scorer.output != wanted.output or not share:
                    continue
                kept = at_rows(kept, block)
                truth, weights = (
                    at_rows(at_rows(each, block), kept) for each in (self._truth, self._weights)
                )
                scores = scorer.score_each(truth, at_rows(predicted, kept), weights)
                self.scores[wanted.candidate][number, places] += share * scores
                if self._watch and number == 0 and len(predicted) == self.n_rows:
                    self._watch(wanted, scores, predicted)

    def _weight_of(self, number: int, block: slice) -> float:
        weights = np.ones(block.stop - block.start) if self._weights is None else self._weights[block]
        return at_rows(weights, at_rows(self._judges[number].kept, block)).sum()

    def _outputs(self, numbers: list[int]) -> list[Output]:
        return sorted({self._judges[number].scorer.output for number in numbers})

    def _bytes_of(self, outputs: list[Output]) -> int:
        """For one row at one k."""
        task = self._task
        if task.classes is None:  # Several labels a row are counted apart, and then copied together.
            return (
                len(outputs)
                * task.truth[:1].size
                * (max(32, 2 * task.truth.itemsize) if task.has_outputs else 8)
            )
        code_bytes = np.min_scalar_type(len(task.classes)).itemsize
        return sum(code_bytes if output == Output.CODES else 8 * len(task.classes) for output in outputs)


def _batches(ks: Ks, outputs: list[Output], size: int) -> Iterator[list[Wanted]]:
    """Each has at most `size` pairs of a candidate and a k. The small k go together, and search less deep."""
    pairs = sorted((k, number) for number, own in enumerate(ks.values()) for k in own.tolist())
    candidates = list(ks)
    for start in range(0, len(pairs), size):
        batch: dict[int, list[int]] = {}
        for k, number in pairs[start : start + size]:
            batch.setdefault(number, []).append(k)
        yield [
            Wanted(candidates[number], output, np.array(own, np.intp))
            for number, own in sorted(batch.items())
            for output in outputs
        ]
