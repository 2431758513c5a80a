import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from score_oracle import generators
from sklearn import metrics as sklearn_metrics

from cknn.metrics import ConfusionMatrix


@pytest.fixture
def rows():
    return np.random.default_rng(0).choice(["a", "b", "c"], (2, 60))


@given(generators, st.sampled_from([None, [], [5], [9, 3, 20]]), st.booleans())
def test_batches_and_sums_equal_one_pass(rng, labels, weighted):
    y_true, y_pred = rng.integers(0, 12, (2, 30))
    weights = rng.integers(0, 9, 30) / 4 if weighted else np.ones(30, int)
    batches = np.split(np.arange(30), np.sort(rng.integers(0, 30, 5)))
    updated = ConfusionMatrix(labels)
    for batch in batches:
        assert updated.update(y_true[batch], y_pred[batch], weights[batch]) is updated
    summed = sum(ConfusionMatrix.from_predictions(y_true[b], y_pred[b], labels, weights[b]) for b in batches)
    order = (labels or []) + sorted({*y_true, *y_pred} - set(labels or []))
    expected = sklearn_metrics.confusion_matrix(y_true, y_pred, labels=order, sample_weight=weights)
    assert updated.labels.tolist() == order
    assert_array_equal(updated.counts, expected, strict=True)
    assert summed == updated


def test_a_sum_lines_up_labels_in_different_orders():
    first = ConfusionMatrix.from_counts([[1, 2], [3, 4]], ["b", "a"])
    second = ConfusionMatrix.from_counts([[10, 20], [30, 40]], ["a", "long"])
    total = first + second
    assert total.labels.tolist() == ["b", "a", "long"]
    assert total.counts.tolist() == [[1, 2, 0], [3, 14, 20], [0, 30, 40]]
    assert first.counts.tolist() == [[1, 2], [3, 4]]


def test_per_class_counts_equal_sklearn(rows):
    cm = ConfusionMatrix.from_predictions(*rows)
    expected = sklearn_metrics.multilabel_confusion_matrix(*rows).reshape(-1, 4).T
    assert_array_equal([cm.tn, cm.fp, cm.fn, cm.tp], expected)
    assert_array_equal(cm.support, expected[2] + expected[3])


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
def test_scores_equal_sklearn(rows, average):
    cm = ConfusionMatrix.from_predictions(*rows)
    expected = sklearn_metrics.precision_recall_fscore_support(*rows, average=average)[:3]
    assert_allclose([cm.precision(average), cm.recall(average), cm.f1(average)], expected)
    assert_allclose(cm.fbeta(2, average), sklearn_metrics.fbeta_score(*rows, beta=2, average=average))
    assert cm.accuracy() == sklearn_metrics.accuracy_score(*rows)


def test_the_report_prints_as_sklearns(rows):
    report = ConfusionMatrix.from_predictions(*rows).report(digits=3)
    assert str(report) == sklearn_metrics.classification_report(*rows, digits=3)


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("score", ["precision", "recall"])
def test_intervals_equal_scipy(score, confidence):
    cm = ConfusionMatrix.from_counts([[7, 0, 0], [2, 0, 1], [1, 3, 40]])
    trials = cm.support if score == "recall" else cm.tp + cm.fp
    expected = [
        binomtest(k, n).proportion_ci(confidence, "wilson") for k, n in zip(cm.tp, trials, strict=True)
    ]
    assert_allclose(np.transpose(cm.interval(score, confidence)), expected)


def test_a_class_without_rows_has_the_widest_interval():
    low, high = ConfusionMatrix.from_predictions([0], [0], labels=[0, 1]).interval("recall")
    assert (low[1], high[1]) == (0, 1)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda cm: pickle.loads(pickle.dumps(cm))])
def test_a_copy_grows_on_its_own(duplicate):
    cm = ConfusionMatrix.from_predictions([1], [5], labels=[5])
    other = duplicate(cm)
    assert other == cm
    assert other.update([1], [5]).update([0], [0]).labels.tolist() == [5, 0, 1]
    assert cm.counts.tolist() == [[0, 0], [1, 0]]


def test_the_matrix_owns_its_counts():
    counts = np.eye(2, dtype=int)
    cm = ConfusionMatrix.from_counts(counts)
    counts += 1
    assert cm.accuracy() == 1
    with pytest.raises(ValueError, match="read-only"):
        cm.counts[0, 0] = 9


@pytest.mark.parametrize("batch", [(["a"], ["a"]), ([2], [None]), ([2], [2], [-1]), ([2], [2, 2])])
def test_a_refused_batch_changes_nothing(batch):
    cm = ConfusionMatrix.from_predictions([0], [1])
    with pytest.raises(ValueError):
        cm.update(*batch)
    assert cm == ConfusionMatrix.from_predictions([0], [1])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: ConfusionMatrix.from_counts([[1, 2]]), "square"),
        (lambda: ConfusionMatrix.from_counts([[1]], [0, 1]), "2 labels"),
        (lambda: ConfusionMatrix.from_counts([[1, -1], [0, 0]]), "row 0, column 1"),
        (lambda: ConfusionMatrix.from_counts([[1, 0], [np.nan, 0]]), "row 1, column 0"),
        (lambda: ConfusionMatrix().accuracy(), "empty"),
        (lambda: ConfusionMatrix.from_counts([[1]]).interval("f1"), "score must be"),
        (lambda: ConfusionMatrix.from_counts([[1]]).interval("recall", 95), "confidence"),
    ],
)
def test_bad_use_is_refused(use, message):
    with pytest.raises(ValueError, match=message):
        use()


def test_it_prints_as_a_labelled_table():
    lines = str(ConfusionMatrix.from_counts([[64, 16], [0, 20]], ["ham", "spam"])).splitlines()
    assert [line.split()[-3:] for line in lines] == [
        ["predicted", "ham", "spam"],
        ["ham", "64", "16"],
        ["spam", "0", "20"],
    ]
    assert "960 more" in repr(ConfusionMatrix(np.arange(1000)))
