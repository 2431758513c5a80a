# lanes: float32
"""Bound the distances from a sparse query to a tile of rows, reading only the query's own columns.

Write N(
    x
) for the sum of |x_j|^p. Only shared columns make the distance's p-th power D differ from N(q) + N(x):

    D = N(q) + N(x) + the sum over shared columns of (|q_j - x_j|^p - |q_j|^p - |x_j|^p)

Why the bound is safe. Rounding the points to floats, and summing m terms, errs by less than (m + 16) epsilon
times N(q) + N(x) + D. For other p, each power is within a relative 1e-5 (p + 1); and below p = 1, moving a
value by epsilon moves a term by epsilon^p of its size. `error` covers all this, and `floor` what underflows.

The common columns can lower D by no more than 2 |q| |x| for p = 2, or 2 min(
    |q|, |x|
) for p = 1, in lengths over
those columns. In text they weigh little, so they are read only for the rows that this does not rule out.

For p = infinity a row is at least as far as its largest value, unless the query has that column too.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, pow
from libc.stdint cimport int32_t
from libc.string cimport memset

from cknn._search.distance.bounds cimport v_exp2, v_log2
from cknn._search.distance.distance cimport (
    ABSOLUTES, LARGEST, NO_NORM, POWERS, SQUARES, Coordinates, Distance, Norm, prefetch,
)
from cknn._search.distance.exact cimport measure
from cknn._search.results.nearest cimport VERIFY_BATCH, Query, Search, is_too_far, offer_many, refresh
from cknn._search.results.shortlist cimport (
    Gauge, Shortlist, begin, conclude, place_shortlist, review, shortlist_bytes, update_limit,
)
from cknn._search.results.verify cimport verify_range
from cknn._search.simd.simd cimport (
    ALL_LANES, LANES, REAL_MAX, count_bits, lowest_bit, real, v_abs, v_at_most, v_fma, v_load, v_max, v_min,
    v_mul, v_splat, v_store, v_sub, vec,
)
from cknn._search.sparse_scan.layout cimport (
    ROW_GROUP, Columns, Posting, find, point_of_entries, scale_of, to_length, with_term,
)
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace, carve, reserve, spend

cdef enum:
    VECTORS = 8
    STEP = VECTORS * LANES
    # A tile's sums stay in the first cache.
    TILE_ROWS = 8192
    PREFETCHED_LINES = 6

cdef real MARKED = -1e35


cdef struct Term:
    # A column of the query.
    const Posting* next
    const Posting* end
    const real* common
    real value
    real power


cdef struct Scanner:
    Shortlist shortlist  # first, so that a list of scanners is a list of shortlists
    Term* rare
    Term* common
    Py_ssize_t n_rare
    Py_ssize_t n_common
    double norm
    real common_length
    double error
    double floor
    # A row that has none of the first `n_keys` rare columns is at least this far, to the bit. Such rows often
    # tie, which no bound with an error can settle.
    Py_ssize_t n_keys
    double keyless_distance


cdef struct Scan:
    Workspace* workspace
    const SegmentView* segment
    const Columns* columns
    real* sums


cdef void add_term(const Scan* scan, Scanner* scanner, Term* term, double value) noexcept nogil:
    term.value = min(max(value, -1e30), 1e30)
    term.power = min(with_term(scan.workspace.distance, 0, term.value), 1e30)
    scanner.norm += term.power if fabs(value) < 1e30 else INFINITY


cdef bint prepare(const Scan* scan, Scanner* scanner, const Coordinates* query, double* spare) noexcept nogil:
    """Whether floats can bound this query's distances."""
    cdef const Distance* distance = scan.workspace.distance
    cdef const Columns* columns = scan.columns
    cdef const double* point = point_of_entries(distance, query.values, query.n_entries, spare)
    cdef Py_ssize_t entry, place
    cdef double value, size
    cdef Term term
    scanner.n_rare = scanner.n_common = scanner.n_keys = 0
    scanner.norm = scanner.keyless_distance = 0
    for place in range(columns.n_common):
        entry = find(query.columns, query.n_entries, columns.common_columns[place])
        value = (point[entry] if entry >= 0 else 0) - columns.centres[place]
        if value != 0:
            add_term(
                scan, scanner, &term, value * scale_of(distance, columns.common_columns[place]) * columns.unit
            )
            term.common = <const real*>columns.common + place * columns.common_stride
            scanner.common[scanner.n_common] = term
            scanner.n_common += 1
    scanner.common_length = to_length(distance, min(scanner.norm, 1e30))
    for entry in range(query.n_entries):
        if find(columns.common_columns, columns.n_common, query.columns[entry]) >= 0:
            continue
        size = point[entry] * scale_of(distance, query.columns[entry])
        add_term(scan, scanner, &term, size * columns.unit)
        place = find(columns.columns, columns.n_columns, query.columns[entry])
        term.next = columns.postings + columns.starts[max(place, 0)]
        term.end = columns.postings + columns.starts[place + 1]
        scanner.rare[scanner.n_rare] = term
        # The key is the rarest column of those with the largest value.
        if distance.norm == LARGEST and fabs(size) >= scanner.keyless_distance and (
            fabs(size) > scanner.keyless_distance
            or term.end - term.next < scanner.rare.end - scanner.rare.next
        ):
            scanner.keyless_distance, scanner.n_keys = fabs(size), 1
            scanner.rare[0], scanner.rare[scanner.n_rare] = term, scanner.rare[0]
        scanner.n_rare += 1

    if columns.disjoint_distance >= 0:
        scanner.norm = 1
        if scanner.n_common == 0:
            scanner.keyless_distance, scanner.n_keys = columns.disjoint_distance, scanner.n_rare
    elif distance.norm == LARGEST:
        scanner.norm = 0
    size = scanner.n_rare + scanner.n_common + 16
    scanner.error, scanner.floor = size * FLT_EPSILON, size * 1e-36
    if distance.norm == POWERS:
        scanner.error += 3e-5 * (distance.p + 1) + 2 * pow(FLT_EPSILON, min(distance.p, 1))
        scanner.floor = size * max(2.0**-56, 4 * pow(2, -126 * distance.p))
    return scanner.norm < 1e29 and scanner.error < 0.25


