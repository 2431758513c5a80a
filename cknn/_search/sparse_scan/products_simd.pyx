# lanes: float32
"""Sum the products of a sparse query with a tile of rows: for the inner product, or to count shared ones.

A count is exact in floats, and gives the distance of record. A product is raised by `error` times its size,
which covers all rounding, so its sum is an upper bound, and is 0 for rows that share no column. Values are
within a factor of 1e15 of their table's largest, or their query's, so no product underflows.
"""

from libc.float cimport FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, fabs, fabsf
from libc.string cimport memset

from cknn._search.distance.distance cimport MISMATCHES, Coordinates, Distance
from cknn._search.results.nearest cimport Nearest, Query, Search, is_too_far, offer, refresh
from cknn._search.results.verify cimport verify, verify_range
from cknn._search.simd.simd cimport LANES, LANES_LOG2, lowest_bit, real, v_at_most, v_load, v_splat, vec
from cknn._search.sparse_scan.layout cimport Columns, Posting, find
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace, carve, reserve, spend

cdef enum:
    TILE_ROWS = 4096
    VECTORS = 32 >> LANES_LOG2
    MOST_ENTRIES = 1 << 20


cdef struct Term:
    # A column of the query: a line with a value for every row, or else postings.
    const real* line
    const Posting* next
    const Posting* end
    real value


cdef struct Scanner:
    Query* query
    Term* terms
    Py_ssize_t n_terms
    double unit  # of the sums
    real error
    # For each count, the most ones that a wanted row may have, as far as unwanted rows have shown.
    real* most_ones
    Py_ssize_t needed  # no smaller count is wanted


cdef bint prepare(const Distance* distance, const Columns* columns, Scanner* scanner) noexcept nogil:
    """Whether floats can serve this query."""
    cdef const Coordinates* query = &scanner.query.at
    cdef Py_ssize_t entry, place
    cdef double value, largest = 0
    cdef bint is_served = query.n_entries < MOST_ENTRIES
    cdef Term* term
    for entry in range(query.n_entries):
        largest = max(largest, fabs(query.values[entry]))
    scanner.n_terms = scanner.needed = 0
    scanner.most_ones[0] = INFINITY
    scanner.unit = columns.unit / (largest if largest else 1)
    scanner.error = 0 if distance.of_counts != NULL else (query.n_entries + 8) * FLT_EPSILON
    for entry in range(query.n_entries):
        value = query.values[entry]
        if value == 0:
            continue
        term = scanner.terms + scanner.n_terms
        scanner.n_terms += 1
        scanner.most_ones[scanner.n_terms] = INFINITY
        if distance.of_counts != NULL:
            term.value = 1
            is_served &= value == 1 or distance.norm != MISMATCHES
        else:
            term.value = value / largest
            is_served &= fabs(value) > 1e-15 * largest and 1e-100 < largest < 1e100
        place = find(columns.common_columns, columns.n_common, query.columns[entry])
        term.line = <const real*>columns.common + place * columns.common_stride if place >= 0 else NULL
        place = find(columns.columns, columns.n_columns, query.columns[entry])
        term.next = columns.postings + columns.starts[max(place, 0)]
        term.end = columns.postings + columns.starts[place + 1]
    return is_served


