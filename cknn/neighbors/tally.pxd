"""One query's running count of votes, fed with its neighbours from the nearest outwards."""

from libc.math cimport frexp, isfinite, ldexp, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t

cdef extern from "Python.h":
    const Py_ssize_t UNMET "(PY_SSIZE_T_MAX / 2)"  # above any draw order, and safe to add 1 to

cdef enum:
    # A vote may exceed the tally's scale by this power of two, which is about that of a moderate one.
    EXPONENT_HEADROOM = 100


cdef struct ClassVotes:
    double sum
    Py_ssize_t draw_order  # of two classes with equal sums, the lower wins; UNMET before the first vote


cdef struct TargetVotes:
    double sum  # of votes times values
    double mean
    double variance


cdef struct Tally:
    Py_ssize_t counted  # neighbours so far
    Py_ssize_t next_k  # which of the requested ks is reported next
    Py_ssize_t n_distances  # distinct ones so far
    double first_distance
    double last_distance
    double last_kernel
    double total
    int exponent  # `total` and each `sum` stand for their value times 2^exponent
    TargetVotes *targets
    ClassVotes *classes
    int32_t *met  # the classes met so far, and room for one more
    Py_ssize_t n_met
    int32_t leader
    int32_t *counts  # of each class, for plain votes
    int64_t lead  # for plain votes: the leader's count above its class, inverted so that the lower wins


cdef inline void start(Tally *tally, Py_ssize_t first_k, double first_distance) noexcept nogil:
    tally.counted = 0
    tally.next_k = first_k
    tally.n_distances = 1
    tally.first_distance = first_distance
    tally.last_distance = first_distance
    tally.total = 0
    tally.exponent = 0
    tally.n_met = 0
    tally.leader = 0
    tally.lead = 0


cdef inline void clear_class(Tally *tally, Py_ssize_t which) noexcept nogil:
    tally.classes[which].sum = 0
    tally.classes[which].draw_order = UNMET
    tally.counts[which] = 0


cdef inline bint is_moderate(double value) noexcept nogil:
    """So far inside a double's range that no sum of such votes can leave it."""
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
    if tally.total == 0 or exponent > tally.exponent + EXPONENT_HEADROOM:
        rescale(tally, exponent, n_targets)
    return ldexp(vote, exponent - tally.exponent)


cdef inline void rescale(Tally *tally, int exponent, Py_ssize_t n_targets) noexcept nogil:
    cdef int shift = tally.exponent - exponent
    cdef Py_ssize_t i
    for i in range(tally.n_met):
        tally.classes[tally.met[i]].sum = ldexp(tally.classes[tally.met[i]].sum, shift)
    for i in range(n_targets):
        tally.targets[i].sum = ldexp(tally.targets[i].sum, shift)
    tally.total = ldexp(tally.total, shift)
    tally.exponent = exponent


cdef inline void add_class(Tally *tally, int32_t voted, double vote, Py_ssize_t draw_order) noexcept nogil:
    """Votes are never negative, so only the class that has just gained can take the lead.

    Which class comes next cannot be predicted, so this is written without branches.
    """
    cdef ClassVotes gained = tally.classes[voted]
    cdef ClassVotes leading = tally.classes[tally.leader if tally.counted else voted]
    cdef int wins_draw, takes_lead
    tally.met[tally.n_met] = voted
    tally.n_met += gained.draw_order == UNMET
    tally.total += vote
    gained.draw_order = min(gained.draw_order, draw_order)
    gained.sum += vote
    tally.classes[voted] = gained
    # Of equal draw orders, the lower class wins.
    wins_draw = gained.draw_order < leading.draw_order + (voted < tally.leader)
    takes_lead = (gained.sum > leading.sum) | ((gained.sum >= leading.sum) & wins_draw)
    tally.leader += -takes_lead & (voted - tally.leader)  # a mask of all ones, or of none


cdef inline void add_plain_vote(Tally *tally, int32_t voted) noexcept nogil:
    """`add_class` for votes of 1 and draws to the lower class, without its wait for the last leader."""
    cdef int32_t count = tally.counts[voted] + 1
    tally.counts[voted] = count
    tally.classes[voted].sum = count
    tally.met[tally.n_met] = voted
    tally.n_met += count == 1
    tally.lead = max(tally.lead, <int64_t>count << 31 | INT32_MAX - voted)
    tally.leader = INT32_MAX - (tally.lead & INT32_MAX)


cdef inline void add_targets(
    Tally *tally, const double *values, Py_ssize_t n_targets, double vote
) noexcept nogil:
    """The variance is updated about the running mean, as a sum of squares would cancel."""
    cdef double share, earlier_share, deviation
    cdef TargetVotes *target
    cdef Py_ssize_t i
    if vote == 0:
        return
    earlier_share = tally.total / (tally.total + vote)
    tally.total += vote
    share = vote / tally.total
    for i in range(n_targets):
        target = &tally.targets[i]
        deviation = values[i] - target.mean
        target.sum += vote * values[i]
        target.mean += share * values[i] - share * target.mean
        target.variance *= earlier_share
        target.variance += earlier_share * share * deviation * deviation


cdef inline void write_shares(const Tally *tally, double *shares, Py_ssize_t n_classes) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(tally.n_met):
        shares[tally.met[i]] = tally.classes[tally.met[i]].sum
    # Unlike `tally.total`, a sum in the order of the classes does not depend on the order of tied rows.
    for i in range(n_classes):
        total += shares[i]
    for i in range(tally.n_met):
        shares[tally.met[i]] /= total


cdef inline void write_means(const Tally *tally, double *means, Py_ssize_t n_targets) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_targets):
        # The plain sum rounds less, but unlike the running mean it can overflow.
        means[i] = tally.targets[i].sum / tally.total
        if not isfinite(means[i]):
            means[i] = tally.targets[i].mean


cdef inline void write_stds(const Tally *tally, double *stds, Py_ssize_t n_targets) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_targets):
        stds[i] = sqrt(tally.targets[i].variance)
