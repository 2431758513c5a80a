"""Warnings about scores that the data leaves undefined."""

import sys
import warnings

from cknn.exceptions import compatible


class UndefinedMetricWarning(UserWarning):
    """A score divides by zero, and a stand-in value is returned.

    When scikit-learn is loaded, filters for its warning of the same name apply too.
    """


def warn(message: str | Warning) -> None:
    """Warn at the line that called into cknn."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cknn."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)


def warn_undefined(message: str) -> None:
    warn(compatible(UndefinedMetricWarning, message))
