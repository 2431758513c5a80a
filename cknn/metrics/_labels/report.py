"""The table of precision, recall and F1 for each class, with their averages."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any
lazy from html import escape

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.labels import family_of, folded, listed, quoted, unwrapped
from cknn._inputs.options import check_flag
from cknn.exceptions import warn
from cknn.metrics._labels.class_counts import ALL_SCORES, ClassCounts
from cknn.metrics._labels.formulas import total
from cknn.metrics._labels.indicators import Indicators, compare

_HEADINGS = ("precision", "recall", "f1-score", "support")


class Report:
    """Scores for each class and their averages, from `ConfusionMatrix.report`.

    It prints as scikit-learn's report does, and shows as a table in a notebook.

    Examples
    --------
    >>> from cknn.metrics import ConfusionMatrix
    >>> report = ConfusionMatrix.from_counts([[64, 16], [0, 20]], ["ham", "spam"]).report()
    >>> report.to_dict()["classes"]["ham"]["recall"]
    0.8
    """

    def __init__(
        self,
        counts: ClassCounts,
        support: np.ndarray,
        names: Sequence[str],
        digits: int,
        zero_division: str | float,
        has_every_class: bool = True,
        of_rows: ClassCounts | None = None,
    ) -> None:
        if not isinstance(digits, (int, Integral)) or digits < 0:
            raise ValueError(f"digits must be a non-negative integer, got {digits!r}.")
        scores = [counts.score(name, zero_division) for name in ALL_SCORES]
        pooled = counts.pooled()
        micro = [pooled.score(name, zero_division, warn_for=()).item() for name in ALL_SCORES]
        size = np.add.reduce(support).item()
        self._digits = digits
        self._width = max(digits, len("weighted avg"), *map(len, names))
        self._classes = list(zip(names, *[column.tolist() for column in (*scores, support)], strict=False))
        # Over all classes, the three micro averages equal the accuracy.
        self._averages = [("accuracy" if has_every_class else "micro avg", *micro, size)]
        for average in ("macro", "weighted"):
            means = [counts.averaged(values, average) for values in scores]
            self._averages.append((f"{average} avg", *means, size))
        if of_rows is not None:
            means = [of_rows.averaged(of_rows.score(name, zero_division), "samples") for name in ALL_SCORES]
            self._averages.append(("samples avg", *means, size))

    def to_dict(self) -> dict[str, Any]:
        """A dictionary of the unrounded scores: "classes" (by name), "accuracy" and the two averages."""
        averages = _entries(self._averages)
        if "accuracy" in averages:
            averages["accuracy"] = averages["accuracy"]["precision"]
        return {"classes": _entries(self._classes), **averages}

    def to_columns(self) -> dict[str, list]:
        """The unrounded table as equal columns, which `pd.DataFrame` and `pl.DataFrame` read.

        The columns are "class", "precision", "recall", "f1-score" and "support". The averages come last.
        """
        columns = zip(*self._classes, *self._averages, strict=True)
        return dict(zip(("class", *_HEADINGS), map(list, columns), strict=True))

    def __repr__(self) -> str:
        line = f"%{self._width}s  %9s %9s %9s %9s\n"
        classes, averages = self._cells()
        blocks = [[("", *_HEADINGS)], classes, averages]
        return "\n".join(["".join([line % cells for cells in block]) for block in blocks])

    def _repr_html_(self) -> str:
        classes, averages = self._cells()
        return html_table(("", *_HEADINGS), classes + averages)

    def _cells(self) -> tuple[list[tuple], list[tuple]]:
        number = f"%.{self._digits}f"
        cells = [
            (name, number % precision, number % recall, number % f1, support)
            for name, precision, recall, f1, support in self._classes + self._averages
        ]
        classes, averages = cells[: len(self._classes)], cells[len(self._classes) :]
        if averages[0][0] == "accuracy":
            averages[0] = ("accuracy", "", "", *averages[0][3:])
        return classes, averages


def _entries(rows: list[tuple]) -> dict[str, Any]:
    entries = {}
    for name, *values in rows:
        if name in entries:
            raise ValueError(f"Two classes are named {name!r}, so a dictionary would lose one.")
        entries[name] = dict(zip(_HEADINGS, map(float, values), strict=True))
    return entries


def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: Iterable[str] | Mapping[Any, str] | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: str | float = "warn",
) -> Any:
    """A table of each class's precision, recall, F1 and support, with accuracy and averages.

    Parameters
    ----------
    output_dict : bool
        Give a dictionary of unrounded scores instead of text.

    Returns
    -------
    str or dict
        The table; or for each class and each average, its "precision", "recall", "f1-score" and "support".

    Examples
    --------
    >>> print(classification_report([0, 1, 1], [0, 1, 0], target_names={0: "ham", 1: "spam"}).strip())
    precision    recall  f1-score   support
    <BLANKLINE>
             ham       0.50      1.00      0.67         1
            spam       1.00      0.50      0.67         2
    <BLANKLINE>
        accuracy                           0.67         3
       macro avg       0.75      0.75      0.67         3
    weighted avg       0.83      0.67      0.67         3
    """
    check_flag("output_dict", output_dict)
    everything = compare(y_true, y_pred, sample_weight)
    counts = everything.select(labels)
    if isinstance(everything, Indicators):
        of_rows, has_every_class, is_any_right = everything.for_average("samples", labels, None), False, True
    else:
        of_rows, is_any_right = None, total(everything.tp) > 0
        has_every_class = labels is None or set(everything.classes.tolist()) <= set(counts.classes.tolist())
    names = class_names(counts.classes, target_names, labels is not None, are_columns=of_rows is not None)
    # Two habits of scikit-learn's show in its text: it rebuilds weighted sums from tp, fp and fn, and it
    # prints the support as a float when there are weights or when no prediction is right.
    if sample_weight is not None:
        counts = ClassCounts(counts.classes, counts.tp + (counts.margins - counts.tp))
    is_count = sample_weight is None and is_any_right
    support = counts.support.astype(np.int64) if is_count else counts.support
    report = Report(counts, support, names, digits, zero_division, has_every_class, of_rows)
    if not output_dict:
        return repr(report)
    averages = report.to_dict()
    classes = averages.pop("classes")
    clashes = sorted(classes.keys() & {"accuracy", *averages})
    if clashes:
        raise ValueError(
            f"A class is named {clashes[0]!r}, as is a summary row, so output_dict=True would lose one. "
            "Rename it with target_names, or use ConfusionMatrix.report().to_dict()."
        )
    return classes | averages


def class_names(
    classes: np.ndarray, target_names: Any = None, may_differ: bool = False, are_columns: bool = False
) -> list[str]:
    """The text to show for each class. A mapping need not name them all."""
    labels = list(classes) if classes.dtype.kind in "fMm" else classes.tolist()
    if target_names is None:
        return [str(label) for label in labels]
    is_text = len(classes) > 0 and family_of(classes) in ("string", "bytes")
    if is_text and hasattr(target_names, "iloc") and set(labels) <= set(target_names.index):
        target_names = target_names.to_dict()
    if isinstance(target_names, Mapping):
        name_of = _by_label(target_names, labels)
        return [str(name_of.get(label, label)) for label in labels]
    if isinstance(target_names, (str, set)) or not isinstance(target_names, Iterable):
        raise TypeError(f"target_names must be a sequence or a mapping, got {type(target_names).__name__}.")
    names = [str(name) for name in target_names]
    if len(names) != len(labels):
        if not may_differ:
            raise ValueError(
                f"Number of classes, {len(labels)}, does not match size of target_names, {len(names)}. "
                f"Try specifying the labels parameter. The classes are {listed(labels)}."
            )
        warn(f"labels size, {len(labels)}, does not match size of target_names, {len(names)}")
    return names if are_columns else _with_own_class(names, labels, is_text)


def _by_label(mapping: Mapping, labels: list) -> Mapping:
    """A mapping from label to name, given either that or its inverse."""
    if not mapping or any(label in mapping for label in labels):
        return mapping
    inverse = {unwrapped(label): name for name, label in mapping.items() if np.isscalar(unwrapped(label))}
    if not any(label in inverse for label in labels):
        raise ValueError(f"No key of target_names is one of the labels, which are {listed(labels)}.")
    if len(inverse) < len(mapping):
        raise ValueError("target_names maps names to labels, so it must give each name a label of its own.")
    return inverse


def _with_own_class(names: list[str], labels: list, is_text: bool) -> list[str]:
    """Names are taken in order, unless they spell the labels: no class may show under another's label."""
    spelt = labels if is_text else list(map(str, labels))
    if set(names).issuperset(spelt):
        # An encoder gives the texts "0", "1", "10", "2" the labels 0, 1, 2, 3.
        is_encoded = names == sorted(names) and labels == list(range(len(names)))
        return names if is_encoded else spelt
    if not is_text:  # the names 1, 2, 3 may well stand for the labels 0, 1, 2
        return names
    keys, name_keys = list(map(folded, spelt)), list(map(folded, names))
    name_of = dict(zip(name_keys, names, strict=True))
    if len(set(keys)) == len(keys) and name_of.keys() >= set(keys):
        return [name_of[key] for key in keys]
    taken = set(keys)
    for label, key, name, name_key in zip(labels, keys, names, name_keys, strict=False):
        if name_key != key and name_key in taken:
            raise ValueError(
                f"target_names would show the class {quoted(label)} as {name!r}, which is another class. "
                f"Give the names in the order {listed(labels)}, or as a mapping from label to name."
            )
    return names


def html_table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A table whose first row and column are headings. Every cell is shown as plain text."""

    def cell(tag: str, value: object) -> str:
        return f"<{tag}>{escape(str(value))}</{tag}>"

    head = "".join(cell("th", heading) for heading in headings)
    body = "".join(
        f"<tr>{cell('th', name)}{''.join(cell('td', value) for value in values)}</tr>"
        for name, *values in rows
    )
    # The classes stop a notebook from typesetting the text between two dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )
