"""The segment of sparse rows, and the passes that write its columns."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t

from cknn._search.distance.distance cimport Distance
from cknn._search.distance.metric cimport Metric
from cknn._search.plain_scan.segment cimport offer_all
from cknn._search.segment cimport Segment
from cknn._search.sparse_scan.layout cimport (
    ROW_GROUP, Columns, Posting, point_of_entries, scale_of, to_length, with_term,
)
from cknn._search.storage.sparse cimport SparseMatrix, read_entries
from cknn._search.storage.views cimport sparse_matrix_of, vector_data
from cknn._search.workspace cimport Cancellation, Scratch, reserve, spend

from cknn._search.simd.levels import kernel

cnp.import_array()

# For the Python modules. A plain assignment would name the C constant.
globals().update(ROW_GROUP=ROW_GROUP)


def count_columns(cnp.ndarray ids, Py_ssize_t n_ids):
    """`bincount`, without the GIL."""
    counts = np.zeros(n_ids, np.int32)
    cdef int32_t* count = <int32_t*>cnp.PyArray_DATA(counts)
    cdef const int32_t* values = <const int32_t*>vector_data(ids, cnp.NPY_INT32, 0)
    cdef Py_ssize_t entry, n_entries = len(ids)
    with nogil:
        for entry in range(n_entries):
            count[values[entry]] += 1
    return counts


cdef class SparseSegment(Segment):
    """It measures every row until `use_columns`."""

    cdef SparseMatrix matrix
    cdef Columns columns
    cdef readonly object table, by_column

    def __init__(self, Metric metric, table):
        self.metric = metric
        self.table = table
        self.matrix = sparse_matrix_of(table)
        self.view.rows.n_rows, self.view.rows.n_columns = table.shape
        self.view.sparse = &self.matrix
        self.view.layout = &self.columns
        self.search = offer_all
        self.algorithm = "brute"
        self.block_size = 128

    @property
    def dtype(self):
        return self.table.dtype

    def use_columns(self, by_column):
        self.by_column = by_column
        self.columns = Columns(
            unit=by_column.unit,
            norms=<const float*>vector_data(by_column.norms, cnp.NPY_FLOAT32, len(self)),
            common_lengths=<const float*>vector_data(by_column.common_lengths, cnp.NPY_FLOAT32, len(self)),
            columns=<const int32_t*>vector_data(by_column.columns, cnp.NPY_INT32, 0),
            starts=<const int32_t*>vector_data(by_column.starts, cnp.NPY_INT32, len(by_column.columns) + 1),
            postings=<const Posting*>vector_data(by_column.postings, cnp.NPY_INT32, 0),
            n_columns=len(by_column.columns),
            common_columns=<const int32_t*>vector_data(by_column.common_columns, cnp.NPY_INT32, 0),
            centres=<const double*>vector_data(by_column.centres, cnp.NPY_FLOAT64, len(by_column.common)),
            common=<const float*>vector_data(by_column.common, cnp.NPY_FLOAT32, 0),
            common_stride=by_column.common.shape[1],
            n_common=len(by_column.common),
            disjoint_distance=self.metric.disjoint_distance,
        )
        name = "products" if self.metric.counts_bits or self.metric.negates_product else "search"
        kernel(self.metric.level, f"sparse_scan.{name}_simd", 32).install(<size_t>&self.search)

    def write_columns(
        self, cnp.ndarray id_array, cnp.ndarray slot_array, Py_ssize_t start, Py_ssize_t stop,
        Cancellation cancellation,
    ):
        """Write these rows. The slot of an entry's id is its column's next posting, or ~ its common line."""
        cdef const Distance* distance = &self.metric.distance
        cdef const Columns* columns = &self.columns
        cdef const int32_t* ids = <const int32_t*>vector_data(id_array, cnp.NPY_INT32, len(self.table.data))
        cdef int32_t* slots = <int32_t*>vector_data(slot_array, cnp.NPY_INT32, 0)
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef Py_ssize_t row, entry, first, count, slot
        cdef const double* point
        cdef double* values
        cdef double norm, common_norm, centre
        cdef float value
        cdef bint has_unit_norms = columns.disjoint_distance >= 0
        cdef bint is_centred = self.by_column.centres.any()
        scratch.open(distance, cancellation, 0)
        with nogil:
            for row in range(start, stop):
                first, count = self.matrix.indptr[row], self.matrix.indptr[row + 1] - self.matrix.indptr[row]
                values = <double*>reserve(&scratch.workspace.rows, 2 * count * sizeof(double))
                point = point_of_entries(
                    distance, values, read_entries(&self.matrix, row, values), values + count
                )
                norm = common_norm = 0
                for entry in range(count):
                    slot = slots[ids[first + entry]]
                    centre = 0 if slot >= 0 else columns.centres[~slot]
                    value = (point[entry] - centre) * scale_of(
                        distance, self.matrix.columns[first + entry]
                    ) * columns.unit
                    if slot >= 0:
                        (<Posting*>columns.postings)[slot] = Posting(row, value)
                        slots[ids[first + entry]] = slot + 1
                        norm = with_term(distance, norm, value)
                    else:
                        (<float*>columns.common)[~slot * columns.common_stride + row] = value
                        common_norm = with_term(distance, common_norm, value * (centre == 0))
                for slot in range(columns.n_common if is_centred else 0):
                    if columns.centres[slot] != 0:
                        value = columns.common[slot * columns.common_stride + row]
                        common_norm = with_term(distance, common_norm, value)
                (<float*>columns.norms)[row] = 1 if has_unit_norms else norm + common_norm
                (<float*>columns.common_lengths)[row] = to_length(distance, common_norm)
                spend(&scratch.workspace, count)
