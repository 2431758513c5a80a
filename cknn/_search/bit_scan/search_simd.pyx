# lanes: float32
"""Count the ones that a query shares with each row of a panel, a bit of every row's count at a time.

Only the lines of the query's own ones are read. They are summed by carry-save adders into *planes*, of
which the i-th holds bit i of each row's count. Each count starts so far below a power of two that the top
plane marks the rows that share enough to be wanted.

That is safe because no formula rises with the ones shared, or falls with those that only the row has. A
row's count then gives its distance of record, so nothing is verified.
"""

from libc.stdint cimport int32_t, uint32_t

from cknn._search.bit_scan.layout cimport LINE_WORDS, PANEL_ROWS, BitPanels
from cknn._search.distance.distance cimport MISMATCHES
from cknn._search.results.nearest cimport (
    KEEP_ALL, VERIFY_BATCH, Nearest, Query, Search, is_too_far, offer_many, settle,
)
from cknn._search.simd.simd cimport (
    LANES, LANES_LOG2, lowest_bit, real, v_and, v_load, v_or, v_splat, v_store, v_xor, vec,
)
from cknn._search.storage.segment_view cimport SegmentView, row_at
from cknn._search.workspace cimport Workspace, carve, reserve, spend, whole_lines

cdef enum:
    MOST_PLANES = 28
    # Lines are added this many at a time, or twice as many.
    GROUP = 8


cdef struct Scanner:
    Query* query
    int32_t* lines  # where each is in a panel, padded to whole groups with the line of zeros
    Py_ssize_t n_lines
    Py_ssize_t n_planes  # below the top one
    double n_ones
    double shared_per_line
    Py_ssize_t home  # the first panel with rows of as many ones as the query
    Py_ssize_t needed  # the count that was last found to be enough
    # What that was found for.
    Py_ssize_t last_ones
    double last_ceiling
    bint took_ties


cdef struct Scan:
    uint32_t planes[MOST_PLANES][LINE_WORDS]
    uint32_t filled[2][LINE_WORDS]  # with zeros, and with ones
    Workspace* workspace
    const SegmentView* segment
    const BitPanels* panels


cdef void list_lines(Scanner* scanner, Py_ssize_t width) noexcept nogil:
    """Any value but 0 counts as 1."""
    cdef const double* values = scanner.query.at.values
    cdef int32_t* lines = scanner.lines
    cdef Py_ssize_t column, count = 0
    for column in range(width):
        lines[count] = column * LINE_WORDS
        count += values[column] != 0
    scanner.n_ones = scanner.n_lines = count
    scanner.shared_per_line = 1


