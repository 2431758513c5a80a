from types import SimpleNamespace

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from vote_oracle import REGRESSOR_OPTIONS, VOTE_OPTIONS, classify, describe, regress, tie_heavy

from cknn import KNeighborsClassifier, KNeighborsRegressor
from cknn._search.query.lists import NeighbourLists
from cknn._vote.vote import Output, Vote
from cknn._vote.voters import Voters
from cknn.metrics._regression import neg_root_mean_squared_error


def some_zero_weights(n_rows):
    return np.random.default_rng(5).choice([0, 0.1, 1, 3], n_rows)


@pytest.mark.parametrize("options", VOTE_OPTIONS, ids=describe)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_classifier_votes_as_the_oracle(options, weighted):
    X, y, queries = tie_heavy(0)
    sample_weight = some_zero_weights(len(X)) if weighted else None
    for k, asked in [(1, queries), (4, queries[:3]), (6, None), (30, queries)]:
        labels, shares = classify(X, y, asked, k, sample_weight, **options)
        model = KNeighborsClassifier(k, **options).fit(X, y, sample_weight)
        assert_array_equal(model.predict(asked), labels)
        assert_allclose(model.predict_proba(asked), shares, rtol=1e-14)


@pytest.mark.parametrize("options", REGRESSOR_OPTIONS, ids=describe)
@pytest.mark.parametrize("row_shape", [(), (1,), (3,)])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_regressor_averages_as_the_oracle(options, row_shape, weighted):
    X, _, queries = tie_heavy(1)
    y = np.random.default_rng(2).normal(size=(len(X), *row_shape))
    sample_weight = some_zero_weights(len(X)) if weighted else None
    for k, asked in [(1, queries), (4, queries[:3]), (6, None)]:
        means, stds = regress(X, y, asked, k, sample_weight, **options)
        model = KNeighborsRegressor(k, **options).fit(X, y, sample_weight)
        assert_allclose(model.predict(asked), means, atol=1e-14, strict=True)
        assert_allclose(model.predict(asked, return_std=True), (means, stds), atol=1e-14)


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda distances: np.exp(-distances)])
def test_results_are_scikit_learns_where_nothing_ties(weights):
    rng = np.random.default_rng(0)
    X, queries, y = rng.normal(size=(500, 5)), rng.normal(size=(200, 5)), rng.integers(0, 30, 500)
    ours = KNeighborsClassifier(6, weights=weights).fit(X, y)
    theirs = sklearn.neighbors.KNeighborsClassifier(6, weights=weights).fit(X, y)
    assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    assert ours.score(None, y, X[:, 0] ** 2) == pytest.approx(theirs.score(None, y, X[:, 0] ** 2))
    for targets in (X[:, 0], X[:, :2], np.column_stack((y, np.ones(500)))):
        ours = KNeighborsRegressor(6, weights=weights).fit(X, targets)
        theirs = sklearn.neighbors.KNeighborsRegressor(6, weights=weights).fit(X, targets)
        assert_allclose(ours.predict(queries), theirs.predict(queries))
        expected = sklearn.metrics.r2_score(targets[:200], ours.predict(queries), sample_weight=y[:200])
        assert ours.score(queries, targets[:200], y[:200]) == pytest.approx(expected)


@pytest.mark.parametrize("include_ties", [False, True])
def test_probabilities_are_equal_to_the_bit_however_they_are_searched(simd_level, include_ties):
    X, y, _ = tie_heavy(3, n_rows=3000)
    queries = np.random.default_rng(4).integers(0, 8, (2500, 3)) / 2
    options = {"n_neighbors": 9, "weights": "distance", "include_ties": include_ties}
    sample_weight = some_zero_weights(len(X))
    model = KNeighborsClassifier(**options).fit(X, y, sample_weight)
    expected = model.predict_proba(queries)
    for algorithm, leaf_size, n_jobs in [("kd_tree", 1, 1), ("ball_tree", 500, 3), ("brute", None, -1)]:
        model.set_params(algorithm=algorithm, leaf_size=leaf_size, n_jobs=n_jobs).fit(X, y, sample_weight)
        batches = np.split(queries, [1, 2, 10, 100])
        assert_array_equal(np.concatenate([model.predict_proba(batch) for batch in batches]), expected)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("tie_break", ["first", "nearest"])
