"""-a.b, so that the largest product is nearest."""

import math

import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.storage.table import Table
from cknn._threads import spans
from cknn.distances._record import Arguments, Record


@np.errstate(all="ignore")
def _greatest_length(block: np.ndarray, dtype: np.dtype) -> float:
    """Never too low, unless it is out of the range that `_calibrate` accepts."""
    rows = block.astype(dtype, copy=False)
    squares = float(np.einsum("ij,ij->i", rows, rows).max())
    if dtype != np.float64 and not 1e-20 < squares < 1e30:
        return _greatest_length(block, np.dtype(np.float64))
    return math.sqrt(squares) * math.exp((block.shape[1] + 4) * float(np.finfo(dtype).eps))


def _calibrate(table: Table) -> np.ndarray:
    dtype = np.dtype(np.float32 if table.dtype.itemsize <= 4 else np.float64)
    blocks = (table[span] for span in spans(table.shape[0], (1 << 18) // table.shape[1]))
    length = np.max([_greatest_length(block, dtype) for block in blocks])
    return np.array([1 / length if 1e-140 < length < 1e140 else 0])


def _make(given: Arguments) -> Metric:
    # As many as fill a point's last cache line.
    n_further = 1 if given.n_features < 32 else 8 - given.n_features % 8
    return Metric(
        given.name,
        given.n_features,
        formula=("_formulas.linear_simd", "inner_product"),
        calibrate=_calibrate,
        point_width=given.n_features + n_further,
        point_error=math.sqrt(4e-16 * (given.n_features + 32)),
        float32_points=True,
        takes_sparse=True,
        negates_product=True,
    )


RECORDS = (Record(("inner_product",), _make, is_signed=True),)
