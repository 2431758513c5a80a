"""What the byte scan costs: its filter, and verifying the rows that the filter lets through."""

import numpy as np

from cknn._search.byte_scan.calibration import calibration_for
from cknn._search.float_scan.build import FLOAT_SCAN, NANOSECONDS_PER_QUERY
from cknn._search.structure import Cost, Survey, Trial
from cknn._search.tree.build import TREE


def cost(survey: Survey) -> Cost:
    n_rows, width, trial = survey.n_rows, survey.width, survey.trial
    calibration, unfiltered = survey.once(calibration_for), FLOAT_SCAN.cost(survey)
    build = unfiltered.build + n_rows * (20 + 0.6 * width)
    per_row = 0.06 + width * (0.0045 if survey.metric.norm == "largest" else 0.003)
    filtering = NANOSECONDS_PER_QUERY + n_rows * per_row
    if trial is None or calibration is None:
        return Cost(build, filtering)
    if calibration.axes is not None:
        build += n_rows * 55
        filtering = min(filtering, 900 + (TREE.cost(survey).query - 20 * survey.k) / 4)
    verifying = _rows_verified(trial, calibration.typical_error, survey.k) * (20 + width / 5)
    return Cost(build, filtering + np.fmin(verifying, 1.5 * unfiltered.query).mean())


@np.errstate(all="ignore")
def _rows_verified(trial: Trial, error: float, k: int) -> np.ndarray:
    """For each trial query, how many rows lie within the byte filter's error of the k-th distance."""
    reach = trial.kth_distances + 2 * error
    by_dimension = k * np.where(trial.kth_distances > 0, reach / trial.kth_distances, 1) ** trial.dimension
    by_count = trial.growth * (trial.sample_distances <= reach[:, None]).sum(axis=1)
    # A tie that fills a probe's list runs well past it.
    by_count[trial.sample_distances[:, -1] == trial.sample_distances[:, 1]] *= 8
    # Where only some rows repeat, they are few and common enough for the scan to measure them once.
    is_common_row = (trial.sample_distances[:, -1] == 0) & (trial.kth_distances > 0).any()
    return np.where(is_common_row, k, np.fmax(by_dimension, by_count))
