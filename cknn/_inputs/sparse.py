"""Sparse matrices of any format, as checked rows. SciPy is reached only through the matrix that was given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cknn._inputs._sorting import sort_rows
from cknn._inputs.cells import REAL_KINDS, LazyTable
from cknn._machine import usable_cores
from cknn._threads import run, spans

LARGEST_COUNT = 2**31 - 1  # of columns, and of entries
_ROWS_A_TASK = 8192


class SparseRows:
    """Compressed rows with 32-bit indices, which ascend within each row. The arrays may be the caller's."""

    ndim = 2
    is_own = False  # whether `data` and `indices` were made here, so that a model need not copy them

    def __init__(self, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> None:
        _check_count(len(data), "entries")
        self.data = np.require(data, requirements=("C", "A"))
        self.indices = np.require(indices, np.int32, ("C", "A"))
        self.indptr = np.require(indptr, np.int32, ("C", "A"))
        self.shape = (len(indptr) - 1, width)
        self.dtype = data.dtype

    @classmethod
    def from_dense(cls, block: np.ndarray, keeps_zeros: bool = False) -> SparseRows:
        # Several times quicker than `nonzero` in two dimensions.
        cells = np.arange(block.size) if keeps_zeros else np.flatnonzero(block != 0)
        rows, columns = np.divmod(cells, block.shape[1])
        return cls(
            block[rows, columns], columns, rows.searchsorted(np.arange(len(block) + 1)), block.shape[1]
        )

    @classmethod
    def stacked(cls, pieces: Sequence[SparseRows]) -> SparseRows:
        data, indices = (
            np.concatenate([getattr(each, name) for each in pieces]) for name in ("data", "indices")
        )
        lengths = np.concatenate([np.diff(each.indptr) for each in pieces])
        return cls(data, indices, _offsets(lengths), pieces[0].shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> Any:
        entries: Any
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            indptr = self.indptr[start : max(start, stop) + 1]
            entries, indptr = slice(indptr[0], indptr[-1]), indptr - indptr[0]
        else:
            starts, lengths = self.indptr[:-1][rows], self.indptr[1:][rows] - self.indptr[:-1][rows]
            indptr = _offsets(lengths)
            entries = np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], lengths)
        return SparseRows(self.data[entries], self.indices[entries], indptr, self.shape[1])

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.indices.nbytes + self.indptr.nbytes

    def row_of_each_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def with_data(self, data: np.ndarray) -> SparseRows:
        return SparseRows(data, self.indices, self.indptr, self.shape[1])

    def toarray(self) -> np.ndarray:
        dense = np.zeros(self.shape, self.dtype)
        dense.ravel()[self.row_of_each_entry() * self.shape[1] + self.indices] = self.data
        return dense

    def densely(self) -> LazyTable:
        return LazyTable(self.shape, self.dtype.type, lambda start, stop: self[start:stop].toarray())

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix((self.data, self.indices, self.indptr), self.shape)

    def state(self) -> dict[str, Any]:
        """The arguments of `read_compressed`, as plain values."""
        return {"data": self.data, "indices": self.indices, "indptr": self.indptr, "shape": self.shape}


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")


def read_sparse(X: Any, name: str) -> SparseRows:
    """SciPy's conversions trust a matrix's arrays, so those are checked first."""
    _check_count(X.shape[1], "columns")
    if X.format in ("csc", "bsr"):
        shape = X.shape[::-1] if X.format == "csc" else tuple(np.floor_divide(X.shape, X.blocksize))
        lines = ("column", "row") if X.format == "csc" else ("block row", "block column")
        _check_compressed(len(X.data), X.indices, X.indptr, shape, name, lines)
    elif X.format == "coo":
        for axis, indices, size in zip(("row", "column"), (X.row, X.col), X.shape, strict=True):
            if (entry := _first_outside(indices, size)) is not None:
                raise ValueError(
                    f"{name} is malformed: entry {entry} has {axis} {indices[entry]}, of {size}."
                )
    elif X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError(f"{name} is malformed: its lists of columns and of values differ in length.")
    rows = X.tocsr()
    if X.format == "coo" and rows.nnz < X.nnz:
        return from_entries(X.data, X.row, X.col, X.shape)
    return read_compressed(rows.data, rows.indices, rows.indptr, rows.shape, name)


