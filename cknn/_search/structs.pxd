# The plain structs that the Python-facing classes own and the kernels work on.
from libc.stdint cimport int32_t, uint8_t


cdef enum:
    # Every array that is read a vector at a time has this many spare elements at its end.
    PADDING = 64
    FAN_OUT = 16
    SKETCH_WIDTH = 8
    PARTY = 32  # how many queries take each step of a search together


cdef enum Element:
    UINT8
    FLOAT32
    FLOAT64


cdef struct Matrix:
    char* data
    Element element
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride


cdef enum Kind:
    MINKOWSKI
    SQEUCLIDEAN
    COSINE
    HAVERSINE
    HAMMING
    PRECOMPUTED
    COMPILED
    BLOCK


# Filters know a distance only as a norm of the difference between two "points". A point is the row
# itself, or for cosine and haversine its image on the unit sphere.
cdef enum Norm:
    SQUARES
    ABSOLUTES
    LARGEST
    POWERS
    MISMATCHES
    NO_NORM


ctypedef double (*PairFunction)(const double* a, const double* b, Py_ssize_t n, void* data) noexcept nogil


cdef struct Distance:
    Kind kind
    Norm norm
    Py_ssize_t n_features
    Py_ssize_t point_width
    bint on_sphere
    bint allows_nan
    double lowest_value  # that a row or a query may hold
    double highest_value
    double p
    const double* weights  # NULL when unweighted
    const double* scales  # what the weights multiply a difference by, before the power
    double total_weight
    double least_safe_sum  # a smaller sum of powers may have lost a term to underflow
    PairFunction function
    void* data  # for BLOCK, the Python callable


cdef struct Nearest:
    # The best (distance, row) pairs so far, in any order. Rows are doubles so that they sort in vectors.
    double* distances
    double* rows
    Py_ssize_t size
    Py_ssize_t capacity
    Py_ssize_t k  # 0 keeps everything, in memory that grows
    Py_ssize_t settle_at
    bint is_sorted
    # A pair is wanted if it lies after the floor and not after the ceiling.
    double floor_distance
    double floor_row
    double ceiling_distance
    double ceiling_row
    Py_ssize_t skipped_row
    const uint8_t* excluded


cdef struct Query:
    double* values
    double* point
    Py_ssize_t number  # in the caller's table, for messages
    Nearest nearest


cdef struct Buffer:
    char* allocation
    Py_ssize_t size


cdef struct Workspace:
    # What one thread needs for one call.
    const Kernels* kernels
    const Distance* distance
    double* row  # room for one row and one point
    double* point
    Buffer rows
    Buffer driver
    Buffer search
    Buffer sorting
    Py_ssize_t work  # done so far, in rough units of one vector operation
    Py_ssize_t next_poll
    Py_ssize_t spare_pairs  # how much more the lists of a radius search may grow
    double last_poll_time
    const int* cancelled


cdef enum:
    LEAF = 0
    DUPLICATES = -1  # a leaf of any size whose points are all the same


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


# Points are stored column by column in leaf order, so a leaf is the same range of every column:
#
#   column 0     | leaf 0 | leaf 1   | leaf 2 | ... padding
#   column 1     | leaf 0 | leaf 1   | leaf 2 | ... padding
#   row_numbers  | leaf 0 | leaf 1   | leaf 2 | ...          ascending within a leaf
cdef struct Tree:
    void* columns
    Py_ssize_t stride  # in elements
    int32_t* row_numbers
    const char* root
    Py_ssize_t height
    Py_ssize_t node_bytes
    Py_ssize_t leaf_size
    bint full_leaves  # every leaf starts at a multiple of leaf_size


# How points become the byte filter's codes: see kernels/codes.pxd.
cdef struct Coding:
    const double* centre
    const double* scales
    double unit  # a distance between coded points, per unit of distance between points
    double typical_norm
    const float* axes  # to project on for a sketch, or NULL


# The byte filter's copy of the points, in panels of one register tile's rows:
#
#   | steps | offsets | errors | columns 0-3 of each row | columns 4-7 of each row | ...
cdef struct Panels:
    char* data
    # The panels end at the first of these positions. Runs of identical rows lie between the rest.
    const Py_ssize_t* boundaries
    Py_ssize_t n_runs
    Coding coding
    # Optionally, the rows are in the leaf order of a tree over their sketches.
    const Tree* outline


cdef struct Part:
    # A segment as the kernels see it: a run of training rows with one search structure.
    # Searches name its rows by position.
    Py_ssize_t first_row
    Matrix rows
    bint rows_in_leaf_order
    bint float32_lanes
    const int32_t* row_numbers  # of each position, counted from first_row; NULL if they are the same
    Tree tree  # root is NULL without a tree
    Panels panels  # data is NULL without a byte filter


# Offers a part's rows to each query's nearest set. It may overwrite the list of queries.
ctypedef int (*Search)(Workspace*, const Part*, Query** queries, Py_ssize_t count) except -1 nogil


cdef struct LaneKernels:
    Py_ssize_t (*split)(Workspace*, Tree*, void* numbers, Py_ssize_t start, Py_ssize_t stop) except -1 nogil
    Py_ssize_t (*grow)(
        Workspace*, Tree*, void* numbers, Py_ssize_t start, Py_ssize_t stop, char* nodes
    ) except -1 nogil
    void (*adopt)(const Distance*, const Tree*, char* parent, const char* child) noexcept nogil
    int (*locate)(
        Workspace*, const Part*, const Matrix* queries, Py_ssize_t grain, int* homes
    ) except -1 nogil
    Search search_tree
    Search scan


cdef struct Kernels:
    # The functions of one SIMD level. Each kernel module fills in its own.
    bint (*copy_rows)(const Distance*, const Matrix* source, const Matrix* target) noexcept nogil
    void (*to_sphere)(const Distance*, const double* row, double* point) noexcept nogil
    int (*measure)(
        Workspace*, const Part*, const Query*, const Py_ssize_t* positions, Py_ssize_t count,
        double* distances, Py_ssize_t* rows,
    ) except -1 nogil
    int (*settle)(Workspace*, Nearest*) except -1 nogil
    Py_ssize_t longest_short_list
    void (*sort_short)(double* distances, double* rows, Py_ssize_t count) noexcept nogil
    Py_ssize_t panel_rows
    Py_ssize_t (*panel_bytes)(const Distance*) noexcept nogil
    int (*sketch)(Workspace*, const Coding*, const Matrix* rows, const Matrix* out) except -1 nogil
    int (*pack)(
        Workspace*, const Coding*, const Matrix* rows, const int32_t* order, Py_ssize_t count, char* panels
    ) except -1 nogil
    Search byte_scan
    LaneKernels lanes[2]  # indexed by Part.float32_lanes
