from typing import final

import numpy as np

@final
class Ranking:
    positives: float
    negatives: float
    is_valid: bool
    def __new__(cls, is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> Ranking: ...
