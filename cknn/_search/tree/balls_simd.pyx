# lanes: float32 float64
"""Find the rows within a radius, measuring only those that lie too near its edge for the bounds to decide.

The lengths of bounds.pxd err upwards as little as downwards. So a point, or a box's farthest corner, whose
length is within the radius less that error, is a neighbour for certain, and a whole subtree is taken at once.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cknn._search.distance.bounds cimport LaneMetric, lower_bounds, prepare_metric, prepare_query
from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Norm
from cknn._search.distance.exact cimport measure
from cknn._search.results.shortlist cimport Gauge, widened
from cknn._search.simd.simd cimport (
    LANES, REAL_MAX, count_bits, first_lanes, lowest_bit, real, v_add, v_at_most, v_fma, v_load, v_max,
    v_splat, v_sub, vec,
)
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.tree.ball cimport Ball, FillBall, words_for
from cknn._search.tree.layout cimport DUPLICATES, FAN_OUT, Node, Tree, tree_of
from cknn._search.tree.nodes cimport NODE_VECTORS, bound_children, child_node, children_within
from cknn._search.workspace cimport Workspace, reserve, spend

cdef enum:
    LEAF_VECTORS = 4 - (LANES >> 4) * 2  # 32 rows at most, for a mask
    LEAF_STEP = LEAF_VECTORS * LANES
    LONGEST_RANKED = 96
    MOST_PENDING = FAN_OUT - 1  # that each level of the tree leaves on the stack


cdef struct Walk:
    Workspace* workspace
    const SegmentView* segment
    Ball* ball
    real* point
    real inner  # a length up to this is within the radius, and one over `outer` is not
    real outer
    const Node** stack


cdef inline void set_limits(Walk* walk, const Gauge* gauge, Py_ssize_t width) noexcept nogil:
    cdef double outer = widened(gauge, walk.ball.radius)
    cdef double inner = max(walk.ball.radius / gauge.stretch - gauge.slack, 0) / gauge.stretch
    cdef Py_ssize_t column
    if gauge.form == SQUARES:
        outer, inner = outer * outer, inner * inner
    walk.outer = min(outer + gauge.floor, REAL_MAX)
    # A length that has overflowed, or whose query was moved in to REAL_MAX, is no upper bound.
    walk.inner = min(inner - gauge.floor, REAL_MAX / 4)
    for column in range(width):
        if fabs(walk.ball.query.at.values[column]) > REAL_MAX:
            walk.inner = -1


cdef inline unsigned children_inside(
    Norm norm, Py_ssize_t width, const real* point, const Node* node, real limit, unsigned reached
) noexcept nogil:
    cdef const real* box
    cdef Py_ssize_t vector, column
    cdef vec length, gap, coordinate
    cdef unsigned mask = 0
    for vector in range(NODE_VECTORS):
        if not reached >> (vector * LANES) & first_lanes(LANES):
            continue
        length = v_splat(0)
        for column in range(width):
            box = <const real*>(node + 1) + 2 * FAN_OUT * column + vector * LANES
            coordinate = v_splat(point[column])
            gap = v_max(v_sub(coordinate, v_load(box)), v_sub(v_load(box + FAN_OUT), coordinate))
            if norm == SQUARES:
                length = v_fma(gap, gap, length)
            else:
                length = v_add(length, gap) if norm == ABSOLUTES else v_max(length, gap)
        mask |= v_at_most(length, v_splat(limit)) << (vector * LANES)
    return mask


cdef bint is_within(Walk* walk, Py_ssize_t position) except -1 nogil:
    cdef double distance
    cdef Py_ssize_t row
    measure(walk.workspace, walk.segment, &walk.ball.query, &position, 1, &distance, &row)
    return distance <= walk.ball.radius


cdef inline void take_range(Walk* walk, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    if walk.ball.rows != NULL:
        memcpy(walk.ball.rows + walk.ball.count, walk.segment.row_numbers + start, count * sizeof(int32_t))
    walk.ball.count += count


cdef inline int scan_leaf(
    Norm norm, Walk* walk, const LaneMetric* metric, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    cdef const Tree* tree = tree_of(walk.segment)
    cdef const real* columns = <const real*>tree.columns
    cdef vec lengths[LEAF_VECTORS]
    cdef Py_ssize_t vector, count = walk.ball.count
    cdef unsigned inside, unsure, present, within
    cdef int32_t* rows = walk.ball.rows
    while start < stop:
        lower_bounds(norm, metric, walk.point, columns + start, 0, tree.stride, LEAF_VECTORS, lengths)
        inside = unsure = 0
        for vector in range(LEAF_VECTORS):
            present = first_lanes(stop - start - vector * LANES)
            within = v_at_most(lengths[vector], v_splat(walk.inner)) & present
            if rows == NULL:
                count += count_bits(within)
            inside |= within << (vector * LANES)
            unsure |= (v_at_most(lengths[vector], v_splat(walk.outer)) & present) << (vector * LANES)
        unsure &= ~inside
        while unsure:
            if is_within(walk, start + lowest_bit(unsure)):
                inside |= 1u << lowest_bit(unsure)
                count += rows == NULL
            unsure &= unsure - 1
        while inside and rows != NULL:
            rows[count] = tree.row_numbers[start + lowest_bit(inside)]
            count += 1
            inside &= inside - 1
        start += LEAF_STEP
    walk.ball.count = count
    return 0


cdef inline int walk_tree(Norm norm, Walk* walk, Py_ssize_t width) except -1 nogil:
    cdef const Tree* tree = tree_of(walk.segment)
    cdef const Node* node
    cdef real bounds[FAN_OUT]
    cdef Py_ssize_t start, count, n_pending = 1, work = 0
    cdef unsigned reached, inside
    cdef int child
    cdef LaneMetric metric  # holds constants, for the compiler to unroll by
    metric.width, metric.scales = width, NULL
    walk.stack[0] = <const Node*>tree.root
    while n_pending:
        n_pending -= 1
        node = walk.stack[n_pending]
        bound_children(norm, &metric, walk.point, node, bounds)
        reached = children_within(bounds, walk.outer)
        inside = children_inside(norm, width, walk.point, node, walk.inner, reached)
        work += 8 * width
        while reached:
            child = lowest_bit(reached)
            reached &= reached - 1
            start, count = node.start[child], node.count[child]
            if inside >> child & 1:
                take_range(walk, start, count)
            elif node.link[child] > 0:
                walk.stack[n_pending] = child_node(tree, node, child)
                n_pending += 1
            elif node.link[child] != DUPLICATES:
                scan_leaf(norm, walk, &metric, start, start + count)
                work += count * width >> 2
            elif is_within(walk, start):
                take_range(walk, start, count)
    return spend(walk.workspace, work)


cdef inline Py_ssize_t keep_from(int32_t* rows, Py_ssize_t count, int32_t first_row) noexcept nogil:
    cdef Py_ssize_t item, kept = 0
    cdef int32_t row
    for item in range(count):
        row = rows[kept] = rows[item]
        kept += row >= first_row
    return kept


cdef inline void sort_by_rank(int32_t* rows, Py_ssize_t count) noexcept nogil:
    """A row's place is the number of lower ones. This has no branch, and compiles to vector operations."""
    cdef int32_t given[LONGEST_RANKED]
    cdef int32_t places[16]
    cdef Py_ssize_t group, item, lane
    for group in range((count + 15) >> 4):
        memcpy(given + 16 * group, rows + 16 * group, 16 * sizeof(int32_t))
    for group in range((count + 15) >> 4):
        for lane in range(16):
            places[lane] = 0
        for item in range(count):
            for lane in range(16):
                places[lane] += given[item] < given[16 * group + lane]
        for lane in range(min(count - 16 * group, 16)):
            rows[places[lane]] = given[16 * group + lane]


