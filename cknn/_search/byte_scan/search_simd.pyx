# lanes: float32
"""The scan through the byte filter: which panels each query of a block meets, and in what order."""

from libc.math cimport INFINITY

from cknn._search.byte_scan.codes cimport (
    LARGEST_CODE, PANEL_HEADER_BYTES, PANEL_ROWS, coordinate_bytes, groups_of, panel_size, spans_of,
)
from cknn._search.byte_scan.layout cimport SKETCH_WIDTH, Panels
from cknn._search.byte_scan.tile cimport (
    Probe, Scanner, aim, may_be_near, prepare_scanner, shortlist_hit, sum_tile,
)
from cknn._search.distance.bounds cimport LaneMetric
from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Norm, prefetch
from cknn._search.results.nearest cimport Query, Search
from cknn._search.results.shortlist cimport (
    Shortlist, begin, conclude, place_shortlist, review, shortlist_bytes,
)
from cknn._search.results.verify cimport forget, offer_copies
from cknn._search.simd.scatter cimport scattering_step
from cknn._search.simd.simd cimport TILE_QUERIES, TILE_VECTORS, lowest_bit, real, vec
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.tree.layout cimport FAN_OUT, Node
from cknn._search.tree.nodes cimport bound_children, child_node, children_within, nearest_child
from cknn._search.workspace cimport LOCKSTEP, Workspace, carve, reserve, spend, whole_lines

cdef enum:
    # A verification costs about as much as this many rows of the full-precision scan.
    ROWS_PER_VERIFICATION = 16


# Each query first searches its home, the small subtree nearest to it, to meet the rest with a tight limit.
cdef enum Phase:
    GO_HOME
    SEARCH_HOME
    SEARCH_REST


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


cdef inline bint is_abandoned(const Probe* probe) noexcept nogil:
    return probe.reach < 0


cdef inline void abandon(Scan* scan, Probe* probe) noexcept nogil:
    """Leave a query to the full-precision scan."""
    probe.reach = -1
    probe.threshold = -INFINITY
    scan.n_abandoned += 1


cdef int review_scanners(Scan* scan, Scanner** scanners, Py_ssize_t count) except -1 nogil:
    cdef Scanner* scanner
    cdef Py_ssize_t item, wasted
    review(scan.workspace, scan.segment, <Shortlist**>scanners, count)
    for item in range(count):
        scanner = scanners[item]
        aim(scan.workspace.distance.norm, scanner)
        # In a radius search many rows may be wanted, so only those that were not count against the filter.
        wasted = max(scanner.shortlist.n_verified - 2 * scanner.shortlist.query.nearest.size, 0)
        scan.wasted += wasted - scanner.wasted
        scanner.wasted = wasted
        # The other scan also costs about one verification a row, once for the whole block.
        if wasted > scan.most_wasted and scan.wasted > scan.segment.rows.n_rows:
            abandon(scan, scanner.probe)
    return 0


