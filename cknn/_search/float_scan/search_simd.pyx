# lanes: float32 float64
"""The scan in full precision, for whatever the byte filter cannot bound or cannot tell apart."""

from libc.string cimport memset

from cknn._search.distance.bounds cimport (
    MOST_VECTORS, LaneMetric, lower_bounds, may_be_within, prepare_metric, prepare_query,
)
from cknn._search.distance.distance cimport (
    ABSOLUTES, LARGEST, MISMATCHES, NO_NORM, POWERS, SQUARES, Coordinates, Norm,
)
from cknn._search.float_scan.formula cimport PANEL_ROWS, PANEL_STRIDE, PanelFormula, PanelQuery
from cknn._search.results.nearest cimport Query, Search
from cknn._search.results.shortlist cimport (
    Gauge, Shortlist, add, begin, conclude, place_shortlist, review, shortlist_bytes,
)
from cknn._search.results.verify cimport verify_range
from cknn._search.simd.scatter cimport scattering_step
from cknn._search.simd.simd cimport (
    LANES, count_bits, first_lanes, lane_int, lowest_bit, real, v_at_most, v_min, v_splat, vec,
)
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace, carve, read_point, reserve, spend, whole_lines

cdef enum:
    # Transposing a panel costs about as much as the distance of record for this many queries.
    FEWEST_QUERIES = 3
    LARGEST_PANEL_BYTES = 16 << 20


cdef struct Scanner:
    Shortlist shortlist  # first, so that a list of scanners is a list of shortlists
    PanelQuery query


cdef struct Scan:
    Workspace* workspace
    const SegmentView* segment
    LaneMetric metric
    const PanelFormula* formula  # NULL for a norm
    real* panel
    real* spare_point
    Scanner** active
    Py_ssize_t n_active


