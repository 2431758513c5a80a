# At one node of the panel tree: which children each of a list of queries must visit.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from cknn._search.byte_scan.layout cimport SKETCH_WIDTH
from cknn._search.byte_scan.tile cimport Scanner
from cknn._search.distance.bounds cimport LaneMetric
from cknn._search.distance.distance cimport SQUARES
from cknn._search.simd.simd cimport (
    LANES, count_bits, real, v_and, v_at_most, v_compress, v_fma, v_load, v_splat, v_store, vec, vectors_for,
    with_bits,
)
from cknn._search.tree.layout cimport FAN_OUT, Node
from cknn._search.tree.nodes cimport NODE_VECTORS, bound_children, children_within, nearest_child

cdef enum:
    ONE = 0x3f800000  # as a float's bits


# Each query first searches its home, the small subtree nearest to it, to meet the rest with a tight limit.
cdef enum Phase:
    GO_HOME
    SEARCH_HOME
    SEARCH_REST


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
    const int32_t* members  # the numbers of their scanners
    Py_ssize_t count
    real* bounds  # from each query to each child
    int32_t* ways  # the children that each query must still visit, in the bits of a float just above 1
    real totals[FAN_OUT]  # of each child's bounds, or infinite if none must visit it


cdef inline unsigned bound_branches(
    const Scanner* scanners, const Node* node, Phase phase, Branching* branching
) noexcept nogil:
    """Fill in the branching, and return the children that any query must visit."""
    cdef Py_ssize_t item, child, vector
    cdef const Scanner* scanner
    cdef real* bounds
    cdef vec totals[NODE_VECTORS]
    cdef unsigned ways, open_ways = 0
    cdef LaneMetric metric
    metric.width = SKETCH_WIDTH
    metric.scales = NULL
    for vector in range(NODE_VECTORS):
        totals[vector] = v_splat(0)
    for item in range(branching.count):
        scanner, bounds = scanners + branching.members[item], branching.bounds + item * FAN_OUT
        bound_children(SQUARES, &metric, scanner.sketch, node, bounds)
        for vector in range(NODE_VECTORS):
            # Scaled so that the sum stays finite.
            totals[vector] = v_fma(v_load(bounds + vector * LANES), v_splat(1e-6), totals[vector])
        if phase == GO_HOME:
            ways = way_home(node, bounds)
        else:
            ways = children_within(bounds, scanner.probe.reach) * (scanner.probe.home != node)
        branching.ways[item] = ONE | ways
        open_ways |= ways
    v_store(<real*>branching.ways + branching.count, with_bits(ONE))
    for vector in range(NODE_VECTORS):
        v_store(branching.totals + vector * LANES, totals[vector])
    for child in range(FAN_OUT):
        branching.totals[child] = branching.totals[child] if open_ways >> child & 1 else <real>INFINITY
    return open_ways


cdef inline Py_ssize_t choose_members(const Branching* branching, int child, int32_t* chosen) noexcept nogil:
    """List and count those that must visit a child."""
    cdef vec way = with_bits(ONE | 1 << child)
    cdef const real* ways = <const real*>branching.ways
    cdef const real* members = <const real*>branching.members
    cdef Py_ssize_t vector, n_chosen = 0
    cdef unsigned mask
    for vector in range(vectors_for(branching.count)):
        mask = v_at_most(way, v_and(way, v_load(ways + vector * LANES)))
        v_store(<real*>chosen + n_chosen, v_compress(v_load(members + vector * LANES), mask))
        n_chosen += count_bits(mask)
    return n_chosen
