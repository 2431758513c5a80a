"""Class labels, as users hold them, turned into sorted classes and integer codes."""

import contextlib
import functools
import math
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
lazy import narwhals.stable.v2 as nw

from cknn._inputs._checks import first_not_whole
from cknn._inputs._distinct import number_items, number_objects, ranks_of, renumber
from cknn.exceptions import warn

_FAMILY_OF_KIND = {"U": "string", "T": "string", "S": "bytes", "M": "date", "m": "duration"}
_SHORT_COLUMN = 4096  # up to here, an object for each row costs less than asking for codes
_LONGEST_FIXED_TEXT = 256  # fixed-width text pads every row to the longest label
_MANY_CLASSES = 256  # from here, placing a few classes among the others beats encoding all of them again
_MOST_RECHECKED = 10_000  # classes; past this, looking through all of them would dominate an append
_LONGEST_CACHED_TEXT = 50_000
_MOST_LISTED = 10
_are_lookalikes_known = ContextVar("are_lookalikes_known", default=False)
_PLAIN_POLARS_TYPES = {"Boolean", "Float32", "Float64"} | {
    f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)
}


def encode_labels(y: Any, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of `y`, and each row's position among them as a fresh int32 array.

    Only the target, named "y", warns of look-alikes: other lists of classes would repeat its warning.
    """
    classes, numbers, class_of_number = number_labels(y, name)
    if name == "y":
        warn_of_lookalikes(classes, name)
    renumber(numbers, class_of_number)
    return classes, numbers


def number_labels(y: Any, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`encode_labels` without its last pass: row i has `classes[class_of_number[numbers[i]]]`.

    Each class has exactly one number.
    """
    numbers, values = _distinct_values(y, name)
    kind = values.dtype.kind
    if kind == "f":
        position = first_not_whole(values.astype(np.float64, copy=False))
        if position >= 0:
            _refuse(values[position], _first_row(numbers, position), name)
    elif kind in "Mm" and np.isnat(values).any():
        _refuse(None, _first_row(numbers, int(np.isnat(values).argmax())), name)
    order = values.argsort()
    classes = values.take(order)
    # Equal values can differ in their bytes, as 0.0 and -0.0 do.
    if kind in "fb" and np.count_nonzero(classes[1:] == classes[:-1]):
        classes, class_of_number = np.unique(values, return_inverse=True)
        renumber(numbers, class_of_number.astype(np.int32))
        order = np.arange(len(classes))
    return classes, numbers, ranks_of(order)


def merge_classes(
    a: np.ndarray, b: np.ndarray, names: tuple[str, str] = ("one set of labels", "the other")
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`unite_classes`, with a warning if a class of one looks like a class of the other."""
    classes, from_a, from_b = unite_classes(a, b, names)
    if max(len(a), len(b)) < len(classes) <= _MOST_RECHECKED:
        warn_of_lookalikes(classes, " and ".join(names), known=(from_a, from_b))
    return classes, from_a, from_b


def unite_classes(
    a: np.ndarray, b: np.ndarray, names: tuple[str, str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted union of two sorted class arrays, and where each one's classes stand in it."""
    if not len(a) or not len(b):
        return a if len(a) else b, np.arange(len(a), dtype=np.int32), np.arange(len(b), dtype=np.int32)
    if a.dtype == b.dtype and len(a) == len(b) and a.tolist() == b.tolist():
        positions = np.arange(len(a), dtype=np.int32)
        return a, positions, positions.copy()
    if family_of(a) != family_of(b):
        found = f"{names[0]} holds {quoted(a[0])} and {names[1]} holds {quoted(b[0])}"
        _refuse_mix(family_of(a), family_of(b), found)
    kinds = {a.dtype.kind, b.dtype.kind}
    if len(a) >= max(_MANY_CLASSES, 4 * len(b)) and (len(kinds) == 1 or kinds & {"O", "T"}):
        return _insert_classes(a.astype(np.result_type(a, b), copy=False), b)
    both = np.concatenate((a, b))
    if both.dtype.kind == "f" and a.dtype != b.dtype:
        # NumPy joins int64 with uint64 or with floats as float64, which rounds large integers.
        exact = a.tolist() + b.tolist()
        if both.tolist() != exact or "f" not in (a.dtype.kind, b.dtype.kind):
            both = _array_of(exact)
    classes, codes = encode_labels(both, names[1])
    return classes, codes[: len(a)], codes[len(a) :]


def _insert_classes(many: np.ndarray, few: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`merge_classes` by binary search, so that appending a batch does not sort the old classes again."""
    if many.dtype.kind == "T":  # NumPy's own search misreads long StringDType texts
        places = np.array([bisect_left(many, text) for text in few.tolist()])
    else:
        places = many.searchsorted(few)
    is_new = many.take(places, mode="clip") != few
    if not is_new.any():
        return many, np.arange(len(many), dtype=np.int32), places.astype(np.int32)
    merged = np.insert(many, places[is_new], few[is_new])
    places += is_new.cumsum() - is_new
    return merged, np.delete(np.arange(len(merged), dtype=np.int32), places[is_new]), places.astype(np.int32)


def family_of(classes: np.ndarray) -> str:
    """What non-empty classes are: "number", "string" and so on. Only classes of one family compare."""
    if classes.dtype.kind == "O":
        return _family_of_value(classes[0]) or "object"
    return _FAMILY_OF_KIND.get(classes.dtype.kind, "number")


def quoted(label: Any) -> str:
    """A label as a message shows it: 'UA' or 3, without the name of its NumPy type."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        return repr(str(label))
    return repr(label.item() if isinstance(label, np.generic) else label)


def listed(labels: Any) -> str:
    """The first few labels, quoted, for a message."""
    more = f" and {len(labels) - _MOST_LISTED:,} more" if len(labels) > _MOST_LISTED else ""
    return ", ".join(map(quoted, labels[:_MOST_LISTED])) + more


def folded(text: str | bytes) -> str:
    """Text without what a reader overlooks: case, spaces, and the way an accent is encoded."""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\ufeff", "").replace("\u200b", "")
    return "".join(text.casefold().split())


@functools.lru_cache(16)  # a short call would feel this, and its classes are mostly those of the last
def _count_folded(joined: str) -> int:
    plain = folded(joined)
    return plain.count("\0") + 1 if plain == joined else len(set(plain.split("\0")))


def warn_of_lookalikes(classes: np.ndarray, source: str, known: Sequence[np.ndarray] = ()) -> bool:
    """Warn of texts that fold alike, unless one of the `known` sets of positions holds them all."""
    if classes.dtype.kind not in "UOTS" or len(classes) < 2:
        return False
    texts = classes.tolist()
    if isinstance(texts[0], str):
        joined = "\0".join(texts)  # folding them as one is several times quicker
        count = _count_folded if len(joined) < _LONGEST_CACHED_TEXT else _count_folded.__wrapped__
        if count(joined) == len(texts):
            return False
    elif not isinstance(texts[0], bytes):
        return False
    groups: dict[str, list[int]] = {}
    for position, text in enumerate(texts):
        groups.setdefault(folded(text), []).append(position)
    known_sets = [set(positions.tolist()) for positions in known]
    alike = [
        texts[position]
        for group in groups.values()
        if len(group) > 1 and not any(positions.issuperset(group) for positions in known_sets)
        for position in group
    ]
    if alike and not _are_lookalikes_known.get():
        warn(
            f"Some labels in {source} differ only in case, spaces or encoding, and count as separate "
            f"classes: {listed(alike)}. If they mean the same, clean them first."
        )
    return bool(alike)


@contextlib.contextmanager
def lookalikes_known() -> Iterator[None]:
    """For work on parts of labels that have been read whole, and so warned of."""
    token = _are_lookalikes_known.set(True)
    try:
        yield
    finally:
        _are_lookalikes_known.reset(token)


def declared_order(y: Any) -> list | None:
    """The categories of an ordered categorical column, least first; None for any other labels."""
    if isinstance(y, (np.ndarray, list)):
        return None
    if getattr(getattr(y, "dtype", None), "ordered", False):  # also a pandas Categorical or index
        return y.dtype.categories.tolist()
    column = _as_column(y, "y")
    if column is None or not nw.is_ordered_categorical(column):
        return None
    if column.implementation.is_pyarrow():
        return column.to_native().combine_chunks().dictionary.to_pylist()
    return column.to_native().dtype.categories.to_list()


def unwrapped(value: Any) -> Any:
    """The label in an array, tensor or list that holds just one; anything else as it is."""
    if isinstance(value, list | tuple):
        return unwrapped(value[0]) if len(value) == 1 else value
    if value is np.ma.masked:
        return None
    if hasattr(value, "as_py"):
        return value.as_py()
    is_array = hasattr(value, "__array__") or hasattr(value, "item")
    if not is_array or isinstance(value, np.generic) or math.prod(getattr(value, "shape", ())) != 1:
        return value
    # A tensor gives its item from any device, but NumPy's item of a date is a plain integer.
    has_item = hasattr(value, "item") and not isinstance(value, np.ndarray)
    return value.item() if has_item else np.asanyarray(value).flat[0]


def plain_array(y: Any) -> Any:
    """The NumPy array in a pandas or polars column that is plain or short; otherwise `y` itself.

    Asking the column directly is many times faster than narwhals, which shows on small inputs.
    """
    if type(y) is np.ndarray or not (
        type(y).__name__ == "Series" and type(y).__module__.startswith(("pandas", "polars"))
    ):
        return y
    dtype = y.dtype
    if hasattr(y, "iloc"):
        if isinstance(dtype, np.dtype):
            return y.values
        if dtype.kind in "biu" and hasattr(dtype, "numpy_dtype") and not y.array.isna().any():
            return y.array.to_numpy(dtype.numpy_dtype)
        if dtype.kind == "O" and len(y) <= _SHORT_COLUMN and not hasattr(dtype, "pyarrow_dtype"):
            return np.asarray(y.array)
        return y
    is_plain = type(dtype).__name__ in _PLAIN_POLARS_TYPES and not y.null_count()
    is_short_text = type(dtype).__name__ in ("String", "Categorical", "Enum") and len(y) <= _SHORT_COLUMN
    return y.to_numpy() if is_plain or is_short_text else y


def _distinct_values(y: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number, and the value that each number stands for."""
    y = plain_array(y)
    if type(y) is np.ndarray:
        return _from_array(y, name)
    if y is None or isinstance(y, str | bytes | Set | Mapping | Iterator | ValuesView):
        raise ValueError(
            f"{name} should be a 1d array of labels. Expected array-like (array or non-string sequence), "
            f"got {type(y).__name__}."
        )
    if isinstance(y, Sequence):
        return _from_list(y if type(y) is list else list(y), name)
    if hasattr(y, "toarray"):
        raise TypeError(f"Sparse data was passed for {name}, which is not supported: give one label a row.")
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        _refuse(None, int(np.nonzero(y.mask)[0][0]), name)
    column = None if isinstance(y, np.ndarray) else _as_column(y, name)
    return _from_array(np.asarray(y), name) if column is None else _from_column(column, name)


def _from_array(y: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    if y.ndim != 1:
        if y.ndim != 2 or y.shape[1] != 1:
            _refuse_shape(f"an array of shape {y.shape}", name)
        y = y[:, 0]
    kind = y.dtype.kind
    if kind == "O" or (kind == "T" and hasattr(y.dtype, "na_object")):
        numbers, distinct = _from_objects(y.astype(object, copy=False), name)
        return numbers, np.array(distinct, dtype=y.dtype)
    if kind in "cV":
        cause = "Complex data not supported" if kind == "c" else "Records are not labels"
        raise ValueError(f"Unknown label type: {name} has dtype {y.dtype}. {cause}.")
    numbers, first_rows = number_items(y)
    values = y[first_rows]
    return numbers, values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())


def _from_list(y: list, name: str) -> tuple[np.ndarray, np.ndarray]:
    if y and type(y[0]) not in (int, str):
        if not np.isscalar(y[0]):
            y = list(map(unwrapped, y))
        if isinstance(y[0], np.datetime64 | np.timedelta64):
            return _from_array(np.asarray(y), name)
    numbers, distinct = _from_objects(y, name)
    return numbers, _array_of(distinct)


def _from_objects(y: list | np.ndarray, name: str) -> tuple[np.ndarray, list]:
    try:
        numbers, distinct = number_objects(y)
    except TypeError:  # something cannot be a dictionary key
        return _from_objects(_plain_labels(y, name), name)
    if set(map(type, distinct)) in ({int}, {str}, {bool}):
        return numbers, distinct
    families = [_family_of_value(value) for value in distinct]
    if None in families:
        return _from_objects(_plain_labels(y, name), name)
    for position, family in enumerate(families):
        if family != families[0]:
            row = _first_row(numbers, position)
            first, other = quoted(distinct[0]), quoted(distinct[position])
            _refuse_mix(families[0], family, f"{name} holds {first} at row 0 and {other} at row {row}")
    return numbers, distinct


def _plain_labels(y: list | np.ndarray, name: str) -> list:
    """Each value unwrapped; the first that is still no label is refused."""
    labels = []
    for row, value in enumerate(y):
        label = value if _family_of_value(value) else unwrapped(value)
        if _family_of_value(label) is None:
            _refuse(label, row, name)
        hash(label)  # a subclass of a label's type may still be no dictionary key
        labels.append(label)
    return labels


def _as_column(y: Any, name: str) -> Any:
    """A data frame library's column, or the only one of a frame, as Narwhals holds it; otherwise None."""
    if type(y).__module__.startswith("pyarrow") and not hasattr(y, "chunks"):
        import pyarrow as pa

        y = pa.chunked_array([y]) if isinstance(y, pa.Array) else pa.table(y)
    column = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame):
        if column.shape[1] != 1:
            _refuse_shape(f"a frame of shape {column.shape}", name)
        column = column[:, 0]
    if not isinstance(column, nw.Series):
        return None
    is_on_arrow = hasattr(getattr(column.to_native(), "dtype", None), "pyarrow_dtype")
    return _as_column(column.to_native().array.__arrow_array__(), name) if is_on_arrow else column


def _from_column(column: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    if column.implementation.is_pyarrow():
        return _from_arrow(column.to_native(), name)
    if column.null_count():
        _refuse(None, column.is_null().arg_true()[0], name)
    if column.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such types.
        return _from_list(column.to_list(), name)
    codes = _codes_of(column)
    with contextlib.suppress(ValueError):  # raised again below, with the right row
        if codes is not None:
            return _from_codes(codes, lambda rows: column[rows].to_numpy(), name)
    return _from_array(column.to_numpy(), name)


def _from_arrow(array: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Arrow can encode nearly all its layouts as a dictionary, but cannot take rows from as many."""
    import pyarrow as pa

    if pa.types.is_primitive(array.type) and not array.null_count:
        return _from_array(array.to_numpy(), name)
    with contextlib.suppress(ValueError, NotImplementedError):  # the list below finds the row of an error
        encoded = array.dictionary_encode().combine_chunks()
        codes, entries = encoded.indices.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False)
        return _from_codes(codes, lambda rows: entries[codes[rows]], name)
    return _from_list(array.to_pylist(), name)


def _from_codes(codes: np.ndarray, values_at: Callable, name: str) -> tuple[np.ndarray, np.ndarray]:
    numbers, first_rows = number_items(codes)
    value_numbers, values = _from_array(values_at(first_rows), name)
    if len(values) < len(first_rows):
        renumber(numbers, value_numbers)
    return numbers, values


def _codes_of(column: Any) -> np.ndarray | None:
    """Integer codes for a text or categorical column, which spare making a Python object for each row."""
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return None
    native = column.to_native()
    if column.implementation.is_polars():
        if column.dtype != nw.String:
            return native.to_physical().to_numpy()
        numbers, first_rows = number_items(native.hash().to_numpy())
        is_exact = native.gather(first_rows).gather(numbers).equals(native)  # two texts might share a hash
        return numbers if is_exact else None
    return np.asarray(native.array.codes if hasattr(native.array, "codes") else native.array.factorize()[0])


def _array_of(values: list) -> np.ndarray:
    """Values in NumPy's own dtype for them, or as objects if that would change one or waste much memory."""
    if values and isinstance(values[0], str | bytes) and max(map(len, values)) > _LONGEST_FIXED_TEXT:
        return np.array(values, dtype=object)
    array = np.array(values)
    return array if array.tolist() == values else np.array(values, dtype=object)


def _family_of_value(value: Any) -> str | None:
    if isinstance(value, str):
        return "string"
    if isinstance(value, bytes):
        return "bytes"
    if isinstance(value, Integral | np.bool_) or (isinstance(value, Real) and float(value).is_integer()):
        return "number"
    return None


def _first_row(numbers: np.ndarray, number: int) -> int:
    return int((numbers == number).argmax())


def _refuse_mix(family: str | None, other: str | None, found: str) -> NoReturn:
    families = " and ".join(sorted([str(family), str(other)], reverse=True))
    raise ValueError(f"Mix of label input types ({families}): {found}.")


def _refuse_shape(found: str, name: str) -> NoReturn:
    raise ValueError(
        f"{name} should be a 1d array with one label a row, got {found}. "
        "Multi-label and multi-output targets are not supported here. "
        "For probabilities or one-hot rows, take the class at each row's argmax(axis=1)."
    )


def _refuse(value: Any, row: int, name: str) -> NoReturn:
    is_real = isinstance(value, Real)
    if value is None or type(value).__name__ in ("NAType", "NaTType") or (is_real and math.isnan(value)):
        raise ValueError(f"Input {name} contains NaN or another missing label, first at row {row}.")
    if is_real and math.isinf(value):
        raise ValueError(
            f"Input {name} contains infinity or a value too large for a label, first at row {row}."
        )
    if is_real:
        raise ValueError(
            f"Unknown label type: continuous. {name} holds {value} at row {row}, "
            "but class labels must be integers, booleans, whole floats or strings. "
            "For probabilities, compare with a threshold or take the argmax over the classes."
        )
    if isinstance(value, list | tuple | set) or len(getattr(value, "shape", ())):
        _refuse_shape(f"{len(value)} values at row {row}", name)
    raise ValueError(
        f"Unknown label type: {name} holds a value of type {type(value).__name__} at row {row}, "
        "but class labels must be integers, booleans, whole floats or strings."
    )