cdef void fill_panel(Scan* scan, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef const double* point
    for row in range(count):
        point = read_point(scan.workspace, &scan.segment.rows, start + row)
        if scan.formula != NULL:
            scan.formula.to_point(scan.workspace.distance, point, scan.spare_point)
            for column in range(scan.metric.width + 1):
                scan.panel[column * PANEL_STRIDE + row] = scan.spare_point[column]
            continue
        for column in range(scan.metric.width):
            scan.panel[column * PANEL_STRIDE + row] = point[column]


cdef int review_shortlist(Scan* scan, Shortlist* shortlist) except -1 nogil:
    return review(scan.workspace, scan.segment, &shortlist, 1)


cdef inline int scan_panel(Norm norm, Scan* scan, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
    cdef vec bounds[MOST_VECTORS]
    cdef Py_ssize_t item, vector
    cdef Shortlist* shortlist
    cdef const PanelQuery* query
    cdef vec least, limit
    cdef unsigned mask
    for item in range(scan.n_active):
        spend(scan.workspace, scan.metric.width * MOST_VECTORS)
        shortlist = &scan.active[item].shortlist
        query = &scan.active[item].query
        if norm != NO_NORM:
            lower_bounds(norm, &scan.metric, query.point, scan.panel, 0, PANEL_STRIDE, MOST_VECTORS, bounds)
        elif not scan.formula.bound(scan.workspace.distance, query, scan.panel, shortlist.limit, bounds):
            continue
        limit = v_splat(shortlist.limit)
        least = bounds[0]
        for vector in range(1, MOST_VECTORS):
            least = v_min(least, bounds[vector])
        if not v_at_most(least, limit):
            continue
        for vector in range(MOST_VECTORS):
            mask = v_at_most(bounds[vector], limit) & first_lanes(count - vector * LANES)
            add(shortlist, shortlist.size, bounds[vector], mask, start + vector * LANES)
            shortlist.size += count_bits(mask)
        if shortlist.size >= shortlist.review_at:
            review_shortlist(scan, shortlist)
    return 0


cdef inline int scan_panel_for_powers(int m, Scan* scan, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
    """The same, with the costly bound only for the vectors that a cheap one lets through."""
    cdef Py_ssize_t item, first
    cdef Shortlist* shortlist
    cdef const real* point
    cdef unsigned chosen, mask
    cdef vec bounds
    for item in range(scan.n_active):
        spend(scan.workspace, 4 * scan.metric.width * MOST_VECTORS)
        shortlist = &scan.active[item].shortlist
        point = scan.active[item].query.point
        chosen = may_be_within(&scan.metric, m, point, scan.panel, PANEL_STRIDE, shortlist.limit)
        while chosen:
            first = lowest_bit(chosen) * LANES
            chosen &= chosen - 1
            lower_bounds(POWERS, &scan.metric, point, scan.panel + first, 0, PANEL_STRIDE, 1, &bounds)
            mask = v_at_most(bounds, v_splat(shortlist.limit)) & first_lanes(count - first)
            add(shortlist, shortlist.size, bounds, mask, start + first)
            shortlist.size += count_bits(mask)
        if shortlist.size >= shortlist.review_at:
            review_shortlist(scan, shortlist)
    return 0


cdef int scan_all_panels(Scan* scan) except -1 nogil:
    cdef Norm norm = scan.workspace.distance.norm
    cdef Py_ssize_t n_rows = scan.segment.rows.n_rows
    cdef Py_ssize_t n_panels = (n_rows + PANEL_ROWS - 1) // PANEL_ROWS
    cdef Py_ssize_t step = scattering_step(n_panels), turn, start, count
    for turn in range(n_panels):
        start = turn * step % n_panels * PANEL_ROWS
        count = min(n_rows - start, <Py_ssize_t>PANEL_ROWS)
        fill_panel(scan, start, count)
        if norm == SQUARES:
            scan_panel(SQUARES, scan, start, count)
        elif norm == ABSOLUTES:
            scan_panel(ABSOLUTES, scan, start, count)
        elif norm == LARGEST:
            scan_panel(LARGEST, scan, start, count)
        elif norm == MISMATCHES:
            scan_panel(MISMATCHES, scan, start, count)
        elif norm == NO_NORM:
            scan_panel(NO_NORM, scan, start, count)
        elif not 1 < scan.metric.p <= 8:
            scan_panel(POWERS, scan, start, count)
        elif 2 <= scan.metric.p < 3:
            scan_panel_for_powers(2, scan, start, count)
        elif scan.metric.p < 4:
            scan_panel_for_powers(3, scan, start, count)
        else:
            scan_panel_for_powers(4, scan, start, count)
    return 0


cdef void place_query(
    const Scan* scan, const Coordinates* at, PanelQuery* query, Gauge* gauge
) noexcept nogil:
    if scan.formula == NULL:
        prepare_query(&scan.metric, at.point, query.point, gauge)
        return
    gauge[0] = scan.metric.gauge
    scan.formula.to_point(scan.workspace.distance, at.values, query.point)
    scan.formula.prepare(scan.workspace.distance, query, gauge)


cdef int scan_segment(
    Workspace* workspace, const SegmentView* any_order, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef SegmentView segment = any_order[0]
    segment.row_numbers = NULL
    cdef Py_ssize_t item
    cdef Py_ssize_t point_bytes = whole_lines((workspace.distance.point_width + 1) * sizeof(real))
    cdef Py_ssize_t panel_bytes = (workspace.distance.point_width + 1) * PANEL_STRIDE * sizeof(real)
    if (count < FEWEST_QUERIES and workspace.distance.norm != POWERS) or panel_bytes > LARGEST_PANEL_BYTES:
        for item in range(count):
            verify_range(workspace, &segment, queries[item], 0, segment.rows.n_rows)
        return 0

    cdef Py_ssize_t capacity = min(3 * queries[0].nearest.k, segment.rows.n_rows) + 128
    cdef Py_ssize_t scanner_bytes = whole_lines(sizeof(Scanner)) + 2 * point_bytes + shortlist_bytes(
        capacity, PANEL_ROWS
    )
    cdef char* memory = reserve(
        &workspace.search, whole_lines(panel_bytes) + 2 * point_bytes + count * (scanner_bytes + 64)
    )
    cdef Scanner* scanner
    cdef Scan scan
    scan.workspace = workspace
    scan.segment = &segment
    scan.panel = <real*>memset(carve(&memory, panel_bytes), 0, panel_bytes)
    scan.active = <Scanner**>carve(&memory, count * sizeof(Scanner*))
    scan.n_active = count
    scan.formula = <const PanelFormula*>workspace.distance.panel_formula
    scan.spare_point = <real*>carve(&memory, point_bytes)
    prepare_metric(workspace.distance, segment.unit, &scan.metric, <real*>carve(&memory, point_bytes))
    for item in range(count):
        scanner = scan.active[item] = <Scanner*>carve(&memory, sizeof(Scanner))
        scanner.query.point = <real*>carve(&memory, point_bytes)
        scanner.query.columns = <lane_int*>carve(&memory, point_bytes)
        place_shortlist(&scanner.shortlist, &memory, capacity, PANEL_ROWS, False)
        place_query(&scan, &queries[item].at, &scanner.query, &scanner.shortlist.gauge)
        begin(workspace.distance, &scanner.shortlist, queries[item], True)

    while scan.n_active:
        scan_all_panels(&scan)
        scan.n_active = conclude(workspace, &segment, <Shortlist**>scan.active, scan.n_active)
    return 0


def install(size_t search):
    (<Search*>search)[0] = scan_segment
