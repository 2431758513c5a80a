from typing import final

import numpy as np

@final
class Request:
    k: int
    n_jobs: int | None
    verbose: bool
    excluded: np.ndarray | None
    radius: np.ndarray | None
    skip: np.ndarray | None
    after_row: np.ndarray | None
    skips_self: bool
    wants_order: bool
    out: tuple[np.ndarray | None, np.ndarray] | None
    wants_ties: bool
    def __new__(
        cls,
        k: int | None,
        excluded: np.ndarray | None = None,
        n_jobs: int | None = 1,
        verbose: bool = False,
        wants_ties: bool = False,
        *,
        radius: np.ndarray | None = None,
        skip: np.ndarray | None = None,
        after_row: np.ndarray | None = None,
    ) -> Request: ...
    def for_ties(self, numbers: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int) -> Request: ...
    def into_matrices(self, n_queries: int, with_distances: bool) -> tuple[np.ndarray | None, np.ndarray]: ...
