"""Number the distinct values of a column in one pass, in order of first appearance.

The callers then check and sort the few distinct values, never the rows.
"""

cdef extern from *:
    """
    #ifndef NPY_TARGET_VERSION
    #define NPY_TARGET_VERSION NPY_2_0_API_VERSION  /* for StringDType */
    #endif
    #define CKNN_GOLDEN 0x9E3779B97F4A7C15ULL
    """
    const unsigned long long GOLDEN "CKNN_GOLDEN"  # 2^64 over the golden ratio: spreads nearby keys evenly

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear
from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from cknn._inputs._arrays cimport new_vector

cnp.import_array()

cdef extern from "Python.h":
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size)

cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string
    ctypedef struct PyArray_StringDTypeObject
    ctypedef struct npy_static_string:
        size_t size
        const char *buf
    npy_string_allocator *NpyString_acquire_allocator(const PyArray_StringDTypeObject *dtype)
    void NpyString_release_allocator(npy_string_allocator *allocator)
    int NpyString_load(npy_string_allocator *allocator, const npy_packed_static_string *, npy_static_string *)

cdef enum:
    ROWS_BETWEEN_SIGNAL_CHECKS = 1 << 18
    FIRST_BITS = 9  # a table has 2 ** bits slots
    LONG_COLUMN = 1 << 15  # from here, clearing a larger table costs less than one collision of two classes
    LONG_COLUMN_BITS = 13
    SPARSE_BITS = 15  # up to this size the table is kept 1/16 full, as a collision costs a branch miss
    CACHE_BITS = 8  # for the cache of objects by their address

cdef struct Slot:
    uint64_t key  # the item itself, or its hash when it is wider than a word
    const char *first  # the first item with this value; NULL in an empty slot
    Py_ssize_t width
    int32_t number

cdef struct Table:
    Slot *slots
    int bits
    Py_ssize_t count


cdef inline size_t home_of(uint64_t key, int bits) noexcept nogil:
    return ((key ^ (key >> 33)) * GOLDEN) >> (64 - bits)


cdef inline uint64_t word_at(const char *item) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, item, 8)
    return word


