"""Search the KD-tree depth first, nearest child first."""

from libc.math cimport INFINITY

from cknn._search.formulas cimport refuse_distance
from cknn._search.kernels.bounds cimport MOST_VECTORS, LaneMetric, lower_bounds, prepare_metric, prepare_query
from cknn._search.kernels.nodes cimport bound_children, child_node, children_within, nearest_child
from cknn._search.kernels.shortlist cimport (
    Shortlist,
    add,
    begin,
    conclude,
    place_shortlist,
    review,
    shortlist_bytes,
    update_limit,
)
from cknn._search.kernels.simd cimport (
    LANES,
    REAL_MAX,
    count_bits,
    first_lanes,
    real,
    v_at_most,
    v_splat,
    vec,
)
from cknn._search.nearest cimport is_too_far, offer, refresh, row_at, verify_range
from cknn._search.structs cimport (
    ABSOLUTES,
    DEEPEST_LEAF,
    DUPLICATES,
    FAN_OUT,
    LARGEST,
    MISMATCHES,
    NO_NORM,
    POWERS,
    SQUARES,
    Distance,
    Kernels,
    Node,
    Norm,
    Part,
    Query,
    Workspace,
)
from cknn._search.workspace cimport carve, reserve, spend, whole_lines

cdef enum:
    LEAF_VECTORS = 4 - (LANES >> 4) * 2  # 32 rows at a time at most


cdef struct Visit:
    real bounds[FAN_OUT]  # infinite once a child is done
    const Node* node


cdef struct Walk:
    Workspace* workspace
    const Part* part
    LaneMetric metric
    real* point
    Shortlist shortlist


cdef int bound_by_function(Walk* walk, const Node* node, real* bounds) except -1 nogil:
    """A monotone distance is least, over a box, at the box's nearest point."""
    cdef const Distance* distance = walk.workspace.distance
    cdef const Query* query = walk.shortlist.query
    cdef double* corner = walk.workspace.point
    cdef const real* box
    cdef Py_ssize_t child, column
    cdef double bound
    for child in range(FAN_OUT):
        bounds[child] = INFINITY
    for child in range(node.n_children):
        for column in range(distance.n_features):
            box = <const real*>(node + 1) + 2 * FAN_OUT * column + child
            corner[column] = min(max(query.values[column], box[0]), box[FAN_OUT])
        bound = distance.function(query.values, corner, distance.n_features, distance.data)
        if not bound >= 0:
            refuse_distance(bound, query.number, -1)
        bounds[child] = min(bound, REAL_MAX)
    return 0


cdef int review_shortlist(Walk* walk) except -1 nogil:
    return review(walk.workspace, walk.part, &walk.shortlist)


