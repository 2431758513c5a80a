"""The scan through the byte filter: which panels each query of a block meets, and in what order."""

from libc.math cimport INFINITY

from cknn._search.kernels.bounds cimport LaneMetric
from cknn._search.kernels.byte_tile cimport Probe, Scanner, aim, may_be_near, prepare_scanner, shortlist_hit, sum_tile
from cknn._search.kernels.codes cimport GROUP_BYTES, PANEL_HEADER_BYTES, PANEL_ROWS, coordinate_bytes, groups_of, panel_size
from cknn._search.kernels.nodes cimport bound_children, child_node, nearest_child
from cknn._search.kernels.scatter cimport scattering_step
from cknn._search.kernels.shortlist cimport begin, conclude, place_shortlist, review, shortlist_bytes
from cknn._search.kernels.simd cimport TILE_QUERIES, TILE_VECTORS, lowest_bit, prefetch, real, vec
from cknn._search.nearest cimport forget
from cknn._search.structs cimport (
    ABSOLUTES,
    DEEPEST_LEAF,
    FAN_OUT,
    LARGEST,
    SKETCH_WIDTH,
    SQUARES,
    Kernels,
    Node,
    Norm,
    Part,
    Query,
    Workspace,
)
from cknn._search.workspace cimport carve, reserve, spend, whole_lines

cdef enum:
    # A verification costs about as much as this many rows of the full-precision scan.
    ROWS_PER_VERIFICATION = 16
    # Hits are unpredictable, so they are gathered over this many probes and then handled in one loop.
    GROUPED_PROBES = 32


cdef struct Scan:
    Workspace* workspace
    const Part* part
    Scanner* scanners
    char* stack  # for the lists at each depth of the outline
    Py_ssize_t most_verified
    Py_ssize_t home_size
    Py_ssize_t n_abandoned


cdef inline bint is_abandoned(const Probe* probe) noexcept nogil:
    return probe.reach < 0


cdef int review_scanner(Scan* scan, Scanner* scanner) except -1 nogil:
    review(scan.workspace, scan.part, &scanner.shortlist)
    aim(scan.workspace.distance.norm, scanner)
    # In a radius search many rows may be wanted, so only those that were not count against the filter.
    if scanner.shortlist.n_verified - 2 * scanner.shortlist.query.nearest.size > scan.most_verified:
        scanner.probe.reach = -1
        scanner.probe.threshold = -INFINITY
        scan.n_abandoned += 1
    return 0


