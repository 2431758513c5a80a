"""Find the axes that the byte filter's panel tree projects on. Poor axes cost speed, never exactness.

These small products are plain loops, because the threads of a BLAS go on spinning while the index is built.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt

from cknn._search.byte_scan.layout cimport SKETCH_WIDTH
from cknn._search.storage.views cimport vector_data

cnp.import_array()

cdef enum:
    ITERATIONS = 2
    PROBES = 12

# Boxes in the sketch can only rule out rows if sketches lie further apart than neighbours do.
cdef double LEAST_SPREAD = 1.2


cdef struct Points:
    float* values
    Py_ssize_t count
    Py_ssize_t width


# A set of directions is stored column by column, so that each loop over the set is a vector operation.
cdef inline void dot_each(const float* point, Py_ssize_t width, const float* axes, float* out) noexcept nogil:
    cdef Py_ssize_t column, axis
    for axis in range(SKETCH_WIDTH):
        out[axis] = 0
    for column in range(width):
        for axis in range(SKETCH_WIDTH):
            out[axis] += point[column] * axes[column * SKETCH_WIDTH + axis]


cdef inline void as_directions(Points points, Py_ssize_t n_directions, float* directions) noexcept nogil:
    cdef Py_ssize_t column, item
    for column in range(points.width):
        for item in range(n_directions):
            directions[column * n_directions + item] = points.values[item * points.width + column]


cdef double overlap(const float* axes, Py_ssize_t width, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t column
    for column in range(width):
        total += <double>axes[column * SKETCH_WIDTH + first] * axes[column * SKETCH_WIDTH + second]
    return total


cdef void orthonormalise(float* axes, Py_ssize_t width) noexcept nogil:
    """An axis that lies in the span of the earlier ones becomes zero."""
    cdef Py_ssize_t axis, earlier, column
    cdef double before, after
    cdef float share
    for axis in range(SKETCH_WIDTH):
        before = overlap(axes, width, axis, axis)
        for earlier in range(axis):
            share = overlap(axes, width, axis, earlier)
            for column in range(width):
                axes[column * SKETCH_WIDTH + axis] -= share * axes[column * SKETCH_WIDTH + earlier]
        after = overlap(axes, width, axis, axis)
        share = 1 / sqrt(after) if after > 1e-10 * before + 1e-60 else 0
        for column in range(width):
            axes[column * SKETCH_WIDTH + axis] *= share


cdef void turn_to_variance(Points points, float* axes, float* pulled) noexcept nogil:
    """One step of the power method."""
    cdef float sketch[SKETCH_WIDTH]
    cdef Py_ssize_t row, column, axis
    cdef const float* point
    for column in range(points.width * SKETCH_WIDTH):
        pulled[column] = 0
    for row in range(points.count):
        point = points.values + row * points.width
        dot_each(point, points.width, axes, sketch)
        for column in range(points.width):
            for axis in range(SKETCH_WIDTH):
                pulled[column * SKETCH_WIDTH + axis] += point[column] * sketch[axis]
    for column in range(points.width * SKETCH_WIDTH):
        axes[column] = pulled[column]
    orthonormalise(axes, points.width)


cdef double squares_to_neighbours(Points probes, Points points, float* spare) noexcept nogil:
    cdef float squares[PROBES]
    cdef float least[PROBES]
    cdef float gap
    cdef Py_ssize_t row, column, probe
    cdef double total = 0
    as_directions(probes, PROBES, spare)
    for probe in range(PROBES):
        least[probe] = INFINITY
    for row in range(points.count):
        for probe in range(PROBES):
            squares[probe] = 0
        for column in range(points.width):
            for probe in range(PROBES):
                gap = points.values[row * points.width + column] - spare[column * PROBES + probe]
                squares[probe] += gap * gap
        for probe in range(PROBES):
            least[probe] = min(least[probe], squares[probe])
    for probe in range(PROBES):
        total += least[probe]
    return total


cdef double squares_between_sketches(Points probes, const float* axes) noexcept nogil:
    """Two points drawn at random are twice as far apart, in squares, as either is from the mean."""
    cdef float sketch[SKETCH_WIDTH]
    cdef Py_ssize_t probe, axis
    cdef double total = 0
    for probe in range(probes.count):
        dot_each(probes.values + probe * probes.width, probes.width, axes, sketch)
        for axis in range(SKETCH_WIDTH):
            total += 2 * sketch[axis] * sketch[axis]
    return total


cdef double greatest_gain(const float* axes, Py_ssize_t width) noexcept nogil:
    """By Gershgorin's theorem, projecting lengthens no vector by more than this."""
    cdef Py_ssize_t axis, other
    cdef double total, greatest = 0
    for axis in range(SKETCH_WIDTH):
        total = 0
        for other in range(SKETCH_WIDTH):
            total += fabs(overlap(axes, width, axis, other))
        greatest = max(greatest, total)
    return sqrt(greatest)


def principal_axes(cnp.ndarray sample not None):
    """Axes of large variance, one to a row, that lengthen nothing. None if they would rule out too little.

    The sample is float32, with a mean of zero and no value beyond a few units.
    """
    cdef Py_ssize_t width = sample.shape[1]
    cdef float* values = <float*>vector_data(sample, cnp.NPY_FLOAT32, (PROBES + SKETCH_WIDTH) * width)
    cdef Points probes = Points(values, PROBES, width)
    cdef Points points = Points(values + PROBES * width, len(sample) - PROBES, width)
    by_column, scratch = np.empty((width, SKETCH_WIDTH), np.float32), np.empty(PROBES * width, np.float32)
    cdef float* axes = <float*>cnp.PyArray_DATA(by_column)
    cdef float* spare = <float*>cnp.PyArray_DATA(scratch)
    as_directions(points, SKETCH_WIDTH, axes)
    for _ in range(ITERATIONS):
        turn_to_variance(points, axes, spare)
    if squares_between_sketches(probes, axes) > LEAST_SPREAD * squares_to_neighbours(probes, points, spare):
        return by_column.T / (1.00001 * greatest_gain(axes, width))
    return None
