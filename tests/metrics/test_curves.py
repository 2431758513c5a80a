from fractions import Fraction

import numpy as np
import pytest
import sklearn
from hypothesis import assume, given
from hypothesis import strategies as st
from label_kinds import KINDS, plain
from numpy.testing import assert_allclose, assert_array_equal
from score_oracle import assert_as_sklearn, call, draw_weights, generators, newest_sklearn

from cknn import metrics

SCORES = {
    "probabilities": lambda rng, n: rng.random(n),
    "signed": lambda rng, n: rng.normal(size=n),
    "mostly negative": lambda rng, n: rng.normal(size=n) - 1,
    "votes": lambda rng, n: rng.integers(0, 6, n) / 5,
    "hundreds of ties": lambda rng, n: rng.integers(-150, 150, n) / 7,
    "saturated": lambda rng, n: 1 / (1 + np.exp(rng.normal(size=n) * 40)),
    "nested crowds": lambda rng, n: 1 + rng.random(n) * 2.0 ** -rng.integers(0, 50, n),
    "ties, then others": lambda rng, n: np.sort(np.maximum(rng.normal(size=n), 1)),
    "column": lambda rng, n: rng.normal(size=(n, 3))[::-1, 1],
    "float32": lambda rng, n: rng.normal(size=n).astype("f4"),
    "integers": lambda rng, n: rng.integers(-3, 4, n),
    "extremes": lambda rng, n: rng.choice([-1e300, -5e-324, -0.0, 0.0, 5e-324, 1e300], n),
    "last bits": lambda rng, n: rng.choice([-1, 1], n) * (1 + rng.integers(0, 2 * n, n) * 2.0**-52),
    "past float64": lambda rng, n: 2**60 + rng.integers(0, 9, n),
}


@st.composite
def rankings(draw, kinds=tuple(SCORES)):
    rng = draw(generators)
    n_rows = draw(st.sampled_from([1, 2, 3, 8, 40, 150]))
    y = (rng.random(n_rows) < draw(st.sampled_from([0.5, 0.1, 0.9]))).astype(int)
    return y, SCORES[draw(st.sampled_from(kinds))](rng, n_rows), draw_weights(draw, rng, n_rows)


@newest_sklearn
@pytest.mark.parametrize("name", ["precision_recall_curve", "roc_curve"])
@given(rankings(), st.booleans(), st.sampled_from([None, 0, 1]))
def test_curves_equal_sklearn(name, ranking, drop, pos_label):
    y, scores, weights = ranking
    options = {"sample_weight": weights, "drop_intermediate": drop, "pos_label": pos_label}
    ours, theirs = assert_as_sklearn(name, y, scores, **options)
    assert_array_equal(ours[2], theirs[2])
    assert ours[2].dtype == call(getattr(sklearn.metrics, name), (y, scores), options)[0][2].dtype


@newest_sklearn
@given(rankings(), st.booleans(), st.sampled_from([None, 0]))
def test_counts_and_the_error_tradeoff_equal_sklearn(ranking, drop, pos_label):
    y, scores, weights = ranking
    options = {"sample_weight": weights, "pos_label": pos_label}
    assert_as_sklearn("confusion_matrix_at_thresholds", y, scores, **options)
    assume(weights is None or len(set(y[weights > 0])) == 2)  # otherwise scikit-learn divides by zero
    assert_as_sklearn("det_curve", y, scores, drop_intermediate=drop, **options)


@pytest.mark.parametrize("x", [[0, 1, 1, 4], [4, 2, 2, 0], [[0], [1], [2], [4]], [0, 2, 1, 3], [0, 1], 1])
def test_auc_equals_sklearn(x):
    assert_as_sklearn("auc", np.atleast_1d(x), [1, -2, 3, 5])


@newest_sklearn
@given(rankings(), st.sampled_from([None, 1, 0.5, 0.013]), st.sampled_from([0, 1]))
def test_areas_equal_sklearn(ranking, max_fpr, pos_label):
    y, scores, weights = ranking
    assert_as_sklearn("average_precision_score", y, scores, sample_weight=weights, pos_label=pos_label)
    assume(weights is None or len(set(y[weights > 0])) == 2)  # otherwise scikit-learn may fail to index
    assert_as_sklearn("roc_auc_score", y, scores, sample_weight=weights, max_fpr=max_fpr)


@pytest.mark.parametrize("kind", ["probabilities", "signed", "mostly negative", "votes", "last bits"])
@pytest.mark.parametrize("weighted", [False, True])
def test_long_rankings_equal_sklearn(kind, weighted):
    rng = np.random.default_rng(0)
    y, scores = rng.integers(0, 2, 400_001), SCORES[kind](rng, 400_001)
    weights = rng.integers(0, 9, len(y)) / 8 if weighted else None
    (precision, recall, thresholds), _ = assert_as_sklearn(
        "precision_recall_curve", y, scores, sample_weight=weights
    )
    assert_array_equal(thresholds, np.unique(scores[weights > 0] if weighted else scores))
    assert_as_sklearn("roc_auc_score", y, scores, sample_weight=weights, max_fpr=0.7)
    area = metrics.average_precision_score(y, scores, sample_weight=weights)
    assert_allclose(area, -np.diff(recall) @ precision[:-1], rtol=1e-10)
    curve = metrics.threshold_curve(y, scores, sample_weight=weights)
    best = metrics.best_threshold(y, scores, sample_weight=weights)
    assert best.threshold == curve.thresholds[curve.f1 == curve.f1.max()][-1]


