"""Tables on which the choice between the tree and the scan is hard to make."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from benchmarks.data import GENERATORS, Shape

Rng = np.random.Generator


def mostly_zero(rng: Rng, shape: Shape) -> np.ndarray:
    return (rng.random(shape) < 0.01) * rng.random(shape)


def missing_as_9999(rng: Rng, shape: Shape) -> np.ndarray:
    return np.where(rng.random(shape) < 0.02, -9999, rng.standard_normal(shape))


def standardised_one_hot(rng: Rng, shape: Shape) -> np.ndarray:
    """Eight categorical columns, whose rare levels become large values."""
    levels = shape[1] // 8
    shares = 1 / np.arange(1, levels + 1) ** 2
    rows = np.eye(levels)[rng.choice(levels, (shape[0], 8), p=shares / shares.sum())].reshape(shape[0], -1)
    return (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-9)


def subjects(rng: Rng, shape: Shape) -> np.ndarray:
    """A hundred close rows from each subject in turn, so that the last rows are of new subjects."""
    centres = rng.standard_normal((shape[0] // 100 + 1, shape[1]))
    return centres[np.arange(shape[0]) // 100] + 0.15 * rng.standard_normal(shape)


def known_subjects(rng: Rng, shape: Shape) -> np.ndarray:
    """Twenty near copies of each subject, in any order."""
    centres = rng.standard_normal((shape[0] // 20, shape[1]))
    return centres[rng.integers(len(centres), size=shape[0])] + 0.02 * rng.standard_normal(shape)


def unscaled(rng: Rng, shape: Shape) -> np.ndarray:
    """Skewed columns, of which a few are far wider than the rest."""
    return rng.lognormal(size=shape) * np.maximum(300 / 4.0 ** np.arange(shape[1]), 0.1)


KINDS: dict[str, Callable[[Rng, Shape], np.ndarray]] = GENERATORS | {
    "mostly zero": mostly_zero,
    "missing as -9999": missing_as_9999,
    "standardised one-hot": standardised_one_hot,
    "new subjects": subjects,
    "known subjects": known_subjects,
    "unscaled": unscaled,
}

# The kind, rows, columns and p.
TABLES = [
    ("mostly zero", 18_000, 500, 1),
    ("missing as -9999", 48_000, 64, 2),
    ("standardised one-hot", 48_000, 64, 2),
    ("standardised one-hot", 20_000, 160, 2),
    ("new subjects", 50_000, 64, 2),
    ("known subjects", 50_000, 64, 2),
    ("known subjects", 8_000, 64, 2),
    ("unscaled", 3_700, 57, 2),
    ("unscaled", 50_000, 20, 2),
    ("unscaled", 50_000, 20, 1),
    ("duplicates", 20_000, 20, 2),
    ("duplicates", 100_000, 10, 1),
    ("uniform", 200_000, 6, 2),
    ("uniform", 50_000, 6, 1),
    ("uniform", 5_000, 7, 2),
    ("normal", 100_000, 8, 2),
    ("normal", 100_000, 8, 1),
    ("normal", 20_000, 8, 3),
    ("normal", 30_000, 12, 2),
    ("clustered", 100_000, 10, 2),
    ("clustered", 30_000, 32, 2),
    ("clustered", 30_000, 32, 1),
    ("heavy-tailed", 50_000, 8, 2),
    ("heavy-tailed", 30_000, 24, 2),
    ("low-rank", 100_000, 12, 2),
    ("low-rank", 100_000, 12, np.inf),
    ("low-rank", 30_000, 64, 2),
]


def generate(kind: str, n_rows: int, width: int, n_queries: int, seed: int) -> list[np.ndarray]:
    return np.split(KINDS[kind](np.random.default_rng(seed), (n_rows + n_queries, width)), [n_rows])
