# The rows that a filter has let through for one query, held back from the costly distance of record.
#
# A search passes a row while its lower bound is within `limit`. Waiting for true distances to lower
# that limit would verify about k ln(n / k) rows, so the limit follows a *guess* at the k-th distance,
# made from the filter's own estimates, and only the last survivors are verified.
#
# Nothing rests on the guess. Every row left out had a lower bound beyond it, so if the verified k-th
# distance is within the guess, no row left out is a neighbour. If not, `conclude` says so, and the
# search runs again without guessing.
from libc.math cimport INFINITY, exp2, log2, pow, sqrt

from cknn._search.distance.distance cimport POWERS, SQUARES, Distance, Norm, radius_of
from cknn._search.results.kth_value cimport covering_value
from cknn._search.results.nearest cimport (
    KEEP_ALL, VERIFY_BATCH, Nearest, Query, excludes_rows, is_excluded, is_paging, refresh, settle,
)
from cknn._search.results.verify cimport forget, verify
from cknn._search.simd.simd cimport (
    LANES, REAL_MAX, count_bits, first_lanes, lane_int, real, v_at_most, v_compress, v_load, v_numbers,
    v_splat, v_store, vec, vectors_for,
)
from cknn._search.storage.segment_view cimport SegmentView, row_at
from cknn._search.workspace cimport LOCKSTEP, Workspace, carve, whole_lines


cdef struct Gauge:
    # How a filter's bounds relate to the radius of a ball around the query's point.
    Norm form  # SQUARES: a bound is a squared length. POWERS: its base-2 logarithm. Otherwise a length.
    double p
    double unit
    double slack  # the absolute error of a length, in units
    double stretch  # 1 + the relative error
    double floor  # the absolute error of a bound, from underflow


cdef struct Shortlist:
    real limit
    real* bounds
    real* estimates  # may be `bounds` itself
    lane_int* positions
    Py_ssize_t size
    Py_ssize_t review_at
    Py_ssize_t capacity
    Py_ssize_t wanted  # 0 when not guessing
    Py_ssize_t n_verified
    double guess
    Gauge gauge
    Query* query


cdef inline double true_radius(const Distance* distance, const Query* query) noexcept nogil:
    """How far from the query's point a row's can lie if the row is still wanted."""
    if distance.to_query_radius != NULL:
        return distance.to_query_radius(distance, &query.at, query.nearest.ceiling_distance)
    return radius_of(distance, query.nearest.ceiling_distance)


cdef inline double widened(const Gauge* gauge, double length) noexcept nogil:
    if gauge.p < 1 and gauge.slack:
        # Below p = 1, the triangle inequality holds for the p-th powers of lengths.
        return pow(pow(length, gauge.p) + pow(gauge.slack, gauge.p), 1 / gauge.p) * gauge.stretch
    return (length + gauge.slack) * gauge.stretch


cdef inline void update_limit(const Distance* distance, Shortlist* shortlist) noexcept nogil:
    cdef const Gauge* gauge = &shortlist.gauge
    cdef double limit = widened(
        gauge, min(shortlist.guess, true_radius(distance, shortlist.query) * gauge.unit)
    )
    limit = (limit * limit if gauge.form == SQUARES else limit) + gauge.floor
    if gauge.form == POWERS:
        limit = log2(limit)
    # Bounds are capped at REAL_MAX, which leaves infinity to mark what is vacant or done.
    shortlist.limit = limit if limit < REAL_MAX else REAL_MAX


cdef inline Py_ssize_t shortlist_bytes(Py_ssize_t capacity, Py_ssize_t batch) noexcept nogil:
    """`batch` is the most that a search adds between two calls of `review`."""
    return 3 * whole_lines((capacity + batch + 16) * sizeof(real))


cdef inline void place_shortlist(
    Shortlist* shortlist, char** memory, Py_ssize_t capacity, Py_ssize_t batch, bint own_estimates
) noexcept nogil:
    cdef Py_ssize_t size = shortlist_bytes(capacity, batch) // 3
    shortlist.capacity = capacity
    shortlist.bounds = <real*>carve(memory, size)
    shortlist.positions = <lane_int*>carve(memory, size)
    shortlist.estimates = <real*>carve(memory, size) if own_estimates else shortlist.bounds


cdef inline void begin(
    const Distance* distance, Shortlist* shortlist, Query* query, bint guessing
) noexcept nogil:
    """Start a search. The gauge must be set."""
    shortlist.query = query
    shortlist.size = 0
    shortlist.n_verified = 0
    shortlist.guess = INFINITY
    shortlist.wanted = 0
    if guessing and query.nearest.k != KEEP_ALL and not is_paging(&query.nearest):
        shortlist.wanted = query.nearest.k + (query.nearest.filter.skipped_row >= 0)
    shortlist.review_at = min(shortlist.wanted if shortlist.wanted else VERIFY_BATCH, shortlist.capacity)
    update_limit(distance, shortlist)


cdef inline void add(
    Shortlist* shortlist, Py_ssize_t size, vec bounds, unsigned mask, Py_ssize_t first
) noexcept nogil:
    """Write the chosen lanes at `size`. The caller keeps the count in a register, and stores it."""
    v_store(shortlist.bounds + size, v_compress(bounds, mask))
    v_store(<real*>shortlist.positions + size, v_compress(v_numbers(first), mask))