cdef inline double to_power(const Distance* distance, double length) noexcept nogil:
    if distance.norm == SQUARES:
        return length * length
    return pow(length, distance.p) if distance.norm == POWERS else length


cdef inline real threshold_of(const Scan* scan, const Scanner* scanner) noexcept nogil:
    """The shortlist's limit, for a bound that leaves out the query's own norm."""
    cdef double total = to_power(scan.workspace.distance, scanner.shortlist.limit) * (1 + scanner.error)
    return min(total + scanner.floor - scanner.norm * (1 - scanner.error), REAL_MAX)


cdef inline vec v_power(vec size, real p) noexcept nogil:
    return v_exp2(v_min(v_max(v_mul(v_log2(v_abs(size)), v_splat(p)), v_splat(-60)), v_splat(100)))


cdef void add_postings_for_powers(Term* term, real p, real* sums, int32_t stop) noexcept nogil:
    cdef real values[LANES]
    cdef Py_ssize_t lane, count = LANES
    cdef vec lanes
    while count == LANES:
        count = 0
        while count < LANES and term.next + count < term.end and term.next[count].row < stop:
            values[count] = term.next[count].value
            count += 1
        for lane in range(count, LANES):
            values[lane] = 0
        lanes = v_load(values)
        v_store(values, v_sub(v_power(v_sub(lanes, v_splat(term.value)), p), v_power(lanes, p)))
        for lane in range(count):
            sums[term.next[lane].row] += values[lane] - term.power
        term.next += count


cdef inline void add_posting(
    Norm norm, const Scan* scan, Posting posting, real value, real* sums
) noexcept nogil:
    """`sums` is indexed by row. With NO_NORM, the row is only marked."""
    cdef real two = 2, zero = 0  # Cython's own constants are doubles.
    if norm == SQUARES:
        sums[posting.row] -= two * value * posting.value
    elif norm == ABSOLUTES:
        sums[posting.row] -= (two if value > 0 else -two) * min(
            max(posting.value, min(value, zero)), max(value, zero)
        )
    elif norm == NO_NORM or fabs(posting.value) >= scan.columns.norms[posting.row]:
        sums[posting.row] = MARKED


