"""What the full-precision scan suits, and what it costs."""

from cknn._search.float_scan.segment import FloatScanSegment
from cknn._search.structure import Cost, Structure, Survey

NANOSECONDS_PER_QUERY = 600
NANOSECONDS_PER_COPIED_VALUE = 0.3


def _suits(survey: Survey) -> bool:
    return survey.metric.norm is not None or survey.metric.has_panel_formula


def _cost(survey: Survey) -> Cost:
    lane_bytes = survey.trial.lane_bytes if survey.trial else max(survey.table.dtype.itemsize, 4)
    per_row = (
        (2 + survey.metric.point_width) * lane_bytes * (0.012 if survey.metric.norm == "powers" else 0.004)
    )
    return Cost(
        survey.n_rows * survey.width * NANOSECONDS_PER_COPIED_VALUE,
        NANOSECONDS_PER_QUERY + survey.n_rows * per_row,
    )


def _build(survey: Survey) -> FloatScanSegment:
    return FloatScanSegment(survey.metric, survey.builder.store_rows(survey.table, survey.sample))


FLOAT_SCAN = Structure("brute", _suits, _cost, _build)
