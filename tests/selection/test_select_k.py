import itertools
from functools import partial

import numpy as np
import pytest
import sklearn.metrics
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import KernelPCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from vote_oracle import REGRESSOR_OPTIONS, VOTE_OPTIONS, describe, tie_heavy

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, select_k
from cknn import _progress as progress
from cknn.selection._folds import make_folds

X, Y, _ = tie_heavy(0)
KS = [1, 2, 3, 6, 7, 20]


def assert_equals_grid_search(estimator, X, y, parameter="n_neighbors", ks=KS, their_scoring=None, **options):
    result = select_k(estimator, X, y, ks, return_train_score=True, **options)
    grid = GridSearchCV(
        estimator,
        {parameter: ks},
        cv=options.get("cv"),
        scoring=their_scoring or options.get("scoring"),
        return_train_score=True,
        error_score="raise",
    ).fit(X, y, groups=options.get("groups"))
    found = grid.cv_results_
    assert_allclose(
        result.scores, [found[f"split{fold}_test_score"] for fold in range(grid.n_splits_)], atol=1e-13
    )
    assert_allclose(result.mean, found["mean_test_score"], atol=1e-13)
    assert_allclose(result.std, found["std_test_score"], atol=1e-13)
    assert_allclose(result.train_mean, found["mean_train_score"], atol=1e-13)
    assert result.best_k == grid.best_params_[parameter]
    assert_array_equal(result.best_estimator.predict(X), grid.predict(X))


def left_out_predictions(estimator, X, y, parameter="n_neighbors"):
    """For each of KS, each row's prediction from a fit on the others."""
    predictions = []
    for row in range(len(y)):
        model = clone(estimator).fit(np.delete(X, row, axis=0), np.delete(y, row, axis=0))
        predictions.append([model.set_params(**{parameter: k}).predict(X[row : row + 1])[0] for k in KS])
    return np.swapaxes(predictions, 0, 1)


def recorded_predictions(*args, **options):
    seen = []
    select_k(*args, **options, scoring=lambda _, predicted: seen.append(predicted) or 0.0)
    return seen


@pytest.mark.parametrize("options", VOTE_OPTIONS, ids=describe)
def test_predictions_equal_refitting_under_every_vote_option(options):
    model = KNeighborsClassifier(**options)
    expected = [
        model.set_params(n_neighbors=k).fit(X[train], Y[train]).predict(X[test])
        for train, test in model_selection.StratifiedKFold(3).split(X, Y)
        for k in KS
    ]
    assert_array_equal(recorded_predictions(model, X, Y, KS, cv=3), expected)


@pytest.mark.parametrize("options", VOTE_OPTIONS, ids=describe)
def test_leave_one_out_equals_refitting_under_every_vote_option(options):
    model, y = KNeighborsClassifier(**options), np.r_[Y[:49], 9]
    found = recorded_predictions(model, X[:50], y, KS, cv="loo")
    assert_array_equal(found[: len(KS)], left_out_predictions(model, X[:50], y))


@pytest.mark.parametrize("options", REGRESSOR_OPTIONS, ids=describe)
def test_a_regressor_equals_refitting(options):
    model, y = KNeighborsRegressor(**options), np.random.default_rng(0).normal(size=(120, 2)) + X[:, :1]
    assert_equals_grid_search(model, X, y, cv=3)
    assert_array_equal(
        recorded_predictions(model, X, y, KS, cv="loo")[: len(KS)], left_out_predictions(model, X, y)
    )


@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
@pytest.mark.parametrize(
    ("scoring", "labels"),
    [
        *[(name, list("dcab")) for name in (None, "balanced_accuracy", "matthews_corrcoef", "f1_macro")],
        *[
            (name, [7, 1, 3, 5])
            for name in ("precision_weighted", "recall_micro", "roc_auc_ovr", "average_precision")
        ],
        *[(name, list("dcab")) for name in ("roc_auc_ovo", "roc_auc_ovo_weighted", "roc_auc_ovr_weighted")],
        *[(name, [1, 2, 2, 1]) for name in ("f1", "precision", "recall", "roc_auc", "average_precision")],
        *[(name, [False, True, True, True]) for name in ("f1", "roc_auc_ovr", "average_precision")],
    ],
)
def test_named_scores_equal_grid_searchs(scoring, labels):
    assert_equals_grid_search(
        KNeighborsClassifier(), X, np.take(labels, Y), ks=[1, 4, 9], cv=3, scoring=scoring
    )


