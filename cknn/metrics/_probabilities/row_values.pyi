import enum

import numpy as np

class Measure(enum.IntEnum):
    OWN_PROBABILITY = 0
    SQUARED_ERROR = 1
    PLACE = 2

def row_values(
    scores: np.ndarray, own_columns: np.ndarray, measure: Measure
) -> tuple[np.ndarray, float, float, float, float]: ...