cdef inline void add_postings(
    Norm norm, const Scan* scan, Term* term, real* sums, int32_t stop
) noexcept nogil:
    cdef const Posting* posting = term.next
    cdef const Posting* end = term.end
    cdef real value = term.value
    cdef Py_ssize_t item
    while end - posting >= 8 and posting[7].row < stop:
        prefetch(posting + 8 * PREFETCHED_LINES)
        for item in range(8):
            add_posting(norm, scan, posting[item], value, sums)
        posting += 8
    while posting < end and posting.row < stop:
        add_posting(norm, scan, posting[0], value, sums)
        posting += 1
    term.next = posting


cdef inline vec with_common(Norm norm, vec sums, vec values, real value) noexcept nogil:
    if norm == SQUARES:
        return v_fma(values, v_splat(-2 * value), sums)
    values = v_min(v_max(values, v_splat(min(value, <real>0))), v_splat(max(value, <real>0)))
    return v_fma(values, v_splat(-2 if value > 0 else 2), sums)


cdef void shortlist_rows(
    const Scan* scan, Scanner* scanner, const vec* bounds, unsigned hits, Py_ssize_t first
) noexcept nogil:
    cdef const Distance* distance = scan.workspace.distance
    cdef Shortlist* shortlist = &scanner.shortlist
    cdef real lanes[LANES]
    cdef Py_ssize_t lane
    cdef double lowest, highest
    v_store(lanes, bounds[0])
    while hits:
        lane = lowest_bit(hits)
        hits &= hits - 1
        lowest = lanes[lane] + scanner.norm * (1 - scanner.error) - scanner.floor
        highest = lowest + 4 * scanner.error * (
            scanner.norm + scan.columns.norms[first + lane]
        ) + 2 * scanner.floor
        shortlist.bounds[shortlist.size] = to_length(distance, lowest / (1 + scanner.error))
        shortlist.estimates[shortlist.size] = REAL_MAX if lanes[lane] < MARKED / 2 else to_length(
            distance, highest
        )
        shortlist.positions[shortlist.size] = first + lane
        shortlist.size += 1


cdef inline vec least_with_common(Norm norm, vec sums, const real* lengths, real length) noexcept nogil:
    if norm == SQUARES:
        return v_fma(v_load(lengths), v_splat(-2 * length), sums)
    return v_fma(v_min(v_load(lengths), v_splat(length)), v_splat(-2), sums) if norm == ABSOLUTES else sums


cdef inline void add_common(
    Norm norm, const Scanner* scanner, vec* bounds, Py_ssize_t first, Py_ssize_t n_vectors
) noexcept nogil:
    cdef const Term* term
    cdef Py_ssize_t item, vector
    for item in range(scanner.n_common):
        term = scanner.common + item
        for vector in range(n_vectors):
            bounds[vector] = with_common(
                norm, bounds[vector], v_load(term.common + first + vector * LANES), term.value
            )