cdef inline int filter_panel(
    Norm norm, Scan* scan, Py_ssize_t number, Py_ssize_t next_number, Probe** probes, Py_ssize_t count
) except -1 nogil:
    cdef vec sums[LOCKSTEP][TILE_VECTORS]
    cdef Py_ssize_t n_groups = groups_of(scan.workspace.distance), size = panel_size(scan.workspace.distance)
    cdef const char* panel = scan.panels.data + number * size
    cdef const char* next_panel = scan.panels.data + next_number * size
    cdef Scanner* due[LOCKSTEP]
    cdef Py_ssize_t item, n_probes, n_due, fetched = 0
    cdef unsigned hits
    cdef Scanner* scanner
    spend(scan.workspace, (count + 2) * (n_groups + 4) * TILE_VECTORS)
    for item in range(PANEL_HEADER_BYTES >> 6):
        prefetch(next_panel + 64 * item)
    next_panel += PANEL_HEADER_BYTES
    while count:
        n_probes = min(count, <Py_ssize_t>LOCKSTEP)
        item = 0
        while item < n_probes:
            if n_probes - item >= TILE_QUERIES:
                sum_tile(norm, panel, n_groups, probes + item, TILE_QUERIES, next_panel + fetched, sums[item])
                item += TILE_QUERIES
            elif n_probes - item >= TILE_QUERIES // 2:
                sum_tile(
                    norm, panel, n_groups, probes + item, TILE_QUERIES // 2, next_panel + fetched, sums[item]
                )
                item += TILE_QUERIES // 2
            else:
                sum_tile(norm, panel, n_groups, probes + item, 1, next_panel + fetched, sums[item])
                item += 1
            # Each of the first few tiles fetches its share of the next panel.
            fetched = min(fetched + 64 * n_groups, max(size - PANEL_HEADER_BYTES - 64 * n_groups, 0))

        # Hits are unpredictable, so they are gathered without branching and then handled in one loop.
        hits = 0
        for item in range(n_probes):
            hits |= <unsigned>may_be_near(norm, panel, probes[item], sums[item]) << item
        n_due = 0
        while hits:
            item = lowest_bit(hits)
            hits &= hits - 1
            scanner = scan.scanners + probes[item].scanner
            shortlist_hit(norm, sums[item], panel, number * PANEL_ROWS, scanner)
            due[n_due] = scanner
            n_due += scanner.shortlist.size >= scanner.shortlist.review_at
        if n_due:
            review_scanners(scan, due, n_due)
        probes += n_probes
        count -= n_probes
    return 0


cdef int scan_panel(
    Scan* scan, Py_ssize_t number, Py_ssize_t next_number, Probe** probes, Py_ssize_t count
) except -1 nogil:
    if scan.workspace.distance.norm == SQUARES:
        return filter_panel(SQUARES, scan, number, next_number, probes, count)
    if scan.workspace.distance.norm == ABSOLUTES:
        return filter_panel(ABSOLUTES, scan, number, next_number, probes, count)
    return filter_panel(LARGEST, scan, number, next_number, probes, count)


