import pickle
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from vote_oracle import VOTE_OPTIONS, describe, tie_heavy

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, select_k
from cknn._search.index import Index
from cknn.selection import _batches

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")

pytestmark = pytest.mark.filterwarnings("ignore:.*(ill-defined|undefined)")

X, Y, _ = tie_heavy(0)
RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(0, 4, len(Y)).astype(float)
GROUPS = RNG.choice(list("abcdefg"), len(Y))
TAGS = (X + RNG.normal(size=X.shape) > X.mean(axis=0)).astype(int)
KS = [1, 4, 9]


def assert_equals_grid_search(model, y, grid, scoring=None, theirs=None, k_name="n_neighbors", **fitting):
    result = select_k(model, X, y, KS, param_grid=grid, cv=3, scoring=scoring, **fitting)
    grids = [{k_name: KS, **each} for each in (grid if isinstance(grid, list) else [grid])]
    search = GridSearchCV(model, grids, cv=3, scoring=theirs or scoring, error_score="raise")
    expected, found = search.fit(X, y, **fitting).cv_results_, result.to_dict()
    assert_allclose(found["mean"], expected["mean_test_score"], atol=1e-13)
    assert_allclose(found["std"], expected["std_test_score"], atol=1e-13)
    assert found[k_name].tolist() == [params[k_name] for params in expected["params"]]
    assert result.best_params == search.best_params_
    assert result.mean.max() == found["mean"].max()
    assert_array_equal(result.best_estimator.predict(X), search.predict(X))
    assert pd.DataFrame(found).shape == pl.DataFrame(found).shape == (len(expected["params"]), len(found))
    return result


@pytest.fixture
def searches(monkeypatch):
    """The depth of each search."""
    depths = []

    def search(index, queries, request, *rest):
        n_before = len(depths)
        super(Index, index).search(queries, request, *rest)
        depths[n_before:] = [request.k]  # A filtered search is made of others.

    monkeypatch.setattr(Index, "search", search, raising=False)
    return depths


def gaussian(distances):
    return np.exp(-((distances / (1 + distances.mean())) ** 2))


@pytest.mark.parametrize(
    "grid",
    [
        {"weights": ["uniform", "distance", gaussian], "p": [1, 1.5]},
        {
            "include_ties": [False, True],
            "tie_break": ["first", "nearest"],
            "metric": ["chebyshev", "cityblock"],
        },
        {"class_weight": [None, "balanced", {0: 0}, {1: 3}, {0: 0, 2: 2}]},
        {"class_weight": [{0: 2}, {1: 3}, None], "leaf_size": [None, 4]},
        [{"p": np.array([1, 3])}, {"weights": ["distance"]}, {}],
    ],
)
def test_a_grid_equals_grid_searchs(grid):
    assert_equals_grid_search(KNeighborsClassifier(), Y, grid)


def test_a_grid_reaches_into_a_pipeline_and_leaves_its_values_unfitted():
    pipeline = Pipeline([("scale", StandardScaler()), ("knn", KNeighborsRegressor())])
    grid = {"scale": [MinMaxScaler(), "passthrough"], "knn__weights": ["uniform", "distance"]}
    assert_equals_grid_search(pipeline, Y + X[:, 0], grid, k_name="knn__n_neighbors")
    assert not hasattr(grid["scale"][0], "scale_")


def test_the_grid_may_hold_the_ks():
    grid = [{"n_neighbors": [7, 2], "p": [1]}, {"n_neighbors": range(3, 5)}]
    found = select_k(KNeighborsClassifier(), X, Y, param_grid=grid).to_dict()
    assert_array_equal(
        found["mean"], GridSearchCV(KNeighborsClassifier(), grid).fit(X, Y).cv_results_["mean_test_score"]
    )
    assert (found["n_neighbors"].tolist(), found["p"]) == ([7, 2, 3, 4], [1, 1, None, None])


def test_candidates_that_differ_in_the_vote_share_a_search(searches):
    grid = {"p": [1, 2], "weights": ["uniform", "distance"], "class_weight": [None, "balanced"]}
    select_k(KNeighborsClassifier(), X, Y, KS, param_grid=grid, cv=3, scoring=["f1_macro", "neg_log_loss"])
    assert searches == [9] * 6


