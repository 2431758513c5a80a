"""Checks on the options that functions and estimators take."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_option(name: str, value: Any, options: tuple, otherwise: str = "") -> None:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {options}{otherwise}, got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise WrongType(f"{name} must be True or False, got {value!r}.")


def check_number(name: str, value: Any, least: float, greatest: float = math.inf) -> None:
    if not (isinstance(value, (float, int, Real)) and least <= value <= greatest):  # type: ignore[operator]
        raise ValueError(f"{name} must be a number from {least} to {greatest}, got {value!r}.")


def as_count(name: str, value: Any) -> int:
    """A positive integer."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise WrongType(f"{name} does not take {type(value)} value, enter integer value. Got {value!r}.")
    if value < 1:
        raise ValueError(f"Expected {name} > 0. Got {value}.")
    return int(value)


class WrongType(ValueError, TypeError):
    """scikit-learn's users catch a value of the wrong type as either, depending on where it is given."""