cdef void allow_for_other_values(Scanner* scanner) noexcept nogil:
    """For the Hamming distance, from which a value such as 2 differs whatever the row's bit.

    It would if it were a one that a row's one shares half of. So true ones are listed twice.
    """
    cdef Py_ssize_t item, count = scanner.n_lines
    for item in range(scanner.n_lines):
        scanner.lines[count] = scanner.lines[item]
        count += scanner.query.at.values[<size_t>scanner.lines[item] // LINE_WORDS] == 1
    if count < 2 * scanner.n_lines:
        scanner.n_lines, scanner.shared_per_line = count, 0.5


cdef void prepare(const Scan* scan, Scanner* scanner) noexcept nogil:
    cdef Py_ssize_t item, width = scan.segment.rows.n_columns
    list_lines(scanner, width)
    if scan.workspace.distance.norm == MISMATCHES:
        allow_for_other_values(scanner)
    for item in range(GROUP):
        scanner.lines[scanner.n_lines + item] = width * LINE_WORDS
    scanner.n_planes = 4
    while scanner.n_lines >> scanner.n_planes:
        scanner.n_planes += 1
    scanner.home = scan.panels.starts[<Py_ssize_t>scanner.n_ones] // PANEL_ROWS
    scanner.needed = 0
    scanner.last_ones = -1


cdef inline double distance_at(
    const Scan* scan, const Scanner* scanner, Py_ssize_t count, double row_ones
) noexcept nogil:
    """For a row with this many ones, or as many more as it needs to have this count."""
    cdef double both = count * scanner.shared_per_line
    cdef double only_row = max(row_ones - both, 0)
    cdef double neither = scan.segment.rows.n_columns - scanner.n_ones - only_row
    return scan.workspace.distance.of_counts(both, scanner.n_ones - both, only_row, neither)


cdef Py_ssize_t count_needed(
    const Scan* scan, Scanner* scanner, Py_ssize_t fewest_ones, Py_ssize_t least_row
) noexcept nogil:
    """The least count that a wanted row can have. It is near the last one, as panels come in order."""
    cdef const Nearest* nearest = &scanner.query.nearest
    cdef Py_ssize_t needed = scanner.needed, step
    cdef bint takes_ties = least_row <= nearest.ceiling_row
    if scanner.last_ones == fewest_ones and scanner.last_ceiling == nearest.ceiling_distance:
        if scanner.took_ties == takes_ties:
            return needed
    scanner.last_ones, scanner.last_ceiling = fewest_ones, nearest.ceiling_distance
    scanner.took_ties = takes_ties
    while needed <= scanner.n_lines and is_too_far(
        nearest, distance_at(scan, scanner, needed, fewest_ones), least_row
    ):
        # Strides pay when the first neighbours are found.
        step = (scanner.n_lines - needed) >> 2 if scanner.needed == 0 else 0
        if step and is_too_far(nearest, distance_at(scan, scanner, needed + step, fewest_ones), least_row):
            needed += step
        needed += 1
    if needed == scanner.needed:
        while needed and not is_too_far(
            nearest, distance_at(scan, scanner, needed - 1, fewest_ones), least_row
        ):
            needed -= 1
    scanner.needed = needed
    return needed


cdef inline vec add_three(vec* plane, vec a, vec b) noexcept nogil:
    """Add two bits to each of a plane's, and return the carries."""
    cdef vec either = v_xor(a, b)
    cdef vec carries = v_or(v_and(a, b), v_and(either, plane[0]))
    plane[0] = v_xor(plane[0], either)
    return carries


cdef inline vec add_four_lines(vec* low, const real* panel, const int32_t* lines) noexcept nogil:
    cdef vec first = add_three(low, v_load(panel + lines[0]), v_load(panel + lines[1]))
    return add_three(low + 1, first, add_three(low, v_load(panel + lines[2]), v_load(panel + lines[3])))


cdef inline vec add_group(vec* low, const real* panel, const int32_t* lines) noexcept nogil:
    cdef vec first = add_four_lines(low, panel, lines)
    return add_three(low + 2, first, add_four_lines(low, panel, lines + 4))


cdef inline bint count_shared(
    Scan* scan, const Scanner* scanner, const uint32_t* panel, Py_ssize_t first_word, Py_ssize_t start
) noexcept nogil:
    """Write one vector of each plane, for counts from `start`. Returns whether the top plane has a bit."""
    cdef vec low[4]
    cdef vec first, second, carries
    cdef real* high
    cdef const real* words = <const real*>panel + first_word
    cdef const int32_t* lines = scanner.lines
    cdef const int32_t* end = lines + scanner.n_lines
    cdef Py_ssize_t plane, n_planes = scanner.n_planes
    cdef uint32_t top = 0
    for plane in range(4):
        low[plane] = v_load(<real*>scan.filled[start >> plane & 1])
    for plane in range(4, n_planes + 1):
        v_store(<real*>scan.planes[plane] + first_word, v_load(<real*>scan.filled[start >> plane & 1]))
    while lines < end:
        first = add_group(low, words, lines)
        second = add_group(low, words, lines + GROUP) if lines + GROUP < end else v_splat(0)
        carries = add_three(low + 3, first, second)
        for plane in range(4, n_planes + 1):
            high = <real*>scan.planes[plane] + first_word
            first = v_load(high)
            v_store(high, v_xor(first, carries))
            carries = v_and(first, carries)
        lines += 2 * GROUP
    for plane in range(4):
        v_store(<real*>scan.planes[plane] + first_word, low[plane])
    for plane in range(LANES):
        top |= scan.planes[n_planes][first_word + plane]
    return top != 0


cdef inline Py_ssize_t count_rows(const uint32_t* line) noexcept nogil:
    cdef uint32_t bits, total = 0
    cdef Py_ssize_t word
    for word in range(LINE_WORDS):
        bits = line[word] - (line[word] >> 1 & 0x55555555u)
        bits = (bits & 0x33333333u) + (bits >> 2 & 0x33333333u)
        total += <uint32_t>(((bits + (bits >> 4)) & 0x0f0f0f0fu) * 0x01010101u) >> 24
    return total


cdef inline void mark_at_least(
    const Scan* scan, Py_ssize_t n_planes, Py_ssize_t least, const uint32_t* among, uint32_t* marked
) noexcept nogil:
    """Those of some rows whose lower planes hold at least this number."""
    cdef uint32_t chosen[LINE_WORDS]
    cdef uint32_t bits, if_clear
    cdef Py_ssize_t plane, word
    for word in range(LINE_WORDS):
        chosen[word] = 0xffffffffu
    for plane in range(n_planes):
        if_clear = <uint32_t>((least >> plane & 1) - 1)
        for word in range(LINE_WORDS):
            bits = scan.planes[plane][word]
            chosen[word] = (chosen[word] & bits) | ((chosen[word] | bits) & if_clear)
    for word in range(LINE_WORDS):
        marked[word] = chosen[word] & among[word]


cdef int offer_rows(
    const Scan* scan, const Scanner* scanner, Py_ssize_t number, Py_ssize_t needed, uint32_t* marked
) except -1 nogil:
    """Offer the marked rows, and unmark them. The lower planes hold what they share beyond `needed`."""
    cdef double distances[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    cdef Py_ssize_t word, bit, position, plane, count, size = 0, ones = scan.panels.fewest_ones[number]
    cdef unsigned open_words = 0
    for word in range(LINE_WORDS):
        open_words |= <unsigned>(marked[word] != 0) << word
    while open_words:
        word = lowest_bit(open_words)
        bit = lowest_bit(marked[word])
        marked[word] &= marked[word] - 1
        open_words ^= <unsigned>(marked[word] == 0) << word
        position = number * PANEL_ROWS + 32 * word + bit
        while scan.panels.starts[ones + 1] <= position:
            ones += 1
        count = needed
        for plane in range(scanner.n_planes):
            count += (scan.planes[plane][word] >> bit & 1) << plane
        distances[size] = distance_at(scan, scanner, count, ones)
        rows[size] = row_at(scan.segment, position)
        size += 1
        if size == VERIFY_BATCH or not open_words:
            offer_many(scan.workspace, &scanner.query.nearest, distances, rows, size)
            size = 0
    return 0


cdef int offer_marked(Scan* scan, Scanner* scanner, Py_ssize_t number, Py_ssize_t least_row) except -1 nogil:
    """The rows of the top plane. Of many, the k that share most go first, which rules out most others."""
    cdef uint32_t best[LINE_WORDS]
    cdef Nearest* nearest = &scanner.query.nearest
    cdef Py_ssize_t word, plane, trial, least = 0, n_planes = scanner.n_planes, needed = scanner.needed
    cdef Py_ssize_t n_rows = scan.segment.rows.n_rows - number * PANEL_ROWS
    cdef uint32_t* marked = scan.planes[n_planes]
    for word in range(n_rows >> 5, LINE_WORDS):
        marked[word] &= (1u << max(n_rows - 32 * word, 0)) - 1
    if nearest.k != KEEP_ALL and count_rows(marked) > 2 * nearest.k + 8:
        for plane in reversed(range(n_planes)):
            trial = least | 1 << plane
            mark_at_least(scan, n_planes, trial, marked, best)
            least = trial if count_rows(best) > nearest.k else least
        mark_at_least(scan, n_planes, least, marked, best)
        for word in range(LINE_WORDS):
            marked[word] ^= best[word]
        offer_rows(scan, scanner, number, needed, best)
        settle(scan.workspace, nearest)
        if count_needed(scan, scanner, scan.panels.fewest_ones[number], least_row) >= needed + least:
            return 0
        mark_at_least(scan, n_planes, max(scanner.needed - needed, 0), marked, marked)
    offer_rows(scan, scanner, number, needed, marked)
    # Sorting costs as much as offering several rows, so it waits for longer than in other searches.
    if nearest.k != KEEP_ALL and nearest.size >= nearest.settle_at + nearest.k // 2:
        settle(scan.workspace, nearest)
    return 0


cdef int scan_panel(Scan* scan, Scanner* scanner, Py_ssize_t number) except -1 nogil:
    cdef const BitPanels* panels = scan.panels
    cdef const uint32_t* panel = panels.words + number * (scan.segment.rows.n_columns + 1) * LINE_WORDS
    cdef Py_ssize_t vector, least_row = scan.segment.first_row + panels.least_rows[number]
    cdef Py_ssize_t needed = count_needed(scan, scanner, panels.fewest_ones[number], least_row)
    cdef bint has_marked = False
    if needed > scanner.n_lines or needed * scanner.shared_per_line > panels.fewest_ones[number + 1]:
        return spend(scan.workspace, 32)
    for vector in range(LINE_WORDS >> LANES_LOG2):
        has_marked |= count_shared(scan, scanner, panel, vector * LANES, (1 << scanner.n_planes) - needed)
    if has_marked:
        offer_marked(scan, scanner, number, least_row)
    return spend(scan.workspace, 4 * scanner.n_lines + 64 + 256 * has_marked)


cdef int scan_segment(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    """Each query goes up from its home and then down from it, which soon meets the likeliest rows."""
    cdef Py_ssize_t item, number, n_panels = (segment.rows.n_rows + PANEL_ROWS - 1) // PANEL_ROWS
    cdef Py_ssize_t line_bytes = whole_lines((2 * segment.rows.n_columns + GROUP) * sizeof(int32_t))
    cdef char* memory = reserve(
        &workspace.search, count * (sizeof(Scanner) + line_bytes) + sizeof(Scan) + 128
    )
    cdef Scanner* scanners = <Scanner*>carve(&memory, count * sizeof(Scanner))
    cdef Scan* scan = <Scan*>carve(&memory, sizeof(Scan))
    scan.workspace, scan.segment, scan.panels = workspace, segment, <const BitPanels*>segment.layout
    for item in range(LINE_WORDS):
        scan.filled[0][item], scan.filled[1][item] = 0, 0xffffffffu
    for item in range(count):
        scanners[item].query = queries[item]
        scanners[item].lines = <int32_t*>carve(&memory, line_bytes)
        prepare(scan, scanners + item)
    for number in range(n_panels):
        for item in range(count):
            if number >= scanners[item].home:
                scan_panel(scan, scanners + item, number)
    for number in reversed(range(n_panels)):
        for item in range(count):
            if number < scanners[item].home:
                scan_panel(scan, scanners + item, number)
    return 0


def install(size_t search):
    (<Search*>search)[0] = scan_segment
