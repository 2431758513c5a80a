"""Distances that are C functions, which the search calls on all threads without the GIL."""

from __future__ import annotations

import pickle
import sys
from dataclasses import dataclass
from typing import Any
lazy import pkgutil

import numpy as np

from cknn.distances._c_signatures import function_pointer


@dataclass(frozen=True, eq=False, repr=False)
class CompiledDistance:
    """What `compiled` returns. It keeps the function and its data alive."""

    function: Any
    data: np.ndarray | None
    monotone: bool
    function_address: int
    data_address: int
    import_path: str | None

    def __repr__(self) -> str:
        name = self.import_path or getattr(self.function, "__name__", f"<{type(self.function).__name__}>")
        return f"compiled({name}{', monotone=True' if self.monotone else ''})"

    def __copy__(self) -> CompiledDistance:
        return self

    def __deepcopy__(self, memo: dict) -> CompiledDistance:
        return self

    def __reduce__(self) -> tuple:
        provider = self.import_path or self.function
        try:
            pickle.dumps(provider)
        except Exception as error:
            raise TypeError(
                f"Cannot pickle {self!r}: its {type(provider).__name__} cannot be pickled, "
                "as an address means nothing in another process. "
                'Define the function in a module, and pass compiled("module:name").'
            ) from error
        is_in_script = isinstance(provider, str) and provider.startswith(("__main__:", "__main__."))
        return _from_script if is_in_script else compiled, (provider, self.data, self.monotone)


class _AbsentDistance(CompiledDistance):
    """A script's function, in a process that does not run that script.

    It fails when it is used. A worker that fails while unpickling its task dies, and hides the reason.
    """

    def __init__(self, import_path: str, data: np.ndarray | None, monotone: bool) -> None:
        vars(self).update(function=None, data=data, monotone=monotone, import_path=import_path)

    def __getattr__(self, name: str) -> Any:
        if name not in ("function_address", "data_address"):
            raise AttributeError(name)
        raise ValueError(
            f"The compiled distance {self.import_path!r} was defined in a script or notebook, which this "
            "process cannot import. Move the function into a module, and import it from there. Or stay in "
            "one process, with n_jobs=1 in GridSearchCV and the like: cknn's own n_jobs uses threads."
        )


def _from_script(import_path: str, data: np.ndarray | None, monotone: bool) -> CompiledDistance:
    try:
        _import_function(import_path)
    except ValueError:
        return _AbsentDistance(import_path, data, monotone)
    return compiled(import_path, data, monotone)


def compiled(function: Any, data: np.ndarray | None = None, monotone: bool = False) -> CompiledDistance:
    """Make a metric of a C function.

    Parameters
    ----------
    function : Numba cfunc, ctypes or cffi function, capsule, scipy.LowLevelCallable or str
        Of type ``double (const double *a, const double *b, intptr_t n, void *data)``, where ``a``
        is the query and ``b`` a training row. A string ``"module:name"`` imports the function,
        which lets the metric be pickled.
    data : ndarray, optional
        Passed as the last argument, in C order. It is kept alive, and copied only to get that order.
    monotone : bool, default=False
        Vouches that the distance never falls as one coordinate of ``b`` moves away from ``a``'s.
        The KD-tree can then be used.

    Returns
    -------
    CompiledDistance
        To pass as `metric`.

    Examples
    --------
    >>> from ctypes import CFUNCTYPE, POINTER, c_double, c_ssize_t, c_void_p
    >>> from cknn.distances import pairwise
    >>> prototype = CFUNCTYPE(c_double, POINTER(c_double), POINTER(c_double), c_ssize_t, c_void_p)
    >>> first_gap = compiled(prototype(lambda a, b, n, data: abs(a[0] - b[0])))
    >>> pairwise([[0, 0]], [[1, 2], [5, 3]], first_gap)
    array([[1., 5.]])
    """
    if not isinstance(monotone, bool | np.bool_):
        raise TypeError(f"monotone must be True or False, got {monotone!r}.")
    if isinstance(function, str):
        import_path: str | None = function
        function = _import_function(function)
    else:
        import_path = _import_path_of(function)
    pointer = function_pointer(function)
    data_address = pointer.context
    if data is not None:
        if pointer.context:
            raise ValueError("The function already carries user data, so data must be None.")
        data = _as_plain_memory(data)
        data_address = data.ctypes.data
    return CompiledDistance(function, data, bool(monotone), pointer.address, data_address, import_path)


def _import_function(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f'Cannot import the compiled distance {path!r} as "module:name": {error}') from error


def _import_path_of(function: Any) -> str | None:
    """A Numba cfunc at the top of a module is pickled by name, like the Python function that it wraps."""
    wrapped = getattr(function, "__wrapped__", None)
    if (
        wrapped is None
        or getattr(sys.modules.get(wrapped.__module__), wrapped.__name__, None) is not function
    ):
        return None
    return f"{wrapped.__module__}:{wrapped.__name__}"


def _as_plain_memory(data: Any) -> np.ndarray:
    if not isinstance(data, np.ndarray):
        raise TypeError(
            f"data must be a NumPy array of the dtype that the function reads, got {type(data).__name__}."
        )
    if data.dtype.hasobject:
        raise TypeError(f"data must hold plain values, got the dtype {data.dtype}.")
    return np.require(data, data.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
