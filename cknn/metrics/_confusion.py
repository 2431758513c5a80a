"""The confusion matrix: as an array, and as a labelled object that grows batch by batch."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any
lazy from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.options import check_number, check_option
from cknn._inputs.vectors import as_reals, check_finite
from cknn.exceptions import warn
from cknn.metrics._checks import Averaged, check_total_weight, read_label_list, refuse_empty
from cknn.metrics._labels.class_counts import ClassCounts
from cknn.metrics._labels.counting import (
    NAMES,
    check_matrix_size,
    count_chosen_labels,
    count_matrix,
    is_one_boolean,
)
from cknn.metrics._labels.report import Report, class_names, html_table

_AXIS_TO_NORMALIZE = {"true": 1, "pred": 0, "all": None}
_CLASSES_SHOWN = 40


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
) -> np.ndarray:
    """Count the rows of each true class (down) by their predicted class (across).

    Parameters
    ----------
    labels : array-like, optional
        The classes to show, in this order. By default, all that occur, sorted. At most 20,000.
    normalize : {None, "true", "pred", "all"}
        Divide by the sum of each row, of each column or of the whole matrix.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        int64, or float64 with `normalize` or float weights.

    Examples
    --------
    >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    array([[1, 1],
           [0, 1]])
    """
    check_option("normalize", normalize, (None, "true", "pred", "all"))
    if labels is not None:
        matrix = count_chosen_labels(y_true, y_pred, sample_weight, labels)
    else:
        classes, matrix = count_matrix(y_true, y_pred, sample_weight)
        if not len(classes):
            refuse_empty(NAMES)
        if sample_weight is not None:
            check_total_weight(matrix.sum())
        if len(classes) == 1:
            warn(
                "A single label was found in 'y_true' and 'y_pred'. For the confusion matrix to have the "
                "correct shape, use the 'labels' parameter to pass all known labels."
            )
    return matrix if normalize is None else normalized(matrix, normalize, where_empty=0)


def normalized(matrix: np.ndarray, whole: str, where_empty: float) -> np.ndarray:
    """Each cell's share of its row ("true"), of its column ("pred") or of "all"."""
    sums = matrix.sum(axis=_AXIS_TO_NORMALIZE[whole], keepdims=True)
    return np.divide(matrix, sums, out=np.full(matrix.shape, where_empty, np.float64), where=sums > 0)


