"""The names of columns: reading them, comparing them with a model's, and ordering parameters by them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from cknn.exceptions import warn

# Strings, which are scikit-learn's feature names; or other labels, such as years, which are checked as well.
FeatureNames = tuple[Any, ...] | None

_MOST_NAMES_SHOWN = 5
_PLAIN_TYPES = ({str}, {int})


def as_feature_names(labels: Sequence[Any], name: str = "X") -> FeatureNames:
    """Column labels as plain values that a saved file can hold."""
    if set(map(type, labels)) in _PLAIN_TYPES:
        return tuple(labels)
    names = tuple(map(_plain, labels))
    text = [label for label in names if isinstance(label, str)]
    if 0 < len(text) < len(names):
        other = next(label for label in labels if not isinstance(label, str))
        raise TypeError(
            f"Feature names are only supported if all input features have string names, but {name} has "
            f"the columns {text[0]!r} and {other!r}. Use {name}.columns = {name}.columns.astype(str)."
        )
    return names or None


def _plain(label: Any) -> Any:
    if isinstance(label, str):
        return str(label)
    if isinstance(label, Real) and label == label:
        return int(label) if float(label).is_integer() else float(label)  # type: ignore[call-overload]
    return tuple(map(str, label)) if isinstance(label, tuple) else (str(label),)


def are_text(names: FeatureNames) -> bool:
    return names is not None and len(names) > 0 and isinstance(names[0], str)


def _are_positions(names: Sequence[Any]) -> bool:
    return all(name == position for position, name in enumerate(names))


def names_conflict(given: FeatureNames, fitted: FeatureNames) -> bool:
    """Whether both have names, and they differ. 0, 1, 2... name nothing, unless the others are those too."""
    if not given or not fitted or given == fitted:
        return False
    if are_text(given) == are_text(fitted) and not _are_positions(given) and not _are_positions(fitted):
        return True
    spelt, fitted_spelt = list(map(str, given)), list(map(str, fitted))
    return spelt != fitted_spelt and sorted(spelt) == sorted(fitted_spelt)


def check_columns(
    table: Any, feature_names: FeatureNames, n_features: int, fitted_names: FeatureNames, estimator_name: str
) -> None:
    """Refuse columns other than the fitted ones. The wording is what scikit-learn's checks match."""
    if feature_names != fitted_names:
        if feature_names and fitted_names and names_conflict(feature_names, fitted_names):
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                + _describe_difference(feature_names, fitted_names)
            )
        if are_text(feature_names) != are_text(fitted_names):
            warn(
                f"X does not have valid feature names, but {estimator_name} was fitted with feature names"
                if are_text(fitted_names)
                else f"X has feature names, but {estimator_name} was fitted without feature names"
            )
    if table.shape[1] != n_features:
        raise ValueError(
            f"X has {table.shape[1]} features, "
            f"but {estimator_name} is expecting {n_features} features as input."
        )


def as_labelled(values: Any) -> Mapping | None:
    """A dict, or a pandas series or frame whose index means something, as a mapping from label to value."""
    if isinstance(values, Mapping):
        return values
    if not hasattr(values, "iloc") or not all(axis.is_unique for axis in values.axes):
        return None
    if all(_are_positions(axis) for axis in values.axes):
        return None
    rows = (
        values.tolist()
        if values.ndim == 1
        else [as_labelled(row) or list(row) for _, row in values.iterrows()]
    )
    return dict(zip(map(_plain, values.index), rows, strict=True))


def in_column_order(values: Any, names: FeatureNames, title: str) -> Any:
    """A parameter with an entry for each column, or for each pair of them, put in order by its labels."""
    labelled = as_labelled(values)
    if labelled is None:
        return values
    entries = {_plain(label): in_column_order(entry, names, title) for label, entry in labelled.items()}
    positions = range(len(entries))
    if names and Counter(names) == Counter(entries.keys()):
        return np.array([entries[name] for name in names])
    if entries.keys() == set(positions):
        return np.array([entries[position] for position in positions])
    if names and not _are_positions(names):
        stray = [label for label in (*entries, *names) if (label in entries) != (label in names)]
        raise ValueError(
            f"{title} must have one entry for each of X's columns, but they differ in {stray[:5]}."
        )
    return np.array(list(entries.values()))


def _describe_difference(given: tuple, fitted: tuple) -> str:
    unseen = _list_names("Feature names unseen at fit time", set(given) - set(fitted))
    missing = _list_names("Feature names seen at fit time, yet now missing", set(fitted) - set(given))
    if unseen or missing:
        return unseen + missing
    message = "Feature names must be in the same order as they were in fit.\n"
    for column, (name, fitted_name) in enumerate(zip(given, fitted, strict=False)):
        if name != fitted_name:
            return f"{message}Column {column} is {name!r}, but was {fitted_name!r}."
    return f"{message}There are {len(given)} columns, but were {len(fitted)}."


def _list_names(title: str, names: set) -> str:
    if not names:
        return ""
    shown = sorted(map(str, names))[:_MOST_NAMES_SHOWN] + ["..."] * (len(names) > _MOST_NAMES_SHOWN)
    return f"{title}:\n" + "".join(f"- {name}\n" for name in shown)