cdef int scan_all_panels(Scan* scan, Probe** probes, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t n_panels = (scan.panels.boundaries[0] + PANEL_ROWS - 1) // PANEL_ROWS
    cdef Py_ssize_t step = scattering_step(n_panels) % n_panels, number = 0, next_number
    cdef Py_ssize_t item, n_abandoned = 0
    for _ in range(n_panels):
        next_number = number + step - (n_panels if number + step >= n_panels else 0)
        scan_panel(scan, number, next_number, probes, count)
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
    return count * (FAN_OUT * sizeof(real) + sizeof(Probe*) + sizeof(unsigned)) + 3 * 64


cdef inline unsigned way_home(const Node* node, const real* bounds) noexcept nogil:
    """The bit of the nearest child that is not a leaf."""
    cdef real to_inner[FAN_OUT]
    cdef Py_ssize_t child
    for child in range(FAN_OUT):
        to_inner[child] = bounds[child] if node.link[child] > 0 else INFINITY
    child = nearest_child(to_inner)
    return <unsigned>(node.link[child] > 0) << child


cdef struct Branching:
    # A list of queries at one node of the panel tree.
    Probe** probes
    Py_ssize_t count
    real* bounds  # from each query to each child
    unsigned* ways  # the children that each query must still visit
    real totals[FAN_OUT]  # of each child's bounds, or infinite if none must visit it


cdef inline unsigned bound_branches(
    Scan* scan, const Node* node, Phase phase, Branching* branching
) noexcept nogil:
    """Fill in the branching, and return the children that any query must visit."""
    cdef Py_ssize_t item, child
    cdef const real* sketch
    cdef const real* bounds
    cdef unsigned open_ways = 0
    cdef LaneMetric metric
    metric.width = SKETCH_WIDTH
    metric.scales = NULL
    for item in range(branching.count):
        sketch = scan.scanners[branching.probes[item].scanner].sketch
        bound_children(SQUARES, &metric, sketch, node, branching.bounds + item * FAN_OUT)
    for child in range(FAN_OUT):
        branching.totals[child] = 0
    for item in range(branching.count):
        bounds = branching.bounds + item * FAN_OUT
        for child in range(FAN_OUT):
            branching.totals[child] += bounds[child] * <real>1e-6  # scaled so that the sum stays finite
        if phase == GO_HOME:
            branching.ways[item] = way_home(node, bounds)
        else:
            branching.ways[item] = children_within(bounds, branching.probes[item].reach)
            branching.ways[item] *= branching.probes[item].home != node
        open_ways |= branching.ways[item]
    for child in range(FAN_OUT):
        if not open_ways >> child & 1:
            branching.totals[child] = INFINITY
    return open_ways


cdef int scan_leaf(
    Scan* scan, const Node* node, int child, int next_child, Probe** probes, Py_ssize_t count
) except -1 nogil:
    cdef Py_ssize_t number, last = (node.start[child] + node.count[child] - 1) // PANEL_ROWS
    for number in range(node.start[child] // PANEL_ROWS, last):
        scan_panel(scan, number, number + 1, probes, count)
    return scan_panel(scan, last, node.start[next_child] // PANEL_ROWS, probes, count)


cdef int descend(
    Scan* scan, const Node* node, Probe** probes, Py_ssize_t count, Phase phase
) except -1 nogil:
    """Take a list of queries through the panel tree, each child with those that can reach its box."""
    cdef char* frame = scan.stack
    cdef Probe** chosen = <Probe**>carve(&scan.stack, count * sizeof(Probe*))
    cdef Branching branching
    branching.probes = probes
    branching.count = count
    branching.bounds = <real*>carve(&scan.stack, count * FAN_OUT * sizeof(real))
    branching.ways = <unsigned*>carve(&scan.stack, count * sizeof(unsigned))
    cdef bint is_home = phase == GO_HOME and node.start[node.n_children - 1] - node.start[0] < scan.home_size
    if is_home:
        phase = SEARCH_HOME

    cdef unsigned open_ways = bound_branches(scan, node, phase, &branching)
    cdef int child, next_child = nearest_child(branching.totals)
    cdef Py_ssize_t item, n_chosen
    while open_ways:
        child = next_child
        open_ways ^= 1 << child
        branching.totals[child] = INFINITY
        next_child = nearest_child(branching.totals)
        n_chosen = 0
        for item in range(count):
            chosen[n_chosen] = probes[item]
            n_chosen += branching.ways[item] >> child & 1
        if n_chosen and node.link[child] > 0:
            descend(scan, child_node(scan.panels.panel_tree, node, child), chosen, n_chosen, phase)
        elif n_chosen:
            scan_leaf(scan, node, child, next_child, chosen, n_chosen)
        if phase == SEARCH_HOME or (phase == SEARCH_REST and node.link[child] > 0):
            # The limits have had time to fall.
            for item in range(count):
                branching.ways[item] &= children_within(branching.bounds + item * FAN_OUT, probes[item].reach)
    if is_home:
        for item in range(count):
            probes[item].home = node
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
    aim(scan.workspace.distance.norm, scanner)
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
    cdef Py_ssize_t query_bytes = sizeof(Scanner) + 256 + probe_bytes + shortlist_bytes(capacity, PANEL_ROWS)
    cdef Py_ssize_t height = 0 if panels.panel_tree == NULL else panels.panel_tree.height
    cdef char* memory = reserve(
        &workspace.search, row_bytes + (count + 1) * query_bytes + height * frame_bytes(count)
    )
    cdef real* coordinates = <real*>carve(&memory, row_bytes)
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
    for item in range(count):
        scan.scanners[item].probe = probes[item] = <Probe*>(<char*>carve(&memory, probe_bytes) + before_probe)
    for item in range(count):
        scanner = scan.scanners + item
        scanner.probe.scanner = item
        place_shortlist(&scanner.shortlist, &memory, capacity, PANEL_ROWS, True)
        prepare_scanner(
            workspace.distance, &panels.quantization, queries[item].at.point, coordinates, scanner
        )
        start_scanner(&scan, scanner, queries[item], True)
    scan.stack = memory

    while n_active:
        if panels.panel_tree == NULL:
            scan_all_panels(&scan, probes, n_active)
        else:
            descend(&scan, <const Node*>panels.panel_tree.root, probes, n_active, GO_HOME)
            descend(&scan, <const Node*>panels.panel_tree.root, probes, n_active, SEARCH_REST)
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
