from collections.abc import Callable

import numpy as np

def call_on_pairs(
    function: Callable[[np.ndarray, np.ndarray], float], queries: np.ndarray, rows: np.ndarray
) -> np.ndarray: ...
def open_capsule(capsule: object) -> tuple[str, int, int]: ...
