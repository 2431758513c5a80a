"""The bit scan's segment, which is the only copy of its rows, and the writing of its panels."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from cknn._search.bit_scan.layout cimport LINE_WORDS, PANEL_ROWS, BitPanels
from cknn._search.distance.metric cimport Metric
from cknn._search.segment cimport Segment
from cknn._search.storage.views cimport vector_data

from cknn._search.simd.levels import kernel

cnp.import_array()

# For the Python modules. A plain assignment would name the C constant.
globals().update(LINE_WORDS=LINE_WORDS, PANEL_ROWS=PANEL_ROWS)


cdef inline void swap_blocks(uint32_t* lines, int size, uint32_t low_halves) noexcept nogil:
    """One step of transposing LINE_WORDS squares of 32 x 32 bits, side by side."""
    cdef Py_ssize_t pair, word
    cdef uint32_t* upper
    cdef uint32_t differing
    for pair in range(16):
        upper = lines + (pair + (pair & -size)) * LINE_WORDS
        for word in range(LINE_WORDS):
            differing = ((upper[word] >> size) ^ upper[size * LINE_WORDS + word]) & low_halves
            upper[word] ^= differing << size
            upper[size * LINE_WORDS + word] ^= differing


def write_panels(cnp.ndarray packed, cnp.ndarray order, cnp.ndarray out):
    """Fill panels with the rows `packed[order]`, whose words hold 32 columns each, the first lowest."""
    cdef Py_ssize_t n_words = packed.shape[1], n_lines = out.shape[1], n_rows = len(order)
    cdef Py_ssize_t number, word, row, first, n_panels = (n_rows + PANEL_ROWS - 1) // PANEL_ROWS
    cdef const uint32_t* rows = <const uint32_t*>vector_data(packed, cnp.NPY_UINT32, 0)
    cdef const int32_t* numbers = <const int32_t*>vector_data(order, cnp.NPY_INT32, 0)
    cdef uint32_t* panel = <uint32_t*>vector_data(out, cnp.NPY_UINT32, n_panels * n_lines * LINE_WORDS)
    cdef uint32_t lines[PANEL_ROWS]
    with nogil:
        for number in range(n_panels):
            first = number * PANEL_ROWS
            for word in range((n_lines + 30) >> 5):
                memset(lines, 0, sizeof(lines))
                for row in range(min(n_rows - first, <Py_ssize_t>PANEL_ROWS)):
                    lines[(row & 31) * LINE_WORDS + (row >> 5)] = rows[numbers[first + row] * n_words + word]
                swap_blocks(lines, 16, 0x0000ffff)
                swap_blocks(lines, 8, 0x00ff00ff)
                swap_blocks(lines, 4, 0x0f0f0f0f)
                swap_blocks(lines, 2, 0x33333333)
                swap_blocks(lines, 1, 0x55555555)
                memcpy(panel + word * PANEL_ROWS, lines, min(n_lines - 32 * word, 32) * LINE_WORDS * 4)
            panel += n_lines * LINE_WORDS
            memset(panel - LINE_WORDS, 0, LINE_WORDS * 4)


cdef class BitScanSegment(Segment):
    """The arrays are those of layout.pxd. `row_numbers` is the row at each position."""

    cdef BitPanels layout
    cdef readonly cnp.ndarray panels, row_numbers, starts
    cdef tuple derived

    def __init__(self, Metric metric, cnp.ndarray panels, cnp.ndarray row_numbers, cnp.ndarray starts):
        cdef Py_ssize_t n_rows = len(row_numbers), width = metric.n_features
        firsts = np.arange(0, n_rows, PANEL_ROWS)
        fewest_ones = (starts.searchsorted(np.append(firsts, n_rows - 1), "right") - 1).astype(np.int32)
        least_rows = np.minimum.reduceat(row_numbers, firsts)
        self.metric, self.panels, self.row_numbers, self.starts = metric, panels, row_numbers, starts
        self.derived = fewest_ones, least_rows
        self.layout = BitPanels(
            <const uint32_t*>vector_data(panels, cnp.NPY_UINT32, len(firsts) * (width + 1) * LINE_WORDS),
            <const int32_t*>vector_data(starts, cnp.NPY_INT32, width + 2),
            <const int32_t*>vector_data(fewest_ones, cnp.NPY_INT32, 0),
            <const int32_t*>vector_data(least_rows, cnp.NPY_INT32, 0),
        )
        self.view.rows.n_rows, self.view.rows.n_columns = n_rows, width
        self.view.row_numbers = <const int32_t*>vector_data(row_numbers, cnp.NPY_INT32, 0)
        self.view.layout = &self.layout
        self.algorithm = "brute"
        self.block_size = min(max(panels.nbytes >> 16, 32), 128)
        self.inline_queries = min((1 << 25) // (n_rows * width), 16)
        kernel(metric.level, "bit_scan.search_simd", 32).install(<size_t>&self.search)

    @property
    def dtype(self):
        return np.dtype(np.uint8)

    @property
    def rows(self):
        """Unpacked anew."""
        rows = np.empty(self.shape, np.uint8)
        self.read_into(rows, 0)
        return rows

    def read_into(self, cnp.ndarray out, Py_ssize_t start):
        cdef cnp.ndarray found = out if out.dtype == np.uint8 else np.empty_like(out, np.uint8)
        cdef Py_ssize_t position, row, column, count = len(out), width = self.view.rows.n_columns
        cdef uint8_t* cells = <uint8_t*>vector_data(found, cnp.NPY_UINT8, count * width)
        cdef const uint32_t* words
        with nogil:
            for position in range(self.view.rows.n_rows):
                row = self.view.row_numbers[position] - start
                if 0 <= row < count:
                    words = self.layout.words + position // PANEL_ROWS * (width + 1) * LINE_WORDS
                    words += position % PANEL_ROWS >> 5
                    for column in range(width):
                        cells[row * width + column] = words[column * LINE_WORDS] >> (position & 31) & 1
        if found is not out:
            out[:] = found
