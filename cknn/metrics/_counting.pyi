import numpy as np

def count_numbers(
    y_true: object, y_pred: object, weights: np.ndarray | None, longest_side: int
) -> tuple[np.ndarray, np.ndarray] | None: ...
def count_codes(
    truth: np.ndarray, prediction: np.ndarray, weights: np.ndarray | None, n_classes: int, want_matrix: bool
) -> np.ndarray: ...
