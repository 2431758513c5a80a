import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from cknn import KNeighborsClassifier, NearestNeighbors, select_k

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(0.03, (90, 300)).astype(float)
Y = RNG.integers(3, size=90)
KS = [1, 2, 5]


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.csc_array])
@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "weights": "distance", "include_ties": True}])
def test_sparse_rows_score_as_dense_ones(kind, cv, options):
    found, expected = (
        select_k(KNeighborsClassifier(**options), X, Y, KS, cv=cv, scoring="roc_auc_ovr")
        for X in (kind(COUNTS), COUNTS)
    )
    assert_array_equal(found.scores, expected.scores)


@pytest.mark.parametrize("cv", [3, "loo"])
def test_a_graph_scores_as_its_rows_and_keeps_its_zero_distances(cv):
    rows = np.tile(np.random.default_rng(1).random((45, 3)), (2, 1))
    graph = NearestNeighbors(n_neighbors=30).fit(rows).kneighbors_graph(rows, mode="distance")
    found = select_k(KNeighborsClassifier(metric="precomputed"), graph, Y, KS, cv=cv)
    assert_array_equal(found.scores, select_k(KNeighborsClassifier(), rows, Y, KS, cv=cv).scores)


@pytest.mark.parametrize("is_text", [True, False])
def test_a_tf_idf_pipeline_scores_as_in_grid_search(is_text):
    texts = [" ".join(f"w{word}" for word in np.flatnonzero(row)) for row in COUNTS]
    step, X = (TfidfVectorizer(), texts) if is_text else (TfidfTransformer(), sparse.coo_matrix(COUNTS))
    pipeline = make_pipeline(step, KNeighborsClassifier(metric="cosine"))
    grid = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": KS}, cv=3).fit(X, Y)
    assert_array_equal(select_k(pipeline, X, Y, KS, cv=3).mean, grid.cv_results_["mean_test_score"])
