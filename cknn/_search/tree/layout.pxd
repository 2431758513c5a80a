from libc.stdint cimport int32_t

from cknn._search.distance.distance cimport Distance
from cknn._search.results.nearest cimport Query, Search
from cknn._search.storage.rows cimport Matrix
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace


cdef enum:
    FAN_OUT = 16


cdef enum:
    LEAF = 0
    DUPLICATES = -1  # a leaf of any size whose rows are all the same


# A node has up to FAN_OUT children, and is followed by their tight boxes with one lane per child:
#
#   | Node | column 0: 16 lows, 16 highs | column 1: 16 lows, 16 highs | ...
cdef struct Node:
    int32_t start[FAN_OUT]
    int32_t count[FAN_OUT]
    int32_t link[FAN_OUT]  # LEAF, DUPLICATES, or how many nodes before this one the child is
    int32_t n_children
    int32_t height  # in nodes, itself included
    int32_t unused[FAN_OUT - 2]


# One split in two. A tree's cuts lie in preorder.
cdef struct Cut:
    double value  # larger ones went right
    int32_t column
    int32_t edges[3]  # the left side's first position, the right side's, and the end
    int32_t next[2]  # how many cuts after this one each side's is, or 0 for a leaf


# Searches for those queries that lie close together, moves the others to the front, and counts them.
ctypedef Py_ssize_t (*PacketSearch)(
    Workspace*, const SegmentView*, Query** queries, Py_ssize_t count
) except -1 nogil


# Points are stored column by column in leaf order, so a leaf is the same range of every column:
#
#   column 0     | leaf 0 | leaf 1   | leaf 2 | ... padding
#   column 1     | leaf 0 | leaf 1   | leaf 2 | ... padding
#   row_numbers  | leaf 0 | leaf 1   | leaf 2 | ...          ascending within a leaf
cdef struct Tree:
    void* columns
    Py_ssize_t stride  # in elements
    int32_t* row_numbers
    bint is_double
    const Matrix* rows  # in their own order, if the points are their images under a map
    const Cut* cuts
    const char* root
    Py_ssize_t height
    Py_ssize_t node_bytes
    Py_ssize_t leaf_size
    bint full_leaves  # every leaf starts at a multiple of leaf_size
    PacketSearch search_packets


cdef struct TreeKernels:
    Py_ssize_t (*split)(
        Workspace*, Tree*, void* numbers, Py_ssize_t start, Py_ssize_t stop, Cut* cut
    ) except -1 nogil
    Py_ssize_t (*grow)(
        Workspace*, Tree*, void* numbers, Py_ssize_t start, Py_ssize_t stop, char* nodes, Cut** cuts
    ) except -1 nogil
    void (*adopt)(const Distance*, const Tree*, char* parent, const char* child) noexcept nogil
    Search search


cdef inline const Tree* tree_of(const SegmentView* segment) noexcept nogil:
    return <const Tree*>segment.layout
