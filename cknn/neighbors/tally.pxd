"""One query's running count of votes, fed with its neighbours from the nearest outwards."""

from libc.math cimport frexp, isfinite, ldexp, sqrt
from libc.stdint cimport int32_t


cdef struct Tally:
    Py_ssize_t counted  # neighbours so far
    Py_ssize_t next_k  # which of the requested ks is reported next
    double first_distance
    double last_distance
    double last_kernel
    double total
    int exponent  # `total` and `sums` stand for their value times 2^exponent
    double *sums  # for each class, its votes; for each target, votes times values

    # Classification. A class that has not been met has a negative sum.
    double *draw_order  # for each class: of two with equal sums, the lower wins
    int32_t *met
    Py_ssize_t n_met
    int32_t leader

    # Regression, for each target. These are ratios, which do not depend on `exponent`.
    double *means
    double *variances


cdef inline void start(Tally *tally, Py_ssize_t first_k, double first_distance) noexcept nogil:
    tally.counted = 0
    tally.next_k = first_k
    tally.first_distance = first_distance
    tally.total = 0
    tally.exponent = 0
    tally.n_met = 0


cdef inline bint is_moderate(double value) noexcept nogil:
    return 1e-30 < value < 1e30


cdef inline double scaled_vote(
    Tally *tally, double kernel, double divisor, double row_weight, double class_weight, Py_ssize_t n_targets
) noexcept nogil:
    """kernel / divisor * row_weight * class_weight, on the tally's scale.

    Only the ratios of a query's votes matter. So where the product or the sums could leave the range of
    a double, all of them are scaled by one power of two, which rounds nothing.
    """
    cdef double partial = kernel / divisor * row_weight
    cdef double vote = partial * class_weight
    cdef int exponents[4]
    cdef int exponent
    if tally.exponent == 0 and is_moderate(partial) and is_moderate(vote):
        return vote
    if kernel == 0:
        return 0
    vote = frexp(kernel, &exponents[0]) / frexp(divisor, &exponents[1]) * frexp(row_weight, &exponents[2])
    vote *= frexp(class_weight, &exponents[3])
    exponent = exponents[0] - exponents[1] + exponents[2] + exponents[3]
    if tally.total == 0 or exponent > tally.exponent + 100:
        rescale(tally, exponent, n_targets)
    return ldexp(vote, exponent - tally.exponent)


cdef inline void rescale(Tally *tally, int exponent, Py_ssize_t n_targets) noexcept nogil:
    cdef int shift = tally.exponent - exponent
    cdef Py_ssize_t i
    for i in range(tally.n_met):
        tally.sums[tally.met[i]] = ldexp(tally.sums[tally.met[i]], shift)
    for i in range(n_targets):
        tally.sums[i] = ldexp(tally.sums[i], shift)
    tally.total = ldexp(tally.total, shift)
    tally.exponent = exponent


cdef inline void add_class(Tally *tally, int32_t voted, double vote, double draw_order) noexcept nogil:
    """Votes are never negative, so only the class that has just gained can take the lead."""
    cdef double gained, leading
    if tally.sums[voted] < 0:
        tally.sums[voted] = 0
        tally.draw_order[voted] = draw_order
        if tally.n_met == 0:
            tally.leader = voted
        tally.met[tally.n_met] = voted
        tally.n_met += 1
    tally.total += vote
    gained = tally.sums[voted] + vote
    tally.sums[voted] = gained
    leading = tally.sums[tally.leader]
    if gained > leading or (gained == leading and wins_draw(tally, voted, tally.leader)):
        tally.leader = voted


cdef inline bint wins_draw(const Tally *tally, int32_t one, int32_t other) noexcept nogil:
    if tally.draw_order[one] == tally.draw_order[other]:
        return one < other
    return tally.draw_order[one] < tally.draw_order[other]


cdef inline void add_targets(
    Tally *tally, const double *values, Py_ssize_t n_targets, double vote
) noexcept nogil:
    """The variance is updated about the running mean, as a sum of squares would cancel."""
    cdef double share, earlier_share, deviation
    cdef Py_ssize_t target
    if vote == 0:
        return
    earlier_share = tally.total / (tally.total + vote)
    tally.total += vote
    share = vote / tally.total
    for target in range(n_targets):
        deviation = values[target] - tally.means[target]
        tally.sums[target] += vote * values[target]
        tally.means[target] += share * values[target] - share * tally.means[target]
        tally.variances[target] *= earlier_share
        tally.variances[target] += earlier_share * share * deviation * deviation


cdef inline void write_shares(const Tally *tally, double *shares, Py_ssize_t n_classes) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(tally.n_met):
        shares[tally.met[i]] = tally.sums[tally.met[i]]
    # Unlike `tally.total`, a sum in the order of the classes does not depend on the order of tied rows.
    for i in range(n_classes):
        total += shares[i]
    for i in range(tally.n_met):
        shares[tally.met[i]] /= total


cdef inline void write_means(const Tally *tally, double *means, Py_ssize_t n_targets) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_targets):
        # The plain sum rounds less, but unlike the running mean it can overflow.
        means[i] = tally.sums[i] / tally.total if isfinite(tally.sums[i]) else tally.means[i]


cdef inline void write_stds(const Tally *tally, double *stds, Py_ssize_t n_targets) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_targets):
        stds[i] = sqrt(tally.variances[i])
