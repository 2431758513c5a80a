# lanes: float32 float64
"""Build the KD-tree: split in two again and again, and gather up to 16 of the pieces under each node."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint16_t
from libc.string cimport memcmp, memset

from cknn._search.distance.distance cimport Distance
from cknn._search.simd.partition cimport partition
from cknn._search.simd.simd cimport (
    LANES, REAL_EPSILON, REAL_MIN, count_bits, first_lanes, lane_int, real, v_at_most, v_greatest, v_least,
    v_load, v_max, v_min, v_splat, v_sub, v_vacancy, vec, vectors_for,
)
from cknn._search.storage.rows cimport PADDING, Matrix
from cknn._search.tree.layout cimport DUPLICATES, FAN_OUT, LEAF, Cut, Node, Tree, TreeKernels
from cknn._search.workspace cimport Workspace, reserve, spend

cdef enum:
    SMALLEST_LEAF = 4
    MEDIAN_SAMPLE = 31
    BISECTIONS = 18
    # From here on ranges are split blindly, which bounds the depth on any input.
    DEEPEST_CHOSEN_SPLIT = 64


cdef struct Grower:
    Workspace* workspace
    Tree* tree
    Py_ssize_t width
    lane_int* numbers  # the row at each position, as wide as a value so that it moves like a column
    real* spare
    uint16_t* goes_left
    char* nodes
    Py_ssize_t n_nodes
    Cut* cut  # the next to be written


cdef struct Child:
    int start
    int count
    int node  # its number, or -1 for a leaf


cdef struct Spread:
    Py_ssize_t column
    const real* values
    real low
    real high


cdef inline real* column_at(const Tree* tree, Py_ssize_t column, Py_ssize_t position) noexcept nogil:
    return <real*>tree.columns + column * tree.stride + position


cdef inline bint find_widest(
    const Grower* grower, Py_ssize_t start, Py_ssize_t count, Py_ssize_t n_vectors, Spread* spread
) noexcept nogil:
    """The column that spreads most over `n_vectors` evenly spaced vectors. False if none varies."""
    cdef const double* scales = grower.workspace.distance.scales
    cdef Py_ssize_t step = (count - LANES + n_vectors - 2) // (n_vectors - 1)
    cdef Py_ssize_t column, vector
    cdef double extent, widest = -1
    cdef const real* values
    cdef vec lows, highs
    cdef real low, high
    for column in range(grower.width):
        values = column_at(grower.tree, column, start)
        lows = highs = v_load(values)
        for vector in range(1, n_vectors):
            lows = v_min(lows, v_load(values + min(vector * step, count - LANES)))
            highs = v_max(highs, v_load(values + min(vector * step, count - LANES)))
        low = v_least(lows)
        high = v_greatest(highs)
        extent = <double>high - low
        if scales != NULL:
            extent = min(extent, 1e300) * scales[column]
        if (extent > widest) & (high > low):
            widest = extent
            spread[0] = Spread(column, values, low, high)
    return widest >= 0


cdef real sample_median(const Spread* spread, Py_ssize_t count) noexcept nogil:
    """Near the median, but below the column's highest value so that something goes right."""
    cdef real sample[MEDIAN_SAMPLE]
    cdef Py_ssize_t item, other, n_smaller
    cdef real median = spread.low
    for item in range(MEDIAN_SAMPLE):
        sample[item] = spread.values[item * count // MEDIAN_SAMPLE]
    for item in range(MEDIAN_SAMPLE):
        n_smaller = 0
        for other in range(MEDIAN_SAMPLE):
            n_smaller += sample[other] < sample[item]
        if n_smaller <= MEDIAN_SAMPLE // 2:
            median = max(median, sample[item])
    return max(min(median, spread.high - fabs(spread.high) * REAL_EPSILON - REAL_MIN), spread.low)


cdef inline Py_ssize_t mark_left(
    Grower* grower, const real* values, Py_ssize_t count, real pivot
) noexcept nogil:
    cdef Py_ssize_t vector, n_left = 0, n_whole = <size_t>count // LANES
    cdef uint16_t* goes_left = grower.goes_left
    cdef unsigned mask
    grower.cut.value = pivot
    for vector in range(n_whole):
        mask = v_at_most(v_load(values + vector * LANES), v_splat(pivot))
        goes_left[vector] = mask
        n_left += count_bits(mask)
    mask = v_at_most(v_load(values + n_whole * LANES), v_splat(pivot)) & first_lanes(count - n_whole * LANES)
    goes_left[n_whole] = mask
    return n_left + count_bits(mask)


cdef Py_ssize_t mark_whole_leaves(
    Grower* grower, const Spread* spread, Py_ssize_t count, Py_ssize_t about
) noexcept nogil:
    """A whole number of leaves near `about`, with as near that many marked as bisection finds."""
    cdef Py_ssize_t size = grower.tree.leaf_size
    cdef Py_ssize_t n_left = min(max((about + size // 2) // size, 1), (count - 1) // size) * size
    cdef Py_ssize_t n_marked
    cdef real low = spread.low, high = spread.high, middle
    for _ in range(BISECTIONS):
        middle = <real>0.5 * low + <real>0.5 * high
        n_marked = mark_left(grower, spread.values, count, middle)
        if n_marked == n_left:
            break
        low = middle if n_marked < n_left else low
        high = high if n_marked < n_left else middle
    return n_left


cdef int reorder(Grower* grower, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
    """Move the marked rows to the front of the range."""
    cdef Py_ssize_t column
    for column in range(grower.width):
        partition(column_at(grower.tree, column, start), count, grower.goes_left, grower.spare)
        spend(grower.workspace, count >> 2)
    partition(<real*>grower.numbers + start, count, grower.goes_left, grower.spare)
    return 0


cdef Py_ssize_t mark_copies(Grower* grower, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Mark the copies of the middle row and count them, or give 0 if they are not most of the range."""
    cdef Py_ssize_t column, vector, n_copies = 0
    cdef const real* values
    cdef vec wanted, lanes
    for vector in range(count // LANES + 1):
        grower.goes_left[vector] = first_lanes(count - vector * LANES)
    for column in range(grower.width):
        values = column_at(grower.tree, column, start)
        wanted = v_splat(values[count // 2])
        n_copies = 0
        for vector in range(vectors_for(count)):
            lanes = v_load(values + vector * LANES)
            grower.goes_left[vector] &= v_at_most(lanes, wanted) & v_at_most(wanted, lanes)
            n_copies += count_bits(grower.goes_left[vector])
        if 2 * n_copies <= count:
            return 0
    return n_copies


cdef Py_ssize_t mark_same_rows(Grower* grower, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Of a range of one point, mark and count the copies of its middle row. A map can merge rows."""
    cdef const Matrix* rows = grower.tree.rows
    cdef const lane_int* numbers = grower.numbers + start
    cdef Py_ssize_t item, n_copies = 0
    cdef bint is_copy
    if rows == NULL:
        return count
    memset(grower.goes_left, 0, (count // LANES + 1) * sizeof(uint16_t))
    for item in range(count):
        is_copy = 0 == memcmp(
            rows.data + numbers[item] * rows.row_stride,
            rows.data + numbers[count // 2] * rows.row_stride,
            rows.n_columns * rows.column_stride,
        )
        grower.goes_left[item // LANES] |= is_copy << item % LANES
        n_copies += is_copy
    return n_copies


cdef Py_ssize_t split_one_point(
    Grower* grower, Py_ssize_t start, Py_ssize_t count, int depth
) except -1 nogil:
    """Set the copies of one row apart, or failing that, halve the range. 0 if it is all one row."""
    cdef Py_ssize_t n_copies = mark_same_rows(grower, start, count)
    if n_copies == count:
        return 0
    if n_copies < SMALLEST_LEAF or depth >= DEEPEST_CHOSEN_SPLIT:
        return count // 2
    reorder(grower, start, count)
    return n_copies


cdef Py_ssize_t split_blindly(Grower* grower, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
    """For a range that no cut divides well. Boxes are measured from the points, so any split is correct."""
    cdef Py_ssize_t n_copies, size = grower.tree.leaf_size
    if grower.tree.full_leaves:
        return max(count // size // 2, 1) * size
    # Halving would spread a run of copies over many leaves, and a search would measure every one.
    n_copies = mark_copies(grower, start, count)
    if n_copies == 0:
        return count // 2
    reorder(grower, start, count)
    return n_copies if n_copies < count else 0


cdef Py_ssize_t split_range(Grower* grower, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
    """Reorder a range into two, and return the size of the first: 0 if all its points are the same."""
    cdef Py_ssize_t n_sampled = (64 if count < 2048 else 256) // LANES
    cdef Py_ssize_t n_left
    cdef Spread spread = Spread(0, NULL, 0, 0)
    if not find_widest(grower, start, count, n_sampled, &spread):
        if not find_widest(grower, start, count, vectors_for(count) + 1, &spread):
            return 0

    grower.cut.column = spread.column
    # The middle of the range gives compact boxes, and falls in the gaps between clusters.
    n_left = mark_left(grower, spread.values, count, <real>0.5 * spread.low + <real>0.5 * spread.high)
    if grower.tree.full_leaves:
        n_left = mark_whole_leaves(grower, &spread, count, min(max(n_left, count // 4), count - count // 4))
    elif min(n_left, count - n_left) < count // 8 + SMALLEST_LEAF:
        n_left = mark_left(grower, spread.values, count, sample_median(&spread, count))
        # A large range may shed a few rows, so that a stray cannot hide a run of duplicates.
        if min(n_left, count - n_left) < (1 if count > 8 * DEEPEST_CHOSEN_SPLIT else SMALLEST_LEAF):
            return split_blindly(grower, start, count)
    reorder(grower, start, count)
    return n_left


cdef inline void begin_cut(Grower* grower, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Until a split says otherwise, everything goes left."""
    grower.cut.value, grower.cut.column = INFINITY, 0
    grower.cut.edges[0] = start
    grower.cut.edges[1] = grower.cut.edges[2] = start + count


cdef inline void store_range(real* box, const real* lows, const real* highs, Py_ssize_t count) noexcept nogil:
    cdef vec least = v_splat(INFINITY), greatest = v_splat(-INFINITY), vacancy
    cdef Py_ssize_t vector
    for vector in range(vectors_for(count)):
        vacancy = v_vacancy(min(count - vector * LANES, <Py_ssize_t>LANES))
        least = v_min(least, v_max(v_load(lows + vector * LANES), vacancy))
        greatest = v_max(greatest, v_min(v_load(highs + vector * LANES), v_sub(v_splat(0), vacancy)))
    box[0] = v_least(least)
    box[FAN_OUT] = v_greatest(greatest)


cdef inline real* boxes_of(const Node* node, Py_ssize_t column) noexcept nogil:
    return <real*>(node + 1) + 2 * FAN_OUT * column


cdef void adopt(const Distance* distance, const Tree* tree, char* parent, const char* child) noexcept nogil:
    """Make a finished node the next child of `parent`, which lies after it in the same array."""
    cdef Node* node = <Node*>parent
    cdef const Node* inner = <const Node*>child
    cdef Py_ssize_t column, slot = node.n_children, last = inner.n_children - 1
    node.start[slot] = inner.start[0]
    node.count[slot] = inner.start[last] + inner.count[last] - inner.start[0]
    node.link[slot] = (parent - child) // tree.node_bytes
    node.height = max(node.height, inner.height + 1)
    node.n_children += 1
    for column in range(distance.point_width):
        store_range(
            boxes_of(node, column) + slot,
            boxes_of(inner, column),
            boxes_of(inner, column) + FAN_OUT,
            last + 1,
        )


cdef void adopt_leaf(Grower* grower, Node* node, const Child* leaf) noexcept nogil:
    cdef Py_ssize_t column, slot = node.n_children
    cdef const real* values
    cdef real* box
    node.start[slot] = leaf.start
    node.count[slot] = leaf.count
    node.link[slot] = DUPLICATES
    node.n_children += 1
    for column in range(grower.width):
        values = column_at(grower.tree, column, leaf.start)
        box = boxes_of(node, column) + slot
        store_range(box, values, values, leaf.count)
        if box[0] != box[FAN_OUT]:
            node.link[slot] = LEAF
    if node.link[slot] == DUPLICATES and mark_same_rows(grower, leaf.start, leaf.count) < leaf.count:
        node.link[slot] = LEAF


cdef void close_node(Grower* grower, Child* children, Py_ssize_t n_children) noexcept nogil:
    """Put the children under a new node, which takes the first one's place."""
    cdef Py_ssize_t item, node_bytes = grower.tree.node_bytes
    cdef char* node = grower.nodes + grower.n_nodes * node_bytes
    memset(node, 0, node_bytes)
    (<Node*>node).height = 1
    for item in range(n_children):
        if children[item].node < 0:
            adopt_leaf(grower, <Node*>node, &children[item])
        else:
            adopt(
                grower.workspace.distance,
                grower.tree,
                node,
                grower.nodes + children[item].node * node_bytes,
            )
    children[0].node = grower.n_nodes
    grower.n_nodes += 1


cdef Py_ssize_t build_range(
    Grower* grower, Py_ssize_t start, Py_ssize_t count, int depth, Child* children
) except -1 nogil:
    """Build a range, and return the at most FAN_OUT subtrees that cover it. Nodes get 9 or more."""
    cdef Child right[FAN_OUT]
    cdef Py_ssize_t item, n_left = 0, n_first, n_second
    cdef bint is_leaf = count <= grower.tree.leaf_size
    begin_cut(grower, start, count)
    if not is_leaf and depth < DEEPEST_CHOSEN_SPLIT:
        n_left = split_range(grower, start, count)
    elif not is_leaf:
        n_left = split_blindly(grower, start, count)
    if n_left == 0 and not is_leaf:
        n_left = split_one_point(grower, start, count, depth)
    if n_left == 0:
        begin_cut(grower, start, count)
        grower.cut += depth == 0  # Every subtree has a cut.
        children[0] = Child(start, count, -1)
        return 1

    grower.cut.edges[1] = start + n_left
    grower.cut += 1
    n_first = build_range(grower, start, n_left, depth + 1, children)
    n_second = build_range(grower, start + n_left, count - n_left, depth + 1, right)
    while n_first + n_second > FAN_OUT:
        if n_first >= n_second:
            close_node(grower, children, n_first)
            n_first = 1
        else:
            close_node(grower, right, n_second)
            n_second = 1
    for item in range(n_second):
        children[n_first + item] = right[item]
    return n_first + n_second


cdef int begin_growing(
    Grower* grower, Workspace* workspace, Tree* tree, void* numbers, Py_ssize_t count
) except -1 nogil:
    grower.workspace = workspace
    grower.tree = tree
    grower.width = workspace.distance.point_width
    grower.numbers = <lane_int*>numbers
    grower.spare = <real*>reserve(&workspace.search, (count + PADDING) * (sizeof(real) + 1))
    grower.goes_left = <uint16_t*>(grower.spare + count + PADDING)
    return 0


cdef Py_ssize_t split(
    Workspace* workspace, Tree* tree, void* numbers, Py_ssize_t start, Py_ssize_t stop, Cut* cut
) except -1 nogil:
    cdef Grower grower
    begin_growing(&grower, workspace, tree, numbers, stop - start)
    grower.cut = cut
    begin_cut(&grower, start, stop - start)
    cut.edges[1] = start + split_range(&grower, start, stop - start)
    return cut.edges[1]


cdef Py_ssize_t grow(
    Workspace* workspace, Tree* tree, void* numbers, Py_ssize_t start, Py_ssize_t stop, char* nodes,
    Cut** cuts,
) except -1 nogil:
    """Build a subtree into `nodes`, its root last, and return their count. `cuts` moves on past its own."""
    cdef Child children[FAN_OUT]
    cdef Grower grower
    cdef Py_ssize_t position
    begin_growing(&grower, workspace, tree, numbers, stop - start)
    grower.nodes = nodes
    grower.n_nodes = 0
    grower.cut = cuts[0]
    close_node(&grower, children, build_range(&grower, start, stop - start, 0, children))
    for position in range(start, stop):
        tree.row_numbers[position] = grower.numbers[position]
    cuts[0] = grower.cut
    return grower.n_nodes


def install(size_t kernels):
    (<TreeKernels*>kernels).split = split
    (<TreeKernels*>kernels).grow = grow
    (<TreeKernels*>kernels).adopt = adopt
