"""Open a saved model of any class."""

from __future__ import annotations

import os
from typing import Any

from cknn import neighbors
from cknn._estimator.base import SAVED_CLASSES
from cknn._inputs.options import check_flag
lazy from cknn._saved.container import read_container
lazy from cknn._saved.values import decode_fields


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
        The file.
    mmap : bool
        Serve from the file, whose pages all processes share, and read it only as queries need it. The
        checksums of its arrays are then not checked. Replace such a file only as `save` does, by renaming.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, damaged or of a newer format.

    Examples
    --------
    >>> import cknn, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cknn.KNeighborsClassifier(1).fit([[0], [3]], [5, 7]).save(pathlib.Path(folder, "model.cknn"))
    ...     cknn.load(pathlib.Path(folder, "model.cknn")).predict([[2]])
    array([7])
    """
    check_flag("mmap", mmap)
    header, arrays = read_container(path, mmap)
    try:
        # A class is registered when it is imported.
        if header["estimator"] == "KNNImputer":
            import cknn.impute  # noqa: F401
        elif header["estimator"] in neighbors.__all__:
            getattr(neighbors, header["estimator"])
        estimator = SAVED_CLASSES[header["estimator"]](**decode_fields(header["parameters"], arrays))
        estimator._check_parameters()
        training = decode_fields(header["training"], arrays)
        estimator.__setstate__(
            {"state_version": header["state_version"], "attributes": {}, "training": training}
        )
        if "output" in header:
            estimator.set_output(transform=header["output"])  # type: ignore[attr-defined]
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"Cannot load {os.fspath(path)!r}, which holds no valid model: {cause}") from error
    return estimator
