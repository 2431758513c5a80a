"""Input that is easily misread gives the right result, or a message that names the cause."""

import tracemalloc
import warnings

import numpy as np
import pytest
from label_kinds import Tensor
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from cknn import metrics
from cknn.metrics import ConfusionMatrix

pytestmark = pytest.mark.filterwarnings("error")

GRADES = ["low", "mid", "high"]


def pandas_ordered(codes, grades=GRADES):
    return pytest.importorskip("pandas").Categorical.from_codes(codes, grades, ordered=True)


def pandas_series(codes):
    return pytest.importorskip("pandas").Series(pandas_ordered(codes))


def polars_enum(codes):
    polars = pytest.importorskip("polars")
    return polars.Series(np.take(GRADES, codes), dtype=polars.Enum(GRADES))


def arrow_ordered(codes):
    return pytest.importorskip("pyarrow").DictionaryArray.from_arrays(codes, GRADES, ordered=True)


ORDERED = {
    "Categorical": pandas_ordered,
    "pandas Series": pandas_series,
    "pandas frame": lambda codes: pandas_series(codes).to_frame(),
    "pandas on Arrow": lambda codes: arrow_ordered(codes).to_pandas(
        types_mapper=pytest.importorskip("pandas").ArrowDtype
    ),
    "polars Enum": polars_enum,
    "polars frame": lambda codes: polars_enum(codes).to_frame(),
    "Arrow": arrow_ordered,
    "numbers": lambda codes: pandas_ordered(codes, [30, 10, 20]),
}


@pytest.mark.parametrize("kind", ORDERED)
def test_weighted_kappa_follows_the_order_of_categories(kind):
    first, second = ORDERED[kind]([0, 1, 2, 2, 0]), ORDERED[kind]([0, 2, 2, 1, 0])
    plain = np.asarray(second).ravel().tolist()
    for pair in [(first, second), (first, plain), (plain, first)]:
        assert metrics.cohen_kappa_score(*pair, weights="quadratic") == pytest.approx(0.75)


def test_an_unused_grade_is_still_a_step_of_the_scale():
    codes = [0, 1, 3, 3, 0], [0, 3, 3, 1, 1]
    columns = [pandas_ordered(part, [*GRADES, "top"]) for part in codes]
    expected = metrics.cohen_kappa_score(*codes, weights="linear", labels=range(4))
    assert metrics.cohen_kappa_score(*columns, weights="linear") == expected


def test_kappa_asks_for_labels_where_the_order_is_unclear():
    ordered = pandas_ordered([0, 1, 2])
    for other in (pandas_ordered([0, 1, 2], sorted(GRADES)), ["low", "mid", "top"]):
        with pytest.raises(ValueError, match="labels="):
            metrics.cohen_kappa_score(ordered, other, weights="linear")
    with pytest.warns(UserWarning, match="alphabetical order: 'high', 'low', 'mid'.*labels="):
        metrics.cohen_kappa_score(GRADES, GRADES, weights="linear")


@pytest.mark.parametrize(
    ("y", "names", "rare"),
    [
        (["spam", "ham", "ham"], ["spam", "ham"], "spam"),
        (["spam", "ham", "ham"], ["Spam", "Ham"], "Spam"),
        ([b"spam", b"ham", b"ham"], ["spam", "ham"], "spam"),
        ([7, 3, 3], ["7", "3"], "7"),
        ([1, 0, 0], ["1", "2"], "2"),
        ([1, 0, 0], {"dog": 1, "cat": 0}, "dog"),
        ([1.0, 0.0, 0.0], {"1": np.int64(0), "0": np.int64(1)}, "0"),
    ],
)
def test_a_name_stays_with_its_class(y, names, rare):
    assert metrics.classification_report(y, y, target_names=names, output_dict=True)[rare]["support"] == 1
    report = ConfusionMatrix.from_predictions(y, y).report(target_names=names)
    assert report.to_dict()["classes"][rare]["support"] == 1


