"""The training columns, checked once at fitting so that a vote can read them without the GIL."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

from cknn._search.storage.views cimport vector_data

import numpy as np

cnp.import_array()


@cython.final
cdef class Voters:
    """What the training rows vote for: `classes` and `codes`, or `targets`.

    Row i is of class `class_of_code[codes[i]]`, or of `codes[i]` without that table.
    """

    def __init__(
        self, classes=None, codes=None, class_of_code=None, class_weights=None, targets=None,
        sample_weights=None,
    ):
        if targets is None:
            self.classes = np.ascontiguousarray(classes)
            self.n_classes = len(classes)
            self.class_numbers = np.arange(self.n_classes, dtype=np.min_scalar_type(self.n_classes))
        else:
            self.n_targets = targets.shape[1] if targets.ndim == 2 else 1
        self.codes = codes
        self.class_of_code = class_of_code
        self.class_weights = class_weights
        self.targets = targets
        self.sample_weights = sample_weights
        self.code_data = <int32_t *>vector_data(codes, cnp.NPY_INT32, 0)
        self.class_of_code_data = <int32_t *>vector_data(class_of_code, cnp.NPY_INT32, self.n_classes)
        self.class_weight_data = <double *>vector_data(class_weights, cnp.NPY_FLOAT64, self.n_classes)
        self.target_data = <double *>vector_data(targets, cnp.NPY_FLOAT64, 0)
        self.sample_weight_data = <double *>vector_data(sample_weights, cnp.NPY_FLOAT64, 0)
