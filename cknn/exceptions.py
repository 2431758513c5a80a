"""The errors and warnings of cknn's estimators."""

from __future__ import annotations

import functools
import sys
from typing import Any

__all__ = ["DataConversionWarning", "NotFittedError"]


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`. scikit-learn's error of this name catches it too."""


class DataConversionWarning(UserWarning):
    """Input was reshaped. A filter on scikit-learn's warning of this name applies to it too."""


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
