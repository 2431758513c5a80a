# What a search does at one node of a tree, for all of its children at once.
from cknn._search.distance.bounds cimport LaneMetric, lower_bounds
from cknn._search.distance.distance cimport Norm
from cknn._search.simd.simd cimport (
    LANES, LANES_LOG2, lowest_bit, real, v_at_most, v_least, v_load, v_max, v_min, v_splat, v_store,
    v_vacancy, vec,
)
from cknn._search.tree.layout cimport FAN_OUT, Node, Tree


cdef enum:
    NODE_VECTORS = FAN_OUT >> LANES_LOG2


cdef inline void bound_children(
    Norm norm, const LaneMetric* metric, const real* point, const Node* node, real* bounds
) noexcept nogil:
    cdef vec lanes[NODE_VECTORS]
    cdef Py_ssize_t vector
    lower_bounds(norm, metric, point, <const real*>(node + 1), FAN_OUT, 2 * FAN_OUT, NODE_VECTORS, lanes)
    for vector in range(NODE_VECTORS):
        v_store(bounds + vector * LANES, v_max(lanes[vector], v_vacancy(node.n_children - vector * LANES)))


cdef inline unsigned children_within(const real* bounds, real limit) noexcept nogil:
    cdef unsigned mask = 0
    cdef Py_ssize_t vector
    for vector in range(NODE_VECTORS):
        mask |= v_at_most(v_load(bounds + vector * LANES), v_splat(limit)) << (vector * LANES)
    return mask


cdef inline int nearest_child(const real* bounds) noexcept nogil:
    cdef vec least = v_load(bounds)
    cdef Py_ssize_t vector
    for vector in range(1, NODE_VECTORS):
        least = v_min(least, v_load(bounds + vector * LANES))
    return lowest_bit(children_within(bounds, v_least(least)))


cdef inline const Node* child_node(const Tree* tree, const Node* node, int child) noexcept nogil:
    """The child if it is a node, and otherwise the parent itself."""
    return <const Node*>(<const char*>node - max(node.link[child], 0) * tree.node_bytes)
