"""Say which value the compiled checks refused."""

from typing import NoReturn

import numpy as np

from cknn._inputs.cells import place_of
from cknn._inputs.sparse import SparseRows
from cknn._search.distance.metric import Metric
from cknn._search.storage.table import Table
from cknn._threads import spans


class RefusedValueError(ValueError):
    """Threads meet bad values in any order, so whoever holds the whole table looks again for the first."""


def refuse_values(table: Table, first_number: int, metric: Metric, name: str = "X") -> NoReturn:
    if isinstance(table, SparseRows):
        values = table.data.astype(np.float64, copy=False)
        entry = int((~np.isfinite(values) | (values < metric.lowest_value)).argmax())
        row = first_number + int(table.indptr.searchsorted(entry, "right")) - 1
        place = place_of(row, table.indices[entry], metric.feature_names)
        raise RefusedValueError(_explain(values[entry], metric).format(name=name, place=place))
    for span in spans(table.shape[0], (1 << 18) // table.shape[1]):
        with np.errstate(all="ignore"):
            block = np.asarray(table[span], dtype=np.float64)
        refused = (np.isinf(block) if metric.allows_nan else ~np.isfinite(block)) | (
            block < metric.lowest_value
        )
        if metric.largest_sizes is not None:
            refused |= np.abs(block) > metric.largest_sizes
        if refused.any():
            row, column = np.argwhere(refused)[0]
            place = place_of(first_number + span.start + row, column, metric.feature_names)
            raise RefusedValueError(
                _explain(float(block[row, column]), metric).format(name=name, place=place)
            )
    raise RuntimeError(f"{name} was changed while it was being read.")


def _explain(value: float, metric: Metric) -> str:
    if np.isnan(value):
        return (
            "Input {name} contains NaN (a missing value) at {place}. Impute it, drop the row, "
            'or use metric="nan_euclidean" or "gower", which measure over the columns that both rows have.'
        )
    if np.isinf(value):
        return "Input {name} contains infinity or a value too large for float64 at {place}."
    return metric.out_of_range.replace("{value}", str(value))
