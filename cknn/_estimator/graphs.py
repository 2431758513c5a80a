"""Lists of neighbours as SciPy's sparse matrices."""

import sys
from typing import Any

import numpy as np

from cknn._search.collect import Graph


def wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )
    return mode == "distance"


def as_sparse(graph: Graph, n_rows: int) -> Any:
    """A CSR matrix, or a CSR array if scikit-learn has been set to give those."""
    from scipy import sparse

    distances, rows, offsets = graph
    config = sys.modules["sklearn"].get_config() if sys.modules.get("sklearn") else {}
    kind = sparse.csr_array if config.get("sparse_interface") == "sparray" else sparse.csr_matrix
    entries = np.ones(rows.size) if distances is None else distances.ravel()
    return kind((entries, rows.ravel(), offsets), shape=(len(offsets) - 1, n_rows))