@pytest.mark.parametrize(
    "scoring", ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
)
@pytest.mark.parametrize("y", [X[:, 0] + Y, np.column_stack((Y, X[:, 1]))], ids=["one target", "two"])
def test_named_scores_of_a_regressor_equal_grid_searchs(scoring, y):
    assert_equals_grid_search(KNeighborsRegressor(), X, y, ks=[1, 4, 9], cv=3, scoring=scoring)


def test_a_function_gets_the_labels_as_they_were_given():
    def hams_found(y_true, y_pred):
        return np.mean(y_pred[y_true == "ham"] == "ham")

    y = np.take(["spam", "ham", "eggs", "ham"], Y).astype(object)
    scorer = sklearn.metrics.make_scorer(hams_found)
    assert_equals_grid_search(KNeighborsClassifier(), X, y, scoring=hams_found, their_scoring=scorer)


def test_scores_equal_those_of_scikit_learns_classifier():
    X, y = make_classification(300, n_informative=5, n_classes=3, random_state=0)
    grid = GridSearchCV(sklearn.neighbors.KNeighborsClassifier(), {"n_neighbors": KS}).fit(X, y)
    assert_array_equal(select_k(KNeighborsClassifier(), X, y, KS).mean, grid.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    "options",
    [
        {"cv": model_selection.ShuffleSplit(3, random_state=0)},
        {"cv": model_selection.GroupKFold(3), "groups": np.arange(120) % 7},
        {"cv": model_selection.TimeSeriesSplit(2)},
        {"cv": [(np.flatnonzero(Y != 1), np.arange(60)), (np.arange(120) > 30, np.arange(120) <= 30)]},
    ],
    ids=["shuffled", "groups", "time series", "pairs that lack a class"],
)
def test_other_folds(options):
    assert_equals_grid_search(KNeighborsClassifier(), X, Y, **options)


def test_a_class_that_training_lacks_has_probability_zero():
    train, test = np.flatnonzero(Y != 1), np.arange(120)
    result = select_k(KNeighborsClassifier(), X, Y, [5], cv=[(train, test)], scoring="roc_auc_ovr")
    shares = np.insert(KNeighborsClassifier().fit(X[train], Y[train]).predict_proba(X), 1, 0, axis=1)
    assert_allclose(result.mean, [sklearn.metrics.roc_auc_score(Y, shares, multi_class="ovr")])


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("seed", range(20))
def test_a_number_gives_scikit_learns_folds(seed):
    rng = np.random.default_rng(seed)
    n_folds = int(rng.integers(2, 8))
    codes = np.unique(rng.geometric(0.3, rng.integers(50, 200)) * 7 % 11, return_inverse=True)[1]
    for splitter, classes in [(model_selection.StratifiedKFold, codes), (model_selection.KFold, None)]:
        folds, _ = make_folds(n_folds, None, codes, None, classes)
        np.testing.assert_equal(list(folds), list(splitter(n_folds).split(codes, codes)))


def test_a_pipelines_earlier_steps_are_fitted_inside_each_fold():
    scaled = X * [1, 100, 0.01] + np.random.default_rng(0).standard_cauchy(X.shape)
    pipeline = Pipeline(
        [("scale", StandardScaler()), ("skip", "passthrough"), ("knn", KNeighborsClassifier())]
    )
    assert_equals_grid_search(pipeline, scaled, Y, "knn__n_neighbors")
    expected = left_out_predictions(pipeline, scaled[:25], Y[:25], "knn__n_neighbors")
    assert_array_equal(recorded_predictions(pipeline, scaled[:25], Y[:25], KS, cv="loo")[: len(KS)], expected)
    assert not hasattr(pipeline[0], "mean_")
    assert repr(pipeline[-1]) == "KNeighborsClassifier()"


