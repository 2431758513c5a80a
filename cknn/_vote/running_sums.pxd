"""One query's running count of votes, fed with its neighbours from the nearest outwards."""

from libc.math cimport fabs, frexp, isfinite, ldexp, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.stdlib cimport malloc

cdef extern from "Python.h":
    const Py_ssize_t UNMET "(PY_SSIZE_T_MAX / 2)"  # above any draw order, and safe to add 1 to

cdef enum:
    # A vote may exceed the sums' scale by this power of two, which is about that of a moderate one.
    EXPONENT_HEADROOM = 100


cdef struct ClassVotes:
    double sum
    Py_ssize_t draw_order  # of two classes with equal sums, the lower wins; UNMET before the first vote


cdef struct TargetVotes:
    double sum  # of votes times values
    double mean
    double variance  # of the values times `scale`, a power of two that keeps their squares in range
    double scale


cdef struct Sums:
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
    double *sides  # the votes for each indicator's two classes
    Py_ssize_t n_sides
    int32_t *met  # the classes met so far, and room for one more
    Py_ssize_t n_met
    int32_t leader
    int32_t *counts  # of each class, for plain votes
    int64_t lead  # for plain votes: the leader's count above its class, inverted so that the lower wins


cdef inline Sums *allocate_sums(Py_ssize_t count, Py_ssize_t width, Py_ssize_t n_sides) noexcept nogil:
    """`count` sums of `width` classes, targets or indicators. Not cleared, so that a vote costs O(k)."""
    # A class's votes, its count and its place in `met` take no more than a target's votes.
    cdef size_t size = width * sizeof(TargetVotes) + sizeof(double)
    cdef Sums *sums = <Sums *>malloc(count * (sizeof(Sums) + size))
    cdef char *own
    cdef Py_ssize_t i
    for i in range(count if sums else 0):
        own = <char *>(sums + count) + i * size
        sums[i].targets = <TargetVotes *>own
        sums[i].classes = <ClassVotes *>own
        sums[i].sides = <double *>own
        sums[i].n_sides = n_sides
        sums[i].counts = <int32_t *>(sums[i].classes + width)
        sums[i].met = sums[i].counts + width
    return sums


cdef inline void start(Sums *sums, Py_ssize_t first_k, double first_distance) noexcept nogil:
    sums.counted = 0
    sums.next_k = first_k
    sums.n_distances = 1
    sums.first_distance = first_distance
    sums.last_distance = first_distance
    sums.total = 0
    sums.exponent = 0
    sums.n_met = 0
    sums.leader = 0
    sums.lead = 0


cdef inline void clear_class(Sums *sums, Py_ssize_t which) noexcept nogil:
    sums.classes[which].sum = 0
    sums.classes[which].draw_order = UNMET
    sums.counts[which] = 0


cdef inline void note_met(Sums *sums) noexcept nogil:
    """Make ready for `clear_unmet`. Only plain votes have another use for `counts`."""
    cdef Py_ssize_t i
    for i in range(sums.n_met):
        sums.counts[sums.met[i]] = i


cdef inline void clear_unmet(Sums *sums, int32_t which) noexcept nogil:
    """Whatever an unmet class has in `counts`, that place of `met` does not point back to it."""
    cdef int32_t place = sums.counts[which]
    if not (0 <= place < sums.n_met and sums.met[place] == which):
        clear_class(sums, which)


cdef inline bint is_moderate(double value) noexcept nogil:
    """So far inside a double's range that no sum of such votes can leave it."""
    return 1e-30 < value < 1e30


cdef inline double scaled_vote(
    Sums *sums, double kernel, double divisor, double row_weight, double class_weight, Py_ssize_t n_targets
) noexcept nogil:
    """kernel / divisor * row_weight * class_weight, on the sums' scale.

    Only the ratios of a query's votes matter. So where the product or the sums could leave the range of
    a double, all of them are scaled by one power of two, which rounds nothing.
    """
    cdef double partial = kernel / divisor * row_weight
    cdef double vote = partial * class_weight
    cdef int exponents[4]
    cdef int exponent
    if sums.exponent == 0 and is_moderate(partial) and is_moderate(vote):
        return vote
    if kernel == 0:
        return 0
    vote = frexp(kernel, &exponents[0]) / frexp(divisor, &exponents[1]) * frexp(row_weight, &exponents[2])
    vote *= frexp(class_weight, &exponents[3])
    exponent = exponents[0] - exponents[1] + exponents[2] + exponents[3]
    if sums.total == 0 or exponent > sums.exponent + EXPONENT_HEADROOM:
        rescale(sums, exponent, n_targets)
    return ldexp(vote, exponent - sums.exponent)