@newest_sklearn
@pytest.mark.parametrize("kind", [kind for kind in SCORES if kind != "past float64"])
@pytest.mark.parametrize("n_rows", [3_000, 150_001])
def test_dropped_points_equal_sklearns_across_blocks_and_sections(kind, n_rows):
    rng = np.random.default_rng(1)
    y, scores = (rng.random(n_rows) < 0.2).astype(int), SCORES[kind](rng, n_rows)
    for name, weights in [("roc_curve", None), ("precision_recall_curve", rng.integers(0, 3, n_rows))]:
        ours, theirs = assert_as_sklearn(name, y, scores, sample_weight=weights, drop_intermediate=True)
        assert_array_equal(ours[2], theirs[2])


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    y, scores, weights = rng.integers(0, 2, 300_000), rng.normal(size=300_000).round(4), rng.random(300_000)
    results = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(
            [f(y, scores, sample_weight=weights) for f in (metrics.roc_curve, metrics.roc_auc_score)]
        )
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("kind", ["votes", "signed"])
@pytest.mark.parametrize(("column", "value"), [(0, np.nan), (0, np.inf), (1, -1), (1, np.nan), (1, np.inf)])
def test_a_bad_value_is_found_in_a_long_column(kind, column, value):
    columns = [SCORES[kind](np.random.default_rng(0), 100_000), np.ones(100_000)]
    columns[column][99_998] = value
    with pytest.raises(ValueError, match="row 99998"):
        metrics.roc_auc_score(np.arange(100_000) % 2, columns[0], sample_weight=columns[1])


