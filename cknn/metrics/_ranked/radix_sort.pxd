"""A stable radix sort of rows by score, from the most significant digit down.

Each digit spans just the range of the rows at hand, with more values than there are rows. So one pass leaves
most rows in place and an insertion sort finishes. Only crowded digits need another pass, and each pass
settles at least four bits of the key, which keeps the time linear on any input.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from cknn.metrics._ranked.keys cimport row_t

cdef enum:
    FEW_ROWS = 16  # up to here, insertion is quickest
    WIDEST_DIGIT = 16  # bits
    COARSE_DIGIT = 8  # for more rows than the cache holds, which can be sent to only a few places at once


cdef inline int bit_length(uint64_t value) noexcept nogil:
    cdef int half = 32, length = 0
    while half:
        if value >> half:
            value >>= half
            length += half
        half //= 2
    return length + <int>value


cdef inline void insert_each(const row_t *source, row_t *target, Py_ssize_t count) noexcept nogil:
    """An insertion sort from `source` into `target`, which may be the same."""
    cdef Py_ssize_t taken, place
    cdef row_t row
    for taken in range(count):
        row = source[taken]
        place = taken
        while place > 0 and target[place - 1].key > row.key | 1:
            target[place] = target[place - 1]
            place -= 1
        target[place] = row


cdef inline void sort_rows(row_t *rows, row_t *spare, Py_ssize_t count, uint32_t *starts) noexcept nogil:
    """`spare` has room for `count` rows, and `starts` for min(2 * count, 2 ** WIDEST_DIGIT) numbers."""
    cdef uint64_t least = <uint64_t>-1, greatest = 0, digit
    cdef Py_ssize_t row, stop
    cdef uint32_t size, any_size = 0, start = 0
    if count <= FEW_ROWS:
        insert_each(rows, rows, count)
        return
    for row in range(count):
        least = min(least, rows[row].key)
        greatest = max(greatest, rows[row].key)
    least &= ~<uint64_t>1
    if greatest - least <= 1:
        return
    cdef int bits = bit_length(count)
    if bits > WIDEST_DIGIT:
        bits = COARSE_DIGIT
    cdef int shift = max(bit_length(greatest - least) - bits, 1)
    cdef size_t n_digits = ((greatest - least) >> shift) + 1

    memset(starts, 0, n_digits * sizeof(uint32_t))
    for row in range(count):
        starts[(rows[row].key - least) >> shift] += 1
    for digit in range(n_digits):
        size = starts[digit]
        starts[digit] = start
        start += size
        any_size |= size
    for row in range(count):
        digit = (rows[row].key - least) >> shift
        spare[starts[digit]] = rows[row]
        starts[digit] += 1

    row = 0
    while any_size >= FEW_ROWS and row + FEW_ROWS < count:
        digit = (spare[row].key - least) >> shift
        stop = row + FEW_ROWS
        if (spare[stop].key - least) >> shift != digit:
            row += 1
            continue
        while stop < count and (spare[stop].key - least) >> shift == digit:
            stop += 1
        sort_rows(spare + row, rows + row, stop - row, starts)
        row = stop
    insert_each(spare, rows, count)
