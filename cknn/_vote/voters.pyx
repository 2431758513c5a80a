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

    Row i is of class `class_of_code[codes[i]]`, or of `codes[i]` without that table. Indicators are
    a matrix of codes, with 0 or 1 for each output, whose two classes are side by side in `classes`.
    """

    def __init__(
        self, classes=None, codes=None, class_of_code=None, class_weights=None, targets=None,
        sample_weights=None, are_indicators=False,
    ):
        if targets is None:
            self.classes = np.ascontiguousarray(classes)
            self.class_numbers = np.arange(len(classes), dtype=np.min_scalar_type(len(classes)))
            if are_indicators:
                self.n_indicators = codes.shape[1]
                vector_data(codes, cnp.NPY_UINT8, 0)
            else:
                self.n_classes = len(classes)
        else:
            self.n_targets = targets.shape[1] if targets.ndim == 2 else 1
        self.codes = codes
        self.class_of_code = class_of_code
        self.class_weights = class_weights
        self.targets = targets
        self.sample_weights = sample_weights
        if codes is not None:
            self.code_column = codes_in(codes if are_indicators or codes.ndim == 1 else flattened(codes))
        self.class_of_code_data = <int32_t *>vector_data(class_of_code, cnp.NPY_INT32, self.n_classes)
        self.class_weight_data = <double *>vector_data(class_weights, cnp.NPY_FLOAT64, self.n_classes)
        self.target_data = <double *>vector_data(targets, cnp.NPY_FLOAT64, 0)
        self.sample_weight_data = <double *>vector_data(sample_weights, cnp.NPY_FLOAT64, 0)


cdef flattened(cnp.ndarray matrix):
    vector_data(matrix, cnp.NPY_INT32, 0)  # so that this is a view, and not a copy
    return matrix.ravel()


cdef Codes codes_in(cnp.ndarray array) except *:
    cdef bint are_bytes = cnp.PyArray_TYPE(array) == cnp.NPY_UINT8
    if not are_bytes and (array.dtype != np.int32 or not cnp.PyArray_ISBEHAVED_RO(array)):
        raise ValueError(f"Expected codes of uint8 or int32, not {array.dtype}.")
    return Codes(<char *>cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0), are_bytes)