@newest_sklearn
@given(
    generators,
    st.sampled_from([None, "micro", "macro", "weighted", "samples"]),
    st.sampled_from(["raise", "ovr", "ovr", "ovo", "ovo"]),
    st.sampled_from([None, ["a", "b", "c", "d"], ["a", "b", "d", "c"]]),
    st.data(),
)
def test_multiclass_areas_equal_sklearn(rng, average, multi_class, labels, data):
    y = rng.choice(["a", "b", "c", "d"], 14)
    probabilities = rng.multinomial(8, [0.25] * 4, 14) / 8
    weights = data.draw(st.sampled_from([None, rng.random(14)]))
    options = {"average": average, "sample_weight": weights}
    assert_as_sklearn("average_precision_score", y, probabilities, **options)
    assert_as_sklearn("roc_auc_score", y, probabilities, multi_class=multi_class, labels=labels, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_labels_ranks_alike(kind):
    y, scores = np.array([0, 1, 1, 0, 1]), [0.1, 0.4, 0.3, 0.35, 0.8]
    assert metrics.roc_auc_score(KINDS[kind](y), scores) == 5 / 6
    assert metrics.best_threshold(KINDS[kind](y), scores, pos_label=plain(kind, y)[1]).threshold == 0.3


def test_both_zeros_are_one_class():
    assert metrics.roc_auc_score(np.array([-2, 0.0, -0.0]), [1, 2, 3]) == 1


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("area", [metrics.roc_auc_score, metrics.average_precision_score])
def test_the_scale_of_weights_does_not_matter(area, scale):
    y, scores, weights = [0, 1, 0, 1], [1, 2, 3, 4], np.array([1.0, 2, 3, 4])
    assert_allclose(area(y, scores, sample_weight=weights * scale), area(y, scores, sample_weight=weights))


def plain_counts(y, scores, weights, threshold):
    """(tp, fp, fn, tn), counted directly."""
    weights = np.ones(len(y), int) if weights is None else weights
    cells = [(1, True), (0, True), (1, False), (0, False)]
    return [weights[(y == label) & ((scores >= threshold) == called)].sum().item() for label, called in cells]


@given(rankings(("signed", "votes", "integers")), st.sampled_from([None, [0.4, -np.inf, 0, 0.4, 9, np.inf]]))
def test_threshold_curve_equals_direct_counts(ranking, grid):
    y, scores, weights = ranking
    assume(plain_counts(y, scores, weights, -np.inf)[0] > 0)
    curve = metrics.threshold_curve(y, scores, sample_weight=weights, thresholds=grid)
    distinct = np.unique(scores if weights is None else scores[weights > 0])
    assert curve.thresholds.tolist() == ([*distinct, np.inf] if grid is None else sorted(grid))
    tp, fp, fn, tn = np.transpose(
        [plain_counts(y, scores, weights, threshold) for threshold in curve.thresholds]
    )
    assert_allclose([curve.tp, curve.fp, curve.fn, curve.tn], [tp, fp, fn, tn], atol=1e-12)
    assert_allclose(
        curve.precision,
        [hits / (hits + wrong) if hits + wrong else 1 for hits, wrong in zip(tp, fp, strict=True)],
    )
    assert_allclose([curve.recall, curve.f1], [tp / (tp + fn), 2 * tp / (2 * tp + fp + fn)])


EXACT_MERITS = {
    "f1": lambda tp, fp, fn: Fraction(2 * tp, 2 * tp + fp + fn),
    "cost": lambda tp, fp, fn: -Fraction(1, 10) * fp - Fraction(3, 10) * fn,
    "corner": lambda tp, fp, fn: -(Fraction(fp, tp + fp) ** 2) - Fraction(fn, tp + fn) ** 2,
    "recall": lambda tp, fp, fn: Fraction(tp, tp + fn),
    "precision": lambda tp, fp, fn: Fraction(tp, tp + fp),
}


@pytest.mark.parametrize("criterion", EXACT_MERITS)
@given(rankings(("signed", "votes")), st.sampled_from([None, 0.5, 1]), st.sampled_from([None, 0.6, 1]))
def test_best_threshold_equals_an_exact_search(criterion, ranking, min_precision, min_recall):
    y, scores, weights = ranking
    weights = weights if weights is None or weights.dtype.kind == "i" else None
    assume(plain_counts(y, scores, weights, -np.inf)[0] > 0)
    candidates = []
    for threshold in [*set(scores if weights is None else scores[weights > 0]), np.inf]:
        tp, fp, fn, tn = plain_counts(y, scores, weights, threshold)
        precision = tp / (tp + fp) if tp + fp else 1
        meets_floors = precision >= (min_precision or 0) and tp / (tp + fn) >= (min_recall or 0)
        if meets_floors and (tp + fp or criterion == "cost"):
            candidates.append((EXACT_MERITS[criterion](tp, fp, fn), threshold, tp, fp, fn, tn))
    options = {"fp_cost": 0.1, "fn_cost": 0.3, "min_precision": min_precision, "min_recall": min_recall}
    if any(candidate[1] < np.inf for candidate in candidates):
        best = metrics.best_threshold(y, scores, criterion, sample_weight=weights, **options)
        assert (best.threshold, best.tp, best.fp, best.fn, best.tn) == max(candidates)[1:]
    else:
        with pytest.raises(ValueError, match="No threshold"):
            metrics.best_threshold(y, scores, criterion, sample_weight=weights, **options)


def test_a_rule_of_ones_own_sees_the_whole_curve():
    y, scores = [0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]
    assert metrics.best_threshold(y, scores, lambda curve: curve.tp + curve.tn).threshold == 0.9
    assert metrics.best_threshold(y, scores, lambda curve: curve.tn).threshold == np.inf
    assert metrics.best_threshold(y, scores, lambda curve: curve.tn, min_recall=1).threshold == 0.4
    assert metrics.best_threshold(y, scores, lambda curve: [1, 2, np.nan, 0, np.nan]).threshold == 0.4


def test_full_recall_is_reachable_with_fractional_weights():
    rng = np.random.default_rng(0)
    y, scores, weights = rng.integers(0, 2, 999), rng.normal(size=999), rng.random(999)
    best = metrics.best_threshold(y, scores, "precision", sample_weight=weights, min_recall=1)
    assert (best.recall, best.fn) == (1, 0)


def test_no_positives_gives_a_warning_and_no_nan():
    with pytest.warns(metrics.UndefinedMetricWarning):
        curve = metrics.threshold_curve([0, 0], [0.2, 0.7])
    assert curve.recall.tolist() == curve.f1.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("y", "scores", "options", "message"),
    [
        ([0, 1], [0.5, np.nan], {}, "y_score contains NaN.*row 1"),
        ([0, 1], [0.5, None], {}, "y_score contains NaN.*row 1"),
        ([0, 1], [-np.inf, 0.5], {}, "y_score contains infinity.*row 0"),
        ([0, 1], ["a", "b"], {}, "y_score must hold real numbers"),
        ([0, 1], np.eye(2), {}, "column of the positive class"),
        ([0, 1], 0.5, {}, "y_score.*single value"),
        ([0, 1], [0.5], {}, "inconsistent"),
        ([], [], {}, "empty"),
        (["a", "b"], [0, 1], {}, "pos_label is not specified"),
        (["a", "b"], [0, 1], {"pos_label": "B"}, "not a valid label"),
        ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "negative.*row 1"),
        ([0, 1], [0, 1], {"sample_weight": [np.nan, 1]}, "sample_weight contains NaN"),
        ([0, 1], [0, 1], {"sample_weight": [0, 0]}, "non-zero"),
        ([0, 1], [0, 1], {"criterion": "best"}, "criterion must be"),
        ([0, 1], [0, 1], {"criterion": lambda curve: 1}, "one value for each"),
        ([0, 1], [0, 1], {"criterion": lambda curve: curve.f1 * np.nan}, "NaN at every"),
        ([0, 1], [0, 1], {"fp_cost": -1}, "fp_cost"),
        ([0, 1], [0, 1], {"min_recall": 90}, "min_recall"),
    ],
)
def test_bad_input_names_its_cause(y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.best_threshold(y, scores, **options)
