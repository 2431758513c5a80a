"""Each shared parameter is described once here, and written into the docstring of all that take it."""

from collections.abc import Iterable
from typing import Any

from cknn import _docstrings

_PARAMETERS = """\
y_true : array-like of shape (n_rows,)
    The true labels: integers, booleans, whole floats or strings.
y_pred : array-like of shape (n_rows,)
    The predicted labels.
y_score : array-like of shape (n_rows,)
    Finite scores, higher for the positive class.
y_proba : array-like of shape (n_rows, n_classes) or (n_rows,)
    The probability of each class in sorted order, or of the positive one of two.
sample_weight : array-like of shape (n_rows,), optional
    A finite, non-negative weight for each row.
labels : array-like, optional
    The classes to score, in this order. Rows of other classes still count as errors.
pos_label : label
    The positive class, when just one is scored. None means 1, if the labels are 0 and 1, or -1 and 1.
average : {None, "binary", "micro", "macro", "weighted", "samples"}
    None scores each class, and "binary" only `pos_label`. "micro" pools the classes' counts, "macro" takes
    the mean of their scores, and "weighted" weighs that mean by support. "samples" scores each row of
    multi-label targets, and takes the mean.
beta : float
    How many times more recall matters than precision.
zero_division : {"warn", 0, 1, nan}
    The score where it would divide by zero; "warn" gives 0. Averages leave NaN out.
normalize : bool
    If false, give the sum over the rows instead of their mean.
target_names : mapping or sequence of str, optional
    Names to show: a mapping from label to name or from name to label, or one name for each class in order.
    Names that are the labels themselves stay with their own class, in any order.
digits : int
    Decimal places in the text.
drop_intermediate : bool
    Leave out points that would not show in a plot.
curve : ThresholdCurve
    From `cknn.metrics.threshold_curve`.
mark : float or ThresholdPoint, optional
    A threshold to point out, or a point from `best_threshold`.
label : str
    The curve's name in the legend.
ax : matplotlib.axes.Axes, optional
    Where to draw. By default, on a new figure."""
_MULTILABEL_PARAMETERS = """\
y_true : array-like of shape (n_rows,), or array-like or sparse matrix of shape (n_rows, n_labels)
    The true labels: integers, booleans, whole floats or strings. Multi-label targets are 0 and 1, and
    their columns are the classes 0, 1, ...
y_pred : array-like or sparse matrix
    The predicted labels, in the same shape."""
_RETURNS = {
    "float": "float\n    The score.",
    "Averaged": "float or ndarray\n    The average, or one score for each class when `average` is None.",
    "Axes": "matplotlib.axes.Axes\n    What was drawn on. The figure is not shown.",
}


def complete_docstrings(namespace: Any, names: Iterable[str]) -> None:
    usual = _docstrings.by_name(_PARAMETERS)
    multilabel = usual | _docstrings.by_name(_MULTILABEL_PARAMETERS)
    for name in names:
        takes_tables = namespace[name].__module__.endswith(("_labels.scores", "_labels.report"))
        _docstrings.complete_docstrings(namespace, [name], multilabel if takes_tables else usual, _RETURNS)
