# Where in leaf order a point falls, by the binary cuts that made the tree. It guides speed alone.
from cknn._search.distance.distance cimport prefetch
from cknn._search.tree.layout cimport Cut, Tree

cdef enum:
    LOCATED = 128


cdef struct Range:
    # Of positions.
    int start
    int stop


cdef inline const Cut* next_cut(const Cut* cut, const double* point) noexcept nogil:
    return cut + cut.next[point[cut.column] > cut.value]


cdef inline void find_leaves(
    const Tree* tree, const double** points, Py_ssize_t count, Range* leaves
) noexcept nogil:
    """For up to LOCATED points, which step down together so that their waits for memory overlap."""
    cdef const Cut* cuts[LOCATED]
    cdef Py_ssize_t moving[LOCATED]
    cdef const Cut* cut
    cdef Py_ssize_t item, place, side, n_left, n_moving = count
    for item in range(count):
        cuts[item], moving[item] = tree.cuts, item
    while n_moving:
        n_left = 0
        for place in range(n_moving):
            item = moving[n_left] = moving[place]
            cut = next_cut(cuts[item], points[item])
            cuts[item] = next_cut(cut, points[item])
            prefetch(cuts[item])
            n_left += cuts[item] != cut
        n_moving = n_left
    for item in range(count):
        cut = cuts[item]
        side = points[item][cut.column] > cut.value
        leaves[item] = Range(cut.edges[side], cut.edges[side + 1])
