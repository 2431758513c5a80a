from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

class Metric:
    level: str
    name: Any
    params: dict[str, Any]
    feature_names: tuple | None
    block: Callable[[np.ndarray, np.ndarray], np.ndarray] | None
    has_callback: bool
    reads_row_numbers: bool
    n_features: int
    lowest_value: float
    largest_sizes: np.ndarray | None
    allows_nan: bool
    out_of_range: str
    inspect: Callable[[Any], None] | None
    norm: str | None
    weights: np.ndarray | None
    scales: np.ndarray | None
    monotone: bool
    is_mapped: bool
    point_width: int
    float32_points: bool
    parameters: np.ndarray | None
    calibrate: Callable[[Any], np.ndarray] | None
    calibration: np.ndarray | None
    has_panel_formula: bool
    counts_bits: bool
    takes_sparse: bool
    negates_product: bool
    disjoint_distance: float
    p: float
    def __init__(
        self,
        name: object,
        n_features: int,
        params: dict[str, Any] | None = None,
        *,
        formula: tuple[str, str] | None = None,
        callback: int = 0,
        data: int = 0,
        block: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        reads_row_numbers: bool = False,
        lowest_value: float = ...,
        largest_sizes: ArrayLike | None = None,
        allows_nan: bool = False,
        out_of_range: str = "",
        inspect: Callable[[Any], None] | None = None,
        norm: str | None = None,
        p: float = 2,
        weights: ArrayLike | None = None,
        monotone: bool = False,
        point_width: int | None = None,
        point_error: float = 0,
        float32_points: bool = False,
        parameters: ArrayLike | None = None,
        calibrate: Callable[[Any], np.ndarray] | None = None,
        calibration: ArrayLike | None = None,
        lane_bits: int = 64,
        takes_sparse: bool = False,
        negates_product: bool = False,
        disjoint_distance: float = ...,
    ) -> None: ...
    def calibrated(self, calibration: np.ndarray) -> Metric: ...
    def radii_of(self, distances: np.ndarray) -> np.ndarray: ...