cdef inline int scan_leaf(
    Norm norm, Walk* walk, const LaneMetric* metric, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    cdef vec bounds[MOST_VECTORS]
    cdef Shortlist* shortlist = &walk.shortlist
    cdef const real* columns = <const real*>walk.part.tree.columns
    cdef Py_ssize_t vector, size
    cdef unsigned mask
    cdef vec limit
    while start < stop:
        lower_bounds(norm, metric, walk.point, columns + start, 0, walk.part.tree.stride, LEAF_VECTORS, bounds)
        size = shortlist.size
        limit = v_splat(shortlist.limit)
        for vector in range(LEAF_VECTORS):
            mask = v_at_most(bounds[vector], limit) & first_lanes(stop - start)
            add(shortlist, size, bounds[vector], mask, start)
            size += count_bits(mask)
            start += LANES
        shortlist.size = size
        if size >= shortlist.review_at:
            review_shortlist(walk)
    return 0


cdef int offer_leaf(Walk* walk, Py_ssize_t start, Py_ssize_t stop, bint are_duplicates) except -1 nogil:
    """Offer a leaf's rows with no filter. Duplicates share a distance and ascend, so k of them will do."""
    cdef Workspace* workspace = walk.workspace
    cdef Query* query = walk.shortlist.query
    cdef Py_ssize_t position, row
    cdef double distance
    # Different rows can round to one point on the sphere.
    if not are_duplicates or workspace.distance.on_sphere:
        verify_range(workspace, walk.part, query, start, stop)
    else:
        workspace.kernels.measure(workspace, walk.part, query, &start, 1, &distance)
        for position in range(start, stop):
            row = row_at(walk.part, position)
            if is_too_far(&query.nearest, distance, row):
                break
            offer(workspace, &query.nearest, distance, row)
            refresh(workspace, &query.nearest)
            spend(workspace, 4)
    update_limit(workspace.distance, &walk.shortlist)
    return 0


cdef inline int walk_tree(Norm norm, Walk* walk, Py_ssize_t width, bint weighted) except -1 nogil:
    cdef Visit path[DEEPEST_LEAF + 2]
    cdef Visit* visit = path
    cdef const Node* node = <const Node*>walk.part.tree.root
    cdef Py_ssize_t start, count
    cdef int child
    # A copy that holds constants, for the compiler to unroll by.
    cdef LaneMetric metric
    metric.width = width
    metric.scales = walk.metric.scales if weighted else NULL
    metric.p = walk.metric.p

    while True:
        visit.node = node
        if norm == NO_NORM:
            bound_by_function(walk, node, visit.bounds)
        else:
            bound_children(norm, &metric, walk.point, node, visit.bounds)
        spend(walk.workspace, 4 * (width + 8))
        while True:
            while not children_within(visit.bounds, walk.shortlist.limit):
                if visit == path:
                    return 0
                visit -= 1
            node = visit.node
            child = nearest_child(visit.bounds)
            visit.bounds[child] = INFINITY
            if node.link[child] > 0:
                break
            start = node.start[child]
            count = node.count[child]
            if norm == NO_NORM or node.link[child] == DUPLICATES:
                offer_leaf(walk, start, start + count, node.link[child] == DUPLICATES)
            else:
                scan_leaf(norm, walk, &metric, start, start + count)
                spend(walk.workspace, (count * width >> 4) + 16)
        node = child_node(&walk.part.tree, node, child)
        visit += 1


cdef int walk_any_tree(Walk* walk) except -1 nogil:
    cdef Norm norm = walk.workspace.distance.norm
    cdef Py_ssize_t width = walk.metric.width
    if norm == SQUARES and walk.metric.scales == NULL:
        if width == 2:
            return walk_tree(SQUARES, walk, 2, False)
        if width == 3:
            return walk_tree(SQUARES, walk, 3, False)
        return walk_tree(SQUARES, walk, width, False)
    if norm == SQUARES:
        return walk_tree(SQUARES, walk, width, True)
    if norm == ABSOLUTES:
        return walk_tree(ABSOLUTES, walk, width, True)
    if norm == LARGEST:
        return walk_tree(LARGEST, walk, width, True)
    if norm == POWERS:
        return walk_tree(POWERS, walk, width, True)
    if norm == MISMATCHES:
        return walk_tree(MISMATCHES, walk, width, True)
    return walk_tree(NO_NORM, walk, width, False)


cdef int begin_walks(Walk* walk, Workspace* workspace, const Part* part, Py_ssize_t k) except -1 nogil:
    cdef Py_ssize_t point_bytes = whole_lines(workspace.distance.point_width * sizeof(real))
    cdef Py_ssize_t capacity = min(3 * k, part.rows.n_rows) + 128
    cdef char* memory = reserve(&workspace.search, 2 * point_bytes + shortlist_bytes(capacity))
    walk.workspace = workspace
    walk.part = part
    walk.point = <real*>carve(&memory, point_bytes)
    prepare_metric(workspace.distance, &walk.metric, <real*>carve(&memory, point_bytes))
    place_shortlist(&walk.shortlist, &memory, capacity, False)
    return 0


cdef int search_tree(Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count) except -1 nogil:
    cdef Walk walk
    cdef Py_ssize_t item
    cdef bint guessing
    begin_walks(&walk, workspace, part, queries[0].nearest.k)
    for item in range(count):
        prepare_query(&walk.metric, queries[item].point, walk.point, &walk.shortlist.gauge)
        guessing = True
        while True:
            begin(workspace.distance, &walk.shortlist, queries[item], guessing)
            walk_any_tree(&walk)
            if conclude(workspace, part, &walk.shortlist):
                break
            guessing = False
    return 0


cdef int locate(
    Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count, Py_ssize_t grain, int* homes
) except -1 nogil:
    """Where in leaf order each query falls, to within about `grain` positions."""
    cdef real bounds[FAN_OUT]
    cdef Walk walk
    cdef const Node* node
    cdef Py_ssize_t item
    cdef int child
    begin_walks(&walk, workspace, part, 0)
    for item in range(count):
        prepare_query(&walk.metric, queries[item].point, walk.point, &walk.shortlist.gauge)
        node = <const Node*>part.tree.root
        while True:
            bound_children(SQUARES, &walk.metric, walk.point, node, bounds)
            child = nearest_child(bounds)
            if node.link[child] <= 0 or node.count[child] <= grain:
                break
            node = child_node(&part.tree, node, child)
        homes[item] = node.start[child]
    return 0


def install(size_t kernels):
    (<Kernels*>kernels).lanes[sizeof(real) == 4].search_tree = search_tree
    (<Kernels*>kernels).lanes[sizeof(real) == 4].locate = locate
