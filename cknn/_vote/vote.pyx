"""Turn sorted lists of neighbours into predictions, at one k or at many in the same pass.

Votes are summed in the order of the neighbours, so a result does not depend on how they were found.
The lists are read as ballots (ballots.pxd), and each query's are added to its sums (running_sums.pxd).
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc

from cknn._float_mode cimport enter_standard_mode, leave_standard_mode
from cknn._search.query.lists cimport NeighbourLists
from cknn._search.storage.views cimport vector_data
from cknn._vote.any_dtype cimport copy_item, empty_like_type, holds_objects
from cknn._vote.ballots cimport Ballots, ballots_of, last_row, line_start, query_on, voter_at
from cknn._vote.running_sums cimport (
    ClassVotes, Sums, TargetVotes, add_class, add_plain_vote, add_targets, clear_class, scaled_vote, start,
    write_means, write_shares, write_stds,
)
from cknn._vote.voters cimport Voters

import numpy as np

from cknn._vote.rules import call_weights, check_vote

cnp.import_array()


cpdef enum Output:
    LABELS  # the winning class
    CODES  # its position among the classes, in the narrowest unsigned type
    PROBABILITIES
    MEANS
    MEANS_AND_STDS


cdef enum:
    # These bound the memory for ties: 16 bytes an entry of a page, and 24 a class or target in the sums.
    PAGE_ENTRIES = 1 << 18
    SUM_ENTRIES = 1 << 18
    # The first page of further ties is this wide, and each later one wider by this factor.
    FIRST_PAGE = 16
    PAGE_GROWTH = 4


@cython.final
cdef class SumsMemory:
    """Memory for running sums. It is not cleared, so that a vote costs O(k) and not O(classes)."""

    cdef Sums *items

    def __cinit__(self, Py_ssize_t count, Py_ssize_t width):
        cdef Py_ssize_t i
        cdef char *own
        # A class's votes, its count and its place in `met` take no more than a target's votes.
        cdef size_t size = width * sizeof(TargetVotes) + sizeof(double)
        self.items = <Sums *>malloc(count * (sizeof(Sums) + size))
        if self.items == NULL:
            raise MemoryError("No memory for counting votes.")
        for i in range(count):
            own = <char *>(self.items + count) + i * size
            self.items[i].targets = <TargetVotes *>own
            self.items[i].classes = <ClassVotes *>own
            self.items[i].counts = <int32_t *>(self.items[i].classes + width)
            self.items[i].met = self.items[i].counts + width

    def __dealloc__(self):
        free(self.items)


@cython.final
cdef class Vote:
    """The predictions for `n_queries` queries. Threads may `count` different queries at once.

    `ks` is one k, or an ascending intp array, which gives the result a second axis. Give `count` lists
    that are `depth` wide, then take `result()`.
    """

    cdef readonly Py_ssize_t depth
    cdef Voters voters
    cdef Output output
    cdef readonly object weigh
    cdef bint by_distance
    cdef bint nearest_wins
    cdef readonly bint include_ties
    cdef cnp.ndarray k_array
    cdef Py_ssize_t only_k
    cdef const Py_ssize_t *ks
    cdef Py_ssize_t n_ks
    cdef Py_ssize_t n_sums
    cdef cnp.ndarray values
    cdef cnp.ndarray stds
    cdef char *value_data
    cdef double *std_data
    cdef const char *label_data
    cdef Py_ssize_t label_size
    cdef bint has_voteless_query

    def __init__(
        self, Voters voters not None, Output output, Py_ssize_t n_queries, ks, weights, tie_break,
        include_ties,
    ):
        # The defaults skip the check, which is a call into Python.
        if not (include_ties is False and is_text(tie_break, "first") and is_text(weights, "uniform")):
            check_vote(weights, tie_break, include_ties)
        self.voters = voters
        self.output = output
        self.weigh = weights if callable(weights) else None
        self.by_distance = is_text(weights, "distance")
        self.nearest_wins = is_text(tie_break, "nearest")
        self.include_ties = include_ties
        if cnp.PyArray_Check(ks):
            self.k_array = ks
            self.ks = <Py_ssize_t *>vector_data(ks, cnp.NPY_INTP, 1)
            self.n_ks = len(ks)
        else:
            self.only_k = ks
            self.ks = &self.only_k
            self.n_ks = 1
        # One more neighbour shows whether the k-th distance is shared.
        self.depth = self.ks[self.n_ks - 1] + self.include_ties
        self.n_sums = voters.n_classes + voters.n_targets
        self.allocate(n_queries)

    cdef int allocate(self, Py_ssize_t n_queries) except -1:
        cdef cnp.npy_intp shape[3]
        cdef int rank = 1 if self.k_array is None else 2
        cdef cnp.ndarray labels
        shape[0] = n_queries
        shape[1] = self.n_ks
        if self.output == LABELS or self.output == CODES:
            labels = self.voters.classes
            if self.output == CODES or holds_objects(labels):
                labels = self.voters.class_numbers
            self.label_data = <char *>cnp.PyArray_DATA(labels)
            self.label_size = cnp.PyArray_ITEMSIZE(labels)
            self.values = empty_like_type(labels, rank, shape)
        else:
            if self.output == PROBABILITIES or self.voters.targets.ndim == 2:
                shape[rank] = self.n_sums
                rank += 1
            self.values = cnp.PyArray_ZEROS(rank, shape, cnp.NPY_FLOAT64, False)
        self.value_data = <char *>cnp.PyArray_DATA(self.values)
        if self.output == MEANS_AND_STDS:
            self.stds = cnp.PyArray_EMPTY(rank, shape, cnp.NPY_FLOAT64, False)
            self.std_data = <double *>cnp.PyArray_DATA(self.stds)
        return 0

    def result(self):
        """The predictions; for MEANS_AND_STDS, a pair of arrays."""
        if self.output == LABELS and holds_objects(self.voters.classes):
            return self.voters.classes[self.values]
        return (self.values, self.stds) if self.output == MEANS_AND_STDS else self.values

    def count(self, NeighbourLists lists not None):
        """Count the votes of some of the queries."""
        cdef Py_ssize_t which
        cdef unsigned float_mode = enter_standard_mode()
        try:
            if self.weigh is None:
                self.count_ks(lists, None, 0, self.n_ks)
            else:
                # A user's weights may depend on all k distances, so each k gets a count of its own.
                for which in range(self.n_ks):
                    kernel = call_weights(self.weigh, lists.distances[:, : self.ks[which]])
                    self.count_ks(lists, kernel, which, which + 1)
        finally:
            leave_standard_mode(float_mode)
        if self.has_voteless_query:
            raise ValueError(
                "All neighbors of some sample is getting zero weights: "
                "the `weights` function must give each query a positive one."
            )

    cdef int count_ks(self, NeighbourLists lists, kernel, Py_ssize_t first_k, Py_ssize_t stop_k) except -1:
        cdef Ballots ballots = self.read(lists, kernel)
        cdef Py_ssize_t n_lines = ballots.n_lines
        cdef SumsMemory memory = SumsMemory.__new__(SumsMemory, 1, self.n_sums)
        cdef cnp.ndarray tied = None
        cdef Py_ssize_t *tied_data = NULL
        cdef Py_ssize_t line, query, group_size, first, n_tied = 0
        cdef bint is_plain = not (
            ballots.is_weighted or self.nearest_wins or self.include_ties or self.voters.n_targets
        )
        if self.include_ties:
            tied = cnp.PyArray_EMPTY(1, <cnp.npy_intp *>&n_lines, cnp.NPY_INTP, False)
            tied_data = <Py_ssize_t *>cnp.PyArray_DATA(tied)
        with nogil:
            for line in range(n_lines):
                query = query_on(&ballots, line)
                self.clear(memory.items, &ballots, line, first_k, False)
                if is_plain:
                    self.count_plain_line(memory.items, &ballots, line, query)
                elif not self.count_line(memory.items, &ballots, line, query, stop_k):
                    tied_data[n_tied] = line
                    n_tied += 1
        group_size = max(1, min(SUM_ENTRIES // self.n_sums, PAGE_ENTRIES // FIRST_PAGE))
        first = 0
        while first < n_tied:
            lines = tied[first : min(first + group_size, n_tied)]
            self.count_tied(lists, &ballots, lines, first_k, stop_k)
            first += group_size
        return 0

    cdef int count_tied(
        self, NeighbourLists lists, const Ballots *first_ballots, cnp.ndarray lines, Py_ssize_t first_k,
        Py_ssize_t stop_k,
    ) except -1:
        """Count again the lines whose ties run past the first page, each on sums that can be resumed."""
        cdef Py_ssize_t n_lines = len(lines)
        cdef SumsMemory memory = SumsMemory.__new__(SumsMemory, n_lines, self.n_sums)
        cdef cnp.ndarray radii = np.empty(n_lines)
        cdef cnp.ndarray last_rows = np.empty(n_lines, np.intp)
        cdef cnp.ndarray slots
        cdef const Py_ssize_t *line_data = <Py_ssize_t *>cnp.PyArray_DATA(lines)
        cdef double *radius_data = <double *>cnp.PyArray_DATA(radii)
        cdef Py_ssize_t *last_row_data = <Py_ssize_t *>cnp.PyArray_DATA(last_rows)
        cdef Py_ssize_t *slot_data
        cdef Py_ssize_t i, slot, line, query, width, n_slots, n_open
        cdef Ballots ballots
        with nogil:
            for slot in range(n_lines):
                line = line_data[slot]
                query = query_on(first_ballots, line)
                self.clear(&memory.items[slot], first_ballots, line, first_k, True)
                self.count_line(&memory.items[slot], first_ballots, line, query, stop_k)
                radius_data[slot] = memory.items[slot].last_distance
                last_row_data[slot] = last_row(first_ballots, line)

        # A page may cost a whole search. So as the pages grow the group is split, and they stay few.
        pending = [(np.arange(n_lines), FIRST_PAGE)]
        while pending:
            slots, width = pending.pop()
            n_slots = min(len(slots), PAGE_ENTRIES // width)
            if n_slots < len(slots):
                pending.append((slots[n_slots:], width))
                slots = slots[:n_slots]
            ties = lists.further_ties(lines[slots], radii[slots], last_rows[slots], width)
            ballots = self.read(ties, None)
            slot_data = <Py_ssize_t *>cnp.PyArray_DATA(slots)
            n_open = 0
            with nogil:
                for i in range(n_slots):
                    slot = slot_data[i]
                    query = query_on(first_ballots, line_data[slot])
                    if not self.count_line(&memory.items[slot], &ballots, i, query, stop_k):
                        last_row_data[slot] = last_row(&ballots, i)
                        slot_data[n_open] = slot
                        n_open += 1
            if n_open:
                pending.append((slots[:n_open], min(width * PAGE_GROWTH, PAGE_ENTRIES)))
        return 0

    cdef Ballots read(self, NeighbourLists lists, cnp.ndarray kernel) except *:
        cdef Ballots ballots = ballots_of(lists, kernel, self.voters)
        ballots.is_weighted = (
            self.by_distance
            or self.weigh is not None
            or self.voters.class_weight_data != NULL
            or ballots.sample_weights != NULL
        )
        return ballots

    cdef inline int32_t class_of(self, const Ballots *ballots, Py_ssize_t voter) noexcept nogil:
        if self.voters.class_of_code_data:
            return self.voters.class_of_code_data[ballots.codes[voter]]
        return ballots.codes[voter]

    cdef inline void clear(
        self, Sums *sums, const Ballots *ballots, Py_ssize_t line, Py_ssize_t first_k, bint every_class
    ) noexcept nogil:
        """Make the sums ready for this line alone, or with `every_class` for later pages too."""
        cdef Py_ssize_t i, entry, first = line_start(ballots, line), stop = line_start(ballots, line + 1)
        start(sums, first_k, ballots.distances[first] if first < stop else 0)
        if self.voters.n_targets:
            for i in range(self.voters.n_targets):
                sums.targets[i] = TargetVotes(sum=0, mean=0, variance=0, scale=1)
        elif every_class or self.voters.n_classes <= stop - first:
            for i in range(self.voters.n_classes):
                clear_class(sums, i)
        else:
            for entry in range(first, stop):
                if ballots.rows[entry] >= 0:
                    clear_class(sums, self.class_of(ballots, voter_at(ballots, entry)))

    cdef inline void count_plain_line(
        self, Sums *sums, const Ballots *ballots, Py_ssize_t line, Py_ssize_t query
    ) noexcept nogil:
        """`count_line` under the default rules of a classifier."""
        cdef Py_ssize_t stop, entry = line_start(ballots, line), first = entry
        cdef Sums running  # a copy stays in registers
        while sums.next_k < self.n_ks:
            running = sums[0]
            stop = first + min(self.ks[sums.next_k], line_start(ballots, line + 1) - first)
            while entry < stop and ballots.rows[entry] >= 0:
                add_plain_vote(&running, self.class_of(ballots, voter_at(ballots, entry)))
                entry += 1
            sums.n_met, sums.lead, sums.leader = running.n_met, running.lead, running.leader
            sums.total = entry - first
            self.report(sums, query)

    cdef bint count_line(
        self, Sums *sums, const Ballots *ballots, Py_ssize_t line, Py_ssize_t query, Py_ssize_t stop_k
    ) noexcept nogil:
        """Add a line's neighbours and report each k as it is reached. False if more ties may follow."""
        cdef Py_ssize_t column, entry, first = line_start(ballots, line)
        for column in range(line_start(ballots, line + 1) - first):
            entry = first + column
            if ballots.rows[entry] < 0:
                break
            while sums.counted >= self.ks[sums.next_k]:
                if self.include_ties and ballots.distances[entry] == sums.last_distance:
                    break
                self.report(sums, query)
                if sums.next_k == stop_k:
                    return True
            if column < ballots.kernel_width:
                sums.last_kernel = ballots.kernel[line * ballots.kernel_width + column]
            self.add_neighbour(sums, ballots, entry)
        else:
            if self.include_ties:
                return False
        while sums.next_k < stop_k:
            self.report(sums, query)
        return True

    cdef inline void add_neighbour(self, Sums *sums, const Ballots *ballots, Py_ssize_t entry) noexcept nogil:
        cdef Py_ssize_t voter = voter_at(ballots, entry)
        cdef Py_ssize_t n_targets = self.voters.n_targets
        cdef double distance = ballots.distances[entry]
        cdef double vote = self.vote_of(sums, ballots, voter, distance) if ballots.is_weighted else 1
        cdef Py_ssize_t draw_order = 0
        if n_targets:
            add_targets(sums, ballots.targets + voter * n_targets, n_targets, vote)
        else:
            if self.nearest_wins:
                # Among equal distances the order is the rows', which `include_ties` must not depend on.
                sums.n_distances += distance != sums.last_distance
                draw_order = sums.n_distances if self.include_ties else sums.counted
            add_class(sums, self.class_of(ballots, voter), vote, draw_order)
        sums.counted += 1
        sums.last_distance = distance

    cdef double vote_of(
        self, Sums *sums, const Ballots *ballots, Py_ssize_t voter, double distance
    ) noexcept nogil:
        cdef double row_weight = ballots.sample_weights[voter] if ballots.sample_weights else 1
        cdef double kernel = 1, divisor = 1, class_weight = 1
        if self.weigh is not None:
            kernel = sums.last_kernel
        elif self.by_distance:
            if sums.first_distance == 0 or distance == INFINITY:
                # Exact matches take the whole vote. Infinitely far rows share it only if none is nearer.
                kernel = distance == sums.first_distance
            else:
                divisor = distance
        if self.voters.class_weight_data:
            class_weight = self.voters.class_weight_data[self.class_of(ballots, voter)]
        return scaled_vote(sums, kernel, divisor, row_weight, class_weight, self.voters.n_targets)

    cdef inline void report(self, Sums *sums, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t cell = query * self.n_ks + sums.next_k
        sums.next_k += 1
        if sums.total == 0:
            self.has_voteless_query = True
        elif self.label_data:
            copy_item(self.value_data, cell, self.label_data, sums.leader, self.label_size)
        elif self.output == PROBABILITIES:
            write_shares(sums, <double *>self.value_data + cell * self.n_sums, self.n_sums)
        else:
            write_means(sums, <double *>self.value_data + cell * self.n_sums, self.n_sums)
            if self.std_data:
                write_stds(sums, self.std_data + cell * self.n_sums, self.n_sums)


cdef inline bint is_text(value, str text) except -1:
    return isinstance(value, str) and value == text
