from libc.stdint cimport int32_t, uint32_t


cdef enum:
    LINE_WORDS = 16
    PANEL_ROWS = 32 * LINE_WORDS


# The rows, in the order of how many ones they have and then of their numbers. A panel has a cache line for
# each column, with a bit for each of its rows:
#
#   | column 0 of rows 0-511 | column 1 | ... | a line of zeros | column 0 of rows 512-1023 | ...
cdef struct BitPanels:
    const uint32_t* words
    const int32_t* starts  # for each number of ones up to the width + 1, the first position with as many
    const int32_t* fewest_ones  # of each panel's rows, and last the most of any row
    const int32_t* least_rows  # each panel's least row number
