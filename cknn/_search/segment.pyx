"""What every search structure offers. Once built, a segment's rows and answers never change."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, ilogb, isfinite, ldexp

from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Distance, is_mapped
from cknn._search.storage.rows cimport FLOAT64, Matrix
from cknn._search.storage.views cimport matrix_of, vector_data

cnp.import_array()

cdef enum:
    SAMPLED_GAPS = 9
    # Floats can square gaps of up to this many binary orders from 1, and those of near neighbours.
    ORDINARY_EXPONENT = 30


cdef double largest_gap(
    const Distance* distance, const Matrix* rows, Py_ssize_t row, Py_ssize_t step
) noexcept:
    """Between a row and the one `step` after it."""
    cdef const char* first = rows.data + row * rows.row_stride
    cdef double values[2]
    cdef double gap, largest = 0
    cdef Py_ssize_t column
    for column in range(rows.n_columns):
        rows.type.read(first + column * rows.column_stride, step * rows.row_stride, 2, values)
        gap = fabs(values[0] - values[1])
        largest = max(largest, gap if distance.scales == NULL else gap * distance.scales[column])
    return largest


cdef class Segment:
    """A run of training rows. Its defaults suit a scan, and each structure's subclass sets `search`."""

    def __init__(self, Metric metric, cnp.ndarray rows):
        self.metric = metric
        self.rows = rows
        self.view.rows = matrix_of(rows)
        self.view.unit = 1
        self.algorithm = "brute"
        # Every block reads all the rows. While those stay in cache, small blocks keep the queries there too.
        self.block_size = min(max(rows.size >> 12, 128), 512)
        self.inline_queries = min((1 << 20) // rows.size, 16)

    cdef void choose_unit(self) noexcept:
        """If the gaps between a few rows are all extreme, scale the least extreme of them to about 1."""
        cdef const Distance* distance = &self.metric.distance
        cdef Py_ssize_t item, step = (self.view.rows.n_rows - 1) // SAMPLED_GAPS
        cdef int exponent = 0, most = 900 if self.view.rows.type.code == FLOAT64 else 120
        cdef double gap
        if is_mapped(distance) or distance.norm not in (SQUARES, ABSOLUTES, LARGEST):
            return
        for item in range(SAMPLED_GAPS):
            gap = largest_gap(distance, &self.view.rows, item * step, step)
            if gap > 0 and isfinite(gap):
                if abs(ilogb(gap)) <= ORDINARY_EXPONENT:
                    return
                exponent = ilogb(gap) if not exponent or abs(ilogb(gap)) < abs(exponent) else exponent
        self.view.unit = ldexp(1, -min(max(exponent, -most), most))

    def __len__(self):
        return self.view.rows.n_rows

    @property
    def shape(self):
        return self.view.rows.n_rows, self.view.rows.n_columns

    @property
    def dtype(self):
        return self.rows.dtype

    @property
    def numbers(self):
        """Those of its rows among the training rows: a range, or an ascending array."""
        return range(len(self)) if self.own_numbers is None else self.own_numbers

    @property
    def can_measure_rows(self):
        """Whether it stores its rows as the distance of record reads them."""
        return self.view.rows.data != NULL or self.view.sparse != NULL

    def numbered(self, numbers):
        """The last step of building. A segment with no numbers is never searched or read."""
        self.own_numbers = numbers
        self.view.first_row = numbers[0] if len(numbers) else 0
        if not isinstance(numbers, range):
            self.view.numbers = <const Py_ssize_t*>vector_data(numbers, cnp.NPY_INTP, len(self))
        return self

    def stored_places(self, places):
        """The lines of `rows` that hold these of its rows."""
        cdef Py_ssize_t position
        cdef int* positions
        if not self.view.rows_in_leaf_order:
            return places
        if self.positions is None:
            found = np.zeros(len(self), np.intc)
            positions = <int*>cnp.PyArray_DATA(found)
            for position in range(self.view.rows.n_rows):
                positions[self.view.row_numbers[position]] = position
            self.positions = found
        return self.positions[places]

    def take(self, places):
        """These of its rows, ascending."""
        if self.rows is None:
            between = np.empty((places[len(places) - 1] - places[0] + 1, self.shape[1]), self.dtype)
            self.read_into(between, places[0])
            return between[places - places[0]]
        if self.rows.flags.c_contiguous:
            return self.rows.take(self.stored_places(places), axis=0)
        return self.rows[self.stored_places(places)]

    def read_into(self, cnp.ndarray out, Py_ssize_t start):
        """Fill a contiguous array with the rows from `start`, in the order that they came in."""
        out[:] = self.rows[start : start + len(out)]

    def anticipate(self, n_queries, threads):
        """Called before a search that is not short. It may build what makes this and later ones quicker."""

    def shares_rows(self, n_queries, k):
        """Whether so few queries are best taken together, with the rows shared among `lent_threads`."""
        return False

    def order(self, queries, run):
        """The order in which these queries are quickest to search for, or None. `run` shares out tasks."""
        return None