def worst_error(estimator, X, y, sample_weight=None):
    return -np.average(np.abs(estimator.predict(X) - y), weights=sample_weight)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["alike", "weighted"])
@pytest.mark.parametrize(
    ("scoring", "y"),
    [
        *[
            (name, Y)
            for name in ("accuracy", "neg_log_loss", "jaccard_macro", "top_k_accuracy", "d2_log_loss_score")
        ],
        *[(name, Y % 2) for name in ("neg_log_loss", "neg_brier_score", "jaccard", "roc_auc")],
        ("neg_brier_score", Y),
        (metrics.get_scorer("roc_auc"), np.where(Y == 1, "a", "b")),
        (metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="a"), np.where(Y == 1, "a", "b")),
        (
            metrics.make_scorer(
                metrics.brier_score_loss,
                response_method="predict_proba",
                greater_is_better=False,
                pos_label=0,
            ),
            Y % 2,
        ),
        (worst_error, Y),
        *[
            (name, TAGS)
            for name in ("accuracy", "f1_samples", "jaccard_micro", "roc_auc", "average_precision")
        ],
    ],
)
def test_scores_equal_grid_searchs(scoring, y, weights):
    grid = {"weights": ["uniform", "distance"]}
    assert_equals_grid_search(KNeighborsClassifier(), y, grid, scoring, sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("neg_hamming_loss", metrics.make_scorer(metrics.hamming_loss, greater_is_better=False)),
        ("neg_zero_one_loss", metrics.make_scorer(metrics.zero_one_loss, greater_is_better=False)),
        ("positive_likelihood_ratio", None),
        ("neg_negative_likelihood_ratio", None),
    ],
)
def test_further_names(name, theirs):
    assert_equals_grid_search(KNeighborsClassifier(), Y % 2, {}, name, theirs)


@pytest.mark.parametrize(
    "scoring",
    [
        "r2",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "explained_variance",
    ],
)
def test_a_regressors_scores_take_weights(scoring):
    assert_equals_grid_search(
        KNeighborsRegressor(), X[:, :2] + Y[:, None], {}, scoring, sample_weight=WEIGHTS
    )


@pytest.mark.parametrize("is_routed", [False, True])
def test_a_pipelines_weights_reach_its_vote(is_routed):
    with config_context(enable_metadata_routing=is_routed):
        piped = select_k(
            make_pipeline("passthrough", KNeighborsClassifier()), X, Y, KS, sample_weight=WEIGHTS
        )
    assert_array_equal(piped.scores, select_k(KNeighborsClassifier(), X, Y, KS, sample_weight=WEIGHTS).scores)


def test_a_function_that_takes_no_weights_is_warned_of():
    with pytest.warns(UserWarning, match="no parameter sample_weight"):
        select_k(KNeighborsClassifier(), X, Y, KS, scoring=lambda y_true, y_pred: 0, sample_weight=WEIGHTS)


def test_the_first_of_several_scores_decides():
    several = {"loss": "neg_log_loss", "error": worst_error, "kappa": cknn.metrics.cohen_kappa_score}
    result = select_k(KNeighborsClassifier(), X, Y, KS, scoring=several, return_train_score=True)
    alone = {name: select_k(KNeighborsClassifier(), X, Y, KS, scoring=each) for name, each in several.items()}
    columns = result.to_dict()
    assert list(columns) == ["n_neighbors", "mean", "std", "mean_error", "mean_kappa", "train_mean"]
    assert (result.score_name, result.best_k) == ("loss", alone["loss"].best_k)
    assert_array_equal(
        [columns[name] for name in ("mean", "mean_error", "mean_kappa")],
        [each.mean for each in alone.values()],
    )


