"""Which tables the bit scan suits, what it costs, and how it is built."""

import numpy as np

from cknn._search.bit_scan.segment import LINE_WORDS, PANEL_ROWS, BitScanSegment, write_panels
from cknn._search.storage.aligned import aligned
from cknn._search.structure import Cost, Structure, Survey
from cknn._threads import spans

# A panel takes as much memory as this many rows of bytes.
FEWEST_ROWS = 64
# Up to here the products of counts in Yule's formula are exact, so it is monotone.
MOST_COLUMNS = 1 << 24
CELLS_PER_TASK = 1 << 20

NANOSECONDS_PER_QUERY = 3000
NANOSECONDS_PER_PANEL = 30
NANOSECONDS_PER_LINE = 1
NANOSECONDS_PER_PACKED_CELL = 0.2


def are_bits(block: np.ndarray) -> bool:
    """Whether every value is 0 or 1."""
    if block.dtype.kind in "bu":
        return block.dtype == bool or block.max(initial=0) <= 1
    return np.count_nonzero(block == 0) + np.count_nonzero(block == 1) == block.size


def _packed(survey: Survey) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row as words, and its number of ones. None if a value is refused, or would be lost."""
    table, builder, width = survey.table, survey.builder, survey.width
    words = np.zeros((survey.n_rows, -(-width // 64)), "<u8")
    n_ones = np.empty(survey.n_rows, np.min_scalar_type(width))

    def pack(span: slice) -> bool:
        block = table[span]
        if not are_bits(block) and not (
            survey.metric.norm is None and builder.copy(block, np.empty(block.shape))
        ):
            return False
        flags = block if block.dtype.kind in "biu" and block.dtype.itemsize == 1 else block != 0
        words[span].view(np.uint8)[:, : -(-width // 8)] = np.packbits(flags, axis=1, bitorder="little")
        n_ones[span] = np.einsum("ij->i", np.bitwise_count(words[span]), dtype=n_ones.dtype)
        return True

    if all(builder.run(pack, spans(survey.n_rows, CELLS_PER_TASK // width))):
        return words.view("<u4").astype(np.uint32, copy=False), n_ones
    return None


def _suits(survey: Survey) -> bool:
    """The Hamming distance, which has a norm, tells other values apart. To the rest they count as 1."""
    metric = survey.metric
    if not metric.counts_bits or survey.n_rows < FEWEST_ROWS or survey.width > MOST_COLUMNS:
        return False
    return (metric.norm is None or are_bits(survey.sample)) and survey.once(_packed) is not None


def _cost(survey: Survey) -> Cost:
    n_lines = np.count_nonzero(survey.sample) / len(survey.sample)
    per_panel = NANOSECONDS_PER_PANEL + NANOSECONDS_PER_LINE * n_lines
    return Cost(
        NANOSECONDS_PER_PACKED_CELL * survey.n_rows * survey.width,
        NANOSECONDS_PER_QUERY + survey.width + per_panel * survey.n_rows / PANEL_ROWS,
    )


def _build(survey: Survey) -> BitScanSegment:
    packed = survey.once(_packed)
    assert packed is not None
    words, n_ones = packed
    order = np.argsort(n_ones, kind="stable").astype(np.int32)
    starts = np.zeros(survey.width + 2, np.int32)
    np.cumsum(np.bincount(n_ones, minlength=survey.width + 1), out=starts[1:])
    panels = aligned((-(-survey.n_rows // PANEL_ROWS), survey.width + 1, LINE_WORDS), np.uint32)
    survey.builder.run(
        lambda span: write_panels(
            words, order[span.start * PANEL_ROWS : span.stop * PANEL_ROWS], panels[span]
        ),
        spans(len(panels), 4 * CELLS_PER_TASK // (survey.width * PANEL_ROWS)),
    )
    return BitScanSegment(survey.metric, panels, order, starts)


BIT_SCAN = Structure("brute", _suits, _cost, _build)
