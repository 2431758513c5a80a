import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline

import cknn
from cknn import LocalOutlierFactor

X, QUERIES = np.split(np.random.default_rng(0).standard_t(3, (400, 3)), [300])


def assert_same_graph(found, expected):
    assert (type(found), found.nnz) == (type(expected), expected.nnz)
    assert_allclose(found.toarray(), expected.toarray())


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_transformers_give_scikit_learns_graphs(name, mode):
    ours, theirs = (getattr(module, name)(mode=mode, p=1) for module in (cknn, sklearn.neighbors))
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(QUERIES), theirs.transform(QUERIES))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("name", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graph_functions_take_rows_frames_and_estimators(name, mode, include_self):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abc"))
    expected = getattr(sklearn.neighbors, name)(X, 2, mode=mode, include_self=include_self)
    fitted = cknn.NearestNeighbors().fit(frame)
    for given in (X, frame, fitted):
        assert_same_graph(getattr(cknn, name)(given, 2, mode=mode, include_self=include_self), expected)
    assert list(fitted.feature_names_in_) == list("abc")
    with pytest.raises(ValueError, match="Got 1 for p, while the estimator has 2"):
        getattr(cknn, name)(fitted, 2, p=1)


def test_a_graph_of_mixed_columns_can_include_each_row_itself():
    frame = pytest.importorskip("pandas").DataFrame({"size": [1, 5, 9, 9.5], "kind": list("xyyx")})
    graph = cknn.kneighbors_graph(frame, 4, mode="distance", metric="gower", include_self=True)
    assert_array_equal(graph.toarray(), cknn.distances.pairwise(frame, metric="gower"))


def test_a_graph_feeds_scikit_learns_clustering():
    chained = make_pipeline(cknn.RadiusNeighborsTransformer(radius=0.7), DBSCAN(0.7, metric="precomputed"))
    assert_array_equal(chained.fit_predict(X), DBSCAN(0.7).fit_predict(X))


ANSWERS = {
    "KNeighborsClassifier": lambda model, Q: model.predict_proba(Q),
    "KNeighborsRegressor": lambda model, Q: model.predict(Q),
    "RadiusNeighborsClassifier": lambda model, Q: model.predict_proba(Q),
    "RadiusNeighborsRegressor": lambda model, Q: model.predict(Q),
    "KNeighborsTransformer": lambda model, Q: model.transform(Q).toarray(),
    "RadiusNeighborsTransformer": lambda model, Q: model.transform(Q).toarray(),
    "LocalOutlierFactor": lambda model, Q: model.set_params(novelty=True).score_samples(Q),
}
WORDS = sparse.random_array((260, 300), density=0.03, format="csr", rng=0)
TAGS = np.random.default_rng(0).integers(0, 2, (200, 3))


def made(name, **options):
    return getattr(cknn, name)(**options | ({"radius": 3} if "Radius" in name else {}))


@pytest.mark.parametrize("name", ANSWERS)
def test_sparse_rows_give_the_dense_answer(name, tmp_path):
    expected = ANSWERS[name](made(name).fit(WORDS[:200].toarray(), TAGS), WORDS[200:].toarray())
    made(name).fit(WORDS[:200], TAGS).save(tmp_path / "model")
    for queries in (WORDS[200:], WORDS[200:].toarray()):
        assert_array_equal(ANSWERS[name](cknn.load(tmp_path / "model"), queries), expected)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_transformers_graph_serves_any_estimator_as_precomputed(name):
    rows, queries = WORDS[:200], WORDS[200:]
    step = (
        made("RadiusNeighborsTransformer") if "Radius" in name else cknn.KNeighborsTransformer(n_neighbors=20)
    )
    model = made(name, metric="precomputed").fit(step.fit_transform(rows), TAGS)
    expected = ANSWERS[name](made(name).fit(rows, TAGS), queries)
    assert_array_equal(ANSWERS[name](model, step.transform(queries)), expected)


@pytest.mark.parametrize("layout", ["bsr", "dia"])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_a_graph_whose_layout_cannot_tell_zero_from_absent_is_refused(layout):
    graph, search = cknn.kneighbors_graph(X, 9, mode="distance"), cknn.NearestNeighbors(metric="precomputed")
    with pytest.raises(TypeError, match="explicit zeros"):
        search.fit(graph.asformat(layout))
    with pytest.raises(TypeError, match="explicit zeros"):
        search.fit(graph).kneighbors(graph.asformat(layout))


def test_graph_functions_and_trees_take_sparse_rows():
    dense = WORDS.toarray()
    assert_same_graph(*(cknn.kneighbors_graph(rows, 3, include_self=True) for rows in (WORDS, dense)))
    assert_array_equal(
        *(cknn.KDTree(rows).query_radius(rows, 2.5, count_only=True) for rows in (WORDS, dense))
    )


def test_a_fitted_estimator_stands_for_its_rows():
    y = X[:, 0] > 0
    model = cknn.KNeighborsClassifier().fit(cknn.NearestNeighbors().fit(X), y)
    assert_array_equal(model.predict(QUERIES), cknn.KNeighborsClassifier().fit(X, y).predict(QUERIES))
    with pytest.raises(cknn.exceptions.NotFittedError):
        model.fit(cknn.NearestNeighbors(), y)


@pytest.mark.parametrize("options", [{}, {"contamination": 0.1, "p": 1}, {"n_neighbors": 300}])
def test_outlier_factors_are_scikit_learns(simd_level, options):
    ours, theirs = LocalOutlierFactor(**options), sklearn.neighbors.LocalOutlierFactor(**options)
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    for name in ("negative_outlier_factor_", "offset_", "n_neighbors_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    ours.novelty = theirs.novelty = True
    for method in ("predict", "decision_function", "score_samples"):
        assert_allclose(getattr(ours, method)(QUERIES), getattr(theirs, method)(QUERIES))


def test_novelty_decides_which_methods_there_are():
    for novelty in (False, True):
        pipeline = make_pipeline(LocalOutlierFactor(novelty=novelty))
        assert hasattr(pipeline, "predict") == hasattr(pipeline, "score_samples") == novelty
        assert hasattr(pipeline, "fit_predict") != novelty


def test_a_moved_threshold_is_used_and_saved(tmp_path):
    model = LocalOutlierFactor(novelty=True).fit(X)
    model.offset_ = -1.1
    model.save(tmp_path / "model")
    loaded = cknn.load(tmp_path / "model")
    assert_array_equal(loaded.predict(QUERIES) < 0, model.score_samples(QUERIES) < -1.1)
    assert_array_equal(loaded.negative_outlier_factor_, model.negative_outlier_factor_)


def test_many_duplicates_are_warned_of():
    with pytest.warns(UserWarning, match="Duplicate values"):
        LocalOutlierFactor(2).fit([[0], [0], [0], [0], [1]])
