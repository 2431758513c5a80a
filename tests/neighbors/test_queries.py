import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from vote_oracle import tie_heavy

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn import _progress as progress


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("own_rows", [False, True])
@pytest.mark.parametrize("radius", [0, 1, np.inf, "each"])
def test_a_radius_is_inclusive_and_its_lists_are_sorted(algorithm, own_rows, radius):
    X, _, queries = tie_heavy(0)
    queries = X if own_rows else queries
    radius = np.arange(len(queries)) % 3 if radius == "each" else radius
    model = NearestNeighbors(algorithm=algorithm).fit(X)
    distances, rows = model.radius_neighbors(None if own_rows else queries, radius)
    only_rows = model.radius_neighbors(None if own_rows else queries, radius, return_distance=False)
    assert distances.shape == rows.shape == (len(queries),)
    for number, limit in enumerate(np.broadcast_to(radius, len(queries))):
        every = np.sqrt(((X - queries[number]) ** 2).sum(axis=1))
        expected = [row for row in every.argsort(kind="stable") if every[row] <= limit]
        expected = [row for row in expected if not (own_rows and row == number)]
        assert rows[number].tolist() == only_rows[number].tolist() == expected
        assert_array_equal(distances[number], every[expected], strict=True)


@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("n_queries", [None, 1, 50])
def test_graphs_are_scikit_learns(method, mode, n_queries):
    X, queries = np.random.default_rng(0).normal(size=(2, 80, 3))
    queries = n_queries and queries[:n_queries]
    ours = getattr(NearestNeighbors().fit(X), method)(queries, mode=mode)
    theirs = getattr(sklearn.neighbors.NearestNeighbors().fit(X), method)(queries, mode=mode)
    assert type(ours) is type(theirs)
    assert ours.nnz == theirs.nnz
    assert_allclose(ours.toarray(), theirs.toarray())


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="scikit-learn lacks the setting")
def test_graphs_follow_scikit_learns_sparse_interface():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(NearestNeighbors().fit(np.eye(9)).kneighbors_graph(), scipy.sparse.csr_array)


@pytest.mark.parametrize("params", [{}, {"p": 1}, {"p": 3}, {"metric": "cosine"}])
def test_fitted_attributes_are_scikit_learns(params):
    X, y, _ = tie_heavy(0)
    ours = KNeighborsClassifier(**params).fit(X, y)
    theirs = sklearn.neighbors.KNeighborsClassifier(**params).fit(X, y)
    for name in [name for name in vars(theirs) if name.endswith("_")]:
        np.testing.assert_equal(getattr(ours, name), getattr(theirs, name))
        assert not hasattr(KNeighborsClassifier(), name)
    assert not hasattr(ours, "feature_names_in_")


@pytest.mark.parametrize(
    ("asked", "used"), [("kd_tree", "kd_tree"), ("ball_tree", "kd_tree"), ("brute", "brute")]
)
def test_the_chosen_algorithm_is_reported(asked, used):
    assert NearestNeighbors(algorithm=asked).fit(tie_heavy(0)[0]).algorithm_ == used


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_a_precomputed_matrix_gives_the_answers_of_its_rows(estimator):
    X, y, queries = tie_heavy(0)
    model = estimator(metric="precomputed", include_ties=True).fit(cknn.distances.pairwise(X), y)
    plain = estimator(include_ties=True).fit(X, y)
    assert_array_equal(model.predict(cknn.distances.pairwise(queries, X)), plain.predict(queries))
    assert_array_equal(model.predict(None), plain.predict(None))


@pytest.mark.parametrize("method", ["predict", "kneighbors", "radius_neighbors"])
def test_verbose_shows_a_bar_only_on_long_calls(method, capsys, monkeypatch):
    X, y, _ = tie_heavy(0)
    model = (KNeighborsClassifier if method == "predict" else NearestNeighbors)(verbose=True).fit(X, y)
    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWN", 1000)
    getattr(model, method)(X)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWN", 0)
    getattr(model.set_params(verbose=False), method)(X)
    assert capsys.readouterr().err == ""
    getattr(model.set_params(verbose=True), method)(X)
    assert "120/120" in capsys.readouterr().err
