# Where in leaf order a point falls, by the binary cuts that made the tree. It guides speed alone.
from cknn._search.tree.layout cimport Cut, Tree
from cknn._search.workspace cimport LOCKSTEP


cdef struct Range:
    # Of positions.
    int start
    int stop


cdef inline const Cut* next_cut(const Cut* cut, const double* point) noexcept nogil:
    return cut + cut.next[point[cut.column] > cut.value]


cdef inline void find_leaves(
    const Tree* tree, const double** points, Py_ssize_t count, Range* leaves
) noexcept nogil:
    """For up to LOCKSTEP points, which step down together so that their waits for memory overlap."""
    cdef const Cut* cuts[LOCKSTEP]
    cdef const Cut* cut
    cdef Py_ssize_t item, side
    cdef bint moved = True
    for item in range(count):
        cuts[item] = tree.cuts
    while moved:
        moved = False
        for item in range(count):
            cut = next_cut(cuts[item], points[item])
            cuts[item] = next_cut(cut, points[item])
            moved |= cuts[item] != cut
    for item in range(count):
        cut = cuts[item]
        side = points[item][cut.column] > cut.value
        leaves[item] = Range(cut.edges[side], cut.edges[side + 1])
