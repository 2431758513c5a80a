"""Predict the work of a query to a tree, from a few queries to a tree on a sample.

The column count alone says little: a tree wins on 54 columns of which a few matter, and loses on 8 that all
do. A query that visits L ** e of the sample's L leaves is taken to keep that exponent as the tree grows, so
one that visits them all still does. That is mostly right within a factor of two, and the segment's ledger
catches the rest.

A sample holds few of a row's near copies, so it hides tight clusters, on which a tree is at its best. Real
queries show how near their neighbours are, and a second trial searches the sample only that far.
"""

import math

import numpy as np

from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.searcher import Searcher
from cknn._search.segment import Segment
from cknn._search.storage.store import Builder
from cknn._search.storage.table import Table, sample_rows
from cknn._search.structure import Survey, Trial
from cknn._search.tree.build import build_tree
from cknn._search.tree.segment import TreeSegment

PROBES = 15
# The sample is this share of the rows, within limits. Wide rows take more to build on, and say no more.
ROWS_PER_SAMPLED_ROW = 24
FEWEST_SAMPLED, MOST_SAMPLED = 400, 16384
MOST_SAMPLED_VALUES = 1 << 17
# A leaf of this many rows is about as much work as a node, and a node has about this many children.
TYPICAL_LEAF, TYPICAL_FAN_OUT = 48, 12
# The few leaves that a query to a small tree visits understate how their number grows.
LEAST_EXPONENT = 0.45
# A row with this many copies in the sample is common, and says nothing about whether the others repeat.
COPIES_OF_COMMON_ROW = 8
CUT_EDGES = slice(3, 6)  # the 32-bit words of a Cut that hold its edges


def _n_sampled(survey: Survey) -> int:
    share = survey.n_rows // ROWS_PER_SAMPLED_ROW
    return max(min(share, MOST_SAMPLED, MOST_SAMPLED_VALUES // survey.width), FEWEST_SAMPLED)


def is_trial_smallest(survey: Survey) -> bool:
    """Whether a trial would see little more of the table than the survey's own sample does."""
    return _n_sampled(survey) == FEWEST_SAMPLED


def _tree_on(survey: Survey, sample: np.ndarray) -> TreeSegment:
    return build_tree(Builder(survey.metric), sample, sample[:32])


def try_tree(survey: Survey) -> Trial:
    probes, sample = np.split(sample_rows(survey.table, _n_sampled(survey) + PROBES), [PROBES])
    tree = _tree_on(survey, sample)
    searcher, growth = Searcher((tree,)), survey.n_rows / len(sample)
    k = max(round(survey.k / growth), 1)
    work, distances = _search(searcher, probes, k)
    # A probe with enough copies only walks down to their leaf, which in the whole tree they fill.
    has_copies, n_copies = distances[:, -1] == 0, 0.0
    if has_copies.any():
        counts = np.count_nonzero(_search(searcher, probes, COPIES_OF_COMMON_ROW)[1] == 0, axis=1)
        n_copies = growth * float(np.sort(counts)[PROBES // 2])
        # Where most probes have a few copies, those that have none in the sample were only unlucky.
        rows_repeat = 2 * np.count_nonzero(has_copies & (counts < COPIES_OF_COMMON_ROW)) > PROBES
        work = 0 if rows_repeat or has_copies.all() else _search(searcher, probes[~has_copies], k)[0]
    return _extrapolated(survey, tree, work, n_copies)


def retry_tree(survey: Survey, scan: Segment, queries: Table, k: int) -> Trial:
    """For real queries to the scan that was built."""
    probes, sample = sample_rows(queries, PROBES), sample_rows(survey.table, _n_sampled(survey))
    radii = _search(Searcher((scan,)), probes, k)[1][:, -1].copy()
    tree = _tree_on(survey, sample)
    work = Searcher((tree,)).search_chunk(probes, Request(1, radius=radii), lambda _: None)
    return _extrapolated(survey, tree, work * PROBES / len(probes), 0)


def _extrapolated(survey: Survey, tree: TreeSegment, work: float, n_copies: float) -> Trial:
    step_work = 4 * (survey.metric.point_width + 8)  # as the walk counts a node
    leaves = work / PROBES / step_work - _height(len(tree))
    if leaves > 0:
        exponent = math.log(leaves, len(tree) / TYPICAL_LEAF)
        leaves *= (survey.n_rows / len(tree)) ** min(max(exponent, LEAST_EXPONENT), 1)
    tree_work = (max(leaves, 1) + _height(survey.n_rows)) * step_work
    return Trial(tree_work, n_copies, tree.columns.itemsize, _unevenness(tree))


def _unevenness(tree: TreeSegment) -> float:
    edges = tree.cuts.view(np.int32)[:, CUT_EDGES]
    mean_depth = int((edges[:, -1] - edges[:, 0]).sum()) / len(tree)
    return max(mean_depth / math.log2(len(tree) / TYPICAL_LEAF), 1)


def _height(n_rows: int) -> int:
    return math.ceil(math.log(n_rows / TYPICAL_LEAF, TYPICAL_FAN_OUT))


def _search(searcher: Searcher, probes: np.ndarray, k: int) -> tuple[int, np.ndarray]:
    """The work, and the probes' distances."""
    found: list[NeighbourLists] = []
    work = searcher.search_chunk(probes, Request(k), found.append)
    return work, found[0].distances