cdef inline void rescale(Sums *sums, int exponent, Py_ssize_t n_targets) noexcept nogil:
    cdef int shift = sums.exponent - exponent
    cdef Py_ssize_t i
    for i in range(sums.n_met):
        sums.classes[sums.met[i]].sum = ldexp(sums.classes[sums.met[i]].sum, shift)
    for i in range(n_targets):
        sums.targets[i].sum = ldexp(sums.targets[i].sum, shift)
    for i in range(sums.n_sides):
        sums.sides[i] = ldexp(sums.sides[i], shift)
    sums.total = ldexp(sums.total, shift)
    sums.exponent = exponent


cdef inline void add_class(Sums *sums, int32_t voted, double vote, Py_ssize_t draw_order) noexcept nogil:
    """Votes are never negative, so only the class that has just gained can take the lead.

    Which class comes next cannot be predicted, so this is written without branches.
    """
    cdef ClassVotes gained = sums.classes[voted]
    cdef ClassVotes leading = sums.classes[sums.leader if sums.counted else voted]
    cdef int wins_draw, takes_lead
    sums.met[sums.n_met] = voted
    sums.n_met += gained.draw_order == UNMET
    sums.total += vote
    gained.draw_order = min(gained.draw_order, draw_order)
    gained.sum += vote
    sums.classes[voted] = gained
    # Of equal draw orders, the lower class wins.
    wins_draw = gained.draw_order < leading.draw_order + (voted < sums.leader)
    takes_lead = (gained.sum > leading.sum) | ((gained.sum >= leading.sum) & wins_draw)
    sums.leader += -takes_lead & (voted - sums.leader)  # a mask of all ones, or of none


cdef inline void add_plain_vote(Sums *sums, int32_t voted) noexcept nogil:
    """`add_class` for votes of 1 and draws to the lower class, without its wait for the last leader."""
    cdef int32_t count = sums.counts[voted] + 1
    sums.counts[voted] = count
    sums.classes[voted].sum = count
    sums.met[sums.n_met] = voted
    sums.n_met += count == 1
    sums.lead = max(sums.lead, <int64_t>count << 31 | INT32_MAX - voted)
    sums.leader = INT32_MAX - (sums.lead & INT32_MAX)


cdef inline double scaled_deviation(TargetVotes *target, double value) noexcept nogil:
    cdef double deviation = (value - target.mean) * target.scale
    cdef int exponent
    if fabs(deviation) < 1e100 and (target.variance or fabs(deviation) > 1e-100):
        return deviation
    frexp(max(fabs(value), fabs(target.mean)), &exponent)
    cdef double scale = ldexp(1, -max(exponent, -1000))
    if target.variance:
        target.variance = target.variance * (scale / target.scale) * (scale / target.scale)
    target.scale = scale
    return value * scale - target.mean * scale


cdef inline void add_targets(
    Sums *sums, const double *values, Py_ssize_t n_targets, double vote
) noexcept nogil:
    """The variance is updated about the running mean, as a sum of squares would cancel."""
    cdef double share, earlier_share, deviation
    cdef TargetVotes *target
    cdef Py_ssize_t i
    if vote == 0:
        return
    earlier_share = sums.total / (sums.total + vote)
    sums.total += vote
    share = vote / sums.total
    for i in range(n_targets):
        target = &sums.targets[i]
        deviation = scaled_deviation(target, values[i]) if earlier_share else 0
        target.sum += vote * values[i]
        target.mean += share * values[i] - share * target.mean
        target.variance *= earlier_share
        target.variance += earlier_share * share * deviation * deviation


cdef inline void write_shares(const Sums *sums, double *shares, Py_ssize_t n_classes) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(sums.n_met):
        shares[sums.met[i]] = sums.classes[sums.met[i]].sum
    # Unlike `sums.total`, a sum in the order of the classes does not depend on the order of tied rows.
    for i in range(n_classes):
        total += shares[i]
    for i in range(sums.n_met):
        shares[sums.met[i]] /= total


cdef inline void write_means(const Sums *sums, double *means, Py_ssize_t n_targets) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_targets):
        # The plain sum rounds less, but unlike the running mean it can overflow.
        means[i] = sums.targets[i].sum / sums.total
        if not isfinite(means[i]):
            means[i] = sums.targets[i].mean


cdef inline void write_stds(const Sums *sums, double *stds, Py_ssize_t n_targets) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_targets):
        stds[i] = sqrt(sums.targets[i].variance) / sums.targets[i].scale
