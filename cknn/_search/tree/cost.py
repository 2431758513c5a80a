"""What the tree costs, in nanoseconds. `python -m benchmarks.costs` measures the constants."""

import math

from cknn._search.structure import Cost, Survey

BUILD_PER_BYTE_AND_LEVEL = 0.125
PER_WORK_AND_LANE_BYTE = 0.35
# Whole and half powers up to 5 are multiplied out, and the others take logarithms.
POWERS_FACTOR, LOGARITHMS_FACTOR = 4, 7
# With no trial, for sharing out queries: a walk in one column, and its growth with each further one.
NARROWEST_QUERY, GROWTH_PER_COLUMN, WIDEST_GROWTH = 80, 1.4, 16
LEAF_LEVELS = 6  # the levels of splits that leaves save


def cost(survey: Survey) -> Cost:
    trial = survey.trial
    if trial is None:
        return Cost(0, NARROWEST_QUERY * GROWTH_PER_COLUMN ** min(survey.width, WIDEST_GROWTH))
    n_bytes = survey.n_rows * survey.width * trial.lane_bytes
    per_work = PER_WORK_AND_LANE_BYTE * trial.lane_bytes
    if survey.metric.norm == "powers":
        p = survey.metric.p
        per_work *= POWERS_FACTOR if 1 < p <= 5 and (2 * p).is_integer() else LOGARITHMS_FACTOR
    build = BUILD_PER_BYTE_AND_LEVEL * n_bytes * (math.log2(survey.n_rows) - LEAF_LEVELS)
    # Rare values, as in one-hot columns, are cut off a few rows at a time. A sample overstates that.
    build *= math.sqrt(trial.unevenness)
    return Cost(build, trial.tree_work * per_work, per_work)
