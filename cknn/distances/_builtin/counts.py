"""The distances that count columns: the weighted share that differ, and those of booleans."""

from functools import partial

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.bit_scan.build import are_bits
from cknn._search.distance.metric import Metric
from cknn._search.storage.table import Table
from cknn._threads import spans
from cknn.distances._record import Arguments, Record
from cknn.exceptions import DataConversionWarning, compatible, warn

_OF_BOOLEANS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")


def _hamming(given: Arguments) -> Metric:
    weights = given.feature_weights()
    if weights is not None and weights.max() > 2.0**900:
        weights = np.ldexp(weights, -100)  # Only their ratios matter, and their sum must be finite.
    formula = ("_formulas.counts_simd", "hamming")
    return Metric(
        given.name,
        given.n_features,
        given.params,
        formula=formula,
        norm="mismatches",
        p=1,
        weights=weights,
        takes_sparse=True,
    )


def _of_booleans(given: Arguments) -> Metric:
    return Metric(
        given.name,
        given.n_features,
        formula=("_formulas.counts_simd", given.name),
        takes_sparse=True,
        inspect=partial(_warn_of_non_booleans, given.name),
    )


def _warn_of_non_booleans(name: str, table: Table) -> None:
    blocks = (
        [table.data]
        if isinstance(table, SparseRows)
        else (table[span] for span in spans(table.shape[0], (1 << 18) // table.shape[1]))
    )
    if table.dtype != bool and not all(map(are_bits, blocks)):
        message = f"Data was converted to boolean for metric {name}: every value but 0 counts as true."
        warn(compatible(DataConversionWarning, message))


RECORDS = (Record(("hamming",), _hamming, ("w",)), Record(_OF_BOOLEANS, _of_booleans))
