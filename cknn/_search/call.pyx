"""One request for neighbours, with the working memory for a block of its queries."""

from cpython.mem cimport PyMem_RawFree
from libc.math cimport INFINITY
from libc.string cimport memset

from cknn._search.matrix cimport are_allowed, read_run
from cknn._search.nearest cimport LIST_PADDING, capacity_for, reset
from cknn._search.structs cimport PARTY
from cknn._search.workspace cimport carve, close_workspace, reserve, whole_lines

from cknn._search.refusals import refuse_values

cnp.import_array()

cdef enum:
    BLOCK_BYTES = 16 << 20
    BYTES_PER_NEIGHBOUR = 128  # at most, over the nearest set and the shortlist


cdef class Call:
    def __dealloc__(self):
        cdef Py_ssize_t item
        if self.request.k == 0:
            for item in range(self.block.capacity):
                PyMem_RawFree(self.block.queries[item].nearest.distances)
                PyMem_RawFree(self.block.queries[item].nearest.rows)
        PyMem_RawFree(self.found.distances)
        PyMem_RawFree(self.found.rows)
        close_workspace(&self.workspace)

    cdef int allocate_block(self, Py_ssize_t most_queries, Py_ssize_t k) except -1:
        cdef Py_ssize_t width = self.workspace.distance.n_features
        cdef Py_ssize_t row_bytes = whole_lines((width + 1) * sizeof(double))
        cdef Py_ssize_t list_bytes = whole_lines((capacity_for(k) + LIST_PADDING) * sizeof(double)) * (k > 0)
        cdef Py_ssize_t fitting = BLOCK_BYTES // (3 * row_bytes + BYTES_PER_NEIGHBOUR * k)
        cdef Py_ssize_t item, capacity = max(min(most_queries, fitting), 1)
        # Blocks of equal size, so that the last is not a few queries that pay for a whole scan.
        cdef Py_ssize_t n_blocks = max((self.request.count + capacity - 1) // capacity, 1)
        capacity = max((self.request.count + n_blocks - 1) // n_blocks, 1)
        cdef Py_ssize_t query_bytes = sizeof(Query) + sizeof(Query*) + 2 * (row_bytes + list_bytes)
        cdef char* memory = reserve(&self.workspace.driver, capacity * query_bytes + 128)
        cdef Query* query
        self.request.k = k
        self.block.queries = <Query*>memset(
            carve(&memory, capacity * sizeof(Query)), 0, capacity * sizeof(Query)
        )
        self.block.pointers = <Query**>carve(&memory, capacity * sizeof(Query*))
        self.block.capacity = capacity
        for item in range(capacity):
            query = self.block.queries + item
            query.values = query.point = <double*>carve(&memory, row_bytes)
            if self.workspace.distance.on_sphere:
                query.point = <double*>carve(&memory, row_bytes)
            if k:
                query.nearest.k = k
                query.nearest.capacity = capacity_for(k)
                query.nearest.distances = <double*>carve(&memory, list_bytes)
                query.nearest.rows = <double*>carve(&memory, list_bytes)
        return 0

    cdef int load_block(self, Py_ssize_t start) except -1 nogil:
        cdef const Request* request = &self.request
        cdef const Matrix* table = &request.queries
        cdef Py_ssize_t item, position
        cdef bint allowed = True
        cdef Query* query
        self.block.size = min(self.block.capacity, request.count - start)
        for item in range(start + self.block.size, min(start + self.block.size + PARTY, request.count)):
            prefetch(table.data + position_of(request, item) * table.row_stride)
        for item in range(self.block.size):
            position = position_of(request, start + item)
            query = self.block.pointers[item] = self.block.queries + item
            query.number = request.first_number + position
            read_run(
                table.data + position * table.row_stride,
                table.element,
                table.column_stride,
                table.n_columns,
                query.values,
            )
            allowed &= are_allowed(self.workspace.distance, query.values, table.n_columns)
            if self.workspace.distance.on_sphere:
                self.workspace.kernels.to_sphere(self.workspace.distance, query.values, query.point)
            reset(&query.nearest, INFINITY if request.radius == NULL else request.radius[position])
            query.nearest.excluded = request.excluded
            if request.skip != NULL:
                query.nearest.skipped_row = request.skip[position]
            if request.after_row != NULL:
                query.nearest.floor_distance = query.nearest.ceiling_distance
                query.nearest.floor_row = request.after_row[position]
        if not allowed:
            self.refuse()
        return 0

    cdef int refuse(self) except -1 with gil:
        distance = self.workspace.distance
        refuse_values(
            self.table,
            self.request.first_number,
            (distance.lowest_value, distance.highest_value),
            distance.allows_nan,
        )
