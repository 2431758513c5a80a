from typing import final

import numpy as np

@final
class Voters:
    classes: np.ndarray
    codes: np.ndarray
    class_of_code: np.ndarray | None
    class_weights: np.ndarray | None
    targets: np.ndarray
    sample_weights: np.ndarray | None
    def __init__(
        self,
        classes: np.ndarray | None = None,
        codes: np.ndarray | None = None,
        class_of_code: np.ndarray | None = None,
        class_weights: np.ndarray | None = None,
        targets: np.ndarray | None = None,
        sample_weights: np.ndarray | None = None,
        are_indicators: bool = False,
    ) -> None: ...
