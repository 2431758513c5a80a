"""An estimator's state as the header and arrays of a saved file. See docs/file-format.md."""

from __future__ import annotations

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from cknn.neighbors.base import STATE_VERSION, NeighborsBase
from cknn.neighbors.classifier import KNeighborsClassifier
from cknn.neighbors.nearest import NearestNeighbors
from cknn.neighbors.regressor import KNeighborsRegressor

_ESTIMATORS = {kind.__name__: kind for kind in (KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors)}


def save(estimator: NeighborsBase, path: str | os.PathLike[str]) -> None:
    from cknn.neighbors.container import write_container

    fitted = estimator._require_fitted()
    name = type(estimator).__name__
    if _ESTIMATORS.get(name) is not type(estimator):
        raise TypeError(f"Cannot save {name}, as cknn.load could not find this subclass. Use pickle.")
    estimator._check_parameters()
    arrays: dict[str, np.ndarray] = {}
    header = {
        "estimator": name,
        "state_version": STATE_VERSION,
        "parameters": _encode_fields(estimator.get_params(deep=False), arrays),
        "training": _encode_fields(estimator._training_state(fitted), arrays),
    }
    write_container(path, header, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, and rebuild its index. No code from the file is run.

    Raises ValueError if the file is truncated, damaged or of a newer format.

    Examples
    --------
    >>> import cknn, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cknn.KNeighborsClassifier(1).fit([[0], [3]], [5, 7]).save(pathlib.Path(folder, "model.cknn"))
    ...     cknn.load(pathlib.Path(folder, "model.cknn")).predict([[2]])
    array([7])
    """
    from cknn.neighbors.container import read_container

    header, arrays = read_container(path)
    try:
        estimator = _ESTIMATORS[header["estimator"]](**_decode_fields(header["parameters"], arrays))
        estimator._check_parameters()
        training = _decode_fields(header["training"], arrays)
        estimator.__setstate__(
            {"state_version": header["state_version"], "attributes": {}, "training": training}
        )
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"Cannot load {os.fspath(path)!r}, which holds no valid model: {cause}") from error
    return estimator


def _encode_fields(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: _encode(value, name, arrays) for name, value in fields.items()}


def _decode_fields(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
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
    if isinstance(value, Mapping):
        return {"mapping": [each(pair) for pair in value.items()]}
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
