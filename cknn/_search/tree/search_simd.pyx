# lanes: float32 float64
"""Search the KD-tree depth first, nearest child first.

One query's walk is a chain of dependent steps with unpredictable turns, which leaves a CPU mostly idle.
So a block of queries walks in step: each round sorts the walkers by what they need next, without
branching, and then does each kind of step for all of them in one loop.
"""

from libc.math cimport INFINITY

from cknn._search.distance.bounds cimport (
    MOST_VECTORS, LaneMetric, lower_bounds, prepare_metric, prepare_query,
)
from cknn._search.distance.distance cimport (
    ABSOLUTES, LARGEST, MISMATCHES, NO_NORM, POWERS, SQUARES, Norm, prefetch,
)
from cknn._search.distance.exact cimport call_back
from cknn._search.results.nearest cimport Query
from cknn._search.results.repeats cimport Repeats, answer_repeats, set_repeats_aside
from cknn._search.results.shortlist cimport (
    Shortlist, add, begin, conclude, place_shortlist, review, shortlist_bytes, update_limit,
)
from cknn._search.results.verify cimport offer_copies, verify_range
from cknn._search.simd.simd cimport LANES, REAL_MAX, count_bits, first_lanes, real, v_at_most, v_splat, vec
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.tree.layout cimport DUPLICATES, FAN_OUT, Node, Tree, TreeKernels, tree_of
from cknn._search.tree.nodes cimport bound_children, child_node, children_within, nearest_child
from cknn._search.workspace cimport LOCKSTEP, Workspace, carve, reserve, spend, whole_lines

cdef enum:
    CACHED_BYTES = 1 << 19
    FETCHED_COLUMNS = 4
    FEWEST_PACKED = 16
    LEAF_VECTORS = 4 - (LANES >> 4) * 2  # 32 rows at a time at most
    LEAF_STEP = LEAF_VECTORS * LANES


cdef enum Step:
    RETREAT
    SCAN
    ENTER


cdef struct Visit:
    real bounds[FAN_OUT]  # infinite once a child is done


cdef struct Walker:
    Shortlist shortlist  # first, so that a list of walkers is a list of shortlists
    Py_ssize_t depth  # how many nodes on its path have children left
    const Node* node  # the node to enter next, or the parent of the leaf to scan
    int child
    Step step
    real* point
    Visit* visits
    const Node** path


cdef struct Lockstep:
    Workspace* workspace
    const SegmentView* segment
    LaneMetric metric
    Walker* walkers[LOCKSTEP]
    Py_ssize_t size


cdef int bound_by_function(
    Workspace* workspace, const Query* query, const Node* node, real* bounds
) except -1 nogil:
    """A monotone distance is least, over a box, at the box's nearest point."""
    cdef double* corner = workspace.point
    cdef const real* box
    cdef Py_ssize_t child, column
    for child in range(FAN_OUT):
        bounds[child] = INFINITY
    for child in range(node.n_children):
        for column in range(workspace.distance.n_features):
            box = <const real*>(node + 1) + 2 * FAN_OUT * column + child
            corner[column] = min(max(query.at.values[column], box[0]), box[FAN_OUT])
        bounds[child] = min(call_back(workspace, query, corner, -1), REAL_MAX)
    return 0


cdef int review_all(Lockstep* lockstep, Walker** walkers, Py_ssize_t count) except -1 nogil:
    return review(lockstep.workspace, lockstep.segment, <Shortlist**>walkers, count)