def test_with_include_ties_the_order_of_the_rows_does_not_matter(weights, tie_break):
    rng = np.random.default_rng(0)
    X, y, queries = rng.integers(0, 4, (300, 3)), rng.integers(0, 3, 300), rng.integers(0, 8, (300, 3)) / 2
    model = KNeighborsClassifier(
        4, weights=weights, tie_break=tie_break, include_ties=True, class_weight="balanced"
    )
    labels, shares = model.fit(X, y).predict(queries), model.predict_proba(queries)
    for _ in range(3):
        order = rng.permutation(300)
        assert_array_equal(model.fit(X[order], y[order]).predict(queries), labels)
        assert_array_equal(model.predict_proba(queries), shares)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("n_tied", [3, 4, 20, 84, 5000])
def test_ties_are_followed_over_many_pages(algorithm, n_tied):
    X = np.r_[np.zeros(n_tied), np.full(3, 9.0)][:, None]
    y = np.arange(len(X)) % 7
    model = KNeighborsClassifier(3, include_ties=True, algorithm=algorithm).fit(X, y)
    expected = np.bincount(y[:n_tied], minlength=len(model.classes_)) / n_tied
    assert_array_equal(model.predict_proba(np.ones((700, 1))), np.tile(expected, (700, 1)))


def test_include_ties_with_every_row_a_neighbour():
    model = KNeighborsRegressor(3, include_ties=True).fit([[0], [1], [1]], [0, 3, 6])
    assert_array_equal(model.predict(np.zeros((100, 1))), np.full(100, 3))
    assert_array_equal(model.set_params(n_neighbors=2).predict(None), [4.5, 3, 1.5])


