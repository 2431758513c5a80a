"""Number the distinct values of a column in one pass, in order of first appearance.

The callers then check and sort the few distinct values, never the rows.
"""

cimport numpy as cnp
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.math cimport floor, isfinite
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

cnp.import_array()

cdef extern from *:
    """
    #define CKNN_GOLDEN 0x9E3779B97F4A7C15ULL
    """
    const uint64_t GOLDEN "CKNN_GOLDEN"  # 2^64 over the golden ratio: spreads neighbouring keys evenly

cdef enum:
    FIRST_BITS = 9
    SPARSE_BITS = 15  # up to this size the table is kept 1/16 full, as a collision costs a branch miss
    CACHE_BITS = 8

cdef struct Slot:
    uint64_t key  # the item itself, or its hash when it is wider than a word
    const char *first  # the first item with this value; NULL in an empty slot
    int32_t number

cdef struct Table:
    Slot *slots
    int bits
    Py_ssize_t count


cdef inline size_t home_of(uint64_t key, int bits) noexcept nogil:
    return ((key ^ (key >> 32)) * GOLDEN) >> (64 - bits)


cdef inline uint64_t word_at(const char *item) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, item, 8)
    return word


cdef inline uint64_t key_of(const char *item, Py_ssize_t width) noexcept nogil:
    cdef uint64_t key = 0
    cdef uint32_t four
    cdef uint16_t two
    cdef Py_ssize_t offset
    if width == 8:
        return word_at(item)
    if width == 4:
        memcpy(&four, item, 4)
        return four
    if width == 2:
        memcpy(&two, item, 2)
        return two
    if width < 8:
        for offset in range(width):
            key = key << 8 | <uint8_t>item[offset]
        return key
    for offset in range(0, width - 8, 8):
        key = ((key << 23 | key >> 41) ^ word_at(item + offset)) * GOLDEN
    return key ^ word_at(item + width - 8)


cdef inline bint same_words(const char *item, const char *other, Py_ssize_t width) noexcept nogil:
    cdef uint64_t difference = word_at(item + width - 8) ^ word_at(other + width - 8)
    cdef Py_ssize_t offset
    for offset in range(0, width - 8, 8):
        difference |= word_at(item + offset) ^ word_at(other + offset)
    return difference == 0


cdef bint grow(Table *table) noexcept nogil:
    cdef int bits = table.bits + 2
    cdef size_t old, position
    cdef Slot *slots = <Slot *>calloc(<size_t>1 << bits, sizeof(Slot))
    if slots == NULL:
        return False
    for old in range(<size_t>1 << table.bits):
        if table.slots[old].first != NULL:
            position = home_of(table.slots[old].key, bits)
            while slots[position].first != NULL:
                position = (position + 1) & ((<size_t>1 << bits) - 1)
            slots[position] = table.slots[old]
    free(table.slots)
    table.slots = slots
    table.bits = bits
    return True


