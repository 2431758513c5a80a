"""What is timed against the peers, and the speed-up that each workload aims at."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.data import FASHION_MNIST

GEOMETRIC_MEAN_TARGET = 5.0
WIDEST_POINTS = 3
# No KD-tree beats a scan on wider data, and building one there takes long.
WIDEST_TREE = 100
GROUP_TARGETS = {
    "": 2.0,
    "tree build": 6.0,
    "tree query": 4.0,
    "Euclidean scan": 6.0,
    "image scan": 10.0,
    "Manhattan scan": 6.0,
    "Chebyshev scan": 6.0,
    "other-p scan": 15.0,
}


@dataclass(frozen=True)
class Workload:
    source: str | Path  # a generator's name, Fashion-MNIST, or an .npz file
    n_rows: int
    width: int
    n_queries: int
    k: int = 10
    dtype: str = "f4"
    call: str = "kneighbors"  # "fit", a query method, or "fit+" and a query method
    p: float = 2
    batch: int | None = None  # Queries a call; the time is then that of one call.
    group: str = ""
    shuffled: bool = True
    holder: str = "array"  # or the library whose frames hold the rows and the queries
    cold: bool = False  # single calls after a pause, and not the best of a warm loop
    quick: bool = False

    @property
    def is_real(self) -> bool:
        return self.source not in data.GENERATORS

    @property
    def times_fit(self) -> bool:
        return self.call.startswith("fit")

    @property
    def method(self) -> str:
        return self.call.removeprefix("fit").removeprefix("+")

    @property
    def name(self) -> str:
        source = self.source.stem if isinstance(self.source, Path) else self.source
        parts = [
            f"{self.group}:" if self.group else "",
            source if self.shuffled else f"{source} unshuffled",
            f"{_short(self.n_rows)}x{self.width} {np.dtype(self.dtype)} {self.call}",
            f"q={_short(self.batch or self.n_queries)} k={self.k}" if self.method else "",
            f"p={self.p}" if self.p != 2 else "",
            self.holder if self.holder != "array" else "",
            "cold" if self.cold else "",
        ]
        return " ".join(filter(None, parts))

    def load(self, seed: int) -> data.Dataset:
        if isinstance(self.source, Path):
            return data.read_npz(self.source, self.shuffled, seed, self.n_queries)
        if self.source == FASHION_MNIST:
            return data.read_fashion_mnist(self.n_queries, self.dtype, seed)
        return data.generate(self.source, self.n_rows, self.width, self.n_queries, self.dtype, seed)


def _short(count: int) -> str:
    for suffix, size in (("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:.3g}{suffix}"
    return str(count)


def real_workloads(folders: list[Path]) -> list[Workload]:
    """The ways of using each file of the folders, and Fashion-MNIST."""
    wholes = []
    for path in sorted(path for folder in folders for path in folder.glob("*.npz")):
        X, _, queries = data.read_npz(path, shuffled=False, seed=0)
        wholes.append(Workload(path, *X.shape, len(queries), k=5, dtype=X.dtype.str, call="fit+predict"))
    wholes.append(Workload(FASHION_MNIST, 60_000, 784, 2_000, k=5, dtype="u1", call="fit+predict"))
    return [use for whole in wholes for use in _uses(whole)]


def _uses(whole: Workload) -> list[Workload]:
    if whole.width > WIDEST_TREE:
        few = replace(whole, n_queries=min(whole.n_queries, 200))
        return [
            replace(whole, n_queries=min(whole.n_queries, 5_000)),
            few,
            replace(few, holder="pandas"),
            replace(whole, call="kneighbors", n_queries=min(whole.n_queries, 20), batch=1, k=10),
        ]
    # A file's own order is often by class or place.
    search = replace(whole, call="kneighbors", shuffled=False)
    return [
        replace(whole, quick=True),
        replace(whole, cold=True),
        replace(whole, holder="polars" if whole.width <= WIDEST_POINTS else "pandas"),
        *(replace(search, k=k) for k in ((1, 20) if whole.width <= WIDEST_POINTS else (10,))),
    ]


def random_workloads(seed: int, count: int = 30) -> list[Workload]:
    draw = random.Random(seed)
    workloads: list[Workload] = []
    while len(workloads) < count:
        n_rows, width, n_queries = (
            round(10 ** draw.uniform(*powers)) for powers in ((3, 6), (0, 3), (2.5, 4.7))
        )
        workload = Workload(
            draw.choice(list(data.GENERATORS)),
            n_rows,
            width,
            n_queries,
            k=draw.choice([1, 3, 5, 10, 30, 200]),
            dtype=draw.choice(["f4", "f4", "f8", "f8", "u1"]),
            call=draw.choice(["kneighbors", "predict", "fit+kneighbors", "fit+predict_proba"]),
            p=draw.choice([2, 2, 2, 2, 1, inf, 3]),
            quick=len(workloads) < 8,
        )
        # Leave out what would take the peers many seconds.
        pairs = n_rows * n_queries * (width if width > 5 else 0.1) * (20 if workload.p in (inf, 3) else 1)
        if pairs < 1e10 and n_rows * width < 3e7:
            workloads.append(workload)
    return workloads


MAIN = [
    replace(workload, dtype=dtype, call="fit+kneighbors", quick=dtype == "f4")
    for workload in (
        Workload("uniform", 1_000_000, 3, 200_000),
        Workload("uniform", 200_000, 8, 20_000),
        Workload("normal", 100_000, 64, 5_000),
        Workload(FASHION_MNIST, 60_000, 784, 2_000),
        Workload("normal", 50_000, 32, 2_000, p=1),
    )
    for dtype in ("f4", "f8")
]

WIDE = [
    # Work with a target of its own
    Workload("uniform", 1_000_000, 3, 100, call="fit", dtype="f8", group="tree build", quick=True),
    Workload("clustered", 1_000_000, 2, 100, call="fit", group="tree build"),
    Workload("uniform", 1_000_000, 2, 200_000, k=1, group="tree query"),
    Workload("uniform", 1_000_000, 3, 100_000, dtype="f8", group="tree query", quick=True),
    Workload("clustered", 1_000_000, 4, 100_000, k=5, group="tree query"),
    Workload("normal", 100_000, 16, 5_000, group="Euclidean scan", quick=True),
    Workload("uniform", 50_000, 32, 5_000, dtype="f8", call="predict", group="Euclidean scan"),
    Workload("normal", 100_000, 64, 2_000, group="Euclidean scan"),
    Workload("clustered", 50_000, 128, 2_000, dtype="u1", group="Euclidean scan", quick=True),
    Workload("low-rank", 50_000, 384, 1_000, group="Euclidean scan"),
    Workload("low-rank", 20_000, 1536, 1_000, call="predict_proba", group="Euclidean scan"),
    Workload(FASHION_MNIST, 60_000, 784, 1_000, dtype="u1", group="image scan"),
    Workload("normal", 50_000, 32, 2_000, p=1, group="Manhattan scan", quick=True),
    Workload("clustered", 20_000, 256, 1_000, p=1, dtype="u1", group="Manhattan scan"),
    Workload("uniform", 20_000, 64, 500, p=inf, dtype="f8", group="Chebyshev scan", quick=True),
    Workload("normal", 20_000, 32, 250, p=3, group="other-p scan"),
    Workload("uniform", 10_000, 64, 250, p=2.5, dtype="f8", group="other-p scan", quick=True),
    # Sizes
    Workload("normal", 100, 4, 100, k=3, dtype="f8", call="fit+predict", quick=True),
    Workload("normal", 1_000, 20, 1_000, k=5, dtype="f8", call="fit+predict_proba", quick=True),
    Workload("uniform", 10_000, 3, 10_000, k=5, call="fit+kneighbors"),
    Workload("clustered", 10_000, 100, 1_000, k=5, dtype="f8", call="fit+predict"),
    Workload("normal", 100_000, 8, 100, call="fit"),
    Workload("normal", 1_000_000, 24, 500, call="fit+kneighbors"),
    Workload("uniform", 10_000_000, 3, 100_000, call="fit+kneighbors"),
    Workload("normal", 30_000, 1536, 200, call="fit+kneighbors"),
    Workload("uniform", 5_000, 2, 100_000, k=1, dtype="f8"),
    # Widths between the tree's and the scan's
    Workload("normal", 500_000, 1, 100_000, k=5, dtype="f8", call="fit+predict"),
    Workload("normal", 100_000, 6, 20_000, call="predict_proba"),
    Workload("uniform", 100_000, 10, 5_000, dtype="f8", call="fit+kneighbors", quick=True),
    Workload("clustered", 100_000, 12, 10_000, call="predict"),
    # Kinds of data
    Workload("heavy-tailed", 300_000, 3, 50_000, dtype="f8", call="fit+kneighbors"),
    Workload("heavy-tailed", 50_000, 32, 2_000, quick=True),
    Workload("low-rank", 100_000, 16, 5_000, dtype="f8", call="fit+predict"),
    Workload("sorted", 500_000, 2, 50_000, dtype="f8", call="fit+kneighbors"),
    Workload("sorted", 50_000, 24, 2_000),
    Workload("duplicates", 300_000, 3, 50_000, call="fit+predict", quick=True),
    Workload("duplicates", 50_000, 48, 2_000, dtype="f8"),
    Workload("far queries", 200_000, 3, 10_000, dtype="f8", quick=True),
    Workload("far queries", 50_000, 32, 2_000),
    Workload("uniform", 300_000, 3, 50_000, dtype="u1", call="fit+predict"),
    Workload("far queries", 40_000, 40, 1_000, p=1),
    Workload("heavy-tailed", 30_000, 64, 1_000, dtype="u1"),  # rounding leaves mostly copies of one row
    Workload("heavy-tailed", 50_000, 12, 5_000, k=5, dtype="u1"),
    # k
    Workload("uniform", 200_000, 3, 10_000, k=100, quick=True),
    Workload("normal", 200_000, 2, 1_000, k=1000, dtype="f8"),
    Workload("normal", 50_000, 64, 2_000, k=1),
    Workload("normal", 50_000, 64, 1_000, k=100, call="predict_proba"),
    Workload("normal", 50_000, 32, 1_000, k=1000),
    # Small batches
    Workload("uniform", 10_000, 4, 100, batch=1, k=5, dtype="f8", call="predict", quick=True),
    Workload("uniform", 200_000, 3, 800, batch=16),
    Workload("uniform", 200_000, 3, 10_000, batch=1_000, dtype="f8"),
    Workload("normal", 100_000, 64, 10, batch=1, quick=True),
    Workload("normal", 100_000, 64, 160, batch=16, call="predict"),
    Workload("low-rank", 20_000, 768, 10, batch=1),
    Workload("low-rank", 20_000, 768, 80, batch=16, dtype="f8"),
    # Other p in few columns
    Workload("uniform", 200_000, 3, 50_000, p=1, call="fit+kneighbors"),
    Workload("normal", 200_000, 4, 50_000, p=inf, dtype="f8"),
    Workload("uniform", 100_000, 3, 20_000, p=3, dtype="f8", call="predict"),
    Workload("clustered", 100_000, 6, 5_000, p=2.5),
]
