"""Learn from a tree on a sample what the data is like.

The column count alone says little: a tree wins on 54 columns of which a few matter, and loses on 8
that all do. So this counts the work of a few queries, and extends that to all the rows by the dimension
that the neighbours' distances reveal.
"""

import numpy as np

from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.searcher import Searcher
from cknn._search.storage.store import Builder
from cknn._search.storage.table import sample_rows
from cknn._search.structure import Survey, Trial
from cknn._search.tree.build import build_tree

PROBES = 12
PROBED_NEIGHBOURS = 8


def try_tree(survey: Survey) -> Trial:
    metric, n_rows, width, k = survey.metric, survey.n_rows, survey.width, survey.k
    n_sampled = min(max(n_rows // 24, 400), 16384, max((1 << 26) // width**2, 200))
    sample = sample_rows(survey.table, n_sampled + PROBES)
    queries, sample = sample[:PROBES], sample[PROBES:]
    tree = build_tree(Builder(metric), sample, sample[:32])
    searcher = Searcher((tree,))
    growth = n_rows / len(sample)
    sample_k = max(round(k / growth), 1)
    found: list[NeighbourLists] = []
    searcher.search_chunk(queries, Request(max(sample_k, PROBED_NEIGHBOURS)), found.append)
    distances = np.where(found[0].distances > 0, metric.radii_of(found[0].distances), 0)

    # A query that is a copy of enough rows only walks down to their leaf. The others must search.
    searching = _searching_probes(distances, sample_k)
    dimension = _dimension(distances[searching], width)
    work = (1 - searching.mean()) * (12 * width + 300)
    if searching.any():
        scale = growth ** min(dimension / 18, 1) * (k / sample_k) ** (0.4 * max(1 - dimension / 18, 0))
        work += scale * searcher.search_chunk(queries[searching], Request(sample_k), found.append) / PROBES
    shrinkage = (k / sample_k / growth) ** (1 / dimension)
    return Trial(
        work, dimension, distances[:, sample_k - 1] * shrinkage, distances, growth, tree.columns.itemsize
    )


def _searching_probes(distances: np.ndarray, k: int) -> np.ndarray:
    """Which probes would not find their k neighbours among copies of themselves, in the whole table."""
    searching = distances[:, k - 1] > 0
    have_a_few = ~searching & (distances[:, -1] > 0)
    # Where most rows have a few copies in the sample, those that have none there were only unlucky.
    return searching & (2 * have_a_few.sum() <= len(distances))


@np.errstate(all="ignore")
def _dimension(distances: np.ndarray, width: int) -> float:
    """In D dimensions the j-th distance grows as j^(1/D): the maximum-likelihood estimate of D."""
    gaps = np.fmin(np.log(distances[:, -1:] / distances[:, :-1]), 3)
    return min(1 / max(float(gaps.mean()), 0.01), width) if gaps.size else 1