class ConfusionMatrix:
    """Labelled counts of true (rows) against predicted (columns) classes, and the scores that follow.

    Matrices add with `+` and can be pickled, so batches may be counted anywhere and merged.

    Parameters
    ----------
    labels : array-like, optional
        Classes to put first, in this order. Any other that is met follows them, sorted: no row is dropped.

    Attributes
    ----------
    labels, counts : ndarray
        The classes, and the matrix.
    tp, fp, fn, tn, support : ndarray
        One count for each class.

    Examples
    --------
    >>> cm = ConfusionMatrix().update([0, 1], [0, 1]).update([2, 2], [1, 2])
    >>> cm.accuracy()
    0.75
    >>> cm.recall()
    array([1. , 1. , 0.5])
    """

    def __init__(self, labels: ArrayLike | None = None) -> None:
        self._labels = np.empty(0, np.int64)
        self._n_given = 0
        if labels is not None:
            classes, codes = read_label_list(labels)
            check_matrix_size(len(classes))
            self._labels = classes[codes]
            self._n_given = len(classes)
            if is_one_boolean(classes):
                self._labels = np.array([classes[0], not classes[0]], classes.dtype)
        self._counts: np.ndarray = np.zeros((len(self._labels),) * 2, np.int64)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        labels: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> ConfusionMatrix:
        """A new matrix of one batch of predictions.

        Parameters
        ----------
        labels : array-like, optional
            Classes to put first, in this order.
        """
        result = cls(labels)
        classes, counts = count_matrix(y_true, y_pred, sample_weight)
        result._add(classes, counts, 0)
        return result

    @classmethod
    def from_counts(cls, counts: ArrayLike, labels: ArrayLike | None = None) -> ConfusionMatrix:
        """A new matrix of counts that were made elsewhere.

        Parameters
        ----------
        counts : array-like of shape (n_classes, n_classes)
            True classes down, and predicted ones across.
        labels : array-like, optional
            The class of each row and column. By default 0, 1, ...
        """
        counts = as_reals(counts, "counts")
        if counts.ndim != 2 or counts.shape[0] != counts.shape[1]:
            raise ValueError(f"counts must be a square matrix, got shape {counts.shape}.")
        result = cls(np.arange(len(counts)) if labels is None else labels)
        if result._n_given != len(counts):
            raise ValueError(f"counts has {len(counts)} rows, but there are {result._n_given} labels.")
        check_finite(counts, "counts")
        if (counts < 0).any():
            row, column = np.argwhere(counts < 0)[0]
            raise ValueError(f"counts cannot be negative, but row {row}, column {column} is.")
        if counts.dtype.kind == "f" or counts.sum(dtype=np.float64) >= 2**63:
            result._counts = np.zeros(result._counts.shape)
        result._counts[: len(counts), : len(counts)] = counts
        return result

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> ConfusionMatrix:
        """Add a batch, which may be empty or bring new classes, and return this matrix."""
        classes, counts = count_matrix(y_true, y_pred, sample_weight, len(self._labels) > 0)
        self._add(classes, counts, 0)
        return self

    def __add__(self, other: ConfusionMatrix) -> ConfusionMatrix:
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        result = copy.copy(self)
        result._add(other._labels, other._counts, other._n_given)
        return result

    def __radd__(self, zero: int) -> ConfusionMatrix:
        """Let `sum` start from 0."""
        return self + ConfusionMatrix() if isinstance(zero, int) and zero == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        return self._labels.tolist() == other._labels.tolist() and np.array_equal(self._counts, other._counts)

    @property
    def labels(self) -> np.ndarray:
        """The class of each row and column."""
        return _read_only(self._labels)

    @property
    def counts(self) -> np.ndarray:
        """The matrix: int64, or float64 once it holds fractional weights."""
        return _read_only(self._counts)

    @property
    def tp(self) -> np.ndarray:
        """For each class, its rows that were predicted as it."""
        return self._counts.diagonal().copy()

    @property
    def fp(self) -> np.ndarray:
        """For each class, the other rows that were predicted as it."""
        return self._counts.sum(axis=0) - self.tp

    @property
    def fn(self) -> np.ndarray:
        """For each class, its rows that were predicted as another."""
        return self.support - self.tp

    @property
    def tn(self) -> np.ndarray:
        """For each class, the other rows that were not predicted as it."""
        support = self.support
        return np.maximum(support.sum() - support - self.fp, 0)  # weights may round below zero

    @property
    def support(self) -> np.ndarray:
        """For each class, its true rows."""
        return self._counts.sum(axis=1)

    def accuracy(self) -> float:
        """The share of rows predicted rightly."""
        right, size = self._class_counts().matches()
        return right / size

    def precision(
        self, average: str | None = None, *, pos_label: Any = 1, zero_division: str | float = "warn"
    ) -> Averaged:
        """tp / (tp + fp) for each class, or averaged."""
        return self._score("precision", average, pos_label, zero_division)

    def recall(
        self, average: str | None = None, *, pos_label: Any = 1, zero_division: str | float = "warn"
    ) -> Averaged:
        """tp / (tp + fn) for each class, or averaged."""
        return self._score("recall", average, pos_label, zero_division)

    def f1(
        self, average: str | None = None, *, pos_label: Any = 1, zero_division: str | float = "warn"
    ) -> Averaged:
        """The harmonic mean of precision and recall for each class, or averaged."""
        return self._score("f-score", average, pos_label, zero_division)

    def fbeta(
        self,
        beta: float,
        average: str | None = None,
        *,
        pos_label: Any = 1,
        zero_division: str | float = "warn",
    ) -> Averaged:
        """The harmonic mean of precision and recall, where recall matters `beta` times as much."""
        check_number("beta", beta, 0)
        return self._score("f-score", average, pos_label, zero_division, beta)

    def interval(self, score: str = "accuracy", confidence: float = 0.95) -> tuple[Any, Any]:
        """The Wilson interval (low, high): floats for "accuracy", arrays for "precision" and "recall".

        Weights count as numbers of rows. A class with no rows to judge by gets (0, 1).

        Parameters
        ----------
        score : {"accuracy", "precision", "recall"}
            The score to bound.
        confidence : float
            The share of samples whose interval should hold the true score.
        """
        check_option("score", score, ("accuracy", "precision", "recall"))
        check_number("confidence", confidence, 0, 1)
        if confidence in (0, 1):
            raise ValueError(f"confidence must lie strictly between 0 and 1, got {confidence!r}.")
        counts = self._class_counts()
        if (counts.margins % 1).any():
            warn(
                "An interval reads weights as numbers of rows, but these are fractions, so its width depends "
                "on their scale. Count without sample_weight, or with the number of times each row occurred."
            )
        if score == "accuracy":
            low, high = _wilson(counts.tp.sum(), counts.support.sum(), confidence)
            return float(low), float(high)
        return _wilson(counts.tp, counts.predicted if score == "precision" else counts.support, confidence)

    def report(
        self,
        *,
        target_names: Iterable[str] | Mapping[Any, str] | None = None,
        digits: int = 2,
        zero_division: str | float = "warn",
    ) -> Report:
        """A `Report` of each class's precision, recall, F1 and support, and of their averages."""
        return Report(
            self._class_counts(), self.support, class_names(self._labels, target_names), digits, zero_division
        )

    def __repr__(self) -> str:
        if not len(self._labels):
            return "ConfusionMatrix()"
        table = [[str(cell) for cell in row] for row in self._table()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths, strict=True)) for row in table)

    def _repr_html_(self) -> str:
        headings, *rows = self._table()
        return html_table(headings, rows)

    def _table(self) -> list[list]:
        shown = slice(_CLASSES_SHOWN)
        names = class_names(self._labels[shown])
        table = [["true \\ predicted", *names]]
        for name, counts in zip(names, self._counts[shown, shown].tolist(), strict=True):
            table.append([name, *(f"{count:.6g}" if isinstance(count, float) else count for count in counts)])
        if len(names) < len(self._labels):
            table = [[*row, "..."] for row in table]
            table.append([f"{len(self._labels) - len(names):,} more"] + ["..."] * (len(names) + 1))
        return table

    def _add(self, labels: np.ndarray, counts: np.ndarray, n_given: int) -> None:
        """Merge in other counts. Arrays are replaced, never changed, so results and copies may share them."""
        if not len(labels):
            return
        if not len(self._labels):
            self._labels, self._counts, self._n_given = labels, counts, n_given
            return
        is_alike = labels.dtype == self._labels.dtype and labels.tolist() == self._labels.tolist()
        if is_alike and n_given <= self._n_given:
            self._counts = self._counts + counts
            return
        own_classes, own_codes = encode_labels(self._labels, "labels")
        new_classes, new_codes = encode_labels(labels, "labels")
        classes, from_own, from_new = merge_classes(own_classes, new_classes, ("the matrix", "what is added"))
        check_matrix_size(len(classes))
        own, new = from_own[own_codes], from_new[new_codes]
        given = dict.fromkeys(own[: self._n_given].tolist() + new[:n_given].tolist())
        order = np.array(list(given | dict.fromkeys(range(len(classes)))))
        place = order.argsort()
        merged = np.zeros((len(classes),) * 2, np.result_type(self._counts, counts))
        merged[np.ix_(place[own], place[own])] = self._counts
        merged[np.ix_(place[new], place[new])] += counts
        self._labels, self._counts, self._n_given = classes[order], merged, len(given)

    def _class_counts(self) -> ClassCounts:
        margins = np.array([self._counts.diagonal(), self.support, self._counts.sum(axis=0)], np.float64)
        counts = ClassCounts(self._labels, margins)
        if counts.size() == 0:
            raise ValueError("This confusion matrix is empty: it has counted no rows, or none with weight.")
        check_total_weight(counts.size())
        return counts

    def _score(self, name: str, average: Any, pos_label: Any, zero_division: Any, beta: float = 1) -> Any:
        counts = self._class_counts().for_average(average, None, pos_label)
        return counts.averaged(counts.score(name, zero_division, beta), average)


def _wilson(successes: np.ndarray, trials: np.ndarray, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    z = NormalDist().inv_cdf((1 - confidence) / 2)
    failures = trials - successes
    variance = successes * (failures / np.where(trials > 0, trials, math.inf))
    centre = (successes + z * z / 2) / (trials + z * z)
    margin = abs(z) * np.sqrt(variance + z * z / 4) / (trials + z * z)
    return np.where(successes > 0, centre - margin, 0.0), np.where(failures > 0, centre + margin, 1.0)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
