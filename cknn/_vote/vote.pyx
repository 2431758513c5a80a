"""Turn sorted lists of neighbours into predictions, at one k or at many in the same pass.

Votes are summed in the order of the neighbours, so a result does not depend on how they were found.
The lists are read as ballots (ballots.pxd), and each query's are added to its sums (running_sums.pxd).
"""

cimport cython
cimport numpy as cnp
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from cknn._float_mode cimport enter_standard_mode, leave_standard_mode
from cknn._search.distance.distance cimport prefetch
from cknn._search.query.lists cimport NeighbourLists
from cknn._search.storage.views cimport vector_data
from cknn._vote.any_dtype cimport copy_item, empty_like_type, holds_objects
from cknn._vote.ballots cimport Ballots, ballots_of, kernel_start, last_row, line_start, query_on, voter_at
from cknn._vote.indicators cimport (
    MOST_PLAIN_VOTES, add_indicators, add_plain_indicators, counts_to_sides, counts_to_winners, fetch,
    sides_to_winners, start_plain_indicators, write_side_shares, write_winners,
)
from cknn._vote.running_sums cimport (
    Sums, TargetVotes, add_class, add_plain_vote, add_targets, allocate_sums, clear_class,
    clear_unmet, note_met, scaled_vote, start, write_means, write_shares, write_stds,
)
from cknn._vote.voters cimport Voters, code_at

import numpy as np

from cknn._vote.rules import check_vote, weights_of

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
    LINES_AHEAD = 8
    INDICATOR_LINES_AHEAD = 2
    FETCHED_VOTERS = 8


@cython.final
cdef class SumsMemory:
    cdef Sums *items

    def __cinit__(self, Py_ssize_t count, Vote vote):
        self.items = allocate_sums(count, vote.n_sums, 2 * vote.voters.n_indicators)
        if self.items == NULL:
            raise MemoryError("No memory for counting votes.")

    def __dealloc__(self):
        free(self.items)


