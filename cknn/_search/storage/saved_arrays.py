"""A segment's arrays as a file gave them. A file is input from outside, so C reads none of it unchecked."""

from typing import Any

import numpy as np

from cknn._saved.container import ALIGNMENT

_ROW_TYPES = tuple(map(np.dtype, (np.uint8, np.float16, np.float32, np.float64)))


def require(is_sound: Any, what: str) -> None:
    if not is_sound:
        raise ValueError(f"the index is damaged, in its {what}.")


def are_finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)))


def are_between(values: np.ndarray, lowest: float, highest: float) -> bool:
    return not values.size or bool(values.min() >= lowest and values.max() <= highest)


def ascend(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all())


def is_in_place(array: Any) -> bool:
    """Whether it lies where the container put it, with the padding that kernels may read."""
    return isinstance(array, np.ndarray) and not array.flags.owndata and array.ctypes.data % ALIGNMENT == 0


def are_stored_rows(rows: Any) -> bool:
    return is_in_place(rows) and rows.ndim == 2 and rows.dtype in _ROW_TYPES and rows.flags.c_contiguous


def checked_order(order: Any, count: int) -> np.ndarray:
    """Each number below `count`, once."""
    require(is_in_place(order) and order.dtype == np.int32 and order.shape == (count,), "order of rows")
    require(are_between(order, 0, count - 1), "order of rows")
    is_seen = np.zeros(count, bool)
    is_seen[order] = True
    require(is_seen.all(), "order of rows")
    return order


class SavedArrays:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def has(self, name: str) -> bool:
        return self.fields[name] is not None

    def part(self, name: str) -> SavedArrays:
        return SavedArrays(self.fields[name])

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """None stands for any length."""
        array = self.fields[name]
        require(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(shape), name)
        require(not array.size or (is_in_place(array) and array.flags.c_contiguous), name)
        require(
            all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)), name
        )
        return array

    def finite(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        require(are_finite(array := self.array(name, dtype, *shape)), name)
        return array

    def number(self, name: str, lowest: float, highest: float) -> Any:
        """A whole one, if the limits are."""
        number = self.fields[name]
        require(isinstance(number, int | type(lowest)) and lowest <= number <= highest, name)
        return number