cdef inline void drop_beyond_limit(Shortlist* shortlist) noexcept nogil:
    cdef Py_ssize_t vector, start, kept = 0, size = shortlist.size
    cdef vec limit = v_splat(shortlist.limit)
    cdef real* bounds = shortlist.bounds
    cdef real* estimates = shortlist.estimates
    cdef real* positions = <real*>shortlist.positions
    cdef unsigned mask
    # Short lists all take the same number of turns, which the CPU then predicts.
    for vector in range(vectors_for(max(size, 32))):
        start = vector * LANES
        mask = v_at_most(v_load(bounds + start), limit) & first_lanes(size - start)
        if estimates != bounds:
            v_store(estimates + kept, v_compress(v_load(estimates + start), mask))
        v_store(bounds + kept, v_compress(v_load(bounds + start), mask))
        v_store(positions + kept, v_compress(v_load(positions + start), mask))
        kept += count_bits(mask)
    shortlist.size = kept


cdef inline real estimate_kth(const SegmentView* segment, Shortlist* shortlist) noexcept nogil:
    cdef Py_ssize_t item
    if excludes_rows(&shortlist.query.nearest):
        for item in range(shortlist.size):
            if is_excluded(&shortlist.query.nearest, row_at(segment, shortlist.positions[item])):
                shortlist.bounds[item] = INFINITY
        drop_beyond_limit(shortlist)
    if not 0 < shortlist.wanted <= shortlist.size:
        return INFINITY
    return covering_value(shortlist.estimates, shortlist.size, shortlist.wanted)


cdef inline void lower_guess(const Distance* distance, Shortlist* shortlist, double estimate) noexcept nogil:
    if shortlist.gauge.form == SQUARES:
        estimate = sqrt(estimate + shortlist.gauge.floor)
    elif shortlist.gauge.form == POWERS:
        estimate = exp2(estimate)
    shortlist.guess = min(shortlist.guess, widened(&shortlist.gauge, estimate))
    update_limit(distance, shortlist)


cdef inline int verify_all(
    Workspace* workspace, const SegmentView* segment, Shortlist* shortlist
) except -1 nogil:
    cdef Py_ssize_t positions[VERIFY_BATCH]
    cdef const Nearest* nearest = &shortlist.query.nearest
    cdef bint is_page = is_paging(nearest)
    cdef Py_ssize_t item, count, stop, done = 0
    while done < shortlist.size:
        stop = min(shortlist.size, done + VERIFY_BATCH)
        count = 0
        for item in range(done, stop):
            positions[count] = shortlist.positions[item]
            # On a page of ties, the row number alone rules most rows out.
            count += not is_page or nearest.filter.floor_row < row_at(
                segment, positions[count]
            ) <= nearest.ceiling_row
        verify(workspace, segment, shortlist.query, positions, count)
        done = stop
    shortlist.n_verified += done
    shortlist.size = 0
    return 0


cdef inline int review(
    Workspace* workspace, const SegmentView* segment, Shortlist** shortlists, Py_ssize_t count
) except -1 nogil:
    """Lower the limits of up to LOCKSTEP shortlists whose size has reached `review_at`, and make room.

    Each step waits long for its result, so each has its own loop, in which the waits overlap.
    """
    cdef real estimates[LOCKSTEP]
    cdef Shortlist* shortlist
    cdef Py_ssize_t item
    for item in range(count):
        estimates[item] = estimate_kth(segment, shortlists[item])
    for item in range(count):
        lower_guess(workspace.distance, shortlists[item], estimates[item])
    for item in range(count):
        shortlist = shortlists[item]
        drop_beyond_limit(shortlist)
        if not shortlist.wanted or 4 * shortlist.size > 3 * shortlist.capacity:
            verify_all(workspace, segment, shortlist)
            refresh(workspace, &shortlist.query.nearest)
            update_limit(workspace.distance, shortlist)
        if shortlist.wanted:
            shortlist.review_at = min(max(shortlist.size * 3 // 2 + 1, shortlist.wanted), shortlist.capacity)
    return 0


cdef inline bint is_loose(const Shortlist* shortlist) noexcept nogil:
    """Whether one more guess would cost less than verifying the rows that it could drop."""
    return (shortlist.wanted > 0) & (shortlist.size > shortlist.wanted + (shortlist.wanted >> 3) + 1)


cdef inline bint confirm(
    Workspace* workspace, const SegmentView* segment, Shortlist* shortlist
) except -1 nogil:
    """Once all is verified: False if the guess was too low, and the segment must be searched again."""
    cdef Query* query = shortlist.query
    if shortlist.guess == INFINITY:
        refresh(workspace, &query.nearest)
        return True
    if not query.nearest.is_sorted:
        settle(workspace, &query.nearest)
    if true_radius(workspace.distance, query) * shortlist.gauge.unit <= shortlist.guess:
        return True
    forget(&query.nearest, segment)
    return False


cdef inline Py_ssize_t conclude(
    Workspace* workspace, const SegmentView* segment, Shortlist** shortlists, Py_ssize_t count
) except -1 nogil:
    """End the searches. Those that guessed too low are begun again, moved to the front, and counted."""
    cdef Shortlist* shortlist
    cdef Py_ssize_t item, n_again = 0
    for item in range(count):
        if item % LOCKSTEP == 0:
            verify_survivors(workspace, segment, shortlists + item, min(count - item, <Py_ssize_t>LOCKSTEP))
        shortlist = shortlists[item]
        if not confirm(workspace, segment, shortlist):
            begin(workspace.distance, shortlist, shortlist.query, False)
            shortlists[n_again] = shortlist
            n_again += 1
    return n_again


cdef inline int verify_survivors(
    Workspace* workspace, const SegmentView* segment, Shortlist** shortlists, Py_ssize_t count
) except -1 nogil:
    cdef Shortlist* loose[LOCKSTEP]
    cdef Py_ssize_t item, n_loose
    for _ in range(2):
        n_loose = 0
        for item in range(count):
            loose[n_loose] = shortlists[item]
            n_loose += is_loose(shortlists[item])
        review(workspace, segment, loose, n_loose)
    for item in range(count):
        verify_all(workspace, segment, shortlists[item])
    return 0
