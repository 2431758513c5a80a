"""From two columns of labels to counts: each input is checked, encoded and counted once."""

from typing import Any

import numpy as np

from cknn._inputs._distinct import renumber
from cknn._inputs.labels import merge_classes, number_labels, plain_array
from cknn._inputs.vectors import as_reals, as_unchecked_weights, as_weights
from cknn._threads import run, spans, usable_cores
from cknn.metrics._arguments import check_total_weight, refuse_empty, refuse_lengths
from cknn.metrics._counting import count_codes, count_numbers
from cknn.metrics._tally import Tally

MAX_MATRIX_CLASSES = 20_000  # 3.2 GB of counts
NAMES = ("y_true", "y_pred")

_PART_ROWS = 2**19  # longer columns are counted on threads, in parts of this many rows
_PART_CLASSES = 256  # with more, a table for each part costs more than threads save
_SAMPLED_ROWS = 256  # to estimate the range of the labels


def tally_of(y_true: Any, y_pred: Any, sample_weight: Any) -> Tally:
    """Per-class counts, in memory proportional to the number of classes."""
    classes, margins = _count(y_true, y_pred, sample_weight, want_matrix=False)
    if not len(classes):
        refuse_empty(NAMES)
    tally = Tally(classes, margins)
    if sample_weight is not None:
        check_total_weight(tally.size())
    return tally


def matrix_of(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """(sorted classes, matrix): int64 unless the weights are floats, and 2 x 2 for boolean labels."""
    if sample_weight is not None:
        sample_weight = as_reals(sample_weight, "sample_weight")
    classes, matrix = _count(y_true, y_pred, sample_weight, want_matrix=True)
    if sample_weight is not None and sample_weight.dtype.kind != "f" and matrix.sum() < 2**53:
        matrix = matrix.astype(np.int64)  # the sums were made in float64, which is exact up to here
    if is_one_boolean(classes):
        both = np.zeros((2, 2), matrix.dtype)
        both[int(classes[0]), int(classes[0])] = matrix[0, 0]
        return np.array([False, True], classes.dtype), both
    return classes, matrix


def is_one_boolean(classes: np.ndarray) -> bool:
    return len(classes) == 1 and isinstance(classes[0], (bool, np.bool_))


def check_matrix_size(n_classes: int) -> None:
    if n_classes > MAX_MATRIX_CLASSES:
        raise ValueError(
            f"A confusion matrix of {n_classes:,} classes would take {8 * n_classes**2 / 1e9:,.1f} GB; "
            f"the limit is {MAX_MATRIX_CLASSES:,} classes. Scores such as f1_score have no such limit."
        )


def encode_pair(
    y_true: Any, y_pred: Any, names: tuple[str, str] = NAMES
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted classes of both columns, and each column as int32 positions among them."""
    true_classes, truth, true_class_of = number_labels(y_true, names[0])
    predicted_classes, prediction, predicted_class_of = number_labels(y_pred, names[1])
    if len(truth) != len(prediction):
        refuse_lengths(names, len(truth), len(prediction))
    classes, from_true, from_predicted = merge_classes(true_classes, predicted_classes, names)
    renumber(truth, from_true[true_class_of])
    renumber(prediction, from_predicted[predicted_class_of])
    # Classes keep the truth's type where they can, so that predicting 1.0 does not rename the class 1.
    return true_classes if len(true_classes) == len(classes) else classes, truth, prediction


def count_directly(
    y_true: Any, y_pred: Any, sample_weight: Any, want_matrix: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """(classes, table) when the labels are numbers in a narrow range, which need no encoding."""
    if type(y_true) is not np.ndarray or type(y_pred) is not np.ndarray or y_true.ndim != 1:
        return None
    weights = None if sample_weight is None else as_unchecked_weights(sample_weight, len(y_true))
    # Weighted margins are summed in row order, as scikit-learn's are: its report prints every digit of them.
    if len(y_true) > _PART_ROWS and y_true.shape == y_pred.shape and (want_matrix or weights is None):
        step = len(y_true) // _SAMPLED_ROWS
        sample = count_numbers(y_true[::step], y_pred[::step], None, False)
        if sample and sample[0][-1].item() - sample[0][0].item() < _PART_CLASSES:
            return _count_in_parts(y_true, y_pred, weights, want_matrix)
    return count_numbers(y_true, y_pred, weights, want_matrix)


def _count_in_parts(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None, want_matrix: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Count on threads. The parts depend on the row count alone, so sums round alike on any machine."""

    def count(rows: slice) -> Any:
        return count_numbers(
            y_true[rows], y_pred[rows], None if weights is None else weights[rows], want_matrix
        )

    parts = run(count, spans(len(y_true), _PART_ROWS), usable_cores())
    if None in parts:
        return None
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


def _count(y_true: Any, y_pred: Any, sample_weight: Any, want_matrix: bool) -> tuple[np.ndarray, np.ndarray]:
    y_true, y_pred = plain_array(y_true), plain_array(y_pred)
    counted = count_directly(y_true, y_pred, sample_weight, want_matrix)
    if counted:
        classes, table = counted
        if classes.dtype != y_true.dtype and (table.any(axis=1) if want_matrix else table[1]).all():
            classes = classes.astype(y_true.dtype.newbyteorder("="))  # as in encode_pair
        return classes, table
    classes, truth, prediction = encode_pair(y_true, y_pred)
    if want_matrix:
        check_matrix_size(len(classes))
    weights = as_weights(sample_weight, len(truth))
    return classes, count_codes(truth, prediction, weights, len(classes), want_matrix)
