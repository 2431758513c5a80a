"""Run a chunk of queries through the segments of an index, a block at a time, on the calling thread."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from cknn._search.distance.distance cimport Distance, is_allowed, is_mapped, map_query, prefetch_any_row
from cknn._search.distance.metric cimport Metric
from cknn._search.distance.sparse_exact cimport point_at_entries
from cknn._search.ledger cimport Ledger
from cknn._search.plain_scan.segment cimport measure_all
from cknn._search.query.lineup cimport Lineup
from cknn._search.query.listed cimport offer_listed
from cknn._search.query.lists cimport NeighbourLists, adopted
from cknn._search.query.request cimport Request
from cknn._search.query.sparse_queries cimport offer_entries
from cknn._search.results.nearest cimport (
    KEEP_ALL, LIST_PADDING, Nearest, Query, SortKernels, capacity_for, make_room, reset, settle,
)
from cknn._search.results.pairs cimport free_pairs, join_in_place, prefetch_pairs, write_pairs
from cknn._search.results.ties cimport is_zero, offer_all_tied
from cknn._search.segment cimport Segment
from cknn._search.storage.rows cimport Matrix, copy_row
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.storage.sparse cimport SparseMatrix
from cknn._search.storage.views cimport matrix_of, readable, sparse_matrix_of, vector_data
from cknn._search.workspace cimport Cancellation, Scratch, carve, reserve, whole_lines

from cknn._search.simd.levels import kernel
from cknn._search.storage.bad_values import refuse_values
from cknn._search.storage.sparse_tables import checked_values
from cknn._search.workspace import ListsTooLong

cnp.import_array()

cdef enum:
    BLOCK_BYTES = 16 << 20
    BYTES_PER_NEIGHBOUR = 128  # at most, over the nearest set and the shortlist
    # Past this k even a few queries are worth threads, and their lists must not all be held at once.
    LARGEST_INLINE_K = 4096
    RADIUS_BLOCK = 64
    QUERIES_AHEAD = 32
    # Radius lists are handed over when they hold this many pairs, and a block of them may grow to twice that.
    HANDED_PAIRS = 1 << 18


cdef class Searcher:
    """The segments of one index, whose numbers ascend. `Index` adds what is not worth compiling."""

    cdef readonly Metric metric
    cdef readonly Py_ssize_t n_rows
    cdef cnp.ndarray excluded  # marks rows that the segments hold, but that are never neighbours
    cdef Lineup lineup
    cdef SortKernels sorting
    cdef Py_ssize_t inline_queries

    def __init__(self, tuple segments, Ledger ledger=None, n_rows=None, cnp.ndarray excluded=None):
        """With a ledger for the first segment, a subclass's `_rebuild` is called when that is due."""
        self.metric = (<Segment>segments[0]).metric
        kernel(self.metric.level, "results.sort_simd", 64).install(<size_t>&self.sorting)
        kernel(self.metric.level, "results.short_sort_simd", 32).install(<size_t>&self.sorting)
        Searcher._line_up(self, segments, ledger)
        self.n_rows = self.lineup.n_rows if n_rows is None else n_rows
        self.excluded = excluded

    cpdef _line_up(self, tuple segments, Ledger ledger):
        cdef Lineup lineup = Lineup(segments, ledger), _previous  # which is freed after the swap
        with cython.critical_section(self):
            _previous, self.lineup = self.lineup, lineup
        self.inline_queries = lineup.inline_queries

    cdef Lineup current_lineup(self):
        with cython.critical_section(self):
            return self.lineup

    @property
    def segments(self):
        return self.current_lineup().segments

    def search(self, queries, Request request not None, consume, numbers=None):
        """Hand the queries' lists to `consume`, a chunk at a time, on any thread and in any order.

        None stands for the training rows, each leaving itself out. `numbers` is a range of the queries.
        """
        cdef bint is_short = cnp.PyArray_CheckExact(queries) and len(queries) <= self.inline_queries
        if is_short and numbers is None and request.k <= LARGEST_INLINE_K and not request.needs_plan:
            Searcher.search_chunk(self, queries, request, consume)
        else:
            self._search_in_batches(queries, request, consume, numbers)

    cpdef Py_ssize_t search_chunk(
        self, queries, Request request, consume, cnp.ndarray places=None, Py_ssize_t first_number=0,
        Cancellation cancellation=None,
    ) except -1:
        """Hand `consume` the lists of the queries, or of those at `places`. Returns the work counted.

        The first of the queries has `first_number` in the whole call.
        """
        cdef Chunk chunk = Chunk.__new__(Chunk)
        chunk.take(self, queries, request, places, first_number, cancellation)
        return chunk.run(consume)

    def search_positions(self, Segment segment, span, Request request, consume, Cancellation cancellation):
        """Search for the rows at a span of the positions of a tree that holds all the training rows."""
        cdef Chunk chunk = Chunk.__new__(Chunk)
        chunk.take(self, segment.rows, request, segment.row_numbers[span].astype(np.intp), 0, cancellation)
        if segment.view.rows_in_leaf_order:
            chunk.first_position = span.start
        chunk.run(consume)

    def measure_all(
        self, queries, Py_ssize_t first_number, cnp.ndarray out not None, Cancellation cancellation
    ):
        """Write the distance from each query to each row of the only segment."""
        cdef Chunk chunk = Chunk.__new__(Chunk)
        chunk.take(self, queries, Request(None), None, first_number, cancellation)
        cdef double* distances = <double*>vector_data(out, cnp.NPY_FLOAT64, chunk.count * self.n_rows)
        cdef Py_ssize_t start = 0
        with nogil:
            while start < chunk.count:
                chunk.load_block(start, chunk.capacity)
                measure_all(
                    &chunk.workspace, chunk.lineup.views, chunk.pointers, chunk.size,
                    distances + start * self.n_rows,
                )
                start += chunk.size