def test_digits_that_an_encoder_sorted_as_text_are_names_in_order():
    y, names = [*range(11), 2], sorted(map(str, range(11)))
    assert metrics.classification_report(y, y, target_names=names, output_dict=True)["10"]["support"] == 2


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_named_for_the_classes_are_matched_by_name(library):
    frame = pytest.importorskip(library).DataFrame
    scores = frame({"c": [0.1, 0.2, 0.7], "a": [0.7, 0.1, 0.2], "b": [0.2, 0.7, 0.1]})
    y, one_hot = ["a", "b", "c"], frame({"a": [1, 0, 0], "b": [0, 1, 0], "c": [0, 0, 1]})
    for truth in (y, one_hot):
        assert_allclose(metrics.log_loss(truth, scores), -np.log(0.7))
        assert metrics.roc_auc_score(truth, scores, multi_class="ovr") == 1
        assert metrics.average_precision_score(truth, scores) == 1
    assert metrics.top_k_accuracy_score(y, scores, k=1) == 1
    assert metrics.hamming_loss(one_hot, one_hot[["c", "a", "b"]]) == 0


def test_a_series_of_names_is_matched_by_its_labels():
    names = pytest.importorskip("pandas").Series({"spam": "Junk", "ham": "Mail"})
    y = ["spam", "ham", "ham"]
    assert metrics.classification_report(y, y, target_names=names, output_dict=True)["Junk"]["support"] == 1


