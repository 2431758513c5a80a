from typing import final

import numpy as np

from cknn._search.query.groups import GroupCodes

@final
class Request:
    k: int
    n_jobs: int | None
    verbose: bool
    excluded: np.ndarray | None
    radius: np.ndarray | None
    skip: np.ndarray | None
    after_row: np.ndarray | None
    groups: GroupCodes | None
    same_group: np.ndarray | None
    other_group: np.ndarray | None
    listed: tuple | None
    needs_plan: bool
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
    def by_group(
        self, groups: GroupCodes, same_group: np.ndarray | None, other_group: np.ndarray | None
    ) -> Request: ...
    def leave_out(self, numbers: np.ndarray | None) -> None: ...
    def exclude(self, marks: np.ndarray | None) -> None: ...
    def quiet(self, n_jobs: int | None) -> Request: ...
    def planned(self, listed: tuple | None) -> Request: ...
    def for_queries(self, numbers: np.ndarray, n_jobs: int | None = 1) -> Request: ...
    def for_ties(self, numbers: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int) -> Request: ...
    def into_matrices(self, n_queries: int, with_distances: bool) -> tuple[np.ndarray | None, np.ndarray]: ...
