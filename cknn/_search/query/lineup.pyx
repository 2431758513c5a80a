"""An index's segments, whose numbers ascend, as the kernels see them."""

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

from cknn._search.segment cimport Segment
from cknn._search.workspace cimport out_of_memory


@cython.final
cdef class Lineup:
    """It never changes. A chunk holds one, so an index can take another while queries run."""

    def __init__(self, tuple segments, Ledger ledger):
        cdef Segment segment = segments[0]
        cdef Py_ssize_t number
        self.segments = segments
        self.ledger = ledger
        self.n_segments = len(segments)
        self.views = <SegmentView*>PyMem_RawMalloc(
            self.n_segments * (sizeof(SegmentView) + sizeof(Search) + sizeof(Distance*))
        )
        if self.views == NULL:
            out_of_memory()
        self.searches = <Search*>(self.views + self.n_segments)
        self.distances = <const Distance**>(self.searches + self.n_segments)
        self.inline_queries = 0 if segment.metric.inspect else segment.inline_queries
        for number, segment in enumerate(segments):
            self.inline_queries = min(self.inline_queries, segment.inline_queries)
            self.views[number] = segment.view
            self.searches[number] = segment.search
            self.distances[number] = &segment.metric.distance
            self.block_size = max(self.block_size, segment.block_size)
        numbers = segment.numbers
        if len(numbers):
            self.n_rows = numbers[len(numbers) - 1] + 1
        else:
            self.n_segments = 0

    def __dealloc__(self):
        PyMem_RawFree(self.views)