def test_no_class_is_shown_under_the_label_of_another():
    with pytest.raises(ValueError, match="show the class 'ham' as 'spam'"):
        metrics.classification_report(["spam", "ham"], ["spam", "ham"], target_names=["spam", "mail"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("hold", [list, np.array])
def test_a_grid_is_compared_in_the_precision_of_the_scores(dtype, hold):
    grid = [tenths / 10 for tenths in range(11)]
    scores = np.array(grid, dtype)
    curve = metrics.threshold_curve([1] * 11, scores, thresholds=hold([*grid, 1e300]))
    assert curve.tp.tolist() == [*(np.count_nonzero(scores >= threshold) for threshold in grid), 0]
    assert curve.thresholds.tolist() == [*grid, 1e300]


@pytest.mark.parametrize("other", ["yés ", "Yés", "ye\u0301s", "\ufeffyés", "\xa0yés"])
@pytest.mark.parametrize(
    "use",
    [
        lambda a, b: metrics.accuracy_score([a, b], [a, b]),
        lambda a, b: metrics.accuracy_score([a, a], [b, b]),
        lambda a, b: metrics.cohen_kappa_score([a, "no"], [b, "no"]),
        lambda a, b: metrics.confusion_matrix([a, "no"], [a, "no"], labels=[b, "no"]),
        lambda a, b: metrics.roc_curve([a, b, "no"], [1, 2, 3], pos_label=a),
        lambda a, b: metrics.f1_score([a], [a], pos_label=b, zero_division=0),
        lambda a, b: ConfusionMatrix().update([a], [a]).update([b], [b]),
        lambda a, b: cknn.KNeighborsClassifier(1).fit([[0], [1]], [a, b]),
        lambda a, b: cknn.KNeighborsClassifier(1).partial_fit([[0]], [a]).partial_fit([[1]], [b]),
    ],
)
def test_labels_that_look_alike_are_quoted_in_one_warning(use, other):
    with pytest.warns(UserWarning, match="differ only in") as caught:
        use("yés", other)
    (warning,) = caught
    assert "'yés'" in str(warning.message) and repr(other) in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize(
    "score", [metrics.accuracy_score, metrics.confusion_matrix, ConfusionMatrix.from_predictions]
)
def test_columns_that_share_no_text_warn(score):
    with pytest.warns(UserWarning, match="share no label.*'cat', 'dog'.*'0', '1'"):
        score(["cat", "dog"], ["0", "1"])


def test_a_wrong_row_or_batch_is_no_cause_for_a_warning():
    assert metrics.accuracy_score(["cat"], ["dog"]) == 0
    assert ConfusionMatrix().update(["a", "b"], ["a", "b"]).update(["a", "a"], ["b", "b"]).accuracy() == 0.5


def test_an_interval_of_fractional_weights_warns():
    with pytest.warns(UserWarning, match="numbers of rows"):
        ConfusionMatrix.from_predictions([0, 1], [0, 1], sample_weight=[0.5, 0.5]).interval()


@pytest.mark.parametrize("n_classes", [2_000, 19_000, 30_000])
@pytest.mark.parametrize("weight", [None, 2])
def test_a_matrix_of_two_labels_takes_no_room_for_the_others(n_classes, weight):
    y = np.arange(300_000) % n_classes
    y_pred, weights = np.maximum(y, 1), weight and np.full(len(y), weight)
    tracemalloc.start()
    matrix = metrics.confusion_matrix(y, y_pred, labels=[1, 0], sample_weight=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    each = np.count_nonzero(y == 0) * (weight or 1)
    assert_array_equal(matrix, np.array([[each, 0], [each, 0]]), strict=True)
    assert peak < 30 * len(y)


def test_pos_label_may_be_a_tensor():
    assert metrics.recall_score([0, 2, 2], [0, 2, 0], pos_label=Tensor(np.array(2))) == 0.5


def test_float16_probabilities_sum_to_one_within_their_rounding():
    probabilities = np.float16([[0.7, 0.2, 0.1], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])
    assert_allclose(metrics.roc_auc_score([0, 1, 2], probabilities, multi_class="ovr"), 1)
    with pytest.raises(ValueError, match="sum up to 1"):
        metrics.roc_auc_score([0, 1, 2], probabilities * np.float16(0.98), multi_class="ovr")


AIRLINES = np.array(["AA", "UA", "DL"])
THIRDS = np.full((3, 3), 1 / 3)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: metrics.f1_score([0, 1, -1], [0, 1, 1]), "labels are -1, 0, 1"),
        (lambda: metrics.roc_curve([0, 1, 9], [1, 2, 3]), "labels are 0, 1, 9"),
        (lambda: metrics.roc_auc_score([0, 1, 9], [1, 2, 3]), "labels are 0, 1, 9"),
        (lambda: metrics.average_precision_score([0, 1, 9], [1, 2, 3]), "labels are 0, 1, 9"),
        (lambda: metrics.precision_score(AIRLINES, ["AA", "AA", "DL"], average="macro"), "samples: 'UA'"),
        (lambda: metrics.balanced_accuracy_score(["AA"] * 3, AIRLINES), "not in y_true: 'DL', 'UA'"),
        (lambda: metrics.accuracy_score([0, 1, 2], THIRDS), "argmax"),
        (lambda: metrics.accuracy_score([0, 1, 2], np.eye(3).tolist()), "argmax"),
        (lambda: metrics.accuracy_score([0, 1], [0.2, 0.9]), "threshold"),
        (lambda: metrics.roc_auc_score([0, 1, 1], THIRDS, multi_class="ovr"), "labels="),
        (lambda: metrics.roc_auc_score([0, 1, 1], THIRDS, multi_class="ovr", labels=[0, 1, 5]), "is 5"),
        (lambda: metrics.f1_score(["a", "b"], ["a", "b"], pos_label=AIRLINES[1]), "='UA' is.*of 'a', 'b'"),
        (lambda: metrics.f1_score([0, 1], [0, 1], pos_label=AIRLINES[1], average=None), r"to 'UA'\)"),
        (lambda: metrics.f1_score([AIRLINES[1], np.int64(3)], [0, 1]), "holds 'UA' at row 0 and 3 at"),
        (lambda: metrics.confusion_matrix(AIRLINES, AIRLINES, labels=[AIRLINES[1]] * 2), "but 'UA' is"),
    ],
)
def test_a_message_names_the_cause(use, message):
    with warnings.catch_warnings(action="error"), pytest.raises((ValueError, UserWarning), match=message):
        use()
