# The distance of record between sparse rows, from the dense formula.
#
# A column in which both rows are 0 adds nothing to a sum, so most can be dropped. The rest are packed in
# their order, each in a place that is equal to its column modulo STRANDS, and the last few columns stay
# last. The dense formula then adds the same terms to the same strands, and gives the same bits.
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memset

from cknn._search.distance.distance cimport STRANDS, Coordinates, Distance, is_mapped, map_query, prefetch
from cknn._search.storage.rows cimport FLOAT64
from cknn._search.storage.sparse cimport SparseMatrix, read_entries
from cknn._search.workspace cimport Workspace, reserve, spend


cdef struct PackedPair:
    double* query
    double* row
    double* point
    double* spare
    double* weights
    double* scales


cdef inline void point_at_entries(
    Coordinates* row, const SparseMatrix* matrix, Py_ssize_t place
) noexcept nogil:
    """The values are of use only if they are stored as doubles."""
    row.values = <double*>(matrix.values + matrix.indptr[place] * matrix.value_bytes)
    row.columns = matrix.columns + matrix.indptr[place]
    row.n_entries = matrix.indptr[place + 1] - matrix.indptr[place]


cdef inline Py_ssize_t pack_pair(
    const Distance* distance, const Coordinates* query, const Coordinates* row, const PackedPair* packed
) noexcept nogil:
    """Returns the packed width. The places must hold zeros, and both rows' values be followed by one more."""
    cdef Py_ssize_t tail = distance.n_features & (STRANDS - 1), body = distance.n_features - tail
    cdef Py_ssize_t in_query = 0, in_row = 0, end = 0, tail_start = -1, place
    cdef int32_t column, query_column, row_column
    while in_query < query.n_entries or in_row < row.n_entries:
        query_column = query.columns[in_query] if in_query < query.n_entries else INT32_MAX
        row_column = row.columns[in_row] if in_row < row.n_entries else INT32_MAX
        column = min(query_column, row_column)
        if column >= body and tail_start < 0:
            end = tail_start = (end + STRANDS - 1) & -STRANDS
        place = end + ((column - end) & (STRANDS - 1))
        end = place + 1
        # Which row has the column cannot be predicted, so the other's write goes to an unused place.
        packed.query[place if query_column == column else -1] = query.values[in_query]
        packed.row[place if row_column == column else -1] = row.values[in_row]
        in_query += query_column == column
        in_row += row_column == column
        if distance.weights != NULL:
            packed.weights[place], packed.scales[place] = distance.weights[column], distance.scales[column]
    return (tail_start if tail_start >= 0 else (end + STRANDS - 1) & -STRANDS) + tail


cdef inline double measure_packed(
    const Distance* distance, const Coordinates* query, const Coordinates* row, const PackedPair* packed
) noexcept nogil:
    cdef Distance narrowed = distance[0]
    cdef Coordinates packed_query
    narrowed.n_features = narrowed.point_width = pack_pair(distance, query, row, packed)
    if distance.weights != NULL:
        narrowed.weights, narrowed.scales = packed.weights, packed.scales
    packed_query.values = packed.query
    packed_query.point = packed.point if is_mapped(distance) else packed.query
    map_query(&narrowed, &packed_query)
    cdef double length = narrowed.exact(&narrowed, &packed_query, packed.row, packed.spare)
    memset(packed.query, 0, narrowed.n_features * sizeof(double))
    memset(packed.row, 0, narrowed.n_features * sizeof(double))
    return length


cdef inline int measure_sparse(
    Workspace* workspace, const SparseMatrix* matrix, const Coordinates* query, const Py_ssize_t* places,
    Py_ssize_t count, double* distances,
) except -1 nogil:
    cdef const Distance* distance = workspace.distance
    cdef Coordinates row
    cdef PackedPair packed
    cdef Py_ssize_t item, first, longest = 0
    for item in range(count):
        first = matrix.indptr[places[item]]
        longest = max(longest, matrix.indptr[places[item] + 1] - first)
        prefetch(matrix.columns + first)
        prefetch(matrix.values + first * matrix.value_bytes)
    cdef Py_ssize_t room = min(STRANDS * (longest + query.n_entries), distance.n_features) + 3 * STRANDS
    cdef double* memory = <double*>reserve(&workspace.rows, 7 * room * sizeof(double))
    packed.query = NULL
    for item in range(count):
        point_at_entries(&row, matrix, places[item])
        if matrix.type.code != FLOAT64:
            row.values = memory
            read_entries(matrix, places[item], memory)
        if distance.exact_sparse != NULL and distance.exact_sparse(distance, query, &row, distances + item):
            continue
        row.values = memory
        read_entries(matrix, places[item], memory)
        if packed.query == NULL:
            memset(memory + room, 0, 6 * room * sizeof(double))
            packed = PackedPair(
                memory + room, memory + 2 * room, memory + 3 * room, memory + 4 * room, memory + 5 * room,
                memory + 6 * room,
            )
        distances[item] = measure_packed(distance, query, &row, &packed)
    return spend(workspace, count * (4 * (longest + query.n_entries) + 16))
