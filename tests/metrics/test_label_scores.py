import pickle
import warnings

import numpy as np
import pytest
import sklearn
from hypothesis import assume, given
from hypothesis import strategies as st
from label_kinds import KINDS, WORDS, plain
from numpy.testing import assert_allclose, assert_array_equal
from score_oracle import assert_as_sklearn, draw_weights, generators, newest_sklearn
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from cknn import metrics

averages = st.sampled_from([None, "binary", "micro", "macro", "weighted"])
zero_divisions = st.sampled_from(["warn", 0, 1, np.nan])
POOLS = [np.arange(14), np.arange(14) * 3 - 7, np.arange(14) * 10**12, np.arange(14.0), WORDS[:14]]


@st.composite
def problems(draw, most_classes=12):
    """(y_true, y_pred, sample_weight, labels), where labels may omit classes and add absent ones."""
    rng = draw(generators)
    pool = draw(st.sampled_from(POOLS))
    n_classes = draw(st.integers(1, most_classes))
    n_rows = draw(st.sampled_from([1, 2, 5, 16, 70, 300]))
    y_true, guesses = pool[rng.integers(0, n_classes, (2, n_rows))]
    y_pred = np.where(rng.random(n_rows) < draw(st.sampled_from([0, 0.6, 1])), y_true, guesses)
    labels = rng.permutation(pool[: n_classes + 2])[: rng.integers(1, n_classes + 3)]
    return y_true, y_pred, draw_weights(draw, rng, n_rows), draw(st.sampled_from([None, labels]))


@newest_sklearn
@given(problems(), st.sampled_from([None, "true", "pred", "all"]))
def test_confusion_matrix_equals_sklearn(problem, normalize):
    y_true, y_pred, weights, labels = problem
    both = assert_as_sklearn(
        "confusion_matrix", y_true, y_pred, sample_weight=weights, labels=labels, normalize=normalize
    )
    assert both is None or both[0].dtype == both[1].dtype


@given(problems(), st.booleans())
def test_scores_of_all_classes_equal_sklearn(problem, flag):
    y_true, y_pred, weights, labels = problem
    assert_as_sklearn("accuracy_score", y_true, y_pred, sample_weight=weights, normalize=flag)
    assert_as_sklearn("zero_one_loss", y_true, y_pred, sample_weight=weights, normalize=flag)
    assert_as_sklearn("hamming_loss", y_true, y_pred, sample_weight=weights)
    assert_as_sklearn("multilabel_confusion_matrix", y_true, y_pred, sample_weight=weights, labels=labels)
    assert_as_sklearn("matthews_corrcoef", y_true, y_pred, sample_weight=weights)
    # With one true class, scikit-learn's adjustment divides by zero.
    assume(not flag or len(set(y_true if weights is None else y_true[weights > 0])) > 1)
    assert_as_sklearn("balanced_accuracy_score", y_true, y_pred, sample_weight=weights, adjusted=flag)


@pytest.mark.parametrize(
    "name",
    [
        *(f"{name}_score" for name in ("precision", "recall", "f1", "fbeta", "jaccard")),
        "precision_recall_fscore_support",
    ],
)
@given(problems() | problems(2), averages, zero_divisions, st.sampled_from([0, 0.5, 1, 2, np.inf]), st.data())
def test_precision_recall_and_f_equal_sklearn(name, problem, average, zero_division, beta, data):
    y_true, y_pred, weights, labels = problem
    options = {"average": average, "zero_division": zero_division, "sample_weight": weights, "labels": labels}
    if name.startswith(("fbeta", "precision_recall")):
        options["beta"] = beta
    if name == "fbeta_score" and beta in (0, np.inf) and zero_division == "warn":
        options["zero_division"] = 0  # only cknn warns here
    assume(name != "jaccard_score" or zero_division == zero_division)  # scikit-learn refuses NaN here
    if average == "binary":
        absent = "absent" if y_true.dtype.kind == "U" else 99
        options["pos_label"] = data.draw(st.sampled_from([y_true[0].item(), y_pred[-1].item(), absent]))
    assert_as_sklearn(name, y_true, y_pred, **options)


