"""Choose a segment's search structure, and build it."""

import contextlib

from cknn._search.bit_scan.build import BIT_SCAN
from cknn._search.byte_scan.build import BYTE_SCAN
from cknn._search.float_scan.build import FLOAT_SCAN
from cknn._search.plain_scan.build import PLAIN_SCAN
from cknn._search.segment import Segment
from cknn._search.storage.bad_values import RefusedValueError
from cknn._search.storage.store import Builder
from cknn._search.storage.table import Table
from cknn._search.structure import Structure, Survey
from cknn._search.tree.build import TREE
from cknn._search.tree.trial import try_tree

# Of those with one `algorithm`, the first that suits the table is the quickest. The last suits any.
STRUCTURES = (TREE, BIT_SCAN, BYTE_SCAN, FLOAT_SCAN, PLAIN_SCAN)

# Up to this many columns the tree is never much worse, whatever the data.
ALWAYS_TREE_WIDTH = 5
# With fewer rows, choosing costs more than choosing wrongly.
FEWEST_PROBED_ROWS = 1200
# Building is weighed against one query for this many rows.
ROWS_PER_EXPECTED_QUERY = 10
FEWEST_EXPECTED_QUERIES = 1000


def build_segment(builder: Builder, table: Table) -> Segment:
    if builder.metric.inspect:
        builder.metric.inspect(table)
    if builder.metric.calibrate:
        metric = builder.metric.calibrated(builder.metric.calibrate(table))
        builder = Builder(metric, builder.threads, builder.settings)
    survey = Survey(builder, table)
    structure = _choose(survey, builder.settings.algorithm)
    segment = structure.build(survey)
    segment.nanoseconds_per_query = structure.cost(survey).query
    return segment


def _choose(survey: Survey, algorithm: str) -> Structure:
    if algorithm == "auto" and (survey.metric.point_width <= ALWAYS_TREE_WIDTH or survey.metric.norm is None):
        algorithm = "kd_tree"
    elif algorithm == "auto" and survey.n_rows < FEWEST_PROBED_ROWS:
        algorithm = "brute"
    candidates: dict[str, Structure] = {}
    for structure in STRUCTURES:
        if algorithm in candidates:
            break
        if structure.algorithm not in candidates and structure.suits(survey):
            candidates[structure.algorithm] = structure
    if algorithm != "auto" or len(candidates) == 1:
        return candidates.get(algorithm) or candidates["brute"]

    with contextlib.suppress(RefusedValueError):  # Building will name the value by its true row.
        survey.trial = try_tree(survey)
    n_queries = max(survey.n_rows / ROWS_PER_EXPECTED_QUERY, FEWEST_EXPECTED_QUERIES)

    def total(structure: Structure) -> float:
        cost = structure.cost(survey)
        return cost.build + n_queries * cost.query

    return min(candidates.values(), key=total)
