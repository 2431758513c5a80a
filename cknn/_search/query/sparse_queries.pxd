from cknn._search.results.nearest cimport Query, offer
from cknn._search.workspace cimport Workspace, spend


cdef inline int offer_entries(Workspace* workspace, Query* query) except -1 nogil:
    """A query from a precomputed graph lists its candidates itself, each with its distance."""
    cdef Py_ssize_t entry
    cdef double value
    for entry in range(query.at.n_entries):
        value = query.at.values[entry]
        offer(workspace, &query.nearest, value if value > 0 else 0, query.at.columns[entry])
    return spend(workspace, query.at.n_entries)
