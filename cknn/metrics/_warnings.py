"""Warnings about scores that the data leaves undefined."""

from cknn.exceptions import compatible, warn


class UndefinedMetricWarning(UserWarning):
    """A score divides by zero, and a stand-in value is returned.

    When scikit-learn is loaded, filters for its warning of the same name apply too.
    """


def warn_undefined(message: str) -> None:
    warn(compatible(UndefinedMetricWarning, message))
