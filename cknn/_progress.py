"""The progress bar of `verbose=True`."""

from __future__ import annotations

import contextlib
from _thread import allocate_lock
from collections.abc import Callable, Iterator

lazy from tqdm import tqdm

Progress = Callable[[int], None] | None

SECONDS_BEFORE_SHOWN = 1.0

_NO_BAR = contextlib.nullcontext()


def progress_bar(
    verbose: bool, total: int | None, unit: str = "query"
) -> contextlib.AbstractContextManager[Progress]:
    """A context that gives a function for any thread to report finished work with, or None if not verbose."""
    return _bar(total, unit) if verbose else _NO_BAR


@contextlib.contextmanager
def _bar(total: int | None, unit: str) -> Iterator[Progress]:
    lock = allocate_lock()
    with tqdm(total=total, unit=unit, delay=SECONDS_BEFORE_SHOWN) as bar:

        def advance(count: int) -> None:
            with lock:
                bar.update(count)

        yield advance
