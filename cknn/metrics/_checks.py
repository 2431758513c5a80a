"""The checks and warnings that several scores share."""

import math
from typing import Any, NoReturn

import numpy as np

from cknn._inputs.labels import encode_labels, listed, merge_classes, quoted, unwrapped, warn_of_lookalikes
from cknn.exceptions import compatible, warn

Averaged = Any  # a float, or an array with a score for each class when `average` is None


class UndefinedMetricWarning(UserWarning):
    """A score divides by zero, and a stand-in value is returned.

    When scikit-learn is loaded, filters for its warning of the same name apply too.
    """


def warn_undefined(message: str) -> None:
    warn(compatible(UndefinedMetricWarning, message))


def check_total_weight(total: float) -> None:
    if total == 0:
        raise ValueError("Sample weights must contain at least one non-zero number, but all are zero.")
    if not total < math.inf:
        raise ValueError("The sum of sample_weight is too large for float64: scale the weights down.")


def refuse_lengths(names: tuple[str, str], first: int, second: int) -> NoReturn:
    raise ValueError(
        f"Found input variables with inconsistent numbers of samples: [{first}, {second}] "
        f"for {names[0]} and {names[1]}."
    )


def refuse_empty(names: tuple[str, str]) -> NoReturn:
    raise ValueError(
        f"Found empty input array (e.g., `{names[0]}` or `{names[1]}`) "
        "while a minimum of 1 sample is required."
    )


def read_label_list(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """`encode_labels` for a `labels` argument, which names each class once."""
    classes, codes = encode_labels(labels, "labels")
    if len(classes) < len(codes):
        repeated = quoted(classes[np.bincount(codes).argmax()])
        raise ValueError(f"Parameter 'labels' must be unique, but {repeated} is repeated.")
    return classes, codes


def locate_labels(labels: Any, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A `labels` argument as an array, and each one's position in the sorted `classes`, or -1."""
    wanted, codes = read_label_list(labels)
    if not len(wanted):
        raise ValueError("'labels' should contain at least one label.")
    union, wanted_in_union, classes_in_union = merge_classes(wanted, classes, ("labels", "the data"))
    if len(union) == len(classes):
        return wanted.take(codes), wanted_in_union.take(codes)
    positions = np.full(len(union), -1)
    positions[classes_in_union] = np.arange(len(classes))
    return wanted.take(codes), positions[wanted_in_union[codes]]


def locate_pos_label(pos_label: Any, classes: np.ndarray) -> int:
    """The position of `pos_label` in the classes. It may be absent (-1) only when there is just one."""
    if not isinstance(pos_label, (int, str, float, bytes, np.generic, type(None))):
        pos_label = unwrapped(pos_label)
        if not np.isscalar(pos_label):
            raise ValueError(f"pos_label must be a single label, got {pos_label!r}.")
    known = list(classes) if classes.dtype.kind in "Mm" else classes.tolist()
    if pos_label in known:
        return known.index(pos_label)
    if len(known) > 1:
        raise ValueError(
            f"pos_label={quoted(pos_label)} is not a valid label. It should be one of {listed(classes)}."
        )
    if type(known[0]) is str and isinstance(pos_label, str):
        warn_of_lookalikes(np.array([pos_label, *known], object), "pos_label and the data")
    return -1


def column_names(table: Any) -> list:
    """The columns of a pandas or polars frame; none for any other table."""
    return list(table.columns) if hasattr(table, "columns") and hasattr(table, "dtypes") else []


def matched_by_name(table: Any, names: list) -> Any:
    """A frame that has just these columns, in their order. Any other table is read by position."""
    own = column_names(table)
    if own == names or not len(own) == len(set(names)) == len(names) or set(own) != set(names):
        return table
    return table.iloc[:, [own.index(name) for name in names]] if hasattr(table, "iloc") else table[names]