@newest_sklearn
@given(problems(), st.sampled_from([None, "linear", "quadratic"]), st.sampled_from([np.nan, 0.0, -1.0]))
def test_kappa_equals_sklearn(problem, weighting, replacement):
    y1, y2, weights, labels = problem
    options = {"labels": labels, "weights": weighting, "replace_undefined_by": replacement}
    assert_as_sklearn("cohen_kappa_score", y1, y2, sample_weight=weights, **options)


@newest_sklearn
@given(
    problems(2),
    st.sampled_from([np.nan, 1.0, {"LR+": np.inf, "LR-": 0.5}, {"LR+": 0, "LR-": 0}]),
    st.booleans(),
)
def test_likelihood_ratios_equal_sklearn(problem, replacement, reverse):
    y_true, y_pred, weights, _ = problem
    labels = np.union1d(y_true, y_pred)[::-1] if reverse else None
    options = {"labels": labels, "sample_weight": weights, "replace_undefined_by": replacement}
    assert_as_sklearn("class_likelihood_ratios", y_true, y_pred, **options)


@newest_sklearn
@pytest.mark.parametrize("output_dict", [False, True])
@given(problems(), zero_divisions, st.sampled_from([0, 2, 3, 17]), st.sampled_from([None, 0, 1]))
def test_report_equals_sklearn_to_the_character(output_dict, problem, zero_division, digits, spare_names):
    y_true, y_pred, weights, labels = problem
    n_classes = len({*y_true, *y_pred} if labels is None else labels)
    names = None if spare_names is None else WORDS[20 : 20 + n_classes + spare_names].tolist()
    options = {"labels": labels, "target_names": names, "digits": digits, "zero_division": zero_division}
    assert_as_sklearn(
        "classification_report", y_true, y_pred, sample_weight=weights, output_dict=output_dict, **options
    )


@pytest.mark.parametrize("hold", [list, np.array])
@pytest.mark.parametrize("y_true", [[0, 1], [False, True], [0.0, 1.0]])
@pytest.mark.parametrize("y_pred", [[1, 1], [True, True], [1.0, 1.0], [2.0, 1.0]])
def test_the_report_names_classes_as_sklearn_does_when_types_differ(hold, y_true, y_pred):
    assert_as_sklearn("classification_report", hold(y_true), hold(y_pred))


def plain_matrix(y_true, y_pred, weights=None):
    classes, codes = np.unique([y_true, y_pred], return_inverse=True)
    matrix = np.zeros((len(classes), len(classes)))
    np.add.at(matrix, tuple(codes.reshape(2, -1)), 1 if weights is None else weights)
    return matrix


@pytest.mark.parametrize("n_rows", [50, 5000])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_labels_counts_alike(kind, n_rows):
    y_true, y_pred = np.random.default_rng(0).integers(2, 9, (2, n_rows))
    expected = plain_matrix(y_true, y_pred)
    assert_array_equal(metrics.confusion_matrix(KINDS[kind](y_true), KINDS[kind](y_pred)), expected)
    assert_array_equal(metrics.confusion_matrix(KINDS[kind](y_true), plain(kind, y_pred)), expected)


@pytest.mark.parametrize(
    ("y_true", "y_pred"),
    [
        (np.array([0, 200, 255], "u1"), np.array([255, 200, 0], "u1")),
        (np.array([-128, 0, 127], "i1"), np.array([127, 0, -128], "i1")),
        (np.array([0, 2**64 - 2, 2**64 - 1], "u8"), np.array([2**64 - 1, 2**64 - 2, 0], "u8")),
        (np.array([0, 2**53, 2**53 + 1], "i8"), np.array([2**53 + 1, 2**53, 0], "u8")),
        (np.array([-1, 0, 1], "i1"), np.array([1, -0.0, -1], "f4")),
    ],
)
def test_labels_at_the_ends_of_their_types(y_true, y_pred):
    cm = metrics.ConfusionMatrix.from_predictions(y_true, y_pred)
    assert cm.labels.tolist() == y_true.tolist()
    assert cm.counts.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("n_rows", [20_003, 1_100_003])
