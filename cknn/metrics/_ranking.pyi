import numpy as np

class Ranking:
    positives: float
    negatives: float
    is_valid: bool
    def __init__(self, is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> None: ...