@cython.final
@cython.no_gc
cdef class Chunk(Scratch):
    """The queries that one thread has taken, with the working memory for a block of them."""

    cdef Searcher searcher
    cdef Lineup lineup
    cdef Request request
    cdef Cancellation cancellation
    cdef object table
    cdef cnp.ndarray place_array
    cdef Matrix matrix
    cdef SparseMatrix sparse  # with no `indptr` if the queries are dense
    cdef const Py_ssize_t* places  # in the table, or NULL for all of it
    cdef Py_ssize_t count, first_number, k
    # If it is not -1, the queries lie in turn from here, and `places` only number them.
    cdef Py_ssize_t first_position
    # The request's arrays.
    cdef const uint8_t* excluded
    cdef const double* radius
    cdef const Py_ssize_t* skip
    cdef const Py_ssize_t* after_row
    cdef const int32_t* groups
    cdef const int32_t* same_group
    cdef const int32_t* other_group
    cdef const Py_ssize_t* listed_places
    cdef const Py_ssize_t* listed_spans
    cdef Py_ssize_t n_listed
    cdef bint has_own_radii, has_own_spans
    # The block.
    cdef Query* queries
    cdef Query** pointers
    cdef Py_ssize_t capacity, size
    cdef Nearest found  # radius lists, end to end

    cdef int take(
        self, Searcher searcher, table, Request request, cnp.ndarray places,
        Py_ssize_t first_number, Cancellation cancellation,
    ) except -1:
        cdef bint is_dense = cnp.PyArray_Check(table)
        self.open(&searcher.metric.distance, cancellation, searcher.metric.distance.n_features * is_dense)
        self.searcher, self.request, self.cancellation = searcher, request, cancellation
        self.lineup, self.first_position = searcher.current_lineup(), -1
        if is_dense:
            self.table = readable(table)
            self.matrix = matrix_of(self.table)
        else:
            checked_values(table, searcher.metric, first_number)
            # A merge reads one value past a row's last.
            self.table = table.with_data(
                np.concatenate((table.data, [0]), dtype=np.float64)[: len(table.data)]
            )
            self.sparse = sparse_matrix_of(self.table)
            self.matrix.n_rows, self.matrix.n_columns = table.shape
        if self.matrix.n_columns != self.workspace.distance.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {searcher.metric.n_features} are expected."
            )
        self.place_array = places
        self.places = <const Py_ssize_t*>vector_data(places, cnp.NPY_INTP, 0)
        self.count = self.matrix.n_rows if places is None else cnp.PyArray_SIZE(places)
        self.first_number = first_number
        self.k = request.k
        cdef Py_ssize_t end = first_number + self.matrix.n_rows
        self.has_own_radii = request.radius is not None and cnp.PyArray_NDIM(request.radius)
        self.radius = <const double*>vector_data(request.radius, cnp.NPY_FLOAT64, end * self.has_own_radii)
        excluded = searcher.excluded if request.excluded is None else request.excluded
        self.excluded = <const uint8_t*>vector_data(excluded, cnp.NPY_UINT8, searcher.n_rows)
        if request.groups is not None:
            self.groups = <const int32_t*>vector_data(request.groups.codes, cnp.NPY_INT32, searcher.n_rows)
            self.same_group = <const int32_t*>vector_data(request.same_group, cnp.NPY_INT32, end)
            self.other_group = <const int32_t*>vector_data(request.other_group, cnp.NPY_INT32, end)
        if request.listed is not None:
            segments, listed_places, spans = request.listed
            self.lineup = Lineup(segments, None)  # The places are theirs, whatever the index has by now.
            self.n_listed, self.has_own_spans = listed_places.shape[1], spans.ndim == 2
            self.listed_places = <const Py_ssize_t*>vector_data(listed_places, cnp.NPY_INTP, 0)
            self.listed_spans = <const Py_ssize_t*>vector_data(spans, cnp.NPY_INTP, 2)
        self.skip = <const Py_ssize_t*>vector_data(request.skip, cnp.NPY_INTP, end)
        self.after_row = <const Py_ssize_t*>vector_data(request.after_row, cnp.NPY_INTP, end)
        cdef Py_ssize_t most = self.lineup.block_size
        return self.allocate_block(min(most, <Py_ssize_t>RADIUS_BLOCK) if self.k == KEEP_ALL else most)

    cdef Py_ssize_t run(self, consume) except -1:
        if self.k == KEEP_ALL:
            self.hand_over_within(consume)
        elif self.request.out is None:
            consume(self.nearest_lists())
        else:
            self.write_nearest(self.request.out[0], self.request.out[1], True)
        return self.workspace.work

    def __dealloc__(self):
        self.free_lists()
        free_pairs(&self.found)

    cdef void free_lists(self) noexcept:
        cdef Py_ssize_t item
        for item in range(self.capacity if self.k == KEEP_ALL else 0):
            free_pairs(&self.queries[item].nearest)

    cdef int allocate_block(self, Py_ssize_t most_queries) except -1:
        cdef Py_ssize_t k = self.k
        cdef Py_ssize_t width = max(self.matrix.n_columns, self.workspace.distance.point_width)
        cdef Py_ssize_t row_bytes = whole_lines((width * (self.sparse.indptr == NULL) + 1) * sizeof(double))
        cdef Py_ssize_t list_bytes = whole_lines((capacity_for(k) + LIST_PADDING) * sizeof(double)) * (k > 0)
        cdef Py_ssize_t fitting = BLOCK_BYTES // (3 * row_bytes + BYTES_PER_NEIGHBOUR * k)
        cdef Py_ssize_t item, capacity = max(min(most_queries, fitting), 1)
        # Blocks of equal size, so that the last is not a few queries that pay for a whole scan.
        cdef Py_ssize_t n_blocks = max((self.count + capacity - 1) // capacity, 1)
        capacity = max((self.count + n_blocks - 1) // n_blocks, 1)
        cdef Py_ssize_t query_bytes = sizeof(Query) + sizeof(Query*) + 2 * (row_bytes + list_bytes)
        cdef char* memory = reserve(&self.workspace.queries, capacity * query_bytes + 128)
        cdef Query* query
        self.queries = <Query*>memset(carve(&memory, capacity * sizeof(Query)), 0, capacity * sizeof(Query))
        self.pointers = <Query**>carve(&memory, capacity * sizeof(Query*))
        self.capacity = capacity
        for item in range(capacity):
            query = self.queries + item
            query.at.values = query.at.point = <double*>carve(&memory, row_bytes)
            if is_mapped(self.workspace.distance):
                query.at.point = <double*>carve(&memory, row_bytes)
            query.nearest.sorting = &self.searcher.sorting
            query.nearest.filter.excluded = self.excluded
            query.nearest.filter.groups = self.groups
            if k != KEEP_ALL:
                query.nearest.k = k
                query.nearest.capacity = capacity_for(k)
                query.nearest.distances = <double*>carve(&memory, list_bytes)
                query.nearest.rows = <double*>carve(&memory, list_bytes)
        return 0

    cdef inline Py_ssize_t place_of(self, Py_ssize_t item) noexcept nogil:
        return item if self.places == NULL else self.places[item]

    cdef inline Py_ssize_t line_of(self, Py_ssize_t item) noexcept nogil:
        return self.place_of(item) if self.first_position < 0 else self.first_position + item

    cdef int load_block(self, Py_ssize_t start, Py_ssize_t most) except -1 nogil:
        cdef const Distance* distance = self.workspace.distance
        cdef Py_ssize_t item, number
        cdef bint allowed = True
        cdef Query* query
        self.size = min(most, self.count - start)
        cdef Py_ssize_t n_scattered = self.count if self.places != NULL and self.matrix.data != NULL else 0
        for item in range(start, min(start + QUERIES_AHEAD, n_scattered)):
            prefetch_any_row(&self.matrix, self.line_of(item))
        for item in range(self.size):
            if start + item + QUERIES_AHEAD < n_scattered:
                prefetch_any_row(&self.matrix, self.line_of(start + item + QUERIES_AHEAD))
            query = self.pointers[item] = self.queries + item
            number = query.number = self.first_number + self.place_of(start + item)
            if self.sparse.indptr == NULL:
                copy_row(&self.matrix, self.line_of(start + item), query.at.values)
                allowed &= is_allowed(distance, query.at.values)
                map_query(distance, &query.at)
            else:
                point_at_entries(&query.at, &self.sparse, number - self.first_number)
            reset(
                &query.nearest, INFINITY if self.radius == NULL else self.radius[number * self.has_own_radii]
            )
            if self.request.skips_self or self.skip != NULL:
                query.nearest.filter.skipped_row = number if self.skip == NULL else self.skip[number]
            if self.groups != NULL:
                query.nearest.filter.same_group = self.same_group[number] if self.same_group else -1
                query.nearest.filter.other_group = self.other_group[number] if self.other_group else -1
            if self.after_row != NULL:
                query.nearest.filter.floor_distance = query.nearest.ceiling_distance
                query.nearest.filter.floor_row = self.after_row[number]
        if not allowed:
            with gil:
                refuse_values(self.table, self.first_number, self.searcher.metric)
        return 0

    cdef int consult_ledger(self) except -1 with gil:
        """One thread rebuilds the index, and the others take it up when it is ready."""
        if self.lineup.ledger.close():
            self.searcher._rebuild(self.lineup.ledger, self.request.n_jobs)
        self.lineup = self.searcher.current_lineup()
        return 0

    cdef int search_block(self, Py_ssize_t start, Py_ssize_t most) except -1 nogil:
        cdef Py_ssize_t number, item, work
        if self.lineup.ledger is not None and self.lineup.ledger.is_due():
            self.consult_ledger()
        if self.lineup.ledger is not None:
            most = min(most, self.lineup.ledger.largest_block())
        self.workspace.distance = self.lineup.distances[0]
        self.load_block(start, most)
        cdef bint is_graph = self.sparse.indptr != NULL and self.searcher.metric.reads_row_numbers
        for item in range(self.size if is_graph else 0):
            offer_entries(&self.workspace, self.queries + item)
        for number in range(0 if is_graph else self.lineup.n_segments):
            if self.workspace.distance != self.lineup.distances[number]:
                self.workspace.distance = self.lineup.distances[number]
                for item in range(self.size if self.sparse.indptr == NULL else 0):
                    map_query(self.workspace.distance, &self.queries[item].at)
            work = self.workspace.work
            if self.listed_spans == NULL:
                self.search_segment(number)
            else:
                self.measure_listed(number)
            if number == 0 and self.lineup.ledger is not None:
                self.lineup.ledger.record(
                    self.workspace.work - work, self.queries, self.size, self.matrix.n_columns, self.count
                )
        for item in range(self.size if self.k != KEEP_ALL or self.request.wants_order else 0):
            if not self.queries[item].nearest.is_sorted:
                settle(&self.workspace, &self.queries[item].nearest)
        return 0

    cdef inline int search_segment(self, Py_ssize_t number) except -1 nogil:
        cdef const SegmentView* segment = self.lineup.views + number
        cdef bint zeros_tie = self.searcher.metric.disjoint_distance > 0 and self.sparse.indptr == NULL
        cdef Py_ssize_t item, count = 0
        for item in range(self.size):
            if zeros_tie and is_zero(self.queries[item].at.values, self.matrix.n_columns):
                # It has no column in common with any row, and no filter could tell them apart.
                offer_all_tied(&self.workspace, segment, self.queries + item)
            else:
                self.pointers[count] = self.queries + item
                count += 1
        return self.lineup.searches[number](&self.workspace, segment, self.pointers, count) if count else 0

    cdef int measure_listed(self, Py_ssize_t segment) except -1 nogil:
        cdef Py_ssize_t item
        cdef const Py_ssize_t* span
        for item in range(self.size):
            span = self.listed_spans + 2 * self.queries[item].number * self.has_own_spans
            offer_listed(
                &self.workspace, self.lineup.views + segment, self.queries + item,
                self.listed_places + segment * self.n_listed, span[0], span[1],
            )
        return 0

    cdef int write_nearest(self, cnp.ndarray distance_array, cnp.ndarray row_array, bint by_number) except -1:
        """Write each query's line in turn, or where its number in the whole call says."""
        cdef Py_ssize_t k = self.k
        cdef Py_ssize_t n_lines = self.first_number + self.matrix.n_rows if by_number else self.count
        cdef double* distances = <double*>vector_data(distance_array, cnp.NPY_FLOAT64, n_lines * k)
        cdef Py_ssize_t* rows = <Py_ssize_t*>vector_data(row_array, cnp.NPY_INTP, n_lines * k)
        cdef Py_ssize_t item, first, start = 0
        with nogil:
            while start < self.count:
                for item in range(start, min(start + self.capacity, self.count) if by_number else 0):
                    prefetch_pairs(distances, rows, (self.first_number + self.place_of(item)) * k, min(k, 16))
                self.search_block(start, self.capacity)
                for item in range(self.size):
                    first = k * (self.queries[item].number if by_number else start + item)
                    write_pairs(
                        &self.queries[item].nearest, k, distances + first if distances else NULL, rows + first
                    )
                start += self.size
        return 0

    cdef NeighbourLists nearest_lists(self):
        cdef cnp.npy_intp[2] shape = [self.count, self.k]
        cdef NeighbourLists lists = self.new_lists(0, self.count)
        lists.distances = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, False)
        lists.rows = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INTP, False)
        self.write_nearest(lists.distances, lists.rows, False)
        return lists

    cdef NeighbourLists new_lists(self, Py_ssize_t start, Py_ssize_t stop):
        cdef NeighbourLists lists = NeighbourLists.__new__(NeighbourLists)
        if self.request.wants_ties:
            lists.source = Origin(
                self.searcher, self.request, self.table, self.first_number, self.cancellation
            )
        if self.places != NULL:
            lists.numbers = self.place_array[start:stop] + self.first_number
        elif self.first_number + start:
            lists.numbers = np.arange(self.first_number + start, self.first_number + stop)
        return lists

    cdef int hand_over_within(self, consume) except -1:
        """The lists' lengths are not known beforehand, so a block that outgrows its memory is split."""
        cdef NeighbourLists lists
        cdef cnp.ndarray ends = np.zeros(self.count + 1, np.intp)
        cdef Py_ssize_t* end_data = <Py_ssize_t*>cnp.PyArray_DATA(ends)
        cdef Py_ssize_t first = 0, start = 0, most = self.capacity
        while start < self.count:
            self.workspace.spare_pairs = 2 * HANDED_PAIRS if most > 1 else PY_SSIZE_T_MAX
            try:
                with nogil:
                    self.search_block(start, most)
                    self.append_lists(end_data + start)
            except ListsTooLong:
                self.free_lists()
                most = max(most // 8, 1)
                continue
            start += self.size
            if 8 * (end_data[start] - end_data[start - self.size]) < HANDED_PAIRS:
                most = min(2 * most, self.capacity)
            if self.found.size >= HANDED_PAIRS or start == self.count:
                lists = self.new_lists(first, start)
                lists.offsets = ends[first : start + 1] - end_data[first]
                lists.distances = adopted(&self.found.distances, self.found.size, cnp.NPY_FLOAT64)
                lists.rows = adopted(&self.found.rows, self.found.size, cnp.NPY_INTP)
                free_pairs(&self.found)
                self.free_lists()
                consume(lists)
                lists, first = None, start
                PyErr_CheckSignals()
        return 0

    cdef int append_lists(self, Py_ssize_t* ends) except -1 nogil:
        cdef Nearest* found = &self.found
        cdef Nearest* nearest
        cdef Py_ssize_t item, size
        self.workspace.spare_pairs = PY_SSIZE_T_MAX
        for item in range(self.size):
            nearest = &self.queries[item].nearest
            size = nearest.size
            ends[item + 1] = ends[item] + size
            if size > HANDED_PAIRS > found.size:
                join_in_place(found, nearest)
                continue
            while found.size + size > found.capacity:
                make_room(&self.workspace, found)
            write_pairs(nearest, size, found.distances + found.size, <Py_ssize_t*>found.rows + found.size)
            found.size += size
        return 0


@cython.final
cdef class Origin:
    """Where some lists came from, so that they can be continued."""

    cdef Searcher searcher
    cdef Request request
    cdef Cancellation cancellation
    cdef object table
    cdef Py_ssize_t first_number

    def __init__(self, searcher, request, table, first_number=0, cancellation=None):
        self.searcher, self.request, self.table = searcher, request, table
        self.first_number, self.cancellation = first_number, cancellation

    def further_ties(self, numbers, radius, after_row, k):
        found = []
        request = self.request.for_ties(numbers, radius, after_row, k)
        PyErr_CheckSignals()
        self.searcher.search_chunk(
            self.table[numbers - self.first_number], request, found.append, cancellation=self.cancellation
        )
        return found[0]