@cython.final
cdef class Vote:
    """The predictions for `n_queries` queries. Threads may `count` different queries at once.

    `ks` is one k, or an ascending intp array, which gives the result a second axis. Give `count` lists
    that are `depth` wide, then take `result()`. With None for `ks`, and so for `depth`, whole lists vote,
    and a query with no vote is marked in `voteless`. Its result is all zero bytes.
    """

    cdef readonly object depth
    cdef readonly cnp.ndarray voteless
    cdef readonly bint needs_order  # whether the order of a list can change the result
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
            self.only_k = PY_SSIZE_T_MAX if ks is None else ks
            self.ks = &self.only_k
            self.n_ks = 1
        if ks is None:
            self.voteless = np.zeros(n_queries, bool)
        else:
            # One more neighbour shows whether the k-th distance is shared.
            self.depth = self.ks[self.n_ks - 1] + self.include_ties
        self.n_sums = voters.n_classes + voters.n_targets + voters.n_indicators
        self.needs_order = (
            self.is_weighted(voters.sample_weight_data) or self.nearest_wins or voters.n_targets
        )
        self.allocate(n_queries)

    cdef int allocate(self, Py_ssize_t n_queries) except -1:
        cdef cnp.npy_intp shape[4]
        cdef int rank = 1 if self.k_array is None else 2
        cdef cnp.ndarray labels
        shape[0] = n_queries
        shape[1] = self.n_ks
        if self.voters.n_indicators:
            shape[rank] = self.n_sums
            rank += 1
        if self.output == LABELS or self.output == CODES:
            labels = self.voters.classes
            if self.output == CODES or holds_objects(labels):
                labels = self.voters.class_numbers
            self.label_data = <char *>cnp.PyArray_DATA(labels)
            self.label_size = cnp.PyArray_ITEMSIZE(labels)
            self.values = empty_like_type(labels, rank, shape)
            if self.voteless is not None:
                memset(cnp.PyArray_DATA(self.values), 0, cnp.PyArray_NBYTES(self.values))
        else:
            if self.output == PROBABILITIES or self.voters.targets.ndim == 2:
                shape[rank] = 2 if self.voters.n_indicators else self.n_sums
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

    def count(self, NeighbourLists lists not None, cnp.ndarray kernel=None):
        """Count the votes of some of the queries. `kernel` spares calling `weigh`, if there is one k."""
        cdef Py_ssize_t which
        cdef unsigned float_mode = enter_standard_mode()
        try:
            if self.weigh is None or kernel is not None:
                self.count_ks(lists, kernel, 0, self.n_ks)
            else:
                # A user's weights may depend on all k distances, so each k gets a count of its own.
                for which in range(self.n_ks):
                    self.count_ks(lists, weights_of(self.weigh, lists, self.ks[which]), which, which + 1)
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
        cdef SumsMemory memory = SumsMemory.__new__(SumsMemory, 1, self)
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
                if self.voters.n_indicators:
                    self.fetch_indicators(&ballots, min(line + INDICATOR_LINES_AHEAD, n_lines - 1))
                    if is_plain and self.count_plain_indicators(memory.items, &ballots, line, query):
                        continue
                elif line + LINES_AHEAD < n_lines:
                    self.fetch_voters(&ballots, line + LINES_AHEAD)
                self.clear(memory.items, &ballots, line, first_k)
                if is_plain and self.voters.n_classes:
                    self.count_plain_line(memory.items, &ballots, line, query)
                elif not self.count_line(memory.items, &ballots, line, query, stop_k):
                    tied_data[n_tied] = line
                    n_tied += 1
        group_size = max(1, min(SUM_ENTRIES // self.n_sums, PAGE_ENTRIES // FIRST_PAGE))
        if n_tied:
            memory = SumsMemory.__new__(SumsMemory, min(group_size, n_tied), self)
        first = 0
        while first < n_tied:
            lines = tied[first : min(first + group_size, n_tied)]
            self.count_tied(lists, &ballots, lines, memory, first_k, stop_k)
            first += group_size
        return 0

    cdef int count_tied(
        self, NeighbourLists lists, const Ballots *first_ballots, cnp.ndarray lines, SumsMemory memory,
        Py_ssize_t first_k, Py_ssize_t stop_k,
    ) except -1:
        """Count again the lines whose ties run past the first page, each on sums that can be resumed."""
        cdef Py_ssize_t n_lines = len(lines)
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
                self.clear(&memory.items[slot], first_ballots, line, first_k)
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
                    self.clear_new_classes(&memory.items[slot], &ballots, i)
                    if not self.count_line(&memory.items[slot], &ballots, i, query, stop_k):
                        last_row_data[slot] = last_row(&ballots, i)
                        slot_data[n_open] = slot
                        n_open += 1
            if n_open:
                pending.append((slots[:n_open], min(width * PAGE_GROWTH, PAGE_ENTRIES)))
        return 0

    cdef Ballots read(self, NeighbourLists lists, cnp.ndarray kernel) except *:
        cdef Ballots ballots = ballots_of(lists, kernel, self.voters)
        ballots.is_weighted = self.is_weighted(ballots.sample_weights)
        return ballots

    cdef inline bint is_weighted(self, const double *sample_weights) noexcept:
        return self.by_distance or self.weigh is not None or self.voters.class_weight_data or sample_weights

    cdef inline int32_t class_of(self, const Ballots *ballots, Py_ssize_t voter) noexcept nogil:
        if self.voters.class_of_code_data:
            return self.voters.class_of_code_data[code_at(&ballots.codes, voter)]
        return code_at(&ballots.codes, voter)

    cdef inline const uint8_t *indicators_of(self, const Ballots *ballots, Py_ssize_t voter) noexcept nogil:
        return <const uint8_t *>ballots.codes.data + voter * ballots.codes.stride

    cdef inline void clear(
        self, Sums *sums, const Ballots *ballots, Py_ssize_t line, Py_ssize_t first_k
    ) noexcept nogil:
        """Make the sums ready for this line."""
        cdef Py_ssize_t i, entry, first = line_start(ballots, line), stop = line_start(ballots, line + 1)
        start(sums, first_k, ballots.distances[first] if first < stop else 0)
        if self.voters.n_targets:
            for i in range(self.voters.n_targets):
                sums.targets[i] = TargetVotes(sum=0, mean=0, variance=0, scale=1)
        elif self.voters.n_indicators:
            memset(sums.sides, 0, sums.n_sides * sizeof(double))
        elif self.voters.n_classes <= stop - first:
            for i in range(self.voters.n_classes):
                clear_class(sums, i)
        else:
            for entry in range(first, stop):
                if ballots.rows[entry] >= 0:
                    clear_class(sums, self.class_of(ballots, voter_at(ballots, entry)))

    cdef inline void clear_new_classes(
        self, Sums *sums, const Ballots *ballots, Py_ssize_t line
    ) noexcept nogil:
        """Make them ready for a further page too."""
        cdef Py_ssize_t entry
        if self.voters.n_classes:
            note_met(sums)
            for entry in range(line_start(ballots, line), line_start(ballots, line + 1)):
                if ballots.rows[entry] >= 0:
                    clear_unmet(sums, self.class_of(ballots, voter_at(ballots, entry)))

    cdef inline void fetch_voters(self, const Ballots *ballots, Py_ssize_t line) noexcept nogil:
        """What the neighbours vote for, and the place for the result, are anywhere in memory."""
        cdef Py_ssize_t entry, first = line_start(ballots, line), n_targets = self.voters.n_targets
        cdef const char *data = <const char *>ballots.targets if n_targets else ballots.codes.data
        cdef Py_ssize_t stride = n_targets * sizeof(double) if n_targets else ballots.codes.stride
        cdef Py_ssize_t size = self.label_size if self.label_size else self.n_sums * sizeof(double)
        for entry in range(first, min(line_start(ballots, line + 1), first + FETCHED_VOTERS)):
            prefetch(data + max(voter_at(ballots, entry), 0) * stride)
        prefetch(self.value_data + query_on(ballots, line) * self.n_ks * size)

    cdef inline void fetch_indicators(self, const Ballots *ballots, Py_ssize_t line) noexcept nogil:
        """The same, where each is many bytes."""
        cdef Py_ssize_t entry, first = line_start(ballots, line)
        cdef Py_ssize_t size = self.n_ks * self.n_sums * self.label_size
        for entry in range(first, min(line_start(ballots, line + 1), first + FETCHED_VOTERS)):
            fetch(self.indicators_of(ballots, max(voter_at(ballots, entry), 0)), self.n_sums)
        if size:
            fetch(self.value_data + query_on(ballots, line) * size, size)

    cdef inline bint count_plain_indicators(
        self, Sums *sums, const Ballots *ballots, Py_ssize_t line, Py_ssize_t query
    ) noexcept nogil:
        """`count_line` under the default rules, for one k and a short line. False if it is not such."""
        cdef Py_ssize_t entry, first = line_start(ballots, line), count = self.n_sums
        cdef Py_ssize_t n_votes = min(self.ks[0], line_start(ballots, line + 1) - first)
        if self.n_ks > 1 or not 0 < n_votes <= MOST_PLAIN_VOTES or ballots.rows[first + n_votes - 1] < 0:
            return False
        cdef uint8_t *counts = start_plain_indicators(sums)
        for entry in range(first, first + n_votes):
            add_plain_indicators(counts, self.indicators_of(ballots, voter_at(ballots, entry)), count)
        if self.label_data:
            counts_to_winners(counts, count, n_votes)
            self.report_winners(query, counts)
        else:
            counts_to_sides(sums, counts, n_votes)
            write_side_shares(sums, <double *>self.value_data + query * sums.n_sides)
        return True

    cdef inline void report_winners(self, Py_ssize_t cell, const uint8_t *winners) noexcept nogil:
        cdef char *out = self.value_data + cell * self.n_sums * self.label_size
        write_winners(out, winners, self.n_sums, self.label_data, self.label_size)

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
                sums.last_kernel = ballots.kernel[kernel_start(ballots, line) + column]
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
        elif self.voters.n_indicators:
            add_indicators(sums, self.indicators_of(ballots, voter), vote)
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
            if self.voteless is None:
                self.has_voteless_query = True
            else:
                cnp.PyArray_BYTES(self.voteless)[query] = True
        elif self.voters.n_indicators:
            if self.label_data:
                self.report_winners(cell, sides_to_winners(sums))
            else:
                write_side_shares(sums, <double *>self.value_data + cell * sums.n_sides)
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
