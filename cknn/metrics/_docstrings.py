"""Each shared parameter is described once here, and written into the docstring of all that take it.

The manual's build reads this file too, without cknn, so it imports nothing of the package.
"""

import inspect
from collections.abc import Iterable
from types import FunctionType
from typing import Any

_PARAMETERS = """\
y_true : array-like of shape (n_rows,)
    The true labels: integers, booleans, whole floats or strings.
y_pred : array-like of shape (n_rows,)
    The predicted labels.
y_score : array-like of shape (n_rows,)
    Finite scores, higher for the positive class.
sample_weight : array-like of shape (n_rows,), optional
    A finite, non-negative weight for each row.
labels : array-like, optional
    The classes to score, in this order. Rows of other classes still count as errors.
pos_label : label
    The positive class, when just one is scored. None means 1, if the labels are 0 and 1, or -1 and 1.
average : {None, "binary", "micro", "macro", "weighted"}
    None scores each class, and "binary" only `pos_label`. "micro" pools the classes' counts, "macro" takes
    the mean of their scores, and "weighted" weighs that mean by support.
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
_RETURNS = {
    "float": "float\n    The score.",
    "Averaged": "float or ndarray\n    The average, or one score for each class when `average` is None.",
    "Axes": "matplotlib.axes.Axes\n    What was drawn on. The figure is not shown.",
}
_HEADING = "Parameters\n----------\n"


def _by_name(entries: str) -> dict[str, str]:
    joined = entries.replace("\n    ", "\0").splitlines()
    return {entry.partition(" ")[0]: entry.replace("\0", "\n    ") for entry in joined}


_SHARED = _by_name(_PARAMETERS)


def completed(docstring: str, parameters: Iterable[str], returns: object) -> str:
    """The docstring with every parameter, and with a usual result that the annotation `returns` names."""
    parts = inspect.cleandoc(docstring).split("\n\n")
    own = "".join(part.removeprefix(_HEADING) for part in parts if part.startswith(_HEADING))
    known = _SHARED | _by_name(own)
    entries = [known[name] for name in parameters if name in known]
    added = [_HEADING + "\n".join(entries)] if entries else []
    if returns in _RETURNS:
        added.append(f"Returns\n-------\n{_RETURNS[str(returns)]}")
    end = next((place for place, part in enumerate(parts) if "\n---" in part), len(parts))
    return "\n\n".join(parts[:end] + added + parts[end + bool(own) :])


def complete_docstrings(namespace: Any, names: Iterable[str]) -> None:
    """Complete these functions of a namespace, and the public methods of these classes."""
    for name in names:
        member = getattr(namespace[name], "__func__", namespace[name])
        if isinstance(member, type):
            complete_docstrings(vars(member), [name for name in vars(member) if name[0] != "_"])
        elif isinstance(member, FunctionType) and member.__doc__:
            code = member.__code__
            parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            member.__doc__ = completed(member.__doc__, parameters, member.__annotations__["return"])
