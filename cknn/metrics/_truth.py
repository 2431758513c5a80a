"""True labels beside scores: which rows are positive, and which column belongs to each row's class."""

from typing import Any

import numpy as np

from cknn._inputs.labels import listed, number_labels, plain_array, warn_of_lookalikes
from cknn._inputs.vectors import as_reals
from cknn.metrics._checks import (
    locate_labels,
    locate_pos_label,
    matched_by_name,
    refuse_empty,
    refuse_lengths,
)
from cknn.metrics._labels.pair_counts import as_zero_one

NAMES = ("y_true", "y_score")
_IMPLY_POSITIVE_ONE = ([0, 1], [-1, 1], [0], [1], [-1])


class TrueLabels:
    """The true labels. Row i has the class `classes[class_of_number[numbers[i]]]`."""

    def __init__(self, y_true: Any) -> None:
        self.classes, self.numbers, self.class_of_number = number_labels(y_true, "y_true")
        if not len(self.classes):
            refuse_empty(NAMES)
        warn_of_lookalikes(self.classes, "y_true")

    def is_class(self, position: int) -> np.ndarray:
        """Which rows have the class at this position; none if it is -1."""
        return self.numbers == (self.class_of_number.tolist().index(position) if position >= 0 else -1)

    def is_positive(self, pos_label: Any) -> np.ndarray:
        """Which rows are positive. Without a `pos_label`, labels must be 0 and 1, or -1 and 1."""
        if pos_label is None:
            if len(self.classes) > 2:
                raise ValueError(
                    "multiclass format is not supported: give pos_label to set one class against the rest. "
                    f"The labels are {listed(self.classes)}."
                )
            if self.classes.tolist() not in _IMPLY_POSITIVE_ONE:
                raise ValueError(
                    f"y_true takes value in {{{listed(self.classes)}}} and pos_label is not specified: "
                    "either make y_true take value in {0, 1} or {-1, 1} or pass pos_label explicitly."
                )
            pos_label = 1
        return self.is_class(locate_pos_label(pos_label, self.classes))

    def match(self, y_score: Any, labels: Any, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(the scores, the class of each of their columns, the column of each number).

        The columns are `labels`, or else the true classes. Two classes may share one, that of the greater.
        """
        classes, columns = self.classes, self.class_of_number
        if labels is not None:
            classes, positions = locate_labels(labels, self.classes)
            if (classes[1:] < classes[:-1]).any():
                raise ValueError(f"Parameter 'labels' must be ordered, as the columns of {name} are.")
            found = np.flatnonzero(positions >= 0)
            if len(found) < len(self.classes):
                strays = np.delete(self.classes, positions[found])
                raise ValueError(f"'y_true' contains labels not in parameter 'labels': {listed(strays)}.")
            columns = found.astype(np.int32).take(columns)
        scores = as_reals(matched_by_name(y_score, classes.tolist()), name)
        if scores.ndim and len(scores) != len(self.numbers):
            refuse_lengths(("y_true", name), len(self.numbers), len(scores))
        is_one_column = scores.ndim > 0 and scores.shape[1:] in ((), (1,))
        if not (len(classes) == 2 if is_one_column else scores.shape[1:] == (len(classes),)):
            source = "y_true holds" if labels is None else "labels are"
            raise ValueError(
                f"The number of classes is not equal to the number of columns in '{name}': {source} "
                f"{listed(classes)}, but {name}.shape={scores.shape}. It needs a column for each class, and "
                "labels= names them all, as the model's classes_ does, when y_true lacks some."
            )
        return scores.reshape(-1) if is_one_column else scores, classes, columns


def positive_rows(y_true: Any, pos_label: Any) -> np.ndarray:
    """`TrueLabels.is_positive`, without encoding the labels in the usual case."""
    is_positive = zero_one_rows(y_true, pos_label)
    return TrueLabels(y_true).is_positive(pos_label) if is_positive is None else is_positive


def zero_one_rows(y_true: Any, pos_label: Any) -> np.ndarray | None:
    """The positive rows of an array of 0 and 1, where 1 is positive; None for any other labels."""
    if pos_label is None or (isinstance(pos_label, int) and pos_label == 1):
        return as_zero_one(y_true if type(y_true) is np.ndarray else plain_array(y_true))
    return None
