"""What the byte scan costs, in nanoseconds. `python -m benchmarks.costs` measures the constants.

This counts its filter, and the copies that no filter can tell apart. Whatever else the filter lets through
shows in the segment's ledger.
"""

from cknn._search.byte_scan.calibration import calibration_for
from cknn._search.float_scan.build import FLOAT_SCAN, PER_QUERY
from cknn._search.structure import Cost, Survey
from cknn._search.tree.build import TREE

PACKING_PER_ROW, PACKING_PER_VALUE = 20, 1.0
PER_ROW = 0.2
PER_VALUE = {"squares": 0.011, "absolutes": 0.013, "largest": 0.013}
PER_VERIFIED_ROW = 35
# Against the tree, whose walk gains less from wide vectors. The constants are those of AVX2.
LEVEL_FACTORS = {"baseline": 10, "avx512": 0.55}
# A panel tree rules out much what the tree does, with cheaper leaves and a dearer start.
PANEL_TREE_PER_ROW = 100
PANEL_TREE_PER_QUERY = 2200
PANEL_TREE_SHARE = 0.17


def cost(survey: Survey) -> Cost:
    n_rows, width, calibration = survey.n_rows, survey.width, survey.known(calibration_for)
    build = FLOAT_SCAN.cost(survey).build + n_rows * (PACKING_PER_ROW + PACKING_PER_VALUE * width)
    per_row = (PER_ROW + PER_VALUE[survey.metric.norm or ""] * width) * LEVEL_FACTORS.get(
        survey.metric.level, 1
    )
    query = PER_QUERY + n_rows * per_row
    if survey.trial is not None and calibration is not None and calibration.axes is not None:
        build += PANEL_TREE_PER_ROW * n_rows
        query = min(query, PANEL_TREE_PER_QUERY + PANEL_TREE_SHARE * TREE.cost(survey).query)
    return Cost(build, query + (survey.trial.n_copies * PER_VERIFIED_ROW if survey.trial else 0))
