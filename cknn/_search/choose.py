"""Choose a segment's search structure, and build it."""

import contextlib

from cknn._search.bit_scan.build import BIT_SCAN
from cknn._search.byte_scan.build import BYTE_SCAN
from cknn._search.byte_scan.calibration import is_diffuse
from cknn._search.byte_scan.cost import PANEL_TREE_PER_QUERY
from cknn._search.float_scan.build import FLOAT_SCAN
from cknn._search.ledger import Ledger
from cknn._search.plain_scan.build import PLAIN_SCAN
from cknn._search.segment import Segment
from cknn._search.sparse_scan import mostly_zero
from cknn._search.storage.bad_values import RefusedValueError
from cknn._search.storage.budget import leaves_room
from cknn._search.storage.store import Builder
from cknn._search.storage.table import Table
from cknn._search.structure import Cost, Structure, Survey, Trial, repeated_rows
from cknn._search.tree.build import TREE
from cknn._search.tree.trial import is_trial_smallest, retry_tree, try_tree

# The first that suits a table is the quickest. The last suits any.
SCANS = (BIT_SCAN, BYTE_SCAN, FLOAT_SCAN, PLAIN_SCAN)

# Up to this many columns the tree is never much worse, whatever the data.
ALWAYS_TREE_WIDTH = 5
# Past this many columns of 0 and 1, a trial costs more than the bit scan can lose.
WIDEST_TREE_OF_BITS = 24
# A tree seldom wins on wider rows, so the scan is judged first, and may spare the trial.
WIDEST_TRIED_FIRST = 60
# On wider rows the smallest trial takes milliseconds.
WIDEST_TRIED = 256
# With fewer rows, choosing costs more than choosing wrongly.
FEWEST_PROBED_ROWS = 1200
# Building is weighed against one query for this many rows.
ROWS_PER_EXPECTED_QUERY = 10
FEWEST_EXPECTED_QUERIES = 1000
HOPELESS = Trial(tree_work=1e12, n_copies=0, lane_bytes=4)


def build_segment(builder: Builder, table: Table) -> Segment:
    if builder.metric.inspect:
        builder.metric.inspect(table)
    if builder.metric.calibrate:
        metric = builder.metric.calibrated(builder.metric.calibrate(table))
        builder = Builder(metric, builder.threads, builder.settings)
    return build_calibrated(builder, table)


def build_calibrated(builder: Builder, table: Table) -> Segment:
    """For a metric that has seen the table already."""
    survey = Survey(builder, table)
    structure, *rivals = _ranked(survey, builder.settings.algorithm)
    segment, cost = structure.build(survey), structure.cost(survey)
    segment.nanoseconds_per_query = cost.query
    # A rebuild sees the stored rows, and could not tell that their type has used up the memory allowed.
    if rivals and leaves_room(table, segment.rows.itemsize):
        segment.ledger = Ledger(cost, rivals[0].cost(survey), rivals[0].algorithm)
    return segment


def _ranked(survey: Survey, algorithm: str) -> list[Structure]:
    """The structure to build and, if the choice was in doubt, its rival."""
    if algorithm == "auto" and (survey.metric.point_width <= ALWAYS_TREE_WIDTH or survey.metric.norm is None):
        algorithm = "kd_tree"
    elif algorithm == "auto" and survey.n_rows < FEWEST_PROBED_ROWS:
        algorithm = "brute"
    has_tree = algorithm != "brute" and TREE.suits(survey)
    if has_tree and algorithm == "kd_tree":
        return [TREE]
    # On a small table, a trial and the search for principal axes each cost a good part of the fit.
    is_small = has_tree and is_trial_smallest(survey)
    if is_small and survey.metric.norm == "squares" and survey.width <= WIDEST_TRIED_FIRST:
        _try_tree(survey)
        if survey.trial and TREE.cost(survey).query < PANEL_TREE_PER_QUERY:
            return [TREE, BYTE_SCAN]
    scan = next(structure for structure in SCANS if structure.suits(survey))
    if not has_tree or (scan is BIT_SCAN and survey.width > WIDEST_TREE_OF_BITS):
        return [scan]
    if survey.trial is None:
        if is_small and scan is BYTE_SCAN and _is_tree_unlikely(survey):
            survey.trial = HOPELESS
        else:
            _try_tree(survey)
    return sorted((TREE, scan), key=lambda structure: _total(survey, structure.cost(survey)))


def _is_tree_unlikely(survey: Survey) -> bool:
    """If this is wrong, the scan's review will show it."""
    return (survey.width > WIDEST_TRIED or is_diffuse(survey)) and not survey.once(repeated_rows)


def _try_tree(survey: Survey) -> None:
    with contextlib.suppress(RefusedValueError):  # Building will name the value by its true row.
        survey.trial = try_tree(survey)


def _total(survey: Survey, cost: Cost) -> float:
    return cost.build + cost.query * max(survey.n_rows / ROWS_PER_EXPECTED_QUERY, FEWEST_EXPECTED_QUERIES)


def sparse_if_better(builder: Builder, table: Table) -> Table:
    """A dense table as sparse rows, if it is so nearly all zeros that their scan should search it."""
    algorithm = builder.settings.algorithm
    if algorithm == "kd_tree" or not mostly_zero.may_suit(builder.metric, table):
        return table
    survey = Survey(builder, table)
    is_better = mostly_zero.suits(survey)
    if is_better and algorithm == "auto" and survey.n_rows >= FEWEST_PROBED_ROWS and TREE.suits(survey):
        _try_tree(survey)
        is_better = _total(survey, mostly_zero.cost(survey)) < _total(survey, TREE.cost(survey))
    return mostly_zero.sparse_copy(builder, survey.table) if is_better else survey.table


def reviewed_tree_cost(scan: Segment, rows: Table, queries: Table, k: int) -> Cost:
    """What a tree on a scan's rows would cost, going by the scan's real queries."""
    survey = Survey(Builder(scan.metric), rows)
    try:
        survey.trial = retry_tree(survey, scan, queries, min(k, len(scan)))
    except RefusedValueError:  # The search will name the value by its true row.
        survey.trial = HOPELESS
    return TREE.cost(survey)
