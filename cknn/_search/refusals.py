"""Say which value the compiled checks refused."""

import sys
from typing import NoReturn

import numpy as np

from cknn._search.tables import Table
from cknn._threads import spans


class RefusedValueError(ValueError):
    """Threads meet bad values in any order, so whoever holds the whole table looks again for the first."""


def refuse_values(
    table: Table, first_number: int, value_range: tuple[float, float], allows_nan: bool, name: str = "X"
) -> NoReturn:
    lowest, highest = value_range
    for span in spans(table.shape[0], (1 << 18) // table.shape[1]):
        with np.errstate(all="ignore"):
            block = np.asarray(table[span], dtype=np.float64)
        refused = (block < lowest) | (block > highest) | (np.isnan(block) & (not allows_nan))
        if refused.any():
            row, column = np.argwhere(refused)[0]
            place = f"at row {first_number + span.start + row}, column {column}"
            raise RefusedValueError(_explain(name, float(block[row, column]), place, highest))
    raise RuntimeError(f"{name} was changed while it was being read.")


def _explain(name: str, value: float, place: str, highest: float) -> str:
    if np.isnan(value):
        return f"Input {name} contains NaN (a missing value) {place}. Impute it or drop the row."
    if np.isinf(value):
        return f"Input {name} contains infinity or a value too large for float64 {place}."
    if highest < sys.float_info.max:
        return (
            f"Input {name} contains {value} {place}, but the haversine distance takes latitude and "
            "longitude in radians. Convert degrees with np.radians."
        )
    return f"Negative values in data passed as precomputed distances: {name} contains {value} {place}."
