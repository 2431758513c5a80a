# The distance of record between sparse rows, from the dense formula.
#
# A column in which both rows are 0 adds nothing to a sum, so most can be dropped. The rest are packed in
# their order, each in a place that is equal to its column modulo STRANDS, and the last few columns stay
# last. The dense formula then adds the same terms to the same strands, and gives the same bits.
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memset

from cknn._search.distance.distance cimport STRANDS, Coordinates, Distance, is_mapped, prefetch
from cknn._search.storage.sparse cimport SparseMatrix, read_entries
from cknn._search.workspace cimport Workspace, reserve, spend


cdef struct PackedPair:
    double* query
    double* row
    double* point
    double* spare
    double* weights
    double* scales


cdef inline Py_ssize_t pack_pair(
    const Distance* distance, const Coordinates* query, const int32_t* columns, const double* values,
    Py_ssize_t count, const PackedPair* packed,
) noexcept nogil:
    """Returns the packed width. The places must hold zeros, and both rows' values be followed by one more."""
    cdef Py_ssize_t tail = distance.n_features & (STRANDS - 1), body = distance.n_features - tail
    cdef Py_ssize_t in_query = 0, in_row = 0, end = 0, tail_start = -1, place
    cdef int32_t column, query_column, row_column
    while in_query < query.n_entries or in_row < count:
        query_column = query.columns[in_query] if in_query < query.n_entries else INT32_MAX
        row_column = columns[in_row] if in_row < count else INT32_MAX
        column = min(query_column, row_column)
        if column >= body and tail_start < 0:
            end = tail_start = (end + STRANDS - 1) & -STRANDS
        place = end + ((column - end) & (STRANDS - 1))
        end = place + 1
        # Which row has the column cannot be predicted, so the other's write goes to an unused place.
        packed.query[place if query_column == column else -1] = query.values[in_query]
        packed.row[place if row_column == column else -1] = values[in_row]
        in_query += query_column == column
        in_row += row_column == column
        if distance.weights != NULL:
            packed.weights[place], packed.scales[place] = distance.weights[column], distance.scales[column]
    return (tail_start if tail_start >= 0 else (end + STRANDS - 1) & -STRANDS) + tail


cdef inline int measure_sparse(
    Workspace* workspace, const SparseMatrix* matrix, const Coordinates* query, const Py_ssize_t* places,
    Py_ssize_t count, double* distances,
) except -1 nogil:
    cdef Distance narrowed = workspace.distance[0]
    cdef Coordinates packed_query
    cdef PackedPair packed
    cdef Py_ssize_t item, first, longest = 0
    for item in range(count):
        first = matrix.indptr[places[item]]
        longest = max(longest, matrix.indptr[places[item] + 1] - first)
        prefetch(matrix.columns + first)
        prefetch(matrix.values + first * matrix.value_bytes)
    cdef Py_ssize_t room = min(
        STRANDS * (longest + query.n_entries), workspace.distance.n_features
    ) + 3 * STRANDS
    cdef double* values = <double*>reserve(&workspace.rows, 7 * room * sizeof(double))
    memset(values, 0, 7 * room * sizeof(double))
    packed = PackedPair(
        values + room, values + 2 * room, values + 3 * room, values + 4 * room, values + 5 * room,
        values + 6 * room,
    )
    packed_query.values = packed_query.point = packed.query
    if narrowed.weights != NULL:
        narrowed.weights, narrowed.scales = packed.weights, packed.scales
    for item in range(count):
        narrowed.n_features = narrowed.point_width = pack_pair(
            workspace.distance, query, matrix.columns + matrix.indptr[places[item]], values,
            read_entries(matrix, places[item], values), &packed,
        )
        if is_mapped(&narrowed):
            narrowed.to_point(&narrowed, packed.query, packed.point)
            packed_query.point = packed.point
        distances[item] = narrowed.exact(&narrowed, &packed_query, packed.row, packed.spare)
        memset(packed.query, 0, narrowed.n_features * sizeof(double))
        memset(packed.row, 0, narrowed.n_features * sizeof(double))
        spend(workspace, narrowed.n_features + 16)
    return 0
