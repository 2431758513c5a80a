"""What every search structure offers. Once built, a segment never changes."""

cimport numpy as cnp

from cknn._search.storage.views cimport matrix_of

cnp.import_array()


cdef class Segment:
    """A run of training rows. Its defaults suit a scan, and each structure's subclass sets `search`."""

    def __init__(self, Metric metric, cnp.ndarray rows):
        self.metric = metric
        self.rows = rows
        self.view.rows = matrix_of(rows)
        self.algorithm = "brute"
        # Every block reads all the rows. While those stay in cache, small blocks keep the queries there too.
        self.block_size = min(max(rows.size >> 12, 128), 512)
        self.inline_queries = min((1 << 20) // rows.size, 16)

    def __len__(self):
        return self.view.rows.n_rows

    @property
    def shape(self):
        return self.view.rows.n_rows, self.view.rows.n_columns

    @property
    def dtype(self):
        return self.rows.dtype

    def read_into(self, cnp.ndarray out, Py_ssize_t start):
        """Fill a contiguous array with the rows from `start`, in the order that they came in."""
        out[:] = self.rows[start : start + len(out)]

    def order(self, queries, run):
        """The order in which these queries are quickest to search for, or None. `run` shares out tasks."""
        return None
