"""The plain NumPy statement of what every search must return."""

import numpy as np


def distance_matrix(X, Q, p=2, w=None):
    gaps = np.abs(np.asarray(Q, float)[:, None, :] - np.asarray(X, float)[None, :, :])
    weights = np.ones(gaps.shape[2]) if w is None else np.asarray(w, float)
    if p == np.inf:
        return (gaps * (weights > 0)).max(axis=2)
    return (weights * gaps**p).sum(axis=2) ** (1 / p)


def least(distances, k):
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def nearest(X, Q, k, p=2, w=None):
    return least(distance_matrix(X, Q, p, w), k)
