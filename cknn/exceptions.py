"""The errors and warnings of cknn's estimators."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import Any

__all__ = ["DataConversionWarning", "NotFittedError"]


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`. scikit-learn's error of this name catches it too."""


class DataConversionWarning(UserWarning):
    """Input was reshaped. A filter on scikit-learn's warning of this name applies to it too."""


def warn(message: str | Warning) -> None:
    """Warn at the line that called into cknn."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cknn."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)


def compatible(kind: type, *args: Any) -> Any:
    """An instance of `kind` that is also one of scikit-learn's namesake, if the program has loaded that."""
    theirs = sys.modules.get("sklearn.exceptions")
    if theirs is None:
        return kind(*args)
    return _joined(kind, getattr(theirs, kind.__name__))(*args)


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    def reduce(error: Exception) -> tuple:
        # Pickle cannot find this class by name, and errors travel back from worker processes.
        return compatible, (ours, *error.args)

    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__, "__reduce__": reduce})