@pytest.mark.parametrize("rare_label", [7, -300, 10**12])
@pytest.mark.parametrize("weighted", [False, True])
def test_long_columns_with_a_class_that_a_sample_misses(n_rows, rare_label, weighted):
    rng = np.random.default_rng(0)
    y_true, y_pred = rng.integers(0, 3, (2, n_rows))
    y_true[11] = y_pred[12] = rare_label
    weights = rng.random(n_rows) if weighted else None
    expected = plain_matrix(y_true, y_pred, weights)
    assert_allclose(metrics.confusion_matrix(y_true, y_pred, sample_weight=weights), expected, rtol=1e-11)
    recall = metrics.recall_score(y_true, y_pred, average=None, sample_weight=weights)
    assert_allclose(recall, expected.diagonal() / expected.sum(axis=1), rtol=1e-11)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("score", [metrics.matthews_corrcoef, metrics.cohen_kappa_score, metrics.f1_score])
def test_the_scale_of_weights_does_not_matter(score, scale):
    y_true, y_pred, weights = [0, 1, 1, 0], [0, 1, 0, 0], np.array([1.0, 2, 3, 4])
    assert_allclose(
        score(y_true, y_pred, sample_weight=weights * scale), score(y_true, y_pred, sample_weight=weights)
    )


def test_a_constant_prediction_has_no_correlation_whatever_the_weights():
    rng = np.random.default_rng(0)
    assert metrics.matthews_corrcoef(rng.integers(0, 3, 99), [1] * 99, sample_weight=rng.random(99)) == 0


@pytest.mark.parametrize(
    ("score", "options", "message"),
    [
        (metrics.f1_score, {"average": "mean"}, "average must be one of"),
        (metrics.f1_score, {"average": "samples"}, "multilabel"),
        (metrics.f1_score, {"zero_division": 2}, "zero_division"),
        (metrics.f1_score, {"average": None, "labels": ["0"]}, "Mix of label"),
        (metrics.f1_score, {"sample_weight": [0, 0]}, "non-zero"),
        (metrics.f1_score, {"sample_weight": [1e308, 1e308]}, "too large"),
        (metrics.fbeta_score, {"beta": -1}, "beta"),
        (metrics.accuracy_score, {"normalize": "all"}, "normalize"),
        (metrics.confusion_matrix, {"normalize": True}, "normalize"),
        (metrics.confusion_matrix, {"labels": []}, "at least one label"),
        (metrics.cohen_kappa_score, {"weights": "cubic"}, "weights"),
        (metrics.classification_report, {"digits": -1}, "digits"),
        (metrics.classification_report, {"target_names": {"0": "a"}}, "No key of target_names"),
        (metrics.classification_report, {"target_names": ["a", "a"], "output_dict": True}, "Two classes"),
    ],
)
def test_bad_options_are_refused(score, options, message):
    with pytest.raises(ValueError, match=message):
        score([0, 1], [0, 1], **options)


@pytest.mark.parametrize(
    "category", [metrics.UndefinedMetricWarning, sklearn.exceptions.UndefinedMetricWarning]
)
def test_filters_for_either_library_catch_the_warning(category):
    with warnings.catch_warnings():
        warnings.simplefilter("error", category)
        with pytest.raises(category, match="Precision is ill-defined") as caught:
            metrics.precision_score([0, 1], [0, 0])
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_a_warning_points_at_the_caller():
    with pytest.warns(metrics.UndefinedMetricWarning) as caught:
        metrics.classification_report([0, 1], [0, 0])
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("f1_score", {"pos_label": "malignant"}),
        ("matthews_corrcoef", {}),
        ("roc_auc_score", {"response_method": "predict_proba"}),
        ("average_precision_score", {"response_method": "predict_proba", "pos_label": "benign"}),
    ],
)
def test_scores_work_in_make_scorer(name, options):
    data = load_breast_cancer()
    y = data.target_names[data.target]
    scorers = [
        sklearn.metrics.make_scorer(getattr(module, name), **options) for module in (metrics, sklearn.metrics)
    ]
    assert_allclose(
        *(cross_val_score(GaussianNB(), data.data, y, scoring=s, error_score="raise") for s in scorers)
    )