def test_a_nested_pipeline_on_a_frame_with_text():
    frame = pytest.importorskip("pandas").DataFrame({"size": X[:, 0], "colour": X[:, 1].astype(str)}, index=Y)
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["colour"]), remainder="passthrough"
    )
    pipeline = Pipeline(
        [("encode", encode), ("rest", make_pipeline(StandardScaler(), KNeighborsClassifier()))]
    )
    assert_equals_grid_search(pipeline, frame, Y, "rest__kneighborsclassifier__n_neighbors", ks=[1, 5], cv=2)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_gives_the_scores_of_its_array_and_names_the_best_estimators_columns(library):
    module = pytest.importorskip(library)
    frame = module.DataFrame(dict(zip("abc", X.T, strict=True)))
    result = select_k(KNeighborsClassifier(), frame, module.Series(Y), KS)
    assert_array_equal(result.scores, select_k(KNeighborsClassifier(), X.tolist(), Y.tolist(), KS).scores)
    assert result.best_estimator.feature_names_in_.tolist() == list("abc")


@pytest.mark.parametrize("cv", [4, "loo"])
def test_a_precomputed_matrix_gives_the_scores_of_its_rows(cv):
    result = select_k(KNeighborsClassifier(metric="precomputed"), cknn.distances.pairwise(X), Y, KS, cv=cv)
    assert_array_equal(result.scores, select_k(KNeighborsClassifier(), X, Y, KS, cv=cv).scores)


def test_a_pipeline_on_a_precomputed_kernel_is_cut_both_ways():
    rows = np.random.default_rng(0).normal(size=(len(Y), 3))
    pipeline = make_pipeline(KernelPCA(2, kernel="precomputed"), KNeighborsClassifier())
    assert_equals_grid_search(pipeline, rows @ rows.T, Y, "kneighborsclassifier__n_neighbors")


@pytest.mark.parametrize("dtype", [object, "T"])
def test_a_splitter_takes_any_labels_that_fit_takes(dtype):
    cv = model_selection.StratifiedKFold(3)
    expected = select_k(KNeighborsClassifier(), X, Y, KS, cv=cv).scores
    assert_array_equal(select_k(KNeighborsClassifier(), X, Y.astype(dtype), KS, cv=cv).scores, expected)


def test_a_function_that_works_in_place_changes_no_result():
    def score(y_true, y_pred):
        return -np.abs(y_pred - y_true).mean()

    def score_in_place(y_true, y_pred):
        result = score(y_true, y_pred)
        y_pred[:] = y_true
        y_true[:] = 0
        return result

    rows, noise = np.split(np.random.default_rng(0).random((120, 4)), [3], axis=1)
    expected, found = (
        select_k(KNeighborsRegressor(), rows, rows.sum(axis=1) + noise[:, 0], cv="loo", scoring=scoring)
        for scoring in (score, score_in_place)
    )
    assert_array_equal(found.scores, expected.scores)
    assert found.best_k < found.one_se_k == expected.one_se_k