def test_sparse_tags_and_text_outputs():
    expected = select_k(KNeighborsClassifier(), X, TAGS, KS).scores
    assert_array_equal(select_k(KNeighborsClassifier(), X, sparse.csr_array(TAGS), KS).scores, expected)
    words = pd.DataFrame(np.where(TAGS, "yes", "no"))
    found = select_k(KNeighborsClassifier(), X, words, KS, scoring=lambda a, b: (a == b).all(axis=1).mean())
    assert_array_equal(found.scores, expected)
    with pytest.raises(ValueError, match="only 0 and 1"):
        select_k(KNeighborsClassifier(), X, words, KS, scoring="roc_auc")


def pooled_accuracy(model, y, groups, weights, k_name="n_neighbors"):
    cv = LeaveOneOut() if groups is None else LeaveOneGroupOut()
    params = {} if weights is None else {"sample_weight": weights}
    predicted = (
        cross_val_predict(
            clone(model).set_params(**{k_name: k}), X[: len(y)], y, groups=groups, cv=cv, params=params
        )
        for k in KS
    )
    return [metrics.accuracy_score(y, each, sample_weight=weights) for each in predicted]


@pytest.mark.parametrize("options", VOTE_OPTIONS, ids=describe)
def test_leaving_groups_out_equals_refitting(options):
    model = KNeighborsClassifier(**options)
    found = select_k(model, X, Y, KS, cv="loo", groups=GROUPS, sample_weight=WEIGHTS)
    assert_allclose(found.mean, pooled_accuracy(model, Y, GROUPS, WEIGHTS))


def test_groups_of_any_type_are_left_out_in_one_search(searches):
    days = np.datetime64("2020-01-01") + np.unique(GROUPS, return_inverse=True)[1]
    found = [select_k(KNeighborsClassifier(), X, Y, KS, cv="loo", groups=each) for each in (GROUPS, days)]
    assert searches == [9, 9]
    assert_array_equal(found[0].scores, found[1].scores)


def test_a_frame_with_text_goes_to_gower_as_it_is():
    frame = pd.DataFrame({"size": np.where(Y == 3, np.nan, X[:, 0]), "kind": GROUPS})
    model = KNeighborsClassifier(metric="gower")
    expected = GridSearchCV(model, {"n_neighbors": KS}).fit(frame, Y).cv_results_["mean_test_score"]
    for given in (frame, pl.from_pandas(frame)):
        assert_array_equal(select_k(model, given, Y, KS).mean, expected)