cdef inline int filter_panel(
    Norm norm, Scan* scan, Py_ssize_t number, Py_ssize_t next_number, Probe** probes, Py_ssize_t count
) except -1 nogil:
    cdef vec sums[GROUPED_PROBES][TILE_VECTORS]
    cdef Py_ssize_t n_groups = groups_of(scan.workspace.distance), size = panel_size(scan.workspace.distance)
    cdef const char* panel = scan.part.panels.data + number * size
    cdef const char* next_panel = scan.part.panels.data + next_number * size
    cdef Py_ssize_t item, n_probes, fetched = 0
    cdef unsigned hits
    cdef Scanner* scanner
    spend(scan.workspace, (count + 2) * (n_groups + 4) * TILE_VECTORS)
    for item in range(PANEL_HEADER_BYTES >> 6):
        prefetch(next_panel + 64 * item)
    next_panel += PANEL_HEADER_BYTES
    while count:
        n_probes = min(count, <Py_ssize_t>GROUPED_PROBES)
        item = 0
        while item < n_probes:
            if n_probes - item >= TILE_QUERIES:
                sum_tile(norm, panel, n_groups, probes + item, TILE_QUERIES, next_panel + fetched, sums[item])
                item += TILE_QUERIES
            elif n_probes - item >= TILE_QUERIES // 2:
                sum_tile(norm, panel, n_groups, probes + item, TILE_QUERIES // 2, next_panel + fetched, sums[item])
                item += TILE_QUERIES // 2
            else:
                sum_tile(norm, panel, n_groups, probes + item, 1, next_panel + fetched, sums[item])
                item += 1
            # Each of the first few tiles fetches its share of the next panel.
            fetched = min(fetched + 64 * n_groups, max(GROUP_BYTES - 64, 0) * n_groups)

        hits = 0
        for item in range(n_probes):
            hits |= <unsigned>may_be_near(norm, panel, probes[item], sums[item]) << item
        while hits:
            item = lowest_bit(hits)
            hits &= hits - 1
            scanner = scan.scanners + probes[item].scanner
            shortlist_hit(norm, sums[item], panel, number * PANEL_ROWS, scanner)
            if scanner.shortlist.size >= scanner.shortlist.review_at:
                review_scanner(scan, scanner)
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
    cdef Py_ssize_t n_panels = (scan.part.rows.n_rows + PANEL_ROWS - 1) // PANEL_ROWS
    cdef Py_ssize_t step = scattering_step(n_panels) % n_panels, number = 0, next_number
    cdef Py_ssize_t item, n_abandoned = scan.n_abandoned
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
    return whole_lines(count * FAN_OUT * sizeof(real)) + whole_lines(count * sizeof(Probe*))


cdef int descend(Scan* scan, const Node* node, Probe** probes, Py_ssize_t count, bint to_home) except -1 nogil:
    """Take a list of queries through the outline, each child with those that can reach its box.

    A first descent takes each query only to its home, the small subtree nearest to it, and searches
    that. The second then starts with a tight limit, and passes the home by.
    """
    cdef char* frame = scan.stack
    cdef real* bounds = <real*>carve(&scan.stack, count * FAN_OUT * sizeof(real))
    cdef Probe** chosen = <Probe**>carve(&scan.stack, count * sizeof(Probe*))
    cdef real totals[FAN_OUT]
    cdef LaneMetric metric
    cdef const Node* inner
    cdef Py_ssize_t item, child, n_chosen, number, last
    cdef bint is_home = to_home and node.start[node.n_children - 1] - node.start[0] < scan.home_size
    metric.width = SKETCH_WIDTH
    metric.scales = NULL
    for child in range(FAN_OUT):
        totals[child] = 0
    for item in range(count):
        bound_children(SQUARES, &metric, scan.scanners[probes[item].scanner].sketch, node, bounds + item * FAN_OUT)
        for child in range(FAN_OUT):
            totals[child] += bounds[item * FAN_OUT + child] * <real>1e-6
        if to_home and not is_home:
            send_home(node, bounds + item * FAN_OUT)

    for _ in range(node.n_children):
        child = nearest_child(totals)
        totals[child] = INFINITY
        inner = child_node(scan.part.panels.outline, node, child) if node.link[child] > 0 else node
        n_chosen = 0
        for item in range(count):
            chosen[n_chosen] = probes[item]
            n_chosen += (bounds[item * FAN_OUT + child] <= probes[item].reach) & (probes[item].home != inner)
        if n_chosen and inner != node:
            descend(scan, inner, chosen, n_chosen, to_home and not is_home)
        elif n_chosen:
            last = (node.start[child] + node.count[child] - 1) // PANEL_ROWS
            for number in range(node.start[child] // PANEL_ROWS, last):
                scan_panel(scan, number, number + 1, chosen, n_chosen)
            scan_panel(scan, last, node.start[nearest_child(totals)] // PANEL_ROWS, chosen, n_chosen)
    if is_home:
        for item in range(count):
            probes[item].home = node
    scan.stack = frame
    return 0


cdef inline void send_home(const Node* node, real* bounds) noexcept nogil:
    """Close every way but that to the nearest inner node."""
    cdef Py_ssize_t child, nearest
    for child in range(node.n_children):
        if node.link[child] <= 0:
            bounds[child] = INFINITY
    nearest = nearest_child(bounds)
    for child in range(FAN_OUT):
        if child != nearest:
            bounds[child] = INFINITY


cdef int scan_part(Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t k = queries[0].nearest.k, n_rows = part.rows.n_rows
    cdef Py_ssize_t capacity = min(4 * k + 8 * min(k, 256), 2 * n_rows) + 192
    cdef Py_ssize_t row_bytes = whole_lines(coordinate_bytes(workspace.distance))
    cdef Py_ssize_t probe_bytes = whole_lines(sizeof(Probe) + row_bytes // sizeof(real))
    cdef Py_ssize_t query_bytes = sizeof(Scanner) + 256 + probe_bytes + shortlist_bytes(capacity)
    cdef char* memory = reserve(
        &workspace.search, row_bytes + (count + 1) * query_bytes + (DEEPEST_LEAF + 2) * frame_bytes(count)
    )
    cdef real* coordinates = <real*>carve(&memory, row_bytes)
    cdef Probe** probes = <Probe**>carve(&memory, count * sizeof(Probe*))
    cdef Query** abandoned = <Query**>carve(&memory, count * sizeof(Query*))
    cdef Py_ssize_t item, n_active = count, n_left, n_abandoned = 0
    cdef const Node* root
    cdef Scanner* scanner
    cdef Scan scan
    scan.workspace = workspace
    scan.part = part
    scan.scanners = <Scanner*>carve(&memory, count * sizeof(Scanner))
    scan.most_verified = capacity + n_rows // ROWS_PER_VERIFICATION
    scan.home_size = max(FAN_OUT * PANEL_ROWS, 32 * k)
    scan.n_abandoned = 0
    for item in range(count):
        scan.scanners[item].probe = probes[item] = <Probe*>carve(&memory, probe_bytes)
    for item in range(count):
        scanner = scan.scanners + item
        scanner.probe.scanner = item
        place_shortlist(&scanner.shortlist, &memory, capacity, True)
        prepare_scanner(workspace.distance, &part.panels, queries[item].point, coordinates, scanner)
        start_scanner(&scan, scanner, queries[item], True)
    scan.stack = memory

    while n_active:
        if part.panels.outline == NULL:
            scan_all_panels(&scan, probes, n_active)
        else:
            root = <const Node*>part.panels.outline.root
            descend(&scan, root, probes, n_active, True)
            if probes[0].home != root:
                descend(&scan, root, probes, n_active, False)
        n_left = 0
        for item in range(n_active):
            scanner = scan.scanners + probes[item].scanner
            if is_abandoned(scanner.probe):
                forget(&scanner.shortlist.query.nearest, part)
                abandoned[n_abandoned] = scanner.shortlist.query
                n_abandoned += 1
            elif not conclude(workspace, part, &scanner.shortlist):
                start_scanner(&scan, scanner, scanner.shortlist.query, False)
                probes[n_left] = scanner.probe
                n_left += 1
        n_active = n_left

    if n_abandoned:
        # The other scan reuses this memory, so the list moves to the caller's.
        for item in range(n_abandoned):
            queries[item] = abandoned[item]
        workspace.kernels.lanes[part.float32_lanes].scan(workspace, part, queries, n_abandoned)
    return 0


cdef inline void start_scanner(Scan* scan, Scanner* scanner, Query* query, bint guessing) noexcept nogil:
    begin(scan.workspace.distance, &scanner.shortlist, query, guessing)
    scanner.probe.home = NULL
    scanner.probe.reach = 0
    aim(scan.workspace.distance.norm, scanner)


def install(size_t kernels):
    (<Kernels*>kernels).byte_scan = scan_part