cdef inline uint64_t key_of(const char *item, Py_ssize_t width) noexcept nogil:
    """Texts vary in width, so each case here covers several widths: every case costs branch misses."""
    cdef uint64_t key = 0
    cdef uint32_t first_four, last_four
    cdef Py_ssize_t offset
    if 4 <= width <= 8:
        memcpy(&first_four, item, 4)
        memcpy(&last_four, item + width - 4, 4)
        return <uint64_t>last_four << 32 | first_four
    if width == 0:
        return 0
    if width < 4:
        return <uint8_t>item[0] | <uint8_t>item[width // 2] << 8 | <uint8_t>item[width - 1] << 16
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
    """Make the table four times as large; False when there is no memory."""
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
        if slot.key == key and slot.width == width and (width <= 8 or same_words(item, slot.first, width)):
            return slot.number
        position = (position + 1) & (size - 1)
        slot = &table.slots[position]
    if table.count == INT32_MAX:
        return -1
    slot[0] = Slot(key, item, width, <int32_t>table.count)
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


cdef bint number_run(
    Table *table, const char *items, Py_ssize_t stride, Py_ssize_t width, Py_ssize_t n_rows, int32_t *numbers
) noexcept nogil:
    """A constant width lets the compiler reduce the key to one load."""
    if width == 8:
        return number_rows(table, items, stride, 8, n_rows, numbers)
    if width == 4:
        return number_rows(table, items, stride, 4, n_rows, numbers)
    if width == 1:
        return number_rows(table, items, stride, 1, n_rows, numbers)
    return number_rows(table, items, stride, width, n_rows, numbers)


cdef Table new_table(Py_ssize_t n_rows) except *:
    cdef int bits = FIRST_BITS if n_rows < LONG_COLUMN else LONG_COLUMN_BITS
    cdef Table table = Table(<Slot *>calloc(<size_t>1 << bits, sizeof(Slot)), bits, 0)
    if table.slots == NULL:
        raise MemoryError
    return table


cdef bint number_strings(Table *table, cnp.ndarray column, int32_t *numbers) noexcept:
    """`number_rows` for StringDType without missing values."""
    cdef npy_string_allocator *allocator
    cdef npy_static_string text = npy_static_string(0, NULL)
    cdef const char *start
    cdef Py_ssize_t row
    cdef int32_t number = 0
    allocator = NpyString_acquire_allocator(<PyArray_StringDTypeObject *>cnp.PyArray_DESCR(column))
    for row in range(column.shape[0]):
        if NpyString_load(allocator, <npy_packed_static_string *>cnp.PyArray_GETPTR1(column, row), &text) < 0:
            number = -1
            break
        start = text.buf if text.size else <const char *>""
        number = find_or_add(table, key_of(start, text.size), start, text.size)
        if number < 0:
            break
        numbers[row] = number
    NpyString_release_allocator(allocator)
    return number >= 0


def number_items(cnp.ndarray column not None):
    """(numbers, first_rows) for a 1-D array of anything but objects. Items are compared by their bytes."""
    cdef Py_ssize_t n_rows = column.shape[0]
    cdef Py_ssize_t stride = column.strides[0]
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(column)
    cdef const char *items = cnp.PyArray_BYTES(column)
    cdef cnp.ndarray numbers = new_vector(n_rows, cnp.NPY_INT32)
    cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(numbers)
    cdef Py_ssize_t count, done = 0
    cdef bint complete = True
    cdef Table table = new_table(n_rows)
    try:
        if column.descr.kind == b"T":
            complete = number_strings(&table, column, out)
            done = n_rows
        while complete and done < n_rows:
            count = min(n_rows - done, <Py_ssize_t>ROWS_BETWEEN_SIGNAL_CHECKS)
            with nogil:
                complete = number_run(&table, items + done * stride, stride, width, count, out + done)
            done += count
            PyErr_CheckSignals()
    finally:
        free(table.slots)
    if not complete:
        raise MemoryError
    return numbers, first_rows_of(out, table.count)


cdef cnp.ndarray first_rows_of(const int32_t *numbers, Py_ssize_t count):
    cdef cnp.ndarray first_rows = new_vector(count, cnp.NPY_INTP)
    cdef cnp.npy_intp *rows = <cnp.npy_intp *>cnp.PyArray_DATA(first_rows)
    cdef Py_ssize_t row = 0, found = 0
    while found < count:
        if numbers[row] == found:
            rows[found] = row
            found += 1
        row += 1
    return first_rows


cdef int32_t number_object(value, dict seen, Table *texts) except -1:
    """While every value has been text, the table of their bytes answers faster than the dictionary."""
    cdef const char *text
    cdef Py_ssize_t size
    cdef int32_t number
    if type(value) is str and texts.count == len(seen):
        text = PyUnicode_AsUTF8AndSize(value, &size)
        if text != NULL:
            number = find_or_add(texts, key_of(text, size), text, size)
            if number < 0:
                raise MemoryError
            if number == len(seen):
                seen[value] = number  # also keeps the bytes alive
            return number
        PyErr_Clear()  # a lone surrogate has no UTF-8 form
    return seen.setdefault(value, len(seen))


@cython.boundscheck(True)
def number_objects(column):
    """(numbers, distinct values) for a list or a 1-D object array, compared as dictionary keys."""
    cdef Py_ssize_t row, n_rows = len(column)
    cdef cnp.ndarray numbers = new_vector(n_rows, cnp.NPY_INT32)
    cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(numbers)
    cdef bint is_list = type(column) is list
    cdef dict seen = {}
    cdef PyObject *address
    cdef size_t position
    # Many columns repeat a few objects, which their addresses tell apart.
    cdef PyObject *cached_addresses[1 << CACHE_BITS]
    cdef int32_t cached_numbers[1 << CACHE_BITS]
    memset(cached_addresses, 0, sizeof(cached_addresses))
    cdef Table texts = new_table(n_rows)
    try:
        for row in range(n_rows):
            if row & (ROWS_BETWEEN_SIGNAL_CHECKS - 1) == 0:
                PyErr_CheckSignals()
            if is_list:
                value = (<list>column)[row]
            else:
                memcpy(&address, cnp.PyArray_GETPTR1(<cnp.ndarray>column, row), sizeof(address))
                value = None if address == NULL else <object>address
            position = home_of(<uintptr_t><PyObject *>value, CACHE_BITS)
            if cached_addresses[position] != <PyObject *>value:
                cached_numbers[position] = number_object(value, seen, &texts)
                cached_addresses[position] = <PyObject *>value
            out[row] = cached_numbers[position]
    finally:
        free(texts.slots)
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
