from cknn._search.distance.distance cimport Distance


cdef class Metric:
    cdef Distance distance
    cdef readonly str level, out_of_range
    cdef readonly bint monotone, float32_points, reads_row_numbers, takes_sparse, negates_product
    cdef readonly double disjoint_distance
    cdef readonly object name, params, weights, scales, largest_sizes, block, inspect
    cdef readonly object parameters, calibrate, calibration
    cdef tuple arguments
    cdef public object feature_names  # for messages

    cdef weigh(self, weights)
