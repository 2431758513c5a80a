"""Rows in order of falling score.

Each row becomes an integer key (`keys.pxd`) that travels with its weight. The rows are dealt into buckets,
which are ranges of scores small enough for the cache, and then each bucket is sorted (`radix_sort.pxd`).
Both steps are stable, so the order does not depend on the number of threads. Rows of only a few distinct
scores, as votes give, are first pooled into one weighted row for each score and class.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from cknn._inputs._arrays cimport new_vector
from cknn.metrics._hints cimport prefetch
from cknn.metrics._ranked.keys cimport PlainRow, WeightedRow, bits_of, key_of, order_of, row_t, scores_differ
from cknn.metrics._ranked.radix_sort cimport WIDEST_DIGIT, bit_length, sort_rows

import numpy as np

from cknn._machine import usable_cores
from cknn._threads import run

cnp.import_array()

cdef enum:
    BUCKETS_FROM_ROWS = 1 << 15  # fewer rows are only split by the sign of their score
    BUCKET_ROWS = 2048
    MOST_BUCKETS = 1024  # each keeps a cache line open while the rows are dealt
    SAMPLED_PER_BUCKET = 16
    MOST_BINS = 1 << 16  # buckets are runs of these equal ranges of keys
    TASK_ROWS = 1 << 16
    BLOCK_ROWS = 256
    MOST_POOLED = 255  # scores
    POOL_BITS = 11
    CACHE_LINE = 64
    PAGE_BYTES = 4096

cdef struct Columns:
    const uint8_t *is_positive
    const char *scores
    Py_ssize_t stride
    bint is_float32
    const double *weights  # NULL when there are none

# Rows 2 * i and 2 * i + 1 are the negative and the positive rows of one score.
cdef struct Pool:
    double[2 * MOST_POOLED] scores, weights
    uint8_t[2 * MOST_POOLED] is_positive


cdef list for_each_section(Ranking ranking, SectionTask task, const void *argument):
    """The result of `task` for each section, in order."""
    if ranking.n_sections == 1:
        return [run_task(ranking, task, 0, argument)]
    numbers = range(ranking.n_sections)
    return run(lambda number: run_task(ranking, task, number, argument), numbers, usable_cores())


cdef double run_task(Ranking ranking, SectionTask task, Py_ssize_t number, const void *argument) except -1:
    with nogil:
        return task(ranking, number, argument)


cdef inline uint64_t non_finite_flag(uint64_t bits) noexcept nogil:
    """The top bit is set for NaN and infinity: only their exponent carries into it."""
    return (bits << 1 >> 1) + (<uint64_t>1 << 52)


cdef inline double score_at(const Columns *columns, Py_ssize_t row) noexcept nogil:
    cdef const char *score = columns.scores + row * columns.stride
    return (<const float *>score)[0] if columns.is_float32 else (<const double *>score)[0]


cdef bint read_orders(Columns columns, Py_ssize_t start, Py_ssize_t n, uint64_t *orders) noexcept nogil:
    """Read `n` scores; False if one of them, or its weight, is not valid."""
    cdef uint64_t bits, faults = 0
    cdef Py_ssize_t row
    for row in range(n):
        bits = bits_of(score_at(&columns, start + row))
        orders[row] = order_of(bits)
        faults |= non_finite_flag(bits)
    for row in range(n if columns.weights != NULL else 0):
        bits = bits_of(columns.weights[start + row])
        faults |= bits | non_finite_flag(bits)
    return not faults >> 63


cdef inline void fill_row(row_t *row, const Columns *columns, Py_ssize_t at, uint64_t order) noexcept nogil:
    row.key = key_of(order, columns.is_positive[at] != 0)
    if row_t is WeightedRow:
        row.weight = columns.weights[at]


cdef Py_ssize_t pool_rows(Columns columns, Py_ssize_t n_given, Pool *pool) noexcept nogil:
    """The number of pooled rows; 0 if the scores prove to be too many, or a weight is not valid."""
    cdef uint8_t[1 << POOL_BITS] table  # each score's number, from 1, by its hash
    cdef Py_ssize_t row, n_pooled = 0
    cdef double score, weight = 1, total = 0
    cdef uint64_t bits, slot
    memset(table, 0, sizeof(table))
    for row in range(n_given):
        score = score_at(&columns, row)
        bits = bits_of(score)
        slot = (bits ^ bits >> 29) * 0x9E3779B97F4A7C15ULL >> (64 - POOL_BITS)
        while table[slot] and pool.scores[2 * table[slot] - 1] != score:
            slot = (slot + 1) % sizeof(table)
        if not table[slot]:
            if n_pooled >= min(2 * MOST_POOLED, 32 + row):  # give up early if most rows bring a new score
                return 0
            pool.scores[n_pooled] = pool.scores[n_pooled + 1] = score
            pool.weights[n_pooled] = pool.weights[n_pooled + 1] = 0
            pool.is_positive[n_pooled], pool.is_positive[n_pooled + 1] = False, True
            n_pooled += 2
            table[slot] = <uint8_t>(n_pooled // 2)
        if columns.weights != NULL:
            weight = columns.weights[row]
            total += weight if weight >= 0 else INFINITY
        pool.weights[2 * table[slot] - 2 + (columns.is_positive[row] != 0)] += weight
    return n_pooled if total < INFINITY else 0


cdef bint split_by_sign(row_t *rows, Columns columns, Py_ssize_t n_given, Py_ssize_t *bounds) noexcept nogil:
    """Fill two buckets, of the scores from zero up and of those below; False if a value is not valid."""
    cdef uint64_t[BLOCK_ROWS] orders
    cdef Py_ssize_t n, row, start, place = 0
    cdef uint64_t sign, is_kept = True, any_order = 0
    for sign in range(2):
        bounds[sign] = place
        start = 0
        while start < n_given and (sign == 0 or any_order >> 63):
            n = min(<Py_ssize_t>BLOCK_ROWS, n_given - start)
            if not read_orders(columns, start, n, orders):
                return False
            for row in range(n):  # has no branch: the next row overwrites one that does not belong here
                fill_row(rows + min(place, n_given), &columns, start + row, orders[row])
                if row_t is WeightedRow:
                    is_kept = columns.weights[start + row] != 0
                place += is_kept & (orders[row] >> 63 == sign)
                any_order |= orders[row]
            start += n
    bounds[2] = min(place, n_given)
    return True


@cython.final
cdef class _Dealer:
    """Deals rows into buckets, whose limits come from a sample: one pass counts, and a second moves."""

    cdef Columns columns
    cdef void *rows
    cdef Py_ssize_t n_given, n_buckets, task_rows, last_bin
    cdef uint64_t least
    cdef int shift
    cdef cnp.ndarray bucket_of_bin, bucket_of_row
    cdef cnp.ndarray places  # a row for each task, and a column for each bucket

    cdef tuple deal(self):
        """(where each bucket starts and the last stops, the first negative row), or None for bad values."""
        self.choose_buckets()
        self.task_rows = max(<Py_ssize_t>TASK_ROWS, self.n_given // 32 + 1)
        cdef Py_ssize_t n_tasks = (self.n_given - 1) // self.task_rows + 1
        threads = usable_cores() if n_tasks > 1 else 1
        self.places = np.zeros((n_tasks, self.n_buckets + 1), np.intp)
        self.bucket_of_row = new_vector(self.n_given, cnp.NPY_UINT16)
        negatives = run(self.count, range(n_tasks), threads)
        if None in negatives:
            return None
        sizes = self.places.T.ravel()
        self.places = (sizes.cumsum() - sizes).reshape(-1, n_tasks).T.copy()
        bounds = self.places[0].copy()
        run(self.move, range(n_tasks), threads)
        return bounds, bounds[self.n_buckets] - sum(negatives)

    cdef choose_buckets(self):
        cdef Py_ssize_t row, wanted = min(self.n_given // BUCKET_ROWS, <Py_ssize_t>MOST_BUCKETS)
        cdef Py_ssize_t n_sampled = wanted * SAMPLED_PER_BUCKET
        orders = new_vector(n_sampled, cnp.NPY_UINT64)
        cdef uint64_t *sample = <uint64_t *>cnp.PyArray_DATA(orders)
        for row in range(n_sampled):
            sample[row] = order_of(bits_of(score_at(&self.columns, row * (self.n_given // n_sampled))))
        self.least = orders.min()
        cdef uint64_t span = <uint64_t>orders.max() - self.least
        cdef int bits = bit_length(min(self.n_given // 8, <Py_ssize_t>MOST_BINS - 1))
        self.shift = max(bit_length(span) - bits, 0)
        self.last_bin = span >> self.shift
        sizes = np.bincount(((orders - self.least) >> self.shift).astype(np.intp))
        self.bucket_of_bin = ((sizes.cumsum() - sizes) // SAMPLED_PER_BUCKET).astype(np.uint16)
        self.n_buckets = wanted + 1

    def count(self, Py_ssize_t task):
        """Find and count the buckets of a task's rows. Gives the number of negative scores kept, or None.

        Negative scores move on one bucket, so that none holds both signs. Weightless rows go in an extra one.
        """
        cdef const uint16_t *bucket_of_bin = <uint16_t *>cnp.PyArray_DATA(self.bucket_of_bin)
        cdef uint16_t *buckets = <uint16_t *>cnp.PyArray_DATA(self.bucket_of_row)
        cdef Py_ssize_t *sizes = <Py_ssize_t *>cnp.PyArray_GETPTR2(self.places, task, 0)
        cdef Py_ssize_t start = task * self.task_rows, stop = min(start + self.task_rows, self.n_given)
        cdef const double *weights = self.columns.weights
        cdef Py_ssize_t width = sizeof(PlainRow) if weights == NULL else sizeof(WeightedRow)
        cdef Py_ssize_t n, row, page, n_negative = 0
        cdef uint64_t bucket, sign, least = self.least, last_bin = self.last_bin, extra = self.n_buckets
        cdef int shift = self.shift
        cdef uint64_t[BLOCK_ROWS] orders
        cdef bint is_valid = True
        with nogil:
            # Every thread will write all over the rows. Touched here, each fresh page is cleared only once.
            for page in range((stop - start) * width // PAGE_BYTES):
                (<char *>self.rows)[start * width + page * PAGE_BYTES] = 0
            while start < stop and is_valid:
                n = min(<Py_ssize_t>BLOCK_ROWS, stop - start)
                is_valid = read_orders(self.columns, start, n, orders)
                for row in range(n):
                    sign = orders[row] >> 63
                    bucket = bucket_of_bin[min((max(orders[row], least) - least) >> shift, last_bin)] + sign
                    if weights != NULL and weights[start + row] == 0:
                        bucket, sign = extra, 0
                    buckets[start + row] = <uint16_t>bucket
                    sizes[bucket] += 1
                    n_negative += sign
                start += n
        return n_negative if is_valid else None

    def move(self, Py_ssize_t task):
        with nogil:
            if self.columns.weights == NULL:
                move_rows(self, <PlainRow *>self.rows, task)
            else:
                move_rows(self, <WeightedRow *>self.rows, task)


cdef void move_rows(_Dealer dealer, row_t *rows, Py_ssize_t task) noexcept nogil:
    cdef const uint16_t *buckets = <uint16_t *>cnp.PyArray_DATA(dealer.bucket_of_row)
    cdef Py_ssize_t *places = <Py_ssize_t *>cnp.PyArray_GETPTR2(dealer.places, task, 0)
    cdef Py_ssize_t row, place, start = task * dealer.task_rows
    cdef Columns columns = dealer.columns
    for row in range(start, min(start + dealer.task_rows, dealer.n_given)):
        place = places[buckets[row]]
        places[buckets[row]] = place + 1
        fill_row(rows + place, &columns, row, order_of(bits_of(score_at(&columns, row))))
        prefetch(<char *>(rows + place) + CACHE_LINE)


cdef bint sort_buckets(row_t *rows, const Py_ssize_t *bounds, Py_ssize_t n, Section *found) noexcept nogil:
    """Sort `n` buckets, and count their distinct scores and positive rows; False when memory runs out."""
    cdef Py_ssize_t bucket, row, largest = 1, n_scores = 0, n_positive = 0
    for bucket in range(n):
        largest = max(largest, bounds[bucket + 1] - bounds[bucket])
    cdef size_t n_starts = min(2 * largest, 1 << WIDEST_DIGIT)
    cdef row_t *spare = <row_t *>malloc(largest * sizeof(row_t) + n_starts * sizeof(uint32_t))
    if spare == NULL:
        return False
    cdef uint32_t *starts = <uint32_t *>(spare + largest)
    for bucket in range(n):
        if bounds[bucket] == bounds[bucket + 1]:
            continue
        sort_rows(rows + bounds[bucket], spare, bounds[bucket + 1] - bounds[bucket], starts)
        n_scores += 1
        n_positive += rows[bounds[bucket]].key & 1
        for row in range(bounds[bucket] + 1, bounds[bucket + 1]):
            n_scores += scores_differ(rows[row].key, rows[row - 1].key)
            n_positive += rows[row].key & 1
    free(spare)
    found.first_score = n_scores
    found.tp = n_positive
    found.fp = bounds[n] - bounds[0] - n_positive
    return True


cdef void add_up(Ranking ranking) noexcept nogil:
    """Turn each section's own counts, which the next one holds, into running totals.

    Weights are added one by one, in the walk's order, so that recall never falls and ends at exactly 1.
    """
    cdef const WeightedRow *rows = <WeightedRow *>ranking.rows
    cdef Section *section
    cdef double hit, tp = 0, fp = 0
    cdef Py_ssize_t number, row
    for number in range(ranking.n_sections):
        section = ranking.sections + number
        if ranking.is_weighted:
            for row in range(section.start, section.stop):
                hit = rows[row].weight * <int>(rows[row].key & 1)
                tp += hit
                fp += rows[row].weight - hit
        else:
            tp += section[1].tp
            fp += section[1].fp
        ranking.n_scores += section[1].first_score
        section[1].first_score = ranking.n_scores
        section[1].tp = tp
        section[1].fp = fp
    ranking.positives = tp
    ranking.negatives = fp


cdef double sort_section(Ranking ranking, Py_ssize_t number, const void *bucket_bounds) except -1 nogil:
    """Sort the buckets of one section, and leave its counts in the next."""
    cdef const Py_ssize_t *bounds = <const Py_ssize_t *>bucket_bounds
    cdef Section *section = ranking.sections + number
    cdef bint is_done
    while bounds[0] < section.start:
        bounds += 1
    cdef Py_ssize_t n_buckets = 0
    while bounds[n_buckets] < section.stop:
        n_buckets += 1
    if ranking.is_weighted:
        is_done = sort_buckets(<WeightedRow *>ranking.rows, bounds, n_buckets, section + 1)
    else:
        is_done = sort_buckets(<PlainRow *>ranking.rows, bounds, n_buckets, section + 1)
    if not is_done:
        raise MemoryError
    return 0


cdef sort_sections(Ranking ranking, const Py_ssize_t *bounds, Py_ssize_t n_buckets):
    """Group the buckets into sections, and sort each on a thread."""
    cdef Py_ssize_t bucket, start = 0
    ranking.n_rows = bounds[n_buckets]
    ranking.section_memory = new_vector((n_buckets + 1) * sizeof(Section), cnp.NPY_UINT8)
    ranking.sections = <Section *>cnp.PyArray_DATA(ranking.section_memory)
    for bucket in range(1, n_buckets + 1):
        if bucket == n_buckets or start + TASK_ROWS <= bounds[bucket] < ranking.n_rows:
            ranking.sections[ranking.n_sections] = Section(start, bounds[bucket], 0, 0, 0)
            ranking.n_sections += 1
            start = bounds[bucket]
    ranking.sections[ranking.n_sections] = Section(start, start, 0, 0, 0)
    for_each_section(ranking, sort_section, bounds)
    with nogil:
        add_up(ranking)


@cython.final
cdef class Ranking:
    """Rank rows by score, from aligned vectors of one length.

    `is_positive` is contiguous and boolean, `scores` float32 or float64, and `weights` contiguous float64 or
    None. Rows of weight 0 are left out. `is_valid` is false if a score or weight is not finite or a weight is
    negative; nothing else then has a meaning.
    """

    def __cinit__(self, cnp.ndarray is_positive not None, cnp.ndarray scores not None, cnp.ndarray weights):
        cdef Py_ssize_t n_given = scores.shape[0]
        if <size_t>n_given > UINT32_MAX:
            raise ValueError(f"A curve takes at most {UINT32_MAX:,} rows, but there are {n_given:,}.")
        self.counts_rows = weights is None
        cdef Columns columns
        columns.is_positive = <uint8_t *>cnp.PyArray_DATA(is_positive)
        columns.scores = cnp.PyArray_BYTES(scores)
        columns.stride = scores.strides[0]
        columns.is_float32 = cnp.PyArray_TYPE(scores) == cnp.NPY_FLOAT32
        columns.weights = NULL if weights is None else <double *>cnp.PyArray_DATA(weights)
        cdef _Dealer dealer
        cdef Pool pool
        cdef Py_ssize_t n_pooled
        with nogil:
            n_pooled = pool_rows(columns, n_given, &pool)
        if n_pooled:
            columns = Columns(&pool.is_positive[0], <char *>pool.scores, 8, False, &pool.weights[0])
            n_given = n_pooled
        self.is_weighted = columns.weights != NULL
        self.row_memory = new_vector((n_given + 1) * (1 + self.is_weighted), cnp.NPY_UINT64)
        self.rows = cnp.PyArray_DATA(self.row_memory)
        if n_given >= BUCKETS_FROM_ROWS:
            dealer = _Dealer()
            dealer.columns, dealer.rows, dealer.n_given = columns, self.rows, n_given
            dealt = dealer.deal()
            self.is_valid = dealt is not None
            if self.is_valid:
                bounds, self.first_negative = dealt
                sort_sections(self, <Py_ssize_t *>cnp.PyArray_DATA(bounds), len(bounds) - 1)
            return
        cdef Py_ssize_t[3] by_sign
        if self.is_weighted:
            self.is_valid = split_by_sign(<WeightedRow *>self.rows, columns, n_given, by_sign)
        else:
            self.is_valid = split_by_sign(<PlainRow *>self.rows, columns, n_given, by_sign)
        if self.is_valid:
            self.first_negative = by_sign[1]
            sort_sections(self, by_sign, 2)
