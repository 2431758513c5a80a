"""The vote, written plainly, and data on which every rule of it matters."""

import itertools

import numpy as np


def tie_heavy(seed, n_rows=120, n_classes=4):
    """Small integers: distances are exact, and most are shared."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (n_rows, 3)).astype(float)
    queries = rng.integers(-1, 5, (40, 3)).astype(float)
    return X, rng.integers(0, n_classes, n_rows), queries


def by_rank(distances):
    """Weights that depend on k, and not only on the distance."""
    return np.arange(distances.shape[1], 0, -1) / (1 + distances)


VOTE_OPTIONS = [
    {"weights": weights, "tie_break": tie_break, "include_ties": include_ties, "class_weight": class_weight}
    for weights, tie_break, include_ties, class_weight in itertools.product(
        ["uniform", "distance", by_rank],
        ["first", "nearest"],
        [False, True],
        [None, "balanced", {0: 0, 2: 2.5}],
    )
]
REGRESSOR_OPTIONS = [
    {"weights": weights, "include_ties": include_ties}
    for weights, include_ties in itertools.product(["uniform", "distance", by_rank], [False, True])
]


def describe(options):
    return "-".join(getattr(value, "__name__", str(value)) for value in options.values())


def ballots(X, queries, k, eligible, weights, include_ties):
    """For each query: the rows that vote, their distances, and their weights by distance."""
    for number, query in enumerate(X if queries is None else queries):
        distances = np.sqrt(((X - query) ** 2).sum(axis=1))
        rows = np.argsort(distances, kind="stable")
        rows = rows[eligible[rows] & ((rows != number) | (queries is not None))]
        rows = rows[distances[rows] <= distances[rows[k - 1]]] if include_ties else rows[:k]
        distances = distances[rows]
        if callable(weights):
            kernel = np.pad(weights(distances[None, :k])[0], (0, len(rows) - k), mode="edge")
        elif weights == "distance":
            kernel = 1 / distances if distances[0] else (distances == 0) * 1.0
        else:
            kernel = np.ones(len(rows))
        yield rows, distances, kernel


def classify(
    X,
    y,
    queries,
    k,
    sample_weight=None,
    weights="uniform",
    class_weight=None,
    tie_break="first",
    include_ties=False,
):
    """The labels and the probabilities."""
    classes, codes = np.unique(y, return_inverse=True)
    row_weights = np.ones(len(y)) if sample_weight is None else sample_weight
    if class_weight == "balanced":
        totals = np.bincount(codes, row_weights)
        class_weights = totals.sum() / (len(classes) * totals)
    else:
        class_weights = np.array([(class_weight or {}).get(label, 1.0) for label in classes])
    eligible = row_weights * class_weights[codes] > 0
    winners, shares = [], []
    for rows, distances, kernel in ballots(X, queries, k, eligible, weights, include_ties):
        votes = np.bincount(
            codes[rows], kernel * row_weights[rows] * class_weights[codes[rows]], len(classes)
        )
        drawn = np.flatnonzero(votes == votes.max())
        if tie_break == "nearest":
            nearness = distances if include_ties else np.arange(len(rows))
            drawn = sorted(drawn, key=lambda code: nearness[codes[rows] == code].min())
        winners.append(drawn[0])
        shares.append(votes / votes.sum())
    return classes[winners], np.array(shares)


def regress(X, y, queries, k, sample_weight=None, weights="uniform", include_ties=False):
    """The means and the standard deviations."""
    row_weights = np.ones(len(y)) if sample_weight is None else sample_weight
    means, stds = [], []
    for rows, _, kernel in ballots(X, queries, k, row_weights > 0, weights, include_ties):
        votes = kernel * row_weights[rows]
        means.append(np.average(y[rows], axis=0, weights=votes))
        stds.append(np.sqrt(np.average((y[rows] - means[-1]) ** 2, axis=0, weights=votes)))
    return np.array(means), np.array(stds)