def read_compressed(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int], name: str = "X"
) -> SparseRows:
    if data.dtype.kind not in REAL_KINDS or data.ndim != 1:
        raise ValueError(
            f"{name} must hold real numbers, but has dtype {data.dtype}. Complex data not supported."
        )
    _check_count(shape[1], "columns")
    _check_compressed(len(data), indices, indptr, shape, name, ("row", "column"))
    rows = SparseRows(data[: indptr[-1]], indices[: indptr[-1]], indptr, int(shape[1]))
    if _ascends(rows[:64]) and _ascends(rows):
        return rows
    # scikit-learn's vectorizers give unsorted rows, so this is no rare case.
    doubles = rows.with_data(rows.data.astype(np.float64, copy=False))
    ordered = SparseRows(np.empty_like(doubles.data), np.empty_like(rows.indices), rows.indptr, rows.shape[1])
    tasks = spans(len(rows), _ROWS_A_TASK)
    if all(run(lambda span: sort_rows(doubles, ordered, span.start, span.stop), tasks, usable_cores())):
        ordered = ordered.with_data(ordered.data.astype(rows.dtype)) if rows.dtype.itemsize < 8 else ordered
        ordered.is_own = True
        return ordered
    return from_entries(rows.data, rows.row_of_each_entry(), rows.indices, rows.shape)


def _ascends(rows: SparseRows) -> bool:
    falls = np.zeros(len(rows.indices) + 1, bool)
    np.less_equal(rows.indices[1:], rows.indices[:-1], out=falls[1:-1])
    falls[rows.indptr] = False
    return not falls.any()


def from_entries(
    data: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> SparseRows:
    """Repeated entries are added in their stored order, and so round as `toarray` rounds them."""
    cells, cell_of_entry = np.unique(rows.astype(np.int64) * shape[1] + columns, return_inverse=True)
    sums = np.zeros(len(cells), data.dtype)
    np.add.at(sums, cell_of_entry, data)
    indptr = _offsets(np.bincount(cells // shape[1], minlength=shape[0]))
    return read_compressed(sums, cells % shape[1], indptr, shape)


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate(([0], np.cumsum(lengths)))


def _check_count(count: int, things: str) -> None:
    if count > LARGEST_COUNT:
        raise ValueError(f"A sparse matrix may have {LARGEST_COUNT:,} {things}, but this one has {count:,}.")


def _first_outside(indices: np.ndarray, size: int) -> int | None:
    if not len(indices) or (indices.min() >= 0 and indices.max() < size):
        return None
    return int(((indices < 0) | (indices >= size)).argmax())


def _check_compressed(
    n_values: int, indices: np.ndarray, indptr: np.ndarray, shape: tuple, name: str, axes: tuple[str, str]
) -> None:
    if (
        indices.ndim != 1
        or indptr.shape != (shape[0] + 1,)
        or not {indices.dtype.kind, indptr.dtype.kind} <= {"i", "u"}
    ):
        cause = f"indptr must be {shape[0] + 1} integers, and indices a vector of integers"
    elif indptr[0] != 0 or indptr[-1] > min(n_values, len(indices)):
        cause = f"indptr runs from {indptr[0]} to {indptr[-1]}, with {min(n_values, len(indices))} entries"
    elif (falls := indptr[1:] < indptr[:-1]).any():
        cause = f"indptr falls at {axes[0]} {falls.argmax()}"
    elif (entry := _first_outside(indices[: indptr[-1]], shape[1])) is not None:
        line = indptr.searchsorted(entry, "right") - 1
        cause = f"{axes[0]} {line} has an entry in {axes[1]} {indices[entry]}, of {shape[1]}"
    else:
        return
    raise ValueError(f"{name} is malformed: {cause}.")
