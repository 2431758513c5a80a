# lanes: float64
"""The distances that count columns: Hamming's, and those of booleans.

Each formula divides two exact numbers once, so equal fractions tie, and unequal ones keep their order.
"""

from cknn._search.distance.distance cimport Coordinates, Distance


cdef double exact_hamming(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t column, count = 0
    if distance.weights == NULL:
        for column in range(distance.n_features):
            count += query.values[column] != row[column]
        return count / distance.total_weight
    for column in range(distance.n_features):
        total += (query.values[column] != row[column]) * distance.weights[column]
    return total / distance.total_weight


cdef double to_weight(const Distance* distance, double share) noexcept nogil:
    return (share + 1e-300) * distance.total_weight  # A share of 0 may have underflowed.


cdef double exact_of_booleans(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    """The total weight is the number of columns, even when a sparse pair leaves some out."""
    cdef Py_ssize_t column, both = 0, in_query = 0, in_row = 0
    for column in range(distance.n_features):
        in_query += query.values[column] != 0
        in_row += row[column] != 0
        both += (query.values[column] != 0) & (row[column] != 0)
    return distance.of_counts(
        both, in_query - both, in_row - both, distance.total_weight - (in_query + in_row - both)
    )


cdef inline double share_of(double part, double rest) noexcept nogil:
    return part / (part + rest) if part else 0


cdef double of_hamming(double both, double only_query, double only_row, double neither) noexcept nogil:
    return share_of(only_query + only_row, both + neither)


cdef double of_jaccard(double both, double only_query, double only_row, double _neither) noexcept nogil:
    return share_of(only_query + only_row, both)


cdef double of_dice(double both, double only_query, double only_row, double _neither) noexcept nogil:
    return share_of(only_query + only_row, 2 * both)


cdef double of_sokal_sneath(double both, double only_query, double only_row, double _neither) noexcept nogil:
    return share_of(2 * (only_query + only_row), both)


cdef double of_rogers_tanimoto(
    double both, double only_query, double only_row, double neither
) noexcept nogil:
    return share_of(2 * (only_query + only_row), both + neither)


cdef double of_russell_rao(double both, double only_query, double only_row, double neither) noexcept nogil:
    return share_of(only_query + only_row + neither, both)


cdef double of_yule(double both, double only_query, double only_row, double neither) noexcept nogil:
    return 2 * share_of(only_query * only_row, both * neither)


def hamming(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact, distance.to_radius = exact_hamming, to_weight
    if distance.weights == NULL:
        distance.of_counts = of_hamming


cdef Distance* of_booleans(size_t address) noexcept:
    (<Distance*>address).exact = exact_of_booleans
    return <Distance*>address


def jaccard(size_t address):
    of_booleans(address).of_counts = of_jaccard


def dice(size_t address):
    of_booleans(address).of_counts = of_dice


def sokalsneath(size_t address):
    of_booleans(address).of_counts = of_sokal_sneath


def rogerstanimoto(size_t address):
    of_booleans(address).of_counts = of_rogers_tanimoto


def russellrao(size_t address):
    of_booleans(address).of_counts = of_russell_rao


def yule(size_t address):
    of_booleans(address).of_counts = of_yule


sokalmichener = rogerstanimoto
