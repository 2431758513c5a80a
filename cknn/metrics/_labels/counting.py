"""From two columns of labels to counts: each input is checked, encoded and counted once."""

from typing import Any

import numpy as np

from cknn._inputs._distinct import renumber
from cknn._inputs.labels import (
    family_of,
    listed,
    number_labels,
    plain_array,
    unite_classes,
    warn_of_lookalikes,
)
from cknn._inputs.vectors import as_reals, as_unchecked_weights, as_weights
from cknn._machine import usable_cores
from cknn._threads import run, spans
from cknn.exceptions import warn
from cknn.metrics._checks import check_total_weight, locate_labels, refuse_empty, refuse_lengths
from cknn.metrics._labels.class_counts import ClassCounts
from cknn.metrics._labels.pair_counts import count_codes, count_numbers

MAX_MATRIX_CLASSES = 20_000  # 3.2 GB of counts
LONGEST_DIRECT_SIDE = 2048  # of a matrix that labels index by value; past it, encoding them is cheaper
NAMES = ("y_true", "y_pred")

_PART_ROWS = 2**19  # longer columns are counted on threads, in parts of this many rows
_PART_CLASSES = 256  # with more, a table for each part costs more than threads save
_SAMPLED_ROWS = 256  # to estimate the range of the labels


def count_classes(y_true: Any, y_pred: Any, sample_weight: Any) -> ClassCounts:
    """Per-class counts, in memory proportional to the number of classes."""
    classes, margins = _count(y_true, y_pred, sample_weight, 0)
    if not len(classes):
        refuse_empty(NAMES)
    counts = ClassCounts(classes, margins)
    if sample_weight is not None:
        check_total_weight(counts.size())
    return counts


