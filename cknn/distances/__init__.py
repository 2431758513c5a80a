"""Built-in distances by name, and the ways to bring your own.

Whatever is passed as ``metric=`` becomes one of three things for the search: a built-in kind, a C
function pointer, or a function from two blocks of rows to their distances.
"""

import os

from cknn.distances._pairwise import pairwise
from cknn.distances.blocks import vectorized
from cknn.distances.pointers import compiled

__all__ = ["compiled", "get_include", "pairwise", "vectorized"]


def get_include() -> str:
    """The folder of ``cknn_distance.pxd``, for Cython's ``include_path``.

    Returns
    -------
    str

    Examples
    --------
    >>> import os
    >>> "cknn_distance.pxd" in os.listdir(get_include())
    True
    """
    return os.path.dirname(__file__)
