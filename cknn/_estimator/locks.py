"""Let one thread at a time change a model. Queries never wait."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref


class _Locks:
    """A model's lock exists only while it is in use, so no copy or pickle of the model has to handle it."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._guard = threading.Lock()
        self._by_model: weakref.WeakValueDictionary[int, threading.RLock] = weakref.WeakValueDictionary()

    def lock_for_change(self, model: object) -> contextlib.AbstractContextManager:
        with self._guard:
            return self._by_model.setdefault(id(model), threading.RLock())


_locks = _Locks()
lock_for_change = _locks.lock_for_change
if hasattr(os, "register_at_fork"):
    # The threads that held them do not exist in the child.
    os.register_at_fork(after_in_child=_locks.forget)
