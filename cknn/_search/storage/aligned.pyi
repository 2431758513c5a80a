import numpy as np
from numpy.typing import DTypeLike

LONGEST_OVERRUN: int

def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray: ...
def aligned_columns(n_rows: int, width: int, dtype: DTypeLike) -> np.ndarray: ...
