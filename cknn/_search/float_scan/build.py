"""What the full-precision scan suits, and what it costs."""

from cknn._search.float_scan.segment import FloatScanSegment
from cknn._search.structure import Cost, Structure, Survey

# In nanoseconds. `python -m benchmarks.costs` measures them.
PER_QUERY = 600
PER_COPIED_VALUE = 0.8
PER_BYTE = 0.012
POWERS_FACTOR = 3.5
# Only p from 1 to 8 has a cheap first test. For the others, every row takes logarithms.
LOGARITHMS_FACTOR, LOGARITHMS_PER_WORK = 16, 7
EXTRA_COLUMNS = 2  # what comparing a row's bound costs


def _suits(survey: Survey) -> bool:
    return survey.metric.norm is not None or survey.metric.has_panel_formula


def _cost(survey: Survey) -> Cost:
    lane_bytes = survey.trial.lane_bytes if survey.trial else max(survey.table.dtype.itemsize, 4)
    per_byte = PER_BYTE * (POWERS_FACTOR if survey.metric.norm == "powers" else 1)
    n_bytes = survey.n_rows * (EXTRA_COLUMNS + survey.metric.point_width) * lane_bytes
    build = survey.n_rows * survey.width * PER_COPIED_VALUE
    if survey.metric.norm == "powers" and not 1 < survey.metric.p <= 8:
        return Cost(build, PER_QUERY + n_bytes * PER_BYTE * LOGARITHMS_FACTOR, LOGARITHMS_PER_WORK)
    return Cost(build, PER_QUERY + n_bytes * per_byte)


def _build(survey: Survey) -> FloatScanSegment:
    return FloatScanSegment(survey.metric, survey.builder.store_rows(survey.table, survey.sample))


FLOAT_SCAN = Structure("brute", _suits, _cost, _build)