@pytest.mark.parametrize(("rows", "message"), [(X[:0], "X is empty"), (None, "X must be")])
def test_a_pipeline_without_rows_is_refused(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_k(make_pipeline(StandardScaler(), KNeighborsRegressor()), rows, [])


def test_equal_means_go_to_the_smaller_k_and_the_order_of_ks_is_kept():
    result = select_k(KNeighborsClassifier(), X + 100 * Y[:, None], Y, iter([7, 3, 90, 5]), refit=False)
    assert (result.ks.tolist(), result.best_k, result.one_se_k) == ([7, 3, 90, 5], 3, 7)
    assert_array_equal(result.mean == 1, [True, True, False, True])
    assert result.best_estimator is None
    assert result.train_mean is None


@pytest.mark.parametrize("cv", [5, "loo"])
def test_one_se_k_is_the_largest_within_a_standard_error(cv):
    X, y = make_classification(300, n_features=4, flip_y=0.1, random_state=3)
    result = select_k(KNeighborsClassifier(), X, y, range(1, 200, 4), cv=cv)
    best = result.mean.argmax()
    scores = result.best_estimator.predict(None) == y if cv == "loo" else result.scores[:, best]
    floor = scores.mean() - scores.std(ddof=1) / np.sqrt(len(scores))
    assert result.best_k < result.one_se_k == result.ks[result.mean >= floor].max() < 197
    assert len(result.scores) == (1 if cv == "loo" else 5)


def test_other_pooled_scores_get_a_standard_error_too():
    rng = np.random.default_rng(0)
    X = rng.random((20, 1))
    y = X[:, 0] + rng.normal(0, 0.2, 20)
    result = select_k(KNeighborsRegressor(), X, y, range(1, 20), cv="loo", scoring="neg_mean_squared_error")
    losses = (result.best_estimator.predict(None) - y) ** 2
    floor = -losses.mean() - losses.std(ddof=1) / np.sqrt(20)
    assert result.best_k < result.one_se_k == result.ks[result.mean >= floor].max() < 19


def test_the_default_ks_pass_log_n_and_fit_every_fold():
    assert select_k(KNeighborsClassifier(), X + 9 * Y[:, None], Y).ks.tolist() == list(range(1, 22))
    assert select_k(KNeighborsClassifier(), X + 9 * Y[:, None], Y > 1).ks.tolist() == list(range(1, 22, 2))
    assert select_k(KNeighborsRegressor(), X[:6], Y[:6], cv="loo").ks.tolist() == [1, 2, 3, 4, 5]
    uneven = [(np.arange(50), [60]), (np.arange(3), [60])]
    assert select_k(KNeighborsClassifier(), X, Y, cv=uneven, return_train_score=True).scores.shape == (2, 3)
    only_zeros = KNeighborsClassifier(class_weight={1: 0})
    assert select_k(only_zeros, X, np.arange(120) >= 10).ks.tolist() == [1, 3, 5, 7]


def test_verbose_shows_the_folds(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWN", 0)
    for cv, shown in [(5, "5/5"), (model_selection.KFold(3), "3/3"), ("loo", "120/120")]:
        select_k(KNeighborsClassifier(), X, Y, cv=cv, verbose=True)
        assert shown in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ks": [1, 97]}, "k = 97.*96 training rows.*fold 0"),
        ({"ks": [120], "cv": "loo"}, "k = 120.*119 training rows"),
        *[
            ({"ks": ks}, "ks holds k = .* 120 rows")
            for ks in ([10**30], range(1, 10**10), itertools.count(1))
        ],
        ({"ks": itertools.cycle([1, 3])}, "ks repeats"),
        *[({"ks": ks}, "ks") for ks in ([], [0], [1.5], 5)],
        *[
            ({"cv": cv}, "cv")
            for cv in (1, 121, 100, "lol", 2.5, [], [[1, 2, 3]], [([0], [])], [([0], [120])])
        ],
        ({"groups": Y}, "groups"),
        ({"scoring": "r2"}, "scoring must be.*accuracy"),
        ({"scoring": lambda y_true, y_pred: y_true}, "one number"),
        ({"scoring": lambda y_true, y_pred: np.nan}, "NaN for every k"),
        ({"estimator": sklearn.neighbors.KNeighborsClassifier()}, "estimator must be cknn's"),
        ({"estimator": KNeighborsClassifier(metric="precomputed")}, "square"),
        ({"y": Y[1:]}, "inconsistent"),
        ({"X": np.where(np.arange(360).reshape(120, 3) == 301, np.nan, X)}, "row 100, column 1"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_k(**{"estimator": KNeighborsClassifier(), "X": X, "y": Y, **arguments})


@pytest.mark.parametrize(
    ("scoring", "classes", "message"),
    [
        ("roc_auc", [0, 1, 2], "roc_auc_ovr"),
        ("f1", [0, 1, 2], "f1_macro"),
        ("recall", ["a", "b"], "positive label 1"),
    ],
)
def test_a_scoring_that_cannot_work_is_refused_with_advice(scoring, classes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_k(KNeighborsClassifier(), X, np.resize(classes, len(X)), scoring=scoring)


FRAUD = np.where(Y == 1, "fraud", "genuine")


def scores_of(y, scoring, **options):
    return select_k(KNeighborsClassifier(), X, y, [1, 4, 9], cv=3, scoring=scoring, **options).scores


@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
@pytest.mark.parametrize("name", ["precision", "recall", "f1", "average_precision"])
@pytest.mark.parametrize(("rare", "common"), [("fraud", "genuine"), ("spam", "ham"), (2, 4)])
def test_a_score_of_one_class_asks_for_pos_label_and_follows_it(name, rare, common):
    y = np.where(Y == 1, rare, common)
    ours, theirs = (getattr(module, f"{name}_score") for module in (cknn.metrics, sklearn.metrics))
    method = "predict_proba" if name == "average_precision" else "predict"
    scorer = sklearn.metrics.make_scorer(theirs, response_method=method, pos_label=rare)
    options = {"ks": [1, 4, 9], "cv": 3, "scoring": name, "pos_label": rare}
    assert_equals_grid_search(KNeighborsClassifier(), X, y, their_scoring=scorer, **options)
    expected = scores_of(y, name, pos_label=rare)
    for scoring in (name, ours, theirs):
        with pytest.raises(ValueError, match="pos_label"):
            scores_of(y, scoring)
    for function in (ours, theirs):
        assert_allclose(scores_of(y, function, pos_label=rare), expected)
        assert_allclose(scores_of(y, partial(function, pos_label=rare)), expected)


@pytest.mark.parametrize("loss", [sklearn.metrics.mean_squared_error, sklearn.metrics.log_loss])
def test_the_lowest_of_a_known_loss_wins(loss):
    model = KNeighborsClassifier() if loss is sklearn.metrics.log_loss else KNeighborsRegressor()
    found, expected = (
        select_k(model, X, Y, KS, scoring=scoring)
        for scoring in (partial(loss), lambda y_true, y_proba: -loss(y_true, y_proba))
    )
    assert_array_equal(found.mean, -expected.mean)
    assert (found.best_k, found.one_se_k) == (expected.best_k, expected.one_se_k)


def test_pos_label_sets_one_of_many_classes_against_the_rest():
    scorer = sklearn.metrics.make_scorer(sklearn.metrics.recall_score, labels=[2], average="macro")
    assert_equals_grid_search(
        KNeighborsClassifier(), X, Y, their_scoring=scorer, scoring="recall", pos_label=2
    )


@pytest.mark.parametrize("module", [cknn.metrics, sklearn.metrics])
def test_a_function_of_scores_gets_probabilities(module):
    for pos_label in (None, "fraud", "genuine"):
        assert_allclose(
            scores_of(FRAUD, module.roc_auc_score, pos_label=pos_label), scores_of(FRAUD, "roc_auc")
        )
    assert_allclose(
        scores_of(Y, partial(module.roc_auc_score, multi_class="ovo")), scores_of(Y, "roc_auc_ovo")
    )
    assert_allclose(
        scores_of(1 + Y % 2, module.average_precision_score), scores_of(1 + Y % 2, "average_precision")
    )


@pytest.mark.parametrize("y", [FRAUD, Y], ids=["two classes", "more"])
def test_a_log_loss_gets_probabilities(y):
    def gain(y_true, y_proba):
        return -sklearn.metrics.log_loss(y_true, y_proba)

    assert_equals_grid_search(KNeighborsClassifier(), X, y, cv=3, scoring=gain, their_scoring="neg_log_loss")
    assert_allclose(scores_of(y, sklearn.metrics.log_loss), -scores_of(y, gain))


@pytest.mark.parametrize(
    ("scoring", "pos_label", "message"),
    [
        ("f1", np.str_("UA"), r"pos_label='UA' is not one of y's classes, \['fraud', 'genuine'\]"),
        ("f1", 1, "pos_label=1 is not"),
        (lambda y_true, y_score: 0, "fraud", "a parameter named pos_label"),
        (partial(cknn.metrics.f1_score, pos_label="genuine"), "fraud", "differs.*'genuine'"),
    ],
)
def test_a_pos_label_that_cannot_be_followed_is_refused(scoring, pos_label, message):
    with pytest.raises(ValueError, match=message):
        scores_of(FRAUD, scoring, pos_label=pos_label)
