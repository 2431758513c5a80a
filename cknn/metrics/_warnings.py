"""Warnings about scores that the data leaves undefined."""

import functools
import sys
import warnings


class UndefinedMetricWarning(UserWarning):
    """A score divides by zero, and a stand-in value is returned.

    When scikit-learn is loaded, filters for its warning of the same name apply too.
    """

    def __reduce__(self) -> tuple:
        return UndefinedMetricWarning, self.args


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into cknn."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cknn."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def warn_undefined(message: str) -> None:
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "UndefinedMetricWarning", None)
    warn(message, _joined_with(theirs) if theirs else UndefinedMetricWarning)


@functools.cache
def _joined_with(theirs: type[Warning]) -> type[Warning]:
    return type("UndefinedMetricWarning", (UndefinedMetricWarning, theirs), {})