cdef void add_products(const Scanner* scanner, real* sums, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t item, row
    cdef const Posting* posting
    cdef const real* line
    cdef real product, value, error = scanner.error
    memset(sums, 0, (stop - start + 32) * sizeof(real))
    for item in range(scanner.n_terms):
        line, posting, value = scanner.terms[item].line, scanner.terms[item].next, scanner.terms[item].value
        for row in range(0 if line == NULL else stop - start):
            product = value * line[start + row]
            sums[row] += product + error * fabsf(product)
        while posting < scanner.terms[item].end and posting.row < stop:
            product = value * posting.value
            sums[posting.row - start] += product + error * fabsf(product)
            posting += 1
        scanner.terms[item].next = posting


cdef inline double distance_at(
    const Distance* distance, const Scanner* scanner, double both, double row_ones
) noexcept nogil:
    cdef double only_row = row_ones - both
    return distance.of_counts(
        both, scanner.n_terms - both, only_row, distance.total_weight - scanner.n_terms - only_row
    )


cdef real least_wanted_sum(const Distance* distance, Scanner* scanner, Py_ssize_t row) noexcept nogil:
    """For the rows from this one on."""
    cdef const Nearest* nearest = &scanner.query.nearest
    cdef double product
    if distance.of_counts != NULL:
        while scanner.needed <= scanner.n_terms and is_too_far(
            nearest, distance_at(distance, scanner, scanner.needed, scanner.needed), row
        ):
            scanner.needed += 1
        return scanner.needed
    if nearest.ceiling_distance == 0 and is_too_far(nearest, 0, row):
        return FLT_MIN
    product = min(-nearest.ceiling_distance * scanner.unit, 1e30)
    return product - fabs(product) * FLT_EPSILON - FLT_MIN


cdef int offer_rows(
    Workspace* workspace, const SegmentView* segment, Scanner* scanner, const real* sums, Py_ssize_t first,
    unsigned chosen,
) except -1 nogil:
    """`chosen` has a bit for each of the 32 rows from `first`, whose sums these are."""
    cdef const float* ones = (<const Columns*>segment.layout).norms + first
    cdef Nearest* nearest = &scanner.query.nearest
    cdef Py_ssize_t positions[32]
    cdef Py_ssize_t place, count = 0
    cdef double length
    while chosen:
        place = lowest_bit(chosen)
        chosen &= chosen - 1
        if workspace.distance.of_counts == NULL:
            positions[count] = first + place
            count += 1
        elif ones[place] <= scanner.most_ones[<int>sums[place]]:
            length = distance_at(workspace.distance, scanner, sums[place], ones[place])
            if is_too_far(nearest, length, segment.first_row + first + place):
                scanner.most_ones[<int>sums[place]] = ones[place] - 1
            else:
                offer(workspace, nearest, length, segment.first_row + first + place)
    if count:
        verify(workspace, segment, scanner.query, positions, count)
    return refresh(workspace, nearest)


cdef int scan_tile(
    Workspace* workspace, const SegmentView* segment, Scanner* scanner, real* sums, Py_ssize_t start
) except -1 nogil:
    cdef Py_ssize_t vector, first = start, stop = min(start + TILE_ROWS, segment.rows.n_rows)
    cdef const Nearest* nearest = &scanner.query.nearest
    cdef double ceiling_row = nearest.ceiling_row
    cdef vec least = v_splat(least_wanted_sum(workspace.distance, scanner, segment.first_row + first))
    cdef unsigned chosen
    add_products(scanner, sums, start, stop)
    while first < stop:
        chosen = 0
        for vector in range(VECTORS):
            chosen |= v_at_most(least, v_load(sums + vector * LANES)) << vector * LANES
        if stop - first < 32:
            chosen &= (1u << (stop - first)) - 1
        if chosen:
            offer_rows(workspace, segment, scanner, sums, first, chosen)
            if ceiling_row != nearest.ceiling_row:
                ceiling_row = nearest.ceiling_row
                least = v_splat(least_wanted_sum(workspace.distance, scanner, segment.first_row + first + 32))
        first += 32
        sums += 32
    return spend(workspace, (stop - start) * (scanner.n_terms + 8) >> 4)


cdef int scan_segment(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef Py_ssize_t item, start = 0, n_entries = count, n_active = 0
    for item in range(count):
        n_entries += queries[item].at.n_entries
    cdef Py_ssize_t sum_bytes = (TILE_ROWS + 32) * sizeof(real)
    cdef char* memory = reserve(
        &workspace.search,
        sum_bytes + n_entries * (sizeof(Term) + sizeof(real)) + count * (sizeof(Scanner) + 128) + 64,
    )
    cdef real* sums = <real*>carve(&memory, sum_bytes)
    cdef Scanner* scanners = <Scanner*>carve(&memory, count * sizeof(Scanner))
    for item in range(count):
        scanners[n_active].query = queries[item]
        scanners[n_active].terms = <Term*>carve(&memory, queries[item].at.n_entries * sizeof(Term))
        scanners[n_active].most_ones = <real*>carve(&memory, (queries[item].at.n_entries + 1) * sizeof(real))
        if prepare(workspace.distance, <const Columns*>segment.layout, scanners + n_active):
            n_active += 1
        else:
            verify_range(workspace, segment, queries[item], 0, segment.rows.n_rows)
    while start < segment.rows.n_rows:
        for item in range(n_active):
            scan_tile(workspace, segment, scanners + item, sums, start)
        start += TILE_ROWS
    return 0


def install(size_t search):
    (<Search*>search)[0] = scan_segment
