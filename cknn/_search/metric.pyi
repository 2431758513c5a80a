from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

class Metric:
    kind: str
    name: Any
    params: dict[str, Any]
    weights: np.ndarray | None
    scales: np.ndarray | None
    monotone: bool
    block: Callable[[np.ndarray, np.ndarray], np.ndarray] | None
    owner: object
    n_features: int
    point_width: int
    norm: str | None
    on_sphere: bool
    allows_nan: bool
    value_range: tuple[float, float]
    def __init__(
        self,
        kind: str,
        n_features: int,
        *,
        p: float = 2.0,
        weights: ArrayLike | None = None,
        function: int = 0,
        data: int = 0,
        monotone: bool = False,
        block: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        owner: object = None,
        name: object = None,
        params: dict[str, Any] | None = None,
    ) -> None: ...