def test_many_classes_share_the_memory_for_ties():
    y = np.arange(200_000)
    model = KNeighborsClassifier(1, include_ties=True, tie_break="nearest").fit((y // 40)[:, None], y[::-1])
    assert_array_equal(model.predict(np.arange(50)[:, None]), 200_000 - 40 * np.arange(1, 51))


def test_a_drawn_vote_goes_to_the_first_or_the_nearest_class():
    model = KNeighborsClassifier(2).fit([[0], [9]], ["z", "a"])
    assert model.predict([[0.1]]) == ["a"]
    assert model.set_params(tie_break="nearest").predict([[0.1]]) == ["z"]
    assert model.predict([[4.5]]) == ["z"]
    assert model.set_params(include_ties=True).predict([[4.5]]) == ["a"]


def test_exact_matches_take_the_whole_vote():
    def inverse(distances):
        with np.errstate(divide="ignore"):
            return np.divide(1, distances, out=distances)

    for weights in ("distance", inverse):
        assert KNeighborsRegressor(3, weights=weights).fit([[0], [0], [1]], [2, 4, 9]).predict([[0]]) == [3]


@pytest.mark.parametrize("distance_scale", [2.0**-1070, 2.0**-80, 1, 2.0**1020])
@pytest.mark.parametrize("weight_scale", [2.0**-1070, 1, 2.0**1022])
def test_extreme_distances_and_weights_give_the_ordinary_vote(distance_scale, weight_scale):
    X, y, sample_weight = np.array([[1.0], [2], [3], [5]]), [0, 1, 1, 0], np.array([1.0, 3, 3, 2])
    model = KNeighborsClassifier(4, weights="distance", class_weight={0: 1, 1: 1})
    expected = model.fit(X, y, sample_weight).predict_proba([[0]])
    model.set_params(class_weight={0: weight_scale, 1: weight_scale})
    model.fit(X * distance_scale, y, sample_weight * weight_scale)
    assert_array_equal(model.predict_proba([[0]]), expected)
    regressor = KNeighborsRegressor(4, weights="distance").fit(
        X * distance_scale, y, sample_weight * weight_scale
    )
    assert_allclose(regressor.predict([[0]]), expected[:, 1])


def test_weights_of_very_different_sizes_in_one_model():
    X, sample_weight = [[0], [1], [2], [3]], [1e-300, 3e-300, 1e300, 1e-300]
    model = KNeighborsClassifier(2).fit(X, [0, 1, 2, 0], sample_weight)
    assert_allclose(model.predict_proba([[0], [3], [1.4]]), [[0.25, 0.75, 0], [0, 0, 1], [0, 0, 1]])


def test_infinite_distances_vote_only_when_all_are():
    model = KNeighborsClassifier(2, weights="distance", metric="sqeuclidean").fit([[0], [1e200]], [0, 1])
    assert_array_equal(model.predict_proba([[1], [-1e200]]), [[1, 0], [0.5, 0.5]])


def test_huge_targets_do_not_overflow_and_offset_ones_do_not_cancel():
    X = [[0], [1], [2]]
    assert_allclose(KNeighborsRegressor(3).fit(X, [1e308, 1.2e308, 1.4e308]).predict([[0]]), [1.2e308])
    _, std = KNeighborsRegressor(3).fit(X, 1.7e9 + np.array([0, 1, 2])).predict([[0]], return_std=True)
    assert_allclose(std, [np.std([0, 1, 2])], rtol=1e-6)
    assert KNeighborsRegressor(3).fit(X, [0.1] * 3).predict([[0]], return_std=True)[1] == [0]


def test_a_row_of_weight_zero_is_never_a_neighbour():
    model = KNeighborsClassifier(2, class_weight={"b": 0}).fit(
        [[0], [1], [2], [3]], list("abac"), [0, 1, 1, 1]
    )
    assert_array_equal(model.kneighbors([[0]])[1], [[2, 3]])
    assert_array_equal(model.kneighbors(None, 1)[1].ravel(), [2, 2, 3, 2])
    assert_array_equal(model.classes_, list("abc"))
    with pytest.raises(
        ValueError, match=r"n_neighbors = 3, n_samples_fit = 2.*2 training rows of weight zero"
    ):
        model.kneighbors([[0]], 3)


def test_vote_parameters_take_effect_without_a_refit():
    X, y, queries = tie_heavy(7)
    changes = {
        "n_neighbors": np.int64(8),
        "weights": "distance",
        "tie_break": "nearest",
        "include_ties": True,
    }
    changed = KNeighborsClassifier().fit(X, y).set_params(**changes, n_jobs=1)
    assert_array_equal(
        changed.predict_proba(queries), KNeighborsClassifier(**changes).fit(X, y).predict_proba(queries)
    )


def test_a_vote_needs_no_index_and_pages_may_bring_their_own_labels():
    def page(distances, rows, codes):
        voters = Voters(classes=np.empty(0), codes=np.array(codes, np.int32))
        source = SimpleNamespace(further_ties=ties)
        return NeighbourLists(
            np.array([distances], float), np.array([rows], np.intp), source=source, voters=voters
        )

    def ties(lines, radius, after_row, k):
        assert (lines.tolist(), radius.tolist(), after_row.tolist()) == ([0], [2.0], [10**9])
        return page([2, 2, np.inf], [10**9 + 1, 10**9 + 2, -1], [1, 1, 0])

    ks = np.array([1, 2], np.intp)
    vote = Vote(Voters(classes=np.array(["a", "b"])), Output.PROBABILITIES, 1, ks, "uniform", "first", True)
    vote.count(page([1, 2, 2], [70, 5, 10**9], [0, 0, 1]))
    assert_array_equal(vote.result(), [[[1, 0], [0.4, 0.6]]])


@pytest.mark.parametrize("exponent", [-700, 700])
def test_r2_does_not_depend_on_the_unit(exponent):
    X, y = np.random.default_rng(0).random((50, 2)), np.random.default_rng(1).random(50)
    scaled = np.ldexp(y, exponent)
    assert KNeighborsRegressor().fit(X, scaled).score(X, scaled) == KNeighborsRegressor().fit(X, y).score(
        X, y
    )


@pytest.mark.parametrize("exponent", [-700, 0, 700])
def test_the_root_mean_squared_error_keeps_its_unit(exponent):
    errors = np.ldexp([1.0, 7.0], exponent)
    assert neg_root_mean_squared_error(errors, np.zeros(2)) == -np.ldexp(5.0, exponent)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_ties_over_several_pages_among_more_classes_than_voters(weights):
    rng = np.random.default_rng(0)
    rows, y = rng.integers(0, 3, (3000, 2)).astype(float), rng.integers(0, 1500, 3000)
    model = KNeighborsClassifier(3, weights=weights, include_ties=True).fit(rows, y)
    labels, shares = classify(rows, y, rows[:30] + 0.25, 3, weights=weights, include_ties=True)
    assert_array_equal(model.predict(rows[:30] + 0.25), labels)
    assert_allclose(model.predict_proba(rows[:30] + 0.25), shares)
