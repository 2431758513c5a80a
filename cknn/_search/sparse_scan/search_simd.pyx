# lanes: float32
"""Bound the distances from a sparse query to a tile of rows, reading only the query's own columns.

Write N(
    x
) for the sum of |x_j|^p. Only shared columns make the distance's p-th power D differ from N(q) + N(x):

    D = N(q) + N(x) + the sum over shared columns of (|q_j - x_j|^p - |q_j|^p - |x_j|^p)

Why the bound is safe. Rounding the points to floats, and summing m terms, errs by less than (m + 16) epsilon
times N(q) + N(x) + D. For other p, each power is within a relative 1e-5 (p + 1); and below p = 1, moving a
value by epsilon moves a term by epsilon^p of its size. `error` covers all this, and `floor` what underflows.

For p = infinity a row is at least as far as its largest value, unless the query has that column too.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, fabs, pow, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from cknn._search.distance.bounds cimport v_exp2, v_log2
from cknn._search.distance.distance cimport (
    ABSOLUTES, LARGEST, NO_NORM, POWERS, SQUARES, Coordinates, Distance, Norm,
)
from cknn._search.results.nearest cimport Query, Search, is_too_far
from cknn._search.results.shortlist cimport (
    Gauge, Shortlist, begin, conclude, place_shortlist, review, shortlist_bytes,
)
from cknn._search.results.verify cimport verify_range
from cknn._search.simd.simd cimport (
    LANES, REAL_MAX, lowest_bit, real, v_abs, v_at_most, v_fma, v_load, v_max, v_min, v_mul, v_splat, v_store,
    v_sub, vec,
)
from cknn._search.sparse_scan.layout cimport (
    ROW_GROUP, Columns, Posting, point_of_entries, scale_of, with_term,
)
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace, carve, reserve, spend

cdef enum:
    VECTORS = 8
    STEP = VECTORS * LANES
    # A tile's sums stay in the first cache, and its common columns in the second for a block of queries.
    TILE_ROWS = 4096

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


cdef inline Py_ssize_t find(const int32_t* columns, Py_ssize_t count, int32_t column) noexcept nogil:
    """Its place among these ascending columns, or -1."""
    cdef Py_ssize_t first = 0
    if count == 0:
        return -1
    while count > 1:
        first += (count >> 1) * (columns[first + (count >> 1)] <= column)
        count -= count >> 1
    return first if columns[first] == column else -1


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


cdef inline double to_length(const Distance* distance, double total) noexcept nogil:
    total = max(total, 0)
    if distance.norm == SQUARES:
        return sqrt(total)
    return min(pow(total, 1 / distance.p), REAL_MAX) if distance.norm == POWERS else total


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


cdef inline void add_postings(
    Norm norm, const Scan* scan, Term* term, real* sums, int32_t stop
) noexcept nogil:
    """`sums` is indexed by row. With NO_NORM, the rows are only marked."""
    cdef const Posting* posting = term.next
    cdef const Posting* end = term.end
    cdef real value, factor = -2 * term.value, sign = 1 if term.value > 0 else -1, size = sign * term.value
    while posting < end and posting.row < stop:
        value = posting.value
        if norm == SQUARES:
            sums[posting.row] += factor * value
        elif norm == ABSOLUTES:
            sums[posting.row] -= 2 * max(min(sign * value, size), <real>0)
        elif norm == NO_NORM or fabs(value) >= scan.columns.norms[posting.row]:
            sums[posting.row] = MARKED
        posting += 1
    term.next = posting


cdef inline vec with_common(Norm norm, vec sums, vec values, real value) noexcept nogil:
    if norm == SQUARES:
        return v_fma(values, v_splat(-2 * value), sums)
    values = v_min(v_max(values, v_splat(min(value, <real>0))), v_splat(max(value, <real>0)))
    return v_fma(values, v_splat(-2 if value > 0 else 2), sums)


cdef int shortlist_rows(
    const Scan* scan, Scanner* scanner, const vec* bounds, Py_ssize_t first, real threshold
) except -1 nogil:
    cdef const Distance* distance = scan.workspace.distance
    cdef Shortlist* shortlist = &scanner.shortlist
    cdef real lanes[LANES]
    cdef Py_ssize_t vector, row
    cdef unsigned hits
    cdef double lowest, spread
    for vector in range(VECTORS):
        hits = v_at_most(bounds[vector], v_splat(threshold))
        v_store(lanes, bounds[vector])
        while hits:
            row = first + vector * LANES + lowest_bit(hits)
            lowest = lanes[lowest_bit(hits)] + scanner.norm * (1 - scanner.error) - scanner.floor
            spread = 4 * scanner.error * (scanner.norm + scan.columns.norms[row]) + 2 * scanner.floor
            hits &= hits - 1
            shortlist.bounds[shortlist.size] = to_length(distance, lowest / (1 + scanner.error))
            shortlist.estimates[shortlist.size] = to_length(
                distance, lowest + spread
            ) if lowest > -1e30 else REAL_MAX
            shortlist.positions[shortlist.size] = row
            shortlist.size += 1
    if shortlist.size >= shortlist.review_at:
        review(scan.workspace, scan.segment, &shortlist, 1)
    return 0


cdef inline int scan_tile(
    Norm norm, const Scan* scan, Scanner* scanner, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    """With NO_NORM, only the rows that have a key column are let through."""
    cdef vec bounds[VECTORS]
    cdef real* sums = scan.sums - start
    cdef const real* norms = <const real*>scan.columns.norms
    cdef const Term* term
    cdef Py_ssize_t item, vector, first = start
    cdef vec least, shrink = v_splat(1 - scanner.error)
    cdef real threshold = MARKED / 2 if norm == NO_NORM else threshold_of(scan, scanner)
    for item in range(scanner.n_keys if norm == NO_NORM else scanner.n_rare):
        if norm == POWERS:
            add_postings_for_powers(scanner.rare + item, scan.workspace.distance.p, sums, stop)
        else:
            add_postings(norm, scan, scanner.rare + item, sums, stop)
    while first < stop:
        for vector in range(VECTORS):
            bounds[vector] = v_fma(
                v_load(norms + first + vector * LANES), shrink, v_load(sums + first + vector * LANES)
            )
            v_store(sums + first + vector * LANES, v_splat(0))
        for item in range(scanner.n_common if norm == SQUARES or norm == ABSOLUTES else 0):
            term = scanner.common + item
            for vector in range(VECTORS):
                bounds[vector] = with_common(
                    norm, bounds[vector], v_load(term.common + first + vector * LANES), term.value
                )
        least = bounds[0]
        for vector in range(1, VECTORS):
            least = v_min(least, bounds[vector])
        if v_at_most(least, v_splat(threshold)):
            shortlist_rows(scan, scanner, bounds, first, threshold)
            threshold = threshold if norm == NO_NORM else threshold_of(scan, scanner)
        first += STEP
    return spend(scan.workspace, (stop - start) * (scanner.n_common + 2) >> 3)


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


cdef int scan_segment(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef const Columns* columns = <const Columns*>segment.layout
    cdef Py_ssize_t n_rows = segment.rows.n_rows, capacity = min(3 * queries[0].nearest.k, n_rows) + 128
    cdef Py_ssize_t item, start, stop, n_entries = 0, n_active = 0
    for item in range(count):
        n_entries += queries[item].at.n_entries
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
