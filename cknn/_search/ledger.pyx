"""Bound the loss of a wrong choice of algorithm.

A segment whose structure was in doubt sets the work of each block of real queries against what its rival
would have cost. Once the difference would have paid for building the rival, the index is rebuilt. The
rival then has the first structure's measured cost to beat, and each change doubles the wait for the next.
A scan cannot see from its own work how quick a tree would be, so it has one review on real queries.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

# Costs are rough, so a rival must be this much cheaper to count as better.
cdef double MARGIN = 1.5
# What either structure spends on each neighbour found, beyond verifying it.
cdef double NANOSECONDS_PER_NEIGHBOUR = 60
cdef double NANOSECONDS_PER_REBUILD = 300_000

# A review takes about a tenth of this.
cdef double LEAST_REVIEWED_NANOSECONDS = 10_000_000
# Its estimate is rougher still.
cdef double REVIEW_MARGIN = 2

cdef enum:
    # Reading the rows costs a scan as much as this many queries, however few share it.
    QUERIES_PER_READING = 2
    FIRST_BLOCK = 4


@cython.final
cdef class Ledger:
    """`own` and `rival` are each a Cost. Threads write to it with no lock: a lost entry changes no result."""

    def __init__(self, own, rival, str rival_algorithm):
        self.own, self.rival, self.rival_algorithm = own, rival, rival_algorithm
        self.is_of_tree = rival_algorithm == "brute"
        self.per_work = own.per_work
        self.allowance = MARGIN * rival.query
        self.patience = rival.build + NANOSECONDS_PER_REBUILD

    cdef Py_ssize_t largest_block(self) noexcept nogil:
        """A tree's cost has no ceiling, so its first blocks are small."""
        return max(self.n_queries, <Py_ssize_t>FIRST_BLOCK) if self.is_of_tree else PY_SSIZE_T_MAX

    cdef void record(
        self, Py_ssize_t work, const Query* queries, Py_ssize_t n_queries, Py_ssize_t width,
        Py_ssize_t n_together,
    ) noexcept nogil:
        """Enter a block's work, less what any search would need. Its chunk has `n_together` queries."""
        cdef Py_ssize_t item, n_pairs = 0
        for item in range(n_queries):
            n_pairs += min(queries[item].nearest.size, queries[item].nearest.k or PY_SSIZE_T_MAX)
        cdef double spent = (work - 2 * n_pairs * (width + 16)) * self.per_work
        cdef double sharing = 1 + self.is_of_tree * <double>QUERIES_PER_READING / n_together
        spent -= n_pairs * NANOSECONDS_PER_NEIGHBOUR
        self.n_queries += n_queries
        self.n_spent_on += n_queries
        self.spent += spent
        self.regret += spent - n_queries * sharing * self.allowance
        if self.regret < -self.patience:
            # Old savings must not hide a change in the queries.
            self.regret = -self.patience
            self.spent = self.n_spent_on = 0

    cdef bint is_due(self) noexcept nogil:
        return self.is_closed or self.regret > self.patience

    cdef bint close(self) noexcept:
        """True for the one thread that is to rebuild."""
        cdef bint was_open
        with cython.critical_section(self):
            was_open, self.is_closed = not self.is_closed, True
        return was_open

    def takes_review(self, Py_ssize_t n_coming):
        """True once for a scan: when its queries, with those coming, would pay for a tree."""
        cdef double total = (self.n_queries + n_coming) * self.own.query
        if self.is_of_tree or self.is_reviewed or total < 2 * self.patience + LEAST_REVIEWED_NANOSECONDS:
            return False
        self.is_reviewed = True
        return True

    def revise(self, rival, Py_ssize_t n_coming):
        """Take a far lower cost for the rival. True if the caller is to rebuild before the coming queries."""
        if REVIEW_MARGIN * rival.query >= self.own.query:
            return False
        self.rival, self.allowance = rival, MARGIN * rival.query
        saving = (self.n_queries + n_coming) * (self.own.query - self.allowance)
        return saving > self.patience and self.close()

    def reopen(self):
        """After a rebuild that failed, which is tried again after twice the wait."""
        self.patience *= 2
        self.regret, self.is_closed = 0, False

    def swapped(self):
        """The ledger that the rival starts with."""
        measured = max(self.own.query, self.spent / max(self.n_spent_on, 1))
        cdef Ledger ledger = Ledger(
            self.rival._replace(build=2 * self.patience),
            self.own._replace(build=2 * self.own.build, query=measured),
            "kd_tree" if self.is_of_tree else "brute",
        )
        ledger.is_reviewed = True  # The rival's cost has been measured.
        return ledger