def count_matrix(
    y_true: Any, y_pred: Any, sample_weight: Any, is_later_batch: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """(sorted classes, matrix): int64 unless the weights are floats, and 2 x 2 for boolean labels."""
    weights = None if sample_weight is None else as_reals(sample_weight, "sample_weight")
    classes, matrix = _count(y_true, y_pred, weights, LONGEST_DIRECT_SIDE, is_later_batch)
    matrix = _whole_if_exact(matrix, weights)
    if is_one_boolean(classes):
        both = np.zeros((2, 2), matrix.dtype)
        both[int(classes[0]), int(classes[0])] = matrix[0, 0]
        return np.array([False, True], classes.dtype), both
    return classes, matrix


def count_chosen_labels(y_true: Any, y_pred: Any, sample_weight: Any, labels: Any) -> np.ndarray:
    """The matrix of these labels alone, in memory that does not grow with the square of the other classes."""
    weights = None if sample_weight is None else as_reals(sample_weight, "sample_weight")
    y_true, y_pred = plain_array(y_true), plain_array(y_pred)
    n_labels = len(labels) if hasattr(labels, "__len__") else 0
    check_matrix_size(n_labels)
    longest_side = min(max(2 * n_labels, _PART_CLASSES), LONGEST_DIRECT_SIDE)
    counted = count_directly(y_true, y_pred, weights, longest_side)
    if counted:
        classes, matrix = counted
        positions = locate_labels(labels, classes)[1]
        selected = matrix.take(positions, 0).take(positions, 1)
        if -1 in positions.tolist():
            selected[positions < 0] = selected[:, positions < 0] = 0
    else:
        classes, truth, prediction = encode_pair(y_true, y_pred)
        if not len(classes):
            refuse_empty(NAMES)
        places, n_labels = places_among(labels, classes)
        renumber(truth, places)
        renumber(prediction, places)
        matrix = count_codes(truth, prediction, as_weights(weights, len(truth)), n_labels + 1, True)
        selected = matrix[:-1, :-1].copy()
    if weights is not None:
        check_total_weight(matrix.sum())
    if not np.count_nonzero(selected):
        true_classes = number_labels(y_true, "y_true")[0]
        if locate_labels(labels, true_classes)[1].max() < 0:
            raise ValueError(
                f"At least one label specified must be in y_true, which holds {listed(true_classes)}."
            )
    return _whole_if_exact(selected, weights)


def places_among(labels: Any, classes: np.ndarray) -> tuple[np.ndarray, int]:
    """(each class's position in `labels`, their number); that number is the position of any other class."""
    labels, positions = locate_labels(labels, classes)
    places = np.full(len(classes) + 1, len(labels), np.int32)  # absent labels land in the spare entry
    places[positions] = np.arange(len(labels))
    return places[:-1], len(labels)


def _whole_if_exact(sums: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Sums of integer weights as int64. They were made in float64, which is exact up to 2 ** 53."""
    is_whole = weights is not None and weights.dtype.kind != "f" and sums.sum() < 2**53
    return sums.astype(np.int64) if is_whole else sums


def is_one_boolean(classes: np.ndarray) -> bool:
    return len(classes) == 1 and isinstance(classes[0], (bool, np.bool_))


def check_matrix_size(n_classes: int) -> None:
    if n_classes > MAX_MATRIX_CLASSES:
        raise ValueError(
            f"A confusion matrix of {n_classes:,} classes would take {8 * n_classes**2 / 1e9:,.1f} GB; "
            f"the limit is {MAX_MATRIX_CLASSES:,} classes. Scores such as f1_score have no such limit."
        )


def encode_pair(
    y_true: Any, y_pred: Any, names: tuple[str, str] = NAMES, is_later_batch: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted classes of both columns, and each column as int32 positions among them."""
    true_classes, truth, true_class_of = number_labels(y_true, names[0])
    predicted_classes, prediction, predicted_class_of = number_labels(y_pred, names[1])
    if len(truth) != len(prediction):
        refuse_lengths(names, len(truth), len(prediction))
    classes, from_true, from_predicted = unite_classes(true_classes, predicted_classes, names)
    is_disjoint = len(classes) == len(true_classes) + len(predicted_classes)
    has_warned = warn_of_lookalikes(classes, " and ".join(names))
    # One row, or a small batch, may well be wholly wrong.
    is_suspect = is_disjoint and len(truth) > 1 and not (has_warned or is_later_batch)
    if is_suspect and family_of(classes) in ("string", "bytes"):
        warn(
            f"{names[0]} and {names[1]} share no label, so every row counts as wrong: {names[0]} holds "
            f"{listed(true_classes)}, and {names[1]} holds {listed(predicted_classes)}."
        )
    renumber(truth, from_true.take(true_class_of))
    renumber(prediction, from_predicted.take(predicted_class_of))
    # Classes keep the truth's type where they can, so that predicting 1.0 does not rename the class 1.
    return true_classes if len(true_classes) == len(classes) else classes, truth, prediction


def count_directly(
    y_true: Any, y_pred: Any, sample_weight: Any, longest_side: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """(classes, table) when the labels are numbers in a narrow range, which need no encoding.

    The table is a matrix of at most `longest_side` classes or, if that is 0, the margins.
    """
    if type(y_true) is not np.ndarray or type(y_pred) is not np.ndarray or y_true.ndim != 1:
        return None
    weights = None if sample_weight is None else as_unchecked_weights(sample_weight, len(y_true))
    # Weighted margins are summed in row order, as scikit-learn's are: its report prints every digit of them.
    if len(y_true) > _PART_ROWS and y_true.shape == y_pred.shape and (longest_side or weights is None):
        step = len(y_true) // _SAMPLED_ROWS
        sample = count_numbers(y_true[::step], y_pred[::step], None, 0)
        if sample and sample[0][-1].item() - sample[0][0].item() < _PART_CLASSES:
            return _count_in_parts(y_true, y_pred, weights, longest_side)
    return count_numbers(y_true, y_pred, weights, longest_side)


def _count_in_parts(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None, longest_side: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Count on threads. The parts depend on the row count alone, so sums round alike on any machine."""

    def count(rows: slice) -> Any:
        part_weights = None if weights is None else weights[rows]
        return count_numbers(y_true[rows], y_pred[rows], part_weights, longest_side)

    parts = run(count, spans(len(y_true), _PART_ROWS), usable_cores())
    if None in parts:
        return None
    want_matrix = longest_side > 0
    classes = np.unique(np.concatenate([part_classes for part_classes, _ in parts]))
    if want_matrix:
        check_matrix_size(len(classes))
    table = np.zeros((len(classes) if want_matrix else 3, len(classes)), parts[0][1].dtype)
    for part_classes, part in parts:
        if len(part_classes) == len(classes):
            table += part
        else:
            places = classes.searchsorted(part_classes)
            table[places[:, None] if want_matrix else slice(None), places] += part
    return classes, table


def _count(
    y_true: Any, y_pred: Any, sample_weight: Any, longest_side: int, is_later_batch: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    want_matrix = longest_side > 0
    y_true, y_pred = plain_array(y_true), plain_array(y_pred)
    counted = count_directly(y_true, y_pred, sample_weight, longest_side)
    if counted:
        classes, table = counted
        if classes.dtype != y_true.dtype and (table.any(axis=1) if want_matrix else table[1]).all():
            classes = classes.astype(y_true.dtype.newbyteorder("="))  # as in encode_pair
        return classes, table
    classes, truth, prediction = encode_pair(y_true, y_pred, NAMES, is_later_batch)
    if want_matrix:
        check_matrix_size(len(classes))
    weights = as_weights(sample_weight, len(truth))
    return classes, count_codes(truth, prediction, weights, len(classes), want_matrix)
