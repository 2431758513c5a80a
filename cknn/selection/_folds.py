"""The pairs of training and test rows that a `cv` argument stands for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from numbers import Integral
from typing import Any

import numpy as np

from cknn.exceptions import warn

Fold = tuple[np.ndarray, np.ndarray]


class Folds:
    """Folds that can be gone through again, as a generator's or a shuffling splitter's cannot."""

    def __init__(self, pairs: Iterator[Fold], count: int | None, n_rows: int, repeats: bool) -> None:
        self.count = count
        self._pairs, self._n_rows, self._repeats = pairs, n_rows, repeats
        self._seen: list[tuple[np.ndarray | None, np.ndarray]] = []

    def __iter__(self) -> Iterator[Fold]:
        for kept, test in self._seen:
            yield _others(test, self._n_rows) if kept is None else kept, test
        for train, test in self._pairs:
            if self._repeats:  # Keeping the training rows of n small folds would take n² memory.
                is_rest = np.array_equal(train, _others(test, self._n_rows))
                self._seen.append((None if is_rest else train.copy(), test.copy()))
            yield train, test


def make_folds(
    cv: Any, X: Any, y: np.ndarray, groups: Any, codes: np.ndarray | None
) -> tuple[Iterator[Fold], int | None]:
    """The folds, made one at a time, and their number if it is known. `codes` are a classifier's labels."""
    if isinstance(cv, Integral):
        n_folds = int(cv)
        if not 2 <= n_folds <= len(y):
            raise ValueError(f"cv must be from 2 folds to the number of rows, {len(y)}, got {cv}.")
        fold_of_row = _consecutive(len(y), n_folds) if codes is None else _stratified(codes, n_folds)
        masks = (fold_of_row == fold for fold in range(n_folds))
        return ((np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks), n_folds
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv must be a number, 'loo', a splitter or an iterable of index pairs, got {cv!r}.")
    if hasattr(cv, "split"):
        y = _for_splitter(y)
        count = cv.get_n_splits(X, y, groups) if hasattr(cv, "get_n_splits") else None
        return _checked(cv.split(X, y, groups), len(y)), count
    return _checked(cv, len(y)), len(cv) if isinstance(cv, Sized) else None


def leave_each_out(n_rows: int, groups: np.ndarray | None) -> Iterator[Fold]:
    """A fold for each row, or for each code of `groups`."""
    codes = np.arange(n_rows) if groups is None else groups
    masks = (codes == code for code in range(codes.max() + 1))
    return ((np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks)


def _others(rows: np.ndarray, n_rows: int) -> np.ndarray:
    return np.delete(np.arange(n_rows), rows)


def _for_splitter(y: np.ndarray) -> np.ndarray:
    """The same labels. scikit-learn's splitters refuse StringDType, and objects other than strings."""
    if y.dtype.kind == "T":
        return y.astype(object)
    return np.array(y.tolist()) if y.dtype.kind == "O" and not isinstance(y.flat[0], str) else y


def _consecutive(n_rows: int, n_folds: int) -> np.ndarray:
    """Each row's fold, as in scikit-learn's KFold: runs of rows, the longer ones first."""
    return np.repeat(np.arange(n_folds), n_rows // n_folds + (np.arange(n_folds) < n_rows % n_folds))


def _stratified(codes: np.ndarray, n_folds: int) -> np.ndarray:
    """Each row's fold, as in scikit-learn's StratifiedKFold.

    Lay the classes end to end in order of first appearance, and deal them out to the folds in turn. That
    fixes how many rows of each class a fold gets; a class's rows then fill its folds in order.
    """
    sizes = np.bincount(codes)
    if sizes.max() < n_folds:
        raise ValueError(
            f"cv={n_folds} is more folds than any class has rows: the largest has {sizes.max()}."
        )
    if sizes.min() < n_folds:
        message = f"The least populated class in y has only {sizes.min()} members, fewer than cv={n_folds}."
        warn(message)
    rows = np.arange(len(codes))
    first_row = np.full(len(sizes), len(codes))
    np.minimum.at(first_row, codes, rows)
    # A narrow type makes the stable sort a radix sort.
    arrival = first_row.argsort().argsort().astype(np.min_scalar_type(len(sizes)))[codes]
    laid_out = arrival.argsort(kind="stable")
    class_start = arrival[laid_out].astype(np.intp) * n_folds
    fold_of_row = np.empty_like(rows)
    fold_of_row[laid_out] = np.sort(class_start + rows % n_folds) - class_start
    return fold_of_row


def _checked(pairs: Iterable, n_rows: int) -> Iterator[Fold]:
    fold = -1
    for fold, pair in enumerate(pairs):
        if not isinstance(pair, Sized) or len(pair) != 2:
            raise ValueError(f"cv must give (train, test) pairs, but fold {fold} is {pair!r:.60}.")
        train, test = (_as_rows(rows, n_rows, fold) for rows in pair)  # type: ignore[attr-defined]
        yield train, test
    if fold < 0:
        raise ValueError("cv gave no folds. If it is a generator, it may have been used up already.")


def _as_rows(given: Any, n_rows: int, fold: int) -> np.ndarray:
    rows = np.asarray(given)
    if rows.dtype.kind == "b" and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"Fold {fold} of cv has no training rows or no test rows.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < -n_rows or rows.max() >= n_rows:
        raise ValueError(f"Fold {fold} of cv must hold row numbers below {n_rows}, or a mask of that length.")
    return rows.astype(np.intp, copy=False)
