# lanes: float32
"""The scan through the byte filter: which panels each query of a block meets, and in what order."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from cknn._search.byte_scan.branching cimport (
    GO_HOME, ONE, SEARCH_HOME, SEARCH_REST, Branching, Phase, bound_branches, choose_members,
)
from cknn._search.byte_scan.codes cimport (
    LARGEST_CODE, PANEL_HEADER_BYTES, PANEL_ROWS, coordinate_bytes, float_rounding, groups_of, panel_size,
    project, spans_of,
)
from cknn._search.byte_scan.layout cimport SKETCH_WIDTH, Leading, Panels
from cknn._search.byte_scan.tile cimport (
    Probe, Scanner, aim, may_be_near, prepare_scanner, shortlist_hit, sum_tile,
)
from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Distance, Norm, prefetch
from cknn._search.results.nearest cimport Query, Search
from cknn._search.results.shortlist cimport (
    Shortlist, begin, conclude, place_shortlist, review, shortlist_bytes,
)
from cknn._search.results.verify cimport forget, offer_copies
from cknn._search.simd.scatter cimport scattering_step
from cknn._search.simd.simd cimport LANES, TILE_QUERIES, TILE_VECTORS, ivec, lowest_bit, real
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.tree.layout cimport FAN_OUT, Node
from cknn._search.tree.nodes cimport child_node, children_within, nearest_child
from cknn._search.workspace cimport LOCKSTEP, Workspace, carve, reserve, spend, whole_lines

cdef enum:
    # A verification costs about as much as this many rows of the full-precision scan.
    ROWS_PER_VERIFICATION = 16
    WORK_PER_RETRY = 16


cdef struct Scan:
    Workspace* workspace
    const SegmentView* segment
    const Panels* panels
    Scanner* scanners
    char* stack  # for the lists at each depth of the panel tree
    Py_ssize_t wasted  # verifications of rows that turned out too far
    Py_ssize_t most_wasted  # by one query, before it goes to the full-precision scan
    Py_ssize_t home_size
    Py_ssize_t n_abandoned
    # With leading panels, each scanner has a leader to search them, and the leader's probe follows its own.
    const Leading* leading
    Scanner* leaders
    Py_ssize_t to_leading_probe
    double projection_error  # for each unit of a point's length
    Py_ssize_t saving  # what the leading panels have lately saved, in columns of one panel for one query
    Probe** passed
    Probe** at_leaf


cdef inline bint is_abandoned(const Probe* probe) noexcept nogil:
    return probe.reach < 0


cdef inline void abandon(Scan* scan, Probe* probe) noexcept nogil:
    """Leave a query to the full-precision scan."""
    probe.reach = -1
    probe.threshold = -INFINITY
    scan.n_abandoned += 1


cdef inline void aim_both(Scan* scan, Scanner* scanner) noexcept nogil:
    """Aim a scanner and its leader.

    Projecting lengthens nothing, so the projection of a row within the limit is within it too, but for
    rounding. That moves a projection by under `projection_error` times its point's length, and such a row
    is no longer than the query plus the limit.
    """
    cdef double limit = min(scanner.shortlist.limit, 1e18)
    cdef Scanner* leader
    aim(scan.workspace.distance.norm, scanner)
    if scan.leading != NULL:
        leader = scan.leaders + scanner.probe.scanner
        leader.shortlist.limit = limit + scan.projection_error * (2 * scanner.length + limit)
        aim(SQUARES, leader)


cdef void prepare_leader(Scan* scan, Scanner* leader, real* coordinates, double* projection) noexcept nogil:
    """From the coordinates of its scanner, which are overwritten."""
    cdef real some[SKETCH_WIDTH]
    cdef Py_ssize_t block, axis, width = scan.workspace.distance.point_width
    for block in range(scan.leading.distance.point_width // SKETCH_WIDTH):
        project(scan.leading.axes + block * SKETCH_WIDTH * ((width + 15) & ~15), width, coordinates, some)
        for axis in range(SKETCH_WIDTH):
            projection[block * SKETCH_WIDTH + axis] = some[axis]
    prepare_scanner(scan.leading.distance, &scan.leading.quantization, projection, coordinates, leader)


cdef int review_scanners(Scan* scan, Scanner** scanners, Py_ssize_t count) except -1 nogil:
    cdef Scanner* scanner
    cdef Py_ssize_t item, wasted
    review(scan.workspace, scan.segment, <Shortlist**>scanners, count)
    for item in range(count):
        scanner = scanners[item]
        aim_both(scan, scanner)
        # In a radius search many rows may be wanted, so only those that were not count against the filter.
        wasted = max(scanner.shortlist.n_verified - 2 * scanner.shortlist.query.nearest.size, 0)
        scan.wasted += wasted - scanner.wasted
        scanner.wasted = wasted
        # The other scan also costs about one verification a row, once for the whole block.
        if wasted > scan.most_wasted and scan.wasted > scan.segment.rows.n_rows:
            abandon(scan, scanner.probe)
    return 0


cdef struct Reading:
    # A panel, and the one to fetch meanwhile.
    const char* panel
    const char* upcoming
    const char* last_fetch
    Py_ssize_t n_groups


cdef inline Reading reading_of(
    const Distance* distance, const char* panels, Py_ssize_t number, Py_ssize_t next_number
) noexcept nogil:
    cdef Py_ssize_t line, n_groups = groups_of(distance), size = panel_size(distance)
    cdef const char* upcoming = panels + next_number * size
    for line in range(PANEL_HEADER_BYTES >> 6):
        prefetch(upcoming + 64 * line)
    upcoming += PANEL_HEADER_BYTES
    cdef const char* last_fetch = upcoming + max(size - PANEL_HEADER_BYTES - 64 * n_groups, 0)
    return Reading(panels + number * size, upcoming, last_fetch, n_groups)


cdef inline unsigned find_hits(
    Norm norm, Reading* reading, Probe** probes, Py_ssize_t count, ivec* sums
) noexcept nogil:
    """A bit for each of up to LOCKSTEP probes that may be near a row of the panel."""
    cdef const char* panel = reading.panel
    cdef Py_ssize_t n_groups = reading.n_groups, item = 0
    cdef unsigned hits = 0
    cdef ivec* out
    while item < count:
        out = sums + item * TILE_VECTORS
        if count - item >= TILE_QUERIES:
            sum_tile(norm, panel, n_groups, probes + item, TILE_QUERIES, reading.upcoming, out)
            item += TILE_QUERIES
        elif count - item >= TILE_QUERIES // 2:
            sum_tile(norm, panel, n_groups, probes + item, TILE_QUERIES // 2, reading.upcoming, out)
            item += TILE_QUERIES // 2
        else:
            sum_tile(norm, panel, n_groups, probes + item, 1, reading.upcoming, out)
            item += 1
        # Each of the first few tiles fetches its share of the next panel.
        reading.upcoming = min(reading.upcoming + 64 * n_groups, reading.last_fetch)
    # Hits are unpredictable, so they are gathered without branching and then handled in one loop.
    for item in range(count):
        hits |= <unsigned>may_be_near(norm, panel, probes[item], sums + item * TILE_VECTORS) << item
    return hits


cdef inline int filter_panel(
    Norm norm, Scan* scan, Py_ssize_t number, Py_ssize_t next_number, Probe** probes, Py_ssize_t count
) except -1 nogil:
    cdef ivec sums[LOCKSTEP][TILE_VECTORS]
    cdef Reading reading = reading_of(scan.workspace.distance, scan.panels.data, number, next_number)
    cdef Scanner* due[LOCKSTEP]
    cdef Py_ssize_t item, n_probes, n_due
    cdef unsigned hits
    cdef Scanner* scanner
    spend(scan.workspace, (count + 2) * (reading.n_groups + 4) * TILE_VECTORS)
    while count:
        n_probes = min(count, <Py_ssize_t>LOCKSTEP)
        hits = find_hits(norm, &reading, probes, n_probes, sums[0])
        n_due = 0
        while hits:
            item = lowest_bit(hits)
            hits &= hits - 1
            scanner = scan.scanners + probes[item].scanner
            shortlist_hit(norm, sums[item], reading.panel, number * PANEL_ROWS, scanner)
            due[n_due] = scanner
            n_due += scanner.shortlist.size >= scanner.shortlist.review_at
        if n_due:
            review_scanners(scan, due, n_due)
        probes += n_probes
        count -= n_probes
    return 0


cdef inline Probe* leading_probe(const Scan* scan, Probe* probe) noexcept nogil:
    return <Probe*>(<char*>probe + scan.to_leading_probe)


cdef Py_ssize_t pass_leading_panel(
    Scan* scan, Py_ssize_t number, Py_ssize_t next_number, Probe** probes, Py_ssize_t count
) except -1 nogil:
    """List in `scan.passed` the probes that a leading panel cannot turn away, and count them."""
    cdef ivec sums[LOCKSTEP][TILE_VECTORS]
    cdef Probe* leaders[LOCKSTEP]
    cdef Reading reading = reading_of(scan.leading.distance, scan.leading.data, number, next_number)
    cdef Py_ssize_t item, n_probes, n_passed = 0
    cdef unsigned hits
    spend(scan.workspace, (count + 2) * (reading.n_groups + 4) * TILE_VECTORS)
    while count:
        n_probes = min(count, <Py_ssize_t>LOCKSTEP)
        for item in range(n_probes):
            leaders[item] = leading_probe(scan, probes[item])
        hits = find_hits(SQUARES, &reading, leaders, n_probes, sums[0])
        for item in range(n_probes):
            scan.passed[n_passed] = probes[item]
            n_passed += hits >> item & 1
        probes += n_probes
        count -= n_probes
    return n_passed


cdef int scan_panel(
    Scan* scan, Py_ssize_t number, Py_ssize_t next_number, Probe** probes, Py_ssize_t count
) except -1 nogil:
    cdef Py_ssize_t n_passed, width = scan.workspace.distance.point_width
    if scan.leading != NULL and scan.saving < 0:
        # While limits are too wide for the leading panels, trying them again may cost this small share.
        scan.saving += count * width // WORK_PER_RETRY
    elif scan.leading != NULL:
        n_passed = pass_leading_panel(scan, number, next_number, probes, count)
        scan.saving += (count - n_passed) * width - count * scan.leading.distance.point_width
        if n_passed == 0:
            return 0
        probes, count = scan.passed, n_passed
        if count < TILE_QUERIES:  # The next panel is then seldom needed in full.
            next_number = number
    if scan.workspace.distance.norm == SQUARES:
        return filter_panel(SQUARES, scan, number, next_number, probes, count)
    if scan.workspace.distance.norm == ABSOLUTES:
        return filter_panel(ABSOLUTES, scan, number, next_number, probes, count)
    return filter_panel(LARGEST, scan, number, next_number, probes, count)


cdef int scan_all_panels(Scan* scan, Probe** probes, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t first = scan.panels.first_panel, n_panels = scan.panels.n_panels
    cdef Py_ssize_t step = scattering_step(n_panels) % n_panels, number = 0, next_number
    cdef Py_ssize_t item, n_abandoned = 0
    for _ in range(n_panels):
        next_number = number + step - (n_panels if number + step >= n_panels else 0)
        scan_panel(scan, first + number, first + next_number, probes, count)
        number = next_number
        if n_abandoned != scan.n_abandoned:
            n_abandoned = scan.n_abandoned
            for item in reversed(range(count)):
                if is_abandoned(probes[item]):
                    count -= 1
                    probes[item], probes[count] = probes[count], probes[item]
            if count == 0:
                break
    return 0


cdef inline Py_ssize_t frame_bytes(Py_ssize_t count) noexcept nogil:
    return (count + LANES) * (FAN_OUT + 2) * sizeof(real) + 3 * 64


cdef int scan_leaf(
    Scan* scan, const Node* node, int child, int next_child, const int32_t* members, Py_ssize_t count
) except -1 nogil:
    cdef Py_ssize_t item, number, last = (node.start[child] + node.count[child] - 1) // PANEL_ROWS
    cdef Probe** probes = scan.at_leaf
    for item in range(count):
        probes[item] = scan.scanners[members[item]].probe
    for number in range(node.start[child] // PANEL_ROWS, last):
        scan_panel(scan, number, number + 1, probes, count)
    return scan_panel(scan, last, node.start[next_child] // PANEL_ROWS, probes, count)


cdef int descend(
    Scan* scan, const Node* node, const int32_t* members, Py_ssize_t count, Phase phase
) except -1 nogil:
    """Take a list of queries through the panel tree, each child with those that can reach its box."""
    cdef char* frame = scan.stack
    cdef int32_t* chosen = <int32_t*>carve(&scan.stack, (count + LANES) * sizeof(int32_t))
    cdef Branching branching
    branching.members = members
    branching.count = count
    branching.bounds = <real*>carve(&scan.stack, count * FAN_OUT * sizeof(real))
    branching.ways = <int32_t*>carve(&scan.stack, (count + LANES) * sizeof(int32_t))
    cdef bint is_home = phase == GO_HOME and node.start[node.n_children - 1] - node.start[0] < scan.home_size
    if is_home:
        phase = SEARCH_HOME

    cdef unsigned open_ways = bound_branches(scan.scanners, node, phase, &branching)
    cdef int child, next_child = nearest_child(branching.totals)
    cdef Py_ssize_t item, n_chosen
    cdef real reach
    while open_ways:
        child = next_child
        open_ways ^= 1 << child
        branching.totals[child] = INFINITY
        next_child = nearest_child(branching.totals)
        n_chosen = choose_members(&branching, child, chosen)
        if n_chosen and node.link[child] > 0:
            descend(scan, child_node(scan.panels.panel_tree, node, child), chosen, n_chosen, phase)
        elif n_chosen:
            scan_leaf(scan, node, child, next_child, chosen, n_chosen)
        if n_chosen and (phase == SEARCH_HOME or (phase == SEARCH_REST and node.link[child] > 0)):
            # The limits have had time to fall.
            for item in range(count):
                reach = scan.scanners[members[item]].probe.reach
                branching.ways[item] &= ONE | children_within(branching.bounds + item * FAN_OUT, reach)
    if is_home:
        for item in range(count):
            scan.scanners[members[item]].probe.home = node
    scan.stack = frame
    return 0


cdef int scan_panel_tree(Scan* scan, Probe** probes, Py_ssize_t count) except -1 nogil:
    cdef const Node* root = <const Node*>scan.panels.panel_tree.root
    cdef char* frame = scan.stack
    cdef int32_t* members = <int32_t*>carve(&scan.stack, (count + LANES) * sizeof(int32_t))
    cdef Py_ssize_t item
    scan.at_leaf = <Probe**>carve(&scan.stack, count * sizeof(Probe*))
    for item in range(count):
        members[item] = probes[item].scanner
    descend(scan, root, members, count, GO_HOME)
    descend(scan, root, members, count, SEARCH_REST)
    scan.stack = frame
    return 0


cdef int start_scanner(Scan* scan, Scanner* scanner, Query* query, bint guessing) except -1 nogil:
    cdef const Py_ssize_t* boundaries = scan.panels.boundaries
    cdef Py_ssize_t run
    for run in range(scan.panels.n_runs):
        offer_copies(scan.workspace, scan.segment, query, boundaries[run], boundaries[run + 1])
    begin(scan.workspace.distance, &scanner.shortlist, query, guessing)
    scanner.wasted = 0
    scanner.probe.home = NULL
    scanner.probe.reach = 0
    aim_both(scan, scanner)
    # The largest gap of a query that lies far beyond the codes' range is all in the part cut off.
    if scan.workspace.distance.norm == LARGEST and scanner.probe.excess > LARGEST_CODE:
        abandon(scan, scanner.probe)
    return 0


cdef int scan_segment(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef const Panels* panels = <const Panels*>segment.layout
    cdef Py_ssize_t k = queries[0].nearest.k, n_rows = segment.rows.n_rows
    cdef Py_ssize_t capacity = min(4 * k + 8 * min(k, 256), 2 * n_rows) + 96
    cdef Py_ssize_t row_bytes = whole_lines(coordinate_bytes(workspace.distance))
    cdef Py_ssize_t before_probe = (spans_of(groups_of(workspace.distance)) + 1) // 2 * 8
    cdef Py_ssize_t probe_bytes = whole_lines(before_probe + sizeof(Probe) + row_bytes // sizeof(real))
    cdef const Leading* leading = panels.leading
    cdef Py_ssize_t n_sets = 1 + (leading != NULL)
    cdef Py_ssize_t query_bytes = n_sets * (sizeof(Scanner) + probe_bytes) + 256
    query_bytes += shortlist_bytes(capacity, PANEL_ROWS)
    cdef Py_ssize_t height = 0 if panels.panel_tree == NULL else panels.panel_tree.height + 1
    cdef char* memory = reserve(
        &workspace.search, 3 * row_bytes + (count + 1) * query_bytes + height * frame_bytes(count)
    )
    cdef real* coordinates = <real*>carve(&memory, row_bytes)
    cdef double* projection = <double*>carve(&memory, 2 * row_bytes)
    cdef Probe** probes = <Probe**>carve(&memory, count * sizeof(Probe*))
    cdef Scanner** finished = <Scanner**>carve(&memory, count * sizeof(Scanner*))
    cdef Query** abandoned = <Query**>carve(&memory, count * sizeof(Query*))
    cdef Py_ssize_t item, n_active = count, n_left, n_abandoned = 0
    cdef Scanner* scanner
    cdef Scan scan
    scan.workspace = workspace
    scan.segment = segment
    scan.panels = panels
    scan.scanners = <Scanner*>carve(&memory, count * sizeof(Scanner))
    scan.wasted = 0
    scan.most_wasted = capacity + n_rows // ROWS_PER_VERIFICATION
    scan.home_size = max(FAN_OUT * PANEL_ROWS, 32 * k)
    scan.n_abandoned = 0
    scan.leading = leading
    if leading != NULL:
        scan.leaders = <Scanner*>carve(&memory, count * sizeof(Scanner))
        scan.passed = <Probe**>carve(&memory, count * sizeof(Probe*))
        scan.to_leading_probe = count * probe_bytes
        # Each coordinate errs by under half of `float_rounding`. The other half covers rounding the limit.
        scan.projection_error = sqrt(leading.distance.point_width) * float_rounding(workspace.distance)
        scan.saving = 0
    for item in range(count):
        scan.scanners[item].probe = probes[item] = <Probe*>(<char*>carve(&memory, probe_bytes) + before_probe)
    memory += (n_sets - 1) * count * probe_bytes
    for item in range(count):
        scanner = scan.scanners + item
        scanner.probe.scanner = item
        place_shortlist(&scanner.shortlist, &memory, capacity, PANEL_ROWS, True)
        prepare_scanner(
            workspace.distance, &panels.quantization, queries[item].at.point, coordinates, scanner
        )
        if leading != NULL:
            scan.leaders[item].probe = leading_probe(&scan, scanner.probe)
            prepare_leader(&scan, scan.leaders + item, coordinates, projection)
        start_scanner(&scan, scanner, queries[item], True)
    scan.stack = memory

    while n_active:
        if panels.panel_tree == NULL:
            scan_all_panels(&scan, probes, n_active)
        else:
            scan_panel_tree(&scan, probes, n_active)
        n_left = 0
        for item in range(n_active):
            scanner = scan.scanners + probes[item].scanner
            if is_abandoned(scanner.probe):
                forget(&scanner.shortlist.query.nearest, segment)
                abandoned[n_abandoned] = scanner.shortlist.query
                n_abandoned += 1
            else:
                finished[n_left] = scanner
                n_left += 1
        n_active = conclude(workspace, segment, <Shortlist**>finished, n_left)
        for item in range(n_active):
            start_scanner(&scan, finished[item], finished[item].shortlist.query, False)
            probes[item] = finished[item].probe

    if n_abandoned:
        # The other scan reuses this memory, so the list moves to the caller's.
        for item in range(n_abandoned):
            queries[item] = abandoned[item]
        panels.float_scan(workspace, segment, queries, n_abandoned)
    return 0


def install(size_t search):
    (<Search*>search)[0] = scan_segment
