"""An estimator's parameters and state as JSON and arrays."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from cknn._inputs.names import as_labelled


def encode_fields(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: _encode(value, name, arrays) for name, value in fields.items()}


def decode_fields(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: _decode(value, arrays) for name, value in fields.items()}


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON. What JSON lacks becomes `{tag: content}`, and plain arrays go into `arrays`."""

    def each(items: Any) -> list:
        return [_encode(item, name, arrays) for item in items]

    if isinstance(value, np.generic):
        return {"scalar": _encode(np.array([value]), name, arrays)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if (labelled := as_labelled(value)) is not None:
        return {"mapping": [each(pair) for pair in labelled.items()]}
    if callable(value) or not hasattr(value, "__array__"):
        raise TypeError(
            f"Cannot save this model, as {name} holds {value!r} and a saved file holds only data. Use pickle."
        )
    array = np.asarray(value)
    if array.dtype.kind in "OT":
        return {"objects" if array.dtype.kind == "O" else "strings": each(array)}
    if array.dtype.kind in "Mm":
        return {"times": [array.dtype.str, _encode(array.astype(np.int64), name, arrays)]}
    key = f"{name}.{len(arrays)}" if name in arrays else name
    arrays[key] = array
    return {"array": key}


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, encoded)] = value.items()
    content = _decode(encoded, arrays)
    match tag:
        case "array":
            return arrays[content]
        case "scalar":
            return content[0]
        case "bytes":
            return bytes.fromhex(content)
        case "tuple":
            return tuple(content)
        case "mapping":
            return dict(content)
        case "objects" if content and isinstance(content[0], np.ndarray):
            return np.stack(content)
        case "objects":
            return np.fromiter(content, object)
        case "strings":
            return np.array(content, np.dtypes.StringDType())
        case "times" if np.dtype(content[0]).kind in "Mm":
            return content[1].astype(content[0])
    raise ValueError(f"the tag {tag!r} is unknown.")
