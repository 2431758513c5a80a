"""Inputs with answers that were worked out beforehand."""

import inspect
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

import cknn
from cknn import metrics
from cknn.metrics import ConfusionMatrix


def split(**options):
    X, y = make_classification(1000, n_features=2, n_informative=2, n_redundant=0, random_state=42, **options)
    return train_test_split(X, y, test_size=0.3, random_state=42)


def test_scores_of_a_balanced_problem():
    X_train, X_test, y_train, y_test = split(n_clusters_per_class=1)
    predicted = cknn.KNeighborsClassifier(5).fit(X_train, y_train).predict(X_test)
    assert metrics.confusion_matrix(y_test, predicted).tolist() == [[141, 6], [13, 140]]
    scores = (metrics.accuracy_score, metrics.precision_score, metrics.recall_score, metrics.f1_score)
    assert [round(score(y_test, predicted), 4) for score in scores] == [0.9367, 0.9589, 0.9150, 0.9365]


def test_best_f1_of_an_imbalanced_problem():
    X_train, X_test, y_train, y_test = split(n_clusters_per_class=2, weights=[0.7, 0.3])
    scores = (
        cknn.KNeighborsClassifier(5, weights="distance").fit(X_train, y_train).predict_proba(X_test)[:, 1]
    )
    on_grid = metrics.threshold_curve(y_test, scores, thresholds=np.linspace(0, 1, 100))
    assert round(on_grid.f1.max(), 4) == 0.8757
    assert round(on_grid.thresholds[on_grid.f1.argmax()], 2) == 0.29
    best = metrics.best_threshold(y_test, scores)
    assert (round(best.f1, 4), round(best.threshold, 4)) == (0.8757, 0.3205)


def test_macro_and_weighted_averages():
    cm = ConfusionMatrix.from_counts([[64, 16], [0, 20]], ["a", "b"])
    assert_allclose(cm.precision(), [1, 0.556], atol=5e-4)
    assert_allclose([cm.precision("macro"), cm.precision("weighted")], [0.778, 0.911], atol=5e-4)
    assert_allclose([*cm.recall(), cm.recall("macro"), cm.recall("weighted")], [0.8, 1, 0.9, 0.84])


@pytest.mark.parametrize("hold", [list, np.array, lambda y: np.array(y, object)])
@pytest.mark.parametrize(("value", "counts"), [(True, [[0, 0], [0, 3]]), (False, [[3, 0], [0, 0]])])
def test_boolean_labels_always_give_two_by_two(hold, value, counts):
    y = hold([value] * 3)
    assert metrics.confusion_matrix(y, y).tolist() == counts
    assert ConfusionMatrix.from_predictions(y, y).counts.tolist() == counts


@pytest.mark.parametrize(
    "function", [metrics.confusion_matrix, metrics.f1_score, ConfusionMatrix.from_predictions]
)
@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "cause"),
    [
        ([1, "a"], ["1", "a"], {}, "Mix of label.*y_true"),
        ([1, 0], ["1", "0"], {}, "Mix of label.*y_true.*y_pred"),
        ([0, None], [0, 1], {}, "y_true.*missing.*row 1"),
        (np.array([0.0, 1]), np.array([0, np.nan]), {}, "y_pred.*NaN.*row 1"),
        (np.array([0.0, 1]), np.array([0, 0.5]), {}, "continuous.*y_pred.*row 1"),
        (np.arange(2), np.arange(2), {"sample_weight": [1, -1]}, "negative.*row 1"),
        (np.arange(2), np.arange(2), {"sample_weight": [1, np.inf]}, "infinity.*row 1"),
        (np.arange(2), np.arange(2), {"sample_weight": [1, np.nan]}, "NaN.*row 1"),
        (np.arange(2), np.arange(3), {}, "inconsistent"),
        (np.eye(2), np.eye(2), {}, "argmax"),
    ],
)
def test_bad_input_names_its_cause(function, y_true, y_pred, options, cause):
    with pytest.raises(ValueError, match=cause):
        function(y_true, y_pred, **options)


def test_pandas_na_is_a_missing_label():
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match=r"y_true.*missing.*row 1"):
        metrics.accuracy_score([0, pandas.NA], [0, 1])


@pytest.mark.parametrize(
    "function", [metrics.confusion_matrix, metrics.classification_report, ConfusionMatrix.from_predictions]
)
def test_repeated_labels_are_refused(function):
    with pytest.raises(ValueError, match="1 is repeated"):
        function([0, 1], [0, 1], labels=[0, 1, 1])


def test_integers_in_an_object_array_are_integers():
    assert metrics.accuracy_score(np.array([0, 1], object), [0, 1]) == 1


def test_a_mapping_names_the_right_class():
    names = {"spam": "Junk", "ham": "Mail"}
    y = ["spam", "spam", "ham"]
    report = metrics.classification_report(y, y, target_names=names, output_dict=True)
    assert (report["Junk"]["support"], report["Mail"]["support"]) == (2, 1)


