"""Find the address and check the declared signature of a C function, whoever provides it."""

from __future__ import annotations

import ctypes
import re
from typing import Any, NamedTuple

from cknn.distances._calls import open_capsule

SIGNATURE = "double (const double *a, const double *b, intptr_t n, void *data)"

_POINTER_SIZED = ["u?intptr_t", "(Py_)?s?size_t", "ptrdiff_t", "npy_intp"]
_POINTER_SIZED += [f"u?int{8 * ctypes.sizeof(ctypes.c_void_p)}_t"] + [
    f"(u|unsigned )?{name}"
    for name, c_type in (("int", ctypes.c_int), ("long", ctypes.c_long), ("long ?long", ctypes.c_longlong))
    if ctypes.sizeof(c_type) == ctypes.sizeof(ctypes.c_void_p)
]
# Each parameter may have a name, and the data may be declared as a pointer to anything.
_ROW = r"(double|void)\*\w*"
_WIDTH = rf"({'|'.join(_POINTER_SIZED)})( (?!double\b)\w+)?"
_DATA = r"[\w ]+\*+\w*"
_ACCEPTED = rf"double\({_ROW},{_ROW},{_WIDTH},{_DATA}\)"


class FunctionPointer(NamedTuple):
    signature: str
    address: int
    context: int = 0  # SciPy's convention: a capsule may carry the data pointer as its context.


def is_c_function(provider: Any) -> bool:
    return _read_pointer(provider) is not None


def function_pointer(provider: Any) -> FunctionPointer:
    """The pointer, once its declared signature is known to be that of a distance."""
    pointer = _read_pointer(provider)
    if pointer is None:
        raise TypeError(
            "compiled needs a Numba cfunc, a ctypes or cffi function, a capsule or a scipy.LowLevelCallable, "
            f"got {type(provider).__name__}. Pass a Python function as metric= itself."
        )
    if not re.fullmatch(_ACCEPTED, _normalised(pointer.signature)):
        raise TypeError(
            f"A compiled distance must have the signature {SIGNATURE!r}, "
            f"but this one is declared as {pointer.signature!r}."
        )
    if not pointer.address:
        raise ValueError("The compiled distance is a null pointer.")
    return pointer


def _normalised(signature: str) -> str:
    """Without `const`, and with spaces only between words."""
    words = " ".join(re.sub(r"\bconst\b", " ", signature).split())
    return re.sub(r" ?([(),*]) ?", r"\1", words)


def _read_pointer(provider: Any) -> FunctionPointer | None:
    if any(kind.__name__ == "LowLevelCallable" for kind in type(provider).__mro__):
        provider = tuple.__getitem__(provider, 0)  # SciPy's C API reads its capsule in the same way.
    if type(provider).__name__ == "PyCapsule":
        return FunctionPointer(*open_capsule(provider))
    # A function of a module that cffi compiled is a builtin, bound to its library.
    if type(getattr(provider, "__self__", provider)).__module__ == "_cffi_backend":
        return _read_cffi(provider)
    function = getattr(provider, "ctypes", provider)  # Numba's cfunc
    return _read_ctypes(function) if hasattr(type(function), "argtypes") else None


def _read_cffi(function: Any) -> FunctionPointer | None:
    import cffi

    ffi = cffi.FFI()
    c_type = ffi.typeof(function)
    if c_type.kind != "function":
        return None
    return FunctionPointer(c_type.cname.replace("(*)", " ", 1), int(ffi.cast("uintptr_t", function)))


def _read_ctypes(function: Any) -> FunctionPointer:
    if function.argtypes is None:
        raise TypeError(f"Set restype and argtypes of the ctypes function, to the signature {SIGNATURE!r}.")
    if function._flags_ & ctypes._FUNCFLAG_PYTHONAPI:  # type: ignore[attr-defined]
        raise TypeError(
            "A compiled distance runs without the GIL: use CFUNCTYPE or CDLL, not PYFUNCTYPE or PyDLL."
        )
    arguments = ", ".join(map(_ctypes_name, function.argtypes))
    address = ctypes.cast(function, ctypes.c_void_p).value or 0
    return FunctionPointer(f"{_ctypes_name(function.restype)} ({arguments})", address)


def _ctypes_name(c_type: Any) -> str:
    if c_type is None:
        return "void"
    if hasattr(c_type, "_dtype_"):  # numpy.ctypeslib.ndpointer
        return {"None": "void *", "float64": "double *"}.get(str(c_type._dtype_), f"{c_type._dtype_} *")
    if isinstance(c_type, type) and issubclass(c_type, ctypes._Pointer):
        return f"{_ctypes_name(c_type._type_)} *"
    return re.sub("_p$", " *", getattr(c_type, "__name__", repr(c_type)).removeprefix("c_"))