cdef int32_t find_or_add(Table *table, uint64_t key, const char *item, Py_ssize_t width) noexcept nogil:
    """The number of this item, or -1 when there is no room for another."""
    cdef size_t size = <size_t>1 << table.bits
    cdef size_t position = home_of(key, table.bits)
    cdef Slot *slot = &table.slots[position]
    while slot.first != NULL:
        if slot.key == key and (width <= 8 or same_words(item, slot.first, width)):
            return slot.number
        position = (position + 1) & (size - 1)
        slot = &table.slots[position]
    if table.count == INT32_MAX:
        return -1
    slot[0] = Slot(key, item, <int32_t>table.count)
    table.count += 1
    if <size_t>table.count > (size // 16 if table.bits < SPARSE_BITS else size // 2) and not grow(table):
        return -1
    return <int32_t>(table.count - 1)


cdef inline bint number_rows(
    Table *table, const char *item, Py_ssize_t stride, Py_ssize_t width, Py_ssize_t n_rows, int32_t *numbers
) noexcept nogil:
    cdef Slot *slots = table.slots
    cdef int bits = table.bits
    cdef Slot *slot
    cdef uint64_t key
    cdef Py_ssize_t row
    for row in range(n_rows):
        key = key_of(item, width)
        slot = &slots[home_of(key, bits)]
        if slot.key == key and slot.first != NULL and (width <= 8 or same_words(item, slot.first, width)):
            numbers[row] = slot.number
        else:
            numbers[row] = find_or_add(table, key, item, width)
            if numbers[row] < 0:
                return False
            slots = table.slots
            bits = table.bits
        item += stride
    return True


cdef cnp.ndarray new_vector(cnp.npy_intp length, int type_number):
    return cnp.PyArray_EMPTY(1, &length, type_number, 0)


def number_items(cnp.ndarray column not None):
    """(numbers, first_rows) for a 1-D array of fixed-width items, compared by their bytes."""
    cdef Py_ssize_t n_rows = column.shape[0]
    cdef Py_ssize_t stride = column.strides[0]
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(column)
    cdef const char *items = cnp.PyArray_BYTES(column)
    cdef cnp.ndarray numbers = new_vector(n_rows, cnp.NPY_INT32)
    cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(numbers)
    cdef cnp.ndarray first_rows
    cdef cnp.npy_intp *rows
    cdef Table table = Table(<Slot *>calloc(1 << FIRST_BITS, sizeof(Slot)), FIRST_BITS, 0)
    cdef Py_ssize_t row, found = 0
    cdef bint complete
    if table.slots == NULL:
        raise MemoryError
    with nogil:
        # A constant width lets the compiler reduce the key to one load.
        if width == 8:
            complete = number_rows(&table, items, stride, 8, n_rows, out)
        elif width == 4:
            complete = number_rows(&table, items, stride, 4, n_rows, out)
        elif width == 1:
            complete = number_rows(&table, items, stride, 1, n_rows, out)
        else:
            complete = number_rows(&table, items, stride, width, n_rows, out)
    free(table.slots)
    if not complete:
        raise MemoryError
    first_rows = new_vector(table.count, cnp.NPY_INTP)
    rows = <cnp.npy_intp *>cnp.PyArray_DATA(first_rows)
    row = 0
    while found < table.count:
        if out[row] == found:
            rows[found] = row
            found += 1
        row += 1
    return numbers, first_rows


def number_objects(column):
    """(numbers, distinct values) for a tuple or a 1-D object array, compared as dictionary keys."""
    cdef Py_ssize_t row, n_rows = len(column)
    cdef cnp.ndarray numbers = new_vector(n_rows, cnp.NPY_INT32)
    cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(numbers)
    cdef bint is_tuple = isinstance(column, tuple)
    cdef dict seen = {}
    cdef PyObject *item
    cdef size_t position
    # Columns mostly repeat a few objects, so a look at the address saves the dictionary's work.
    cdef PyObject *cached_items[1 << CACHE_BITS]
    cdef int32_t cached_numbers[1 << CACHE_BITS]
    memset(cached_items, 0, sizeof(cached_items))
    for row in range(n_rows):
        if is_tuple:
            item = PyTuple_GET_ITEM(column, row)
        else:
            memcpy(&item, cnp.PyArray_GETPTR1(<cnp.ndarray>column, row), sizeof(item))
            if item == NULL:
                item = <PyObject *>None
        position = home_of(<uintptr_t>item, CACHE_BITS)
        if cached_items[position] != item:
            number = seen.get(<object>item)
            if number is None:
                number = len(seen)
                seen[<object>item] = number
            cached_items[position] = item
            cached_numbers[position] = number
        out[row] = cached_numbers[position]
    return numbers, list(seen)


def ranks_of(cnp.ndarray order not None):
    """The inverse of a permutation from argsort, as int32."""
    cdef cnp.ndarray ranks = new_vector(order.shape[0], cnp.NPY_INT32)
    cdef Py_ssize_t rank
    for rank in range(order.shape[0]):
        (<int32_t *>cnp.PyArray_DATA(ranks))[(<cnp.npy_intp *>cnp.PyArray_DATA(order))[rank]] = <int32_t>rank
    return ranks


def renumber(cnp.ndarray numbers not None, cnp.ndarray new_numbers not None):
    """Replace each of `numbers` by its entry in `new_numbers`; both are contiguous int32."""
    cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(numbers)
    cdef const int32_t *replacement = <int32_t *>cnp.PyArray_DATA(new_numbers)
    cdef Py_ssize_t row
    for row in range(numbers.shape[0]):
        out[row] = replacement[out[row]]


def first_not_whole(cnp.ndarray values not None):
    """The first position in a contiguous float64 array that holds no whole number, or -1."""
    cdef const double *value = <double *>cnp.PyArray_DATA(values)
    cdef Py_ssize_t position
    for position in range(values.shape[0]):
        if not isfinite(value[position]) or value[position] != floor(value[position]):
            return position
    return -1


def first_outside(cnp.ndarray values not None, double least, double greatest):
    """The first position in a contiguous float64 array that is NaN or out of range, or -1."""
    cdef const double *value = <double *>cnp.PyArray_DATA(values)
    cdef Py_ssize_t position
    for position in range(cnp.PyArray_SIZE(values)):
        if not least <= value[position] <= greatest:
            return position
    return -1
