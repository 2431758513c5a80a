"""Share a long scan for a few queries among threads. Each takes a part of the panels, with all the queries.

The k nearest of the whole are among the k nearest of the parts, which are offered to the queries at the end.
"""

cimport cython
from cpython.mem cimport PyMem_RawFree

from cknn._search.byte_scan.layout cimport Panels
from cknn._search.results.nearest cimport LIST_PADDING, Nearest, offer, refresh
from cknn._search.workspace cimport Buffer, Scratch, carve, reserve, scratch_for, whole_lines

from cknn._threads import lent_threads, run

cdef enum:
    # The caller starts at once. It scans about this much while another thread wakes.
    HEAD_START_BYTES = 2 << 20


class GivenUp(Exception):
    """A query needs the full-precision scan, which cannot take a part."""


cdef int give_up(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    with gil:
        raise GivenUp


@cython.final
cdef class Part:
    cdef const Workspace* whole
    cdef SegmentView segment
    cdef Panels panels
    cdef Buffer memory
    cdef Query* queries
    cdef Query** pointers
    cdef Py_ssize_t count
    cdef cython.pymutex in_use

    def __dealloc__(self):
        PyMem_RawFree(self.memory.allocation)

    cdef int copy_queries(self, Query** queries, Py_ssize_t count) except -1:
        """Each copy wants the rows that its query wants, and has an empty set of its own."""
        cdef Py_ssize_t capacity = queries[0].nearest.capacity
        cdef Py_ssize_t list_bytes = whole_lines((capacity + LIST_PADDING) * sizeof(double))
        cdef Py_ssize_t item, query_bytes = sizeof(Query) + sizeof(Query*) + 2 * list_bytes
        cdef char* memory = reserve(&self.memory, count * query_bytes + 128)
        cdef Nearest* nearest
        self.count = count
        self.queries = <Query*>carve(&memory, count * sizeof(Query))
        self.pointers = <Query**>carve(&memory, count * sizeof(Query*))
        for item in range(count):
            self.queries[item] = queries[item][0]
            self.pointers[item] = self.queries + item
            nearest = &self.queries[item].nearest
            nearest.distances = <double*>carve(&memory, list_bytes)
            nearest.rows = <double*>carve(&memory, list_bytes)
            nearest.size = 0
            nearest.settle_at = nearest.k
        return 0

    def search(self):
        cdef Scratch scratch
        with self.in_use:
            if self.whole != NULL:
                scratch = scratch_for(self.whole.distance, None)
                scratch.workspace.cancelled = self.whole.cancelled
                with nogil:
                    self.panels.byte_scan(&scratch.workspace, &self.segment, self.pointers, self.count)

    cdef void close(self) noexcept:
        """Ctrl-C can end the caller's wait, but no part may outlast the caller's memory, which it reads."""
        with self.in_use:
            self.whole = NULL

    cdef int offer_to(self, Workspace* workspace, Query** queries) except -1:
        cdef const Nearest* found
        cdef Py_ssize_t item, pair
        for item in range(self.count):
            found = &self.queries[item].nearest
            for pair in range(found.size):
                offer(workspace, &queries[item].nearest, found.distances[pair], <Py_ssize_t>found.rows[pair])
            refresh(workspace, &queries[item].nearest)
        return 0


cdef bint share(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1:
    """Whether there were threads to share the search, and they finished it."""
    cdef const Panels* panels = <const Panels*>segment.layout
    cdef Py_ssize_t number, head_start = HEAD_START_BYTES // panels.panel_bytes // count
    cdef Py_ssize_t shared = panels.n_panels - head_start
    cdef Py_ssize_t n_parts = min(<Py_ssize_t>lent_threads.get(), shared // max(head_start, 64))
    cdef Part part
    if n_parts < 2:
        return False
    parts = [Part.__new__(Part) for _ in range(n_parts)]
    for number, part in enumerate(parts):
        part.whole = workspace
        part.segment = segment[0]
        part.segment.layout = &part.panels
        part.panels = panels[0]
        part.panels.float_scan = give_up
        if number:
            part.panels.first_panel = head_start + shared * number // n_parts
            part.panels.n_runs = 0
        part.panels.n_panels = head_start + shared * (number + 1) // n_parts - part.panels.first_panel
        part.copy_queries(queries, count)
    try:
        run(Part.search, parts, n_parts)
    except GivenUp:
        return False
    finally:
        for part in parts:
            part.close()
    for part in parts:
        part.offer_to(workspace, queries)
    return True


cdef int search_in_parts(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    if suits_parts(count, queries[0].nearest.k):
        with gil:
            if share(workspace, segment, queries, count):
                return 0
    return (<const Panels*>segment.layout).byte_scan(workspace, segment, queries, count)
