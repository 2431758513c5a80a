"""Checks on the options that functions and estimators take."""

import math
from numbers import Real
from typing import Any

import numpy as np


def check_option(name: str, value: Any, options: tuple) -> None:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {options}, got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def check_number(name: str, value: Any, least: float, greatest: float = math.inf) -> None:
    if not (isinstance(value, (float, int, Real)) and least <= value <= greatest):  # type: ignore[operator]
        raise ValueError(f"{name} must be a number from {least} to {greatest}, got {value!r}.")