@pytest.mark.parametrize("y", [Y[:30], TAGS[:30]], ids=["labels", "tags"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_leaving_weighted_rows_out_equals_refitting(class_weight, y):
    model = KNeighborsClassifier(class_weight=class_weight)
    found = select_k(model, X[:30], y, KS, cv="loo", sample_weight=WEIGHTS[:30])
    assert_allclose(found.mean, pooled_accuracy(model, y, None, WEIGHTS[:30]))


def test_a_pipeline_is_fitted_without_each_group():
    pipeline = Pipeline([("scale", StandardScaler()), ("knn", KNeighborsClassifier())])
    found = select_k(pipeline, X, Y, KS, cv="loo", groups=GROUPS)
    assert_allclose(found.mean, pooled_accuracy(pipeline, Y, GROUPS, None, "knn__n_neighbors"))


def weak_signal(n_rows):
    rng = np.random.default_rng(1)
    rows = rng.random((n_rows, 2))
    return rows, rng.random(n_rows) < 0.35 + 0.3 * rows[:, 0]


@pytest.mark.parametrize(
    "cv", [lambda: "loo", lambda: KFold(3, shuffle=True, random_state=np.random.RandomState(0))]
)
def test_the_default_ks_go_on_past_the_best_on_the_same_folds(cv):
    rows, y = weak_signal(2000)
    result = select_k(KNeighborsClassifier(), rows, y, cv=cv(), scoring="neg_brier_score")
    assert 100 < result.best_k <= result.ks[-1] / 2
    assert len(result.ks) < 50
    assert (result.ks % 2 == 1).all()
    again = select_k(KNeighborsClassifier(), rows, y, result.ks, cv=cv(), scoring="neg_brier_score")
    assert_array_equal(result.scores, again.scores)
    assert result.one_se_k == again.one_se_k


def test_the_default_ks_end_where_a_graph_does():
    graph = cknn.NearestNeighbors(n_neighbors=6).fit(X).kneighbors_graph(mode="distance")
    assert select_k(KNeighborsClassifier(metric="precomputed"), graph, Y, cv="loo").ks[-1] == 6


@pytest.mark.parametrize("most_bytes", [300, 9000, 30_000])
@pytest.mark.parametrize(
    "folds", [{"cv": 2}, {"cv": "loo"}, {"cv": "loo", "groups": GROUPS}], ids=["2", "loo", "groups"]
)
def test_results_do_not_depend_on_the_memory_allowed(folds, most_bytes, monkeypatch):
    def run():
        grid = {"include_ties": [False, True], "class_weight": [None, "balanced"]}
        scoring = ["neg_log_loss", "roc_auc_ovr", "accuracy", "f1_macro"]
        return select_k(
            KNeighborsClassifier(),
            X,
            Y,
            [1, 2, 7, 14, 15],
            param_grid=grid,
            scoring=scoring,
            sample_weight=WEIGHTS,
            **folds,
        )

    expected = run()
    monkeypatch.setattr(_batches, "MOST_BYTES", most_bytes)
    found = run()
    pd.testing.assert_frame_equal(pd.DataFrame(found.to_dict()), pd.DataFrame(expected.to_dict()), rtol=1e-12)
    assert found.one_se_k == expected.one_se_k


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_memory_is_bounded_for_many_ks_and_classes(scoring, monkeypatch):
    monkeypatch.setattr(_batches, "MOST_BYTES", 1 << 20)
    rows, y = weak_signal(1000)[0], np.arange(1000) % 20
    tracemalloc.start()
    select_k(KNeighborsClassifier(), rows, y, range(1, 300, 2), cv="loo", scoring=scoring)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # All the probabilities would take 24 MB.


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(), make_pipeline(StandardScaler(), KNeighborsClassifier())]
)
def test_lookalike_labels_are_warned_of_once(model):
    y = np.take(["yes", "Yes", "no", "no "], Y)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        select_k(model, X, y, KS, scoring=cknn.metrics.accuracy_score)
        assert len(seen) == 1
        model.fit(X, y)
        assert len(seen) == 2


def test_a_result_from_before_grids_has_every_attribute():
    stored = pickle.loads((Path(__file__).parents[1] / "neighbors/saved/selection-1.pickle").read_bytes())
    assert stored.best_params == {"n_neighbors": stored.best_k}
    assert stored.score_name == "score"
    np.testing.assert_equal(stored.to_dict(), {"n_neighbors": [1, 3], "mean": stored.mean, "std": stored.std})
    assert vars(stored).keys() == vars(select_k(KNeighborsClassifier(), X, Y, KS)).keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *[
            ({"param_grid": grid}, "param_grid")
            for grid in ([], "p", [1], {"p": 1}, {"p": []}, {"weights": "distance"})
        ],
        ({"param_grid": {"q": [1]}}, "Invalid parameter 'q'"),
        ({"param_grid": {"weights": ["uniform", "near"]}}, "'near'"),
        ({"param_grid": {"class_weight": [None, {"a": 2}]}}, "'a' is not a class"),
        ({"param_grid": {"n_neighbors": [1]}, "ks": [2]}, "twice"),
        ({"param_grid": {"n_neighbors": range(1, 10**10)}}, "120 rows"),
        *[
            ({"scoring": scoring}, "scoring")
            for scoring in ([], {"accuracy"}, ["accuracy"] * 2, "acuracy", [[]])
        ],
        (
            {"scoring": metrics.make_scorer(metrics.hinge_loss, response_method="decision_function")},
            "only predict",
        ),
        ({"scoring": worst_error, "cv": "loo"}, r"not \(estimator, X, y\)"),
        ({"sample_weight": WEIGHTS[1:]}, "sample_weight"),
        ({"cv": "loo", "groups": GROUPS[1:]}, "groups"),
        ({"cv": "loo", "groups": np.arange(120) < 100, "ks": [21]}, "20 training rows"),
        ({"cv": "loo", "groups": np.zeros(120, int)}, "0 training rows"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select_k(KNeighborsClassifier(), X, Y, **arguments)