cdef inline int scan_leaf(
    Norm norm, Lockstep* lockstep, const LaneMetric* metric, Walker* walker, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    cdef vec bounds[MOST_VECTORS]
    cdef Shortlist* shortlist = &walker.shortlist
    cdef const Tree* tree = tree_of(lockstep.segment)
    cdef Py_ssize_t vector, size
    cdef unsigned mask
    cdef vec limit
    while True:
        lower_bounds(
            norm,
            metric,
            walker.point,
            <const real*>tree.columns + start,
            0,
            tree.stride,
            LEAF_VECTORS,
            bounds,
        )
        size = shortlist.size
        limit = v_splat(shortlist.limit)
        for vector in range(LEAF_VECTORS):
            mask = v_at_most(bounds[vector], limit) & first_lanes(stop - start)
            add(shortlist, size, bounds[vector], mask, start)
            size += count_bits(mask)
            start += LANES
        shortlist.size = size
        if start >= stop:
            return 0
        if size >= shortlist.capacity:
            review_all(lockstep, &walker, 1)


cdef int offer_leaf(Lockstep* lockstep, Walker* walker, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
    """Offer a leaf's rows with no filter."""
    cdef Workspace* workspace = lockstep.workspace
    if walker.node.link[walker.child] == DUPLICATES:
        offer_copies(workspace, lockstep.segment, walker.shortlist.query, start, stop)
    else:
        verify_range(workspace, lockstep.segment, walker.shortlist.query, start, stop)
    update_limit(workspace.distance, &walker.shortlist)
    return 0


cdef inline void fetch_ahead(
    const SegmentView* segment,
    Py_ssize_t width,
    Walker** entering,
    Py_ssize_t n_entering,
    Walker** scanning,
    Py_ssize_t n_scanning,
) noexcept nogil:
    """Ask for the start of all that the round will read, so that the waits for memory overlap."""
    cdef Py_ssize_t item, column, line, start, n_columns = min(width, <Py_ssize_t>FETCHED_COLUMNS)
    cdef const real* values
    for item in range(n_scanning):
        start = scanning[item].node.start[scanning[item].child]
        prefetch(segment.row_numbers + start)
        prefetch(segment.row_numbers + start + 16)
        for column in range(n_columns):
            values = <const real*>tree_of(segment).columns + column * tree_of(segment).stride + start
            for line in range(<Py_ssize_t>sizeof(real) // 2 + 1):
                prefetch(<const char*>values + 64 * line)
    for item in range(n_entering):
        for line in range(4 + n_columns * <Py_ssize_t>sizeof(real) // 2):
            prefetch(<const char*>entering[item].node + 64 * line)


cdef inline void choose_steps(const Tree* tree, Walker** walkers, Py_ssize_t count) noexcept nogil:
    """Send each walker to the nearest child left on its path. Short loops let the CPU overlap walkers."""
    cdef unsigned reachable[LOCKSTEP]
    cdef Py_ssize_t item, depth
    cdef Walker* walker
    cdef const Node* node
    cdef const real* bounds
    cdef unsigned within
    cdef int child, link
    for item in range(count):
        walker = walkers[item]
        bounds = walker.visits[walker.depth - 1].bounds
        reachable[item] = children_within(bounds, walker.shortlist.limit)
        walker.child = nearest_child(bounds)
    for item in range(count):
        walker, within = walkers[item], reachable[item]
        depth, child = walker.depth, walker.child
        node = walker.path[depth - 1]
        link = node.link[child]
        walker.node = child_node(tree, node, child)
        walker.step = <Step>((within != 0) << (link > 0))
        walker.depth = depth - ((within & (within - 1)) == 0)
        walker.visits[depth - 1].bounds[child] = INFINITY


cdef inline void shorten_path(Walker* walker) noexcept nogil:
    """Step back to the last node with a child within the limit, which saves a round for each passed."""
    cdef Py_ssize_t level, depth = 0
    cdef bint is_open
    for level in range(walker.depth):
        is_open = children_within(walker.visits[level].bounds, walker.shortlist.limit) != 0
        depth = max(depth, (level + 1) * is_open)
    walker.depth = depth


cdef inline int walk(Norm norm, Lockstep* lockstep, Py_ssize_t width, bint weighted) except -1 nogil:
    cdef Walker* walking[LOCKSTEP]
    cdef Walker* entering[LOCKSTEP + 1]
    cdef Walker* scanning[LOCKSTEP + 1]
    cdef Py_ssize_t n_walking = lockstep.size, n_entering = lockstep.size, n_scanning, n_left
    cdef Py_ssize_t item, start, count, work
    cdef const Tree* tree = tree_of(lockstep.segment)
    cdef Walker* walker
    cdef real* bounds
    cdef Step step
    cdef bint is_large = lockstep.segment.rows.n_rows * width * sizeof(real) > CACHED_BYTES
    # A copy that holds constants, for the compiler to unroll by.
    cdef LaneMetric metric
    metric.width = width
    metric.scales = lockstep.metric.scales if weighted else NULL
    metric.p, metric.halves = lockstep.metric.p, lockstep.metric.halves
    for item in range(lockstep.size):
        walker = walking[item] = entering[item] = lockstep.walkers[item]
        walker.node = <const Node*>tree.root
        walker.depth = 0

    while n_walking:
        for item in range(n_entering):
            walker = entering[item]
            walker.path[walker.depth] = walker.node
            bounds = walker.visits[walker.depth].bounds
            walker.depth += 1
            if norm == NO_NORM:
                bound_by_function(lockstep.workspace, walker.shortlist.query, walker.node, bounds)
            else:
                bound_children(norm, &metric, walker.point, walker.node, bounds)
        work = n_entering * 4 * (width + 8)

        choose_steps(tree, walking, n_walking)
        n_entering = n_scanning = 0
        for item in range(n_walking):
            walker = walking[item]
            step = walker.step
            entering[n_entering] = scanning[n_scanning] = walker
            n_entering += step == ENTER
            n_scanning += step == SCAN
        if is_large:
            fetch_ahead(lockstep.segment, width, entering, n_entering, scanning, n_scanning)

        n_left = 0
        for item in range(n_scanning):
            walker = scanning[n_left] = scanning[item]
            start = walker.node.start[walker.child]
            count = walker.node.count[walker.child]
            if norm == NO_NORM or walker.node.link[walker.child] == DUPLICATES:
                offer_leaf(lockstep, walker, start, start + count)
                shorten_path(walker)
            else:
                scan_leaf(norm, lockstep, &metric, walker, start, start + count)
                work += (count * width >> 4) + 16
                n_left += walker.shortlist.size >= walker.shortlist.review_at
        if n_left:
            review_all(lockstep, scanning, n_left)
        for item in range(n_left):
            shorten_path(scanning[item])

        n_left = 0
        for item in range(n_walking):
            walker = walking[n_left] = walking[item]
            n_left += (walker.depth != 0) | (walker.step == ENTER)
        n_walking = n_left
        spend(lockstep.workspace, work)
    return 0


cdef int walk_any_tree(Lockstep* lockstep) except -1 nogil:
    cdef Norm norm = lockstep.workspace.distance.norm
    cdef Py_ssize_t width = lockstep.metric.width
    if norm == SQUARES and lockstep.metric.scales == NULL:
        if width == 2:
            return walk(SQUARES, lockstep, 2, False)
        if width == 3:
            return walk(SQUARES, lockstep, 3, False)
        return walk(SQUARES, lockstep, width, False)
    if norm == SQUARES:
        return walk(SQUARES, lockstep, width, True)
    if norm == ABSOLUTES:
        return walk(ABSOLUTES, lockstep, width, True)
    if norm == LARGEST:
        return walk(LARGEST, lockstep, width, True)
    if norm == POWERS:
        return walk(POWERS, lockstep, width, True)
    if norm == MISMATCHES:
        return walk(MISMATCHES, lockstep, width, True)
    return walk(NO_NORM, lockstep, width, False)


cdef int gather(
    Lockstep* lockstep, Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    """Make a walker for each of up to LOCKSTEP queries."""
    cdef Py_ssize_t point_bytes = whole_lines(workspace.distance.point_width * sizeof(real))
    cdef Py_ssize_t capacity = min(3 * queries[0].nearest.k, segment.rows.n_rows) + 128
    cdef Py_ssize_t visit_bytes = tree_of(segment).height * sizeof(Visit)
    cdef Py_ssize_t path_bytes = tree_of(segment).height * sizeof(Node*)
    cdef Py_ssize_t walker_bytes = sizeof(Walker) + point_bytes + visit_bytes + path_bytes + 128
    cdef char* memory = reserve(
        &workspace.search, point_bytes + count * (walker_bytes + shortlist_bytes(capacity, LEAF_STEP))
    )
    cdef Walker* walker
    cdef Py_ssize_t item
    lockstep.workspace = workspace
    lockstep.segment = segment
    lockstep.size = count
    prepare_metric(workspace.distance, segment.unit, &lockstep.metric, <real*>carve(&memory, point_bytes))
    for item in range(count):
        walker = lockstep.walkers[item] = <Walker*>carve(&memory, sizeof(Walker))
        walker.point = <real*>carve(&memory, point_bytes)
        walker.path = <const Node**>carve(&memory, path_bytes)
        walker.visits = <Visit*>carve(&memory, visit_bytes)
        place_shortlist(&walker.shortlist, &memory, capacity, LEAF_STEP, False)
        prepare_query(&lockstep.metric, queries[item].at.point, walker.point, &walker.shortlist.gauge)
        begin(workspace.distance, &walker.shortlist, queries[item], True)
    return 0


cdef int search_tree(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef Lockstep lockstep
    cdef Repeats repeats
    cdef Py_ssize_t start = 0
    repeats.count = 0
    if count >= FEWEST_PACKED and tree_of(segment).search_packets != NULL:
        if sizeof(real) == 4:  # as whole numbers are stored
            count = set_repeats_aside(&repeats, queries, count, workspace.distance.n_features)
        count = tree_of(segment).search_packets(workspace, segment, queries, count)
    while start < count:
        gather(&lockstep, workspace, segment, queries + start, min(count - start, <Py_ssize_t>LOCKSTEP))
        start += lockstep.size
        while lockstep.size:
            walk_any_tree(&lockstep)
            lockstep.size = conclude(workspace, segment, <Shortlist**>lockstep.walkers, lockstep.size)
    answer_repeats(&repeats)
    return 0


def install(size_t kernels):
    (<TreeKernels*>kernels).search = search_tree