cdef inline int scan_tile(
    Norm norm, const Scan* scan, Scanner* scanner, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    """With NO_NORM, only the rows that have a key column are let through."""
    cdef vec bounds[VECTORS]
    cdef real* sums = scan.sums - start
    cdef const real* norms = <const real*>scan.columns.norms
    cdef const real* lengths = <const real*>scan.columns.common_lengths
    cdef Py_ssize_t item, line, vector, row, first
    cdef Py_ssize_t n_terms = scanner.n_keys if norm == NO_NORM else scanner.n_rare
    cdef vec bound, least, shrink = v_splat(1 - scanner.error)
    cdef real length = scanner.common_length * (1 + scanner.error) + 1e-18
    cdef real threshold = MARKED / 2 if norm == NO_NORM else threshold_of(scan, scanner)
    cdef unsigned chosen
    for item in range(n_terms):
        for line in range(PREFETCHED_LINES):
            prefetch(scanner.rare[min(item + 1, n_terms - 1)].next + 8 * line)
        if norm == POWERS:
            add_postings_for_powers(scanner.rare + item, scan.workspace.distance.p, sums, stop)
        else:
            add_postings(norm, scan, scanner.rare + item, sums, stop)
    for item in range((stop - start + STEP - 1) // STEP):
        first = start + item * STEP
        least = v_splat(INFINITY)
        for vector in range(VECTORS):
            row = first + vector * LANES
            bound = v_fma(v_load(norms + row), shrink, v_load(sums + row))
            least = v_min(least, least_with_common(norm, bound, lengths + row, length))
        if v_at_most(least, v_splat(threshold)):
            chosen = 0
            for vector in range(VECTORS):
                row = first + vector * LANES
                bounds[vector] = v_fma(v_load(norms + row), shrink, v_load(sums + row))
                bound = least_with_common(norm, bounds[vector], lengths + row, length)
                chosen |= <unsigned>(v_at_most(bound, v_splat(threshold)) != 0) << vector
            if shortlist_step(norm, scan, scanner, bounds, chosen, first, threshold) and norm != NO_NORM:
                threshold = threshold_of(scan, scanner)
        for vector in range(VECTORS):
            v_store(sums + first + vector * LANES, v_splat(0))
    return spend(scan.workspace, (stop - start) * (scanner.n_common + 2) >> 3)


cdef inline bint is_tied(const Scanner* scanner, const vec* bounds, real threshold) noexcept nogil:
    """Whether a whole step is let through. Its rows are then likely to tie, which no estimate will settle."""
    cdef vec greatest = bounds[0]
    cdef Py_ssize_t vector
    for vector in range(1, VECTORS):
        greatest = v_max(greatest, bounds[vector])
    return scanner.n_common == 0 and v_at_most(greatest, v_splat(threshold)) == ALL_LANES


cdef inline bint shortlist_step(
    Norm norm, const Scan* scan, Scanner* scanner, vec* bounds, unsigned chosen, Py_ssize_t first,
    real threshold,
) except -1 nogil:
    """Finish the chosen vectors' bounds, and shortlist their rows. True if the limit may have fallen."""
    cdef Shortlist* shortlist = &scanner.shortlist
    cdef bint has_common = norm == SQUARES or norm == ABSOLUTES
    cdef Py_ssize_t vector, row
    cdef unsigned hits
    if shortlist.n_verified and is_tied(scanner, bounds, threshold):
        verify_range(scan.workspace, scan.segment, shortlist.query, first, first + STEP)
        update_limit(scan.workspace.distance, shortlist)
        return True
    if has_common and count_bits(chosen & 15) + count_bits(chosen >> 4) > VECTORS // 2:
        add_common(norm, scanner, bounds, first, VECTORS)
        has_common, chosen = False, 0
        for vector in range(VECTORS):
            chosen |= <unsigned>(v_at_most(bounds[vector], v_splat(threshold)) != 0) << vector
    while chosen:
        vector = lowest_bit(chosen)
        chosen &= chosen - 1
        row = first + vector * LANES
        if has_common:
            add_common(norm, scanner, bounds + vector, row, 1)
        hits = v_at_most(bounds[vector], v_splat(threshold))
        if hits:
            shortlist_rows(scan, scanner, bounds + vector, hits, row)
    if shortlist.size < shortlist.review_at:
        return False
    review(scan.workspace, scan.segment, &shortlist, 1)
    return True


cdef int scan_any_tile(const Scan* scan, Scanner* scanner, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
    cdef Norm norm = scan.workspace.distance.norm
    if scanner.keyless_distance > 0 and is_too_far(
        &scanner.shortlist.query.nearest, scanner.keyless_distance, scan.segment.first_row + start
    ) and (norm == LARGEST or threshold_of(scan, scanner) >= 1 - 2 * scanner.error):
        return scan_tile(NO_NORM, scan, scanner, start, stop)
    if norm == SQUARES:
        return scan_tile(SQUARES, scan, scanner, start, stop)
    if norm == ABSOLUTES:
        return scan_tile(ABSOLUTES, scan, scanner, start, stop)
    if norm == LARGEST:
        return scan_tile(LARGEST, scan, scanner, start, stop)
    return scan_tile(POWERS, scan, scanner, start, stop)


cdef int offer_lengths(
    Workspace* workspace, const SegmentView* segment, Query** empty, Py_ssize_t count
) except -1 nogil:
    """Rows of one length are as far from an empty query but for rounding, so such queries share a pass."""
    cdef Py_ssize_t positions[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    cdef double lengths[VERIFY_BATCH]
    cdef Py_ssize_t item, size, start = 0
    cdef double least
    while start < segment.rows.n_rows:
        size = min(segment.rows.n_rows - start, <Py_ssize_t>VERIFY_BATCH)
        for item in range(size):
            positions[item] = start + item
        measure(workspace, segment, empty[0], positions, size, lengths, rows)
        least = lengths[0]
        for item in range(size):
            least = min(least, lengths[item])
        for item in range(count):
            if not is_too_far(&empty[item].nearest, least, rows[0]):
                offer_many(workspace, &empty[item].nearest, lengths, rows, size)
                refresh(workspace, &empty[item].nearest)
        start += size
    return 0


cdef int scan_segment(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef const Columns* columns = <const Columns*>segment.layout
    cdef Py_ssize_t n_rows = segment.rows.n_rows, capacity = min(3 * queries[0].nearest.k, n_rows) + 128
    cdef Py_ssize_t item, start, stop, n_entries = 0, n_active = 0, n_empty = 0
    for item in range(count):
        n_entries += queries[item].at.n_entries
        if queries[item].at.n_entries == 0 and not columns.disjoint_distance >= 0:
            queries[item], queries[n_empty] = queries[n_empty], queries[item]
            n_empty += 1
    if n_empty:
        offer_lengths(workspace, segment, queries, n_empty)
        queries += n_empty
        count -= n_empty
    cdef Py_ssize_t scanner_bytes = sizeof(Scanner) + columns.n_common * sizeof(Term) + 4 * 64
    cdef char* memory = reserve(
        &workspace.search,
        TILE_ROWS * sizeof(real) + n_entries * (sizeof(Term) + sizeof(double)) + 128
        + count * (scanner_bytes + shortlist_bytes(capacity, STEP)),
    )
    cdef Scan scan = Scan(workspace, segment, columns, <real*>carve(&memory, TILE_ROWS * sizeof(real)))
    cdef Scanner** active = <Scanner**>carve(&memory, count * sizeof(Scanner*))
    cdef double* spare = <double*>carve(&memory, n_entries * sizeof(double))
    cdef Scanner* scanner
    memset(scan.sums, 0, TILE_ROWS * sizeof(real))
    for item in range(count):
        scanner = active[n_active] = <Scanner*>carve(&memory, sizeof(Scanner))
        scanner.rare = <Term*>carve(&memory, queries[item].at.n_entries * sizeof(Term))
        scanner.common = <Term*>carve(&memory, columns.n_common * sizeof(Term))
        if not prepare(&scan, scanner, &queries[item].at, spare):
            verify_range(workspace, segment, queries[item], 0, n_rows)
            continue
        place_shortlist(&scanner.shortlist, &memory, capacity, STEP, True)
        scanner.shortlist.gauge = Gauge(
            form=ABSOLUTES, p=1, unit=columns.unit, slack=0, stretch=1 + 1e-6, floor=1e-37
        )
        begin(workspace.distance, &scanner.shortlist, queries[item], workspace.distance.norm != LARGEST)
        n_active += 1

    while n_active:
        start = 0
        while start < n_rows:
            # The first tiles are small, so that ties are seen before many rows have been verified.
            stop = min(start + min(start + 2 * ROW_GROUP, <Py_ssize_t>TILE_ROWS), n_rows)
            for item in range(n_active):
                scan_any_tile(&scan, active[item], start, stop)
            start = stop
        n_active = conclude(workspace, segment, <Shortlist**>active, n_active)
        for item in range(n_active):
            prepare(&scan, active[item], &active[item].shortlist.query.at, spare)
    return 0


def install(size_t search):
    (<Search*>search)[0] = scan_segment