cdef inline void sort_by_marks(
    int32_t* rows, Py_ssize_t count, unsigned* marks, Py_ssize_t n_words
) noexcept nogil:
    cdef unsigned* used_words = marks + n_words
    cdef unsigned used, bits
    cdef Py_ssize_t item, word
    for item in range(count):
        marks[rows[item] >> 5] |= 1u << (rows[item] & 31)
        used_words[rows[item] >> 10] |= 1u << (rows[item] >> 5 & 31)
    count = 0
    for item in range(words_for(n_words)):
        used, used_words[item] = used_words[item], 0
        while used:
            word = 32 * item + lowest_bit(used)
            used &= used - 1
            bits, marks[word] = marks[word], 0
            while bits:
                rows[count] = 32 * word + lowest_bit(bits)
                bits &= bits - 1
                count += 1


cdef int fill_ball(Workspace* workspace, const SegmentView* segment, Ball* ball) except -1 nogil:
    cdef Py_ssize_t width = segment.rows.n_columns
    cdef Py_ssize_t stack_size = MOST_PENDING * tree_of(segment).height + 1
    cdef Norm norm = workspace.distance.norm
    cdef LaneMetric metric
    cdef Gauge gauge
    cdef Walk walk
    ball.count = 0
    if ball.radius < 0:
        return 0
    walk.workspace, walk.segment, walk.ball = workspace, segment, ball
    walk.stack = <const Node**>reserve(&workspace.search, stack_size * sizeof(Node*) + width * sizeof(real))
    walk.point = <real*>(walk.stack + stack_size)
    prepare_metric(workspace.distance, 1, &metric, NULL)
    prepare_query(&metric, ball.query.at.values, walk.point, &gauge)
    set_limits(&walk, &gauge, width)
    if norm == ABSOLUTES:
        walk_tree(ABSOLUTES, &walk, width)
    elif norm == LARGEST:
        walk_tree(LARGEST, &walk, width)
    elif width == 2:
        walk_tree(SQUARES, &walk, 2)
    elif width == 3:
        walk_tree(SQUARES, &walk, 3)
    else:
        walk_tree(SQUARES, &walk, width)
    if ball.rows == NULL:
        return 0
    if ball.first_row:
        ball.count = keep_from(ball.rows, ball.count, ball.first_row)
    if ball.count <= LONGEST_RANKED:
        sort_by_rank(ball.rows, ball.count)
    else:
        sort_by_marks(ball.rows, ball.count, ball.marks, words_for(segment.rows.n_rows))
    return spend(workspace, ball.count)


def install(size_t address):
    (<FillBall*>address)[0] = fill_ball