def test_a_class_named_accuracy_is_never_overwritten():
    y_true, y_pred = ["accuracy", "b", "b"], ["accuracy", "accuracy", "b"]
    report = ConfusionMatrix.from_predictions(y_true, y_pred).report().to_dict()
    assert (report["classes"]["accuracy"]["precision"], report["accuracy"]) == (0.5, 2 / 3)
    with pytest.raises(ValueError, match="named 'accuracy'"):
        metrics.classification_report(y_true, y_pred, output_dict=True)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_reports_and_curves_become_frames(library):
    frame = pytest.importorskip(library).DataFrame
    report = frame(ConfusionMatrix.from_counts([[64, 16], [0, 20]], ["ham", "spam"]).report().to_columns())
    assert list(report["class"]) == ["ham", "spam", "accuracy", "macro avg", "weighted avg"]
    assert_allclose(report["recall"], [0.8, 1, 0.84, 0.9, 0.84])
    assert list(report["support"]) == [80, 20, 100, 100, 100]
    curve = frame(metrics.threshold_curve([0, 1, 1], [0.2, 0.2, 0.7]).to_dict())
    assert list(curve.columns) == ["threshold", "precision", "recall", "f1", "tp", "fp", "fn", "tn"]
    assert_allclose(curve.to_numpy()[1], [0.7, 1, 0.5, 2 / 3, 1, 0, 1, 1])


def test_class_names_stay_text_in_html():
    y = ["<b>", "$5 to $9"]
    cm = ConfusionMatrix.from_predictions(y, y)
    for html in (cm._repr_html_(), cm.report()._repr_html_()):
        assert "<b>" not in html
        assert "&lt;b&gt;" in html
        assert "$5 to $9" in html
        assert "mathjax_ignore" in html


def test_a_prediction_outside_labels_is_still_a_miss():
    y_true, y_pred = [0, 1, 1], [0, 1, 2]
    assert metrics.recall_score(y_true, y_pred, labels=[0, 1], average=None)[1] == 0.5
    assert ConfusionMatrix.from_predictions(y_true, y_pred, labels=[0, 1]).recall(zero_division=0)[1] == 0.5


def test_batches_give_the_matrix_of_one_pass():
    cm = ConfusionMatrix().update([0], [0]).update([], []).update([2], [1])
    assert cm.labels.tolist() == [0, 1, 2]
    assert cm.counts.tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]


def test_a_backwards_ranking_has_a_best_f1():
    best = metrics.best_threshold([1, 0], [0.1, 0.9])
    assert (best.f1, best.threshold) == (2 / 3, 0.1)
    assert metrics.threshold_curve([1, 0], [0.1, 0.9]).f1.tolist() == [2 / 3, 0, 0]
    with pytest.raises(ValueError, match=r"min_precision=0\.9"):
        metrics.best_threshold([1, 0], [0.1, 0.9], min_precision=0.9)


def test_constant_scores_earn_only_the_base_rate():
    assert metrics.average_precision_score([1] + [0] * 99, [0.2] * 100) == 0.01


def test_wilson_interval_of_five_out_of_five():
    low, high = ConfusionMatrix.from_predictions([1] * 5, [1] * 5).interval("accuracy")
    assert (round(low, 3), high) == (0.566, 1)


@pytest.mark.parametrize("far", [10**15, -(2**63), 2**63 - 1])
def test_labels_may_lie_far_apart(far):
    y = np.array([0, far, far])
    assert metrics.confusion_matrix(y, y[::-1], labels=[0, far]).tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize("spacing", [1, 10**9])
def test_many_classes_need_no_matrix(spacing):
    y_true = np.arange(200_000) * spacing
    y_pred = y_true.copy()
    y_pred[::2] += spacing
    tracemalloc.start()
    f1 = metrics.f1_score(y_true, y_pred, average="macro")
    kappa = metrics.cohen_kappa_score(y_true, y_pred, weights="quadratic")
    correlation = metrics.matthews_corrcoef(y_true, y_pred)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose([f1, kappa, correlation], [1 / 3, 1, 0.5], atol=1e-5)
    assert peak < 200 * len(y_true)


@pytest.mark.parametrize(
    "build",
    [
        lambda many: metrics.confusion_matrix(many, many),
        lambda many: metrics.confusion_matrix([0], [0], labels=many),
        lambda many: ConfusionMatrix(many),
        lambda many: ConfusionMatrix([0]).update(many, many),
    ],
)
def test_a_matrix_of_too_many_classes_is_refused(build):
    with pytest.raises(ValueError, match="limit is 20,000 classes"):
        build(np.arange(20_001))


@pytest.mark.parametrize("module", [metrics, cknn.plot])
def test_help_describes_every_parameter(module):
    methods = [getattr(ConfusionMatrix, name) for name in vars(ConfusionMatrix) if name[0] != "_"]
    for function in filter(inspect.isroutine, [getattr(module, name) for name in module.__all__] + methods):
        for name in inspect.signature(function).parameters.keys() - {"self"}:
            assert f"\n{name} : " in function.__doc__
        assert "\nReturns\n" in function.__doc__ or function in methods
