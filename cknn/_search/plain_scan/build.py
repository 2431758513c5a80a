"""What measuring every row costs. It suits any distance."""

from cknn._search.plain_scan.segment import PlainScanSegment
from cknn._search.structure import Cost, Structure, Survey


def _cost(survey: Survey) -> Cost:
    return Cost(0, 600 + survey.n_rows * (10 + survey.width))


def _build(survey: Survey) -> PlainScanSegment:
    return PlainScanSegment(survey.metric, survey.builder.store_rows(survey.table, survey.sample))


PLAIN_SCAN = Structure("brute", lambda survey: True, _cost, _build)
