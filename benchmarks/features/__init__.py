"""The features beyond a plain search. Each case takes a seed, checks its answers and yields results."""

from benchmarks.features import (
    cluster,
    distances,
    estimators,
    frames,
    growth,
    latency,
    searches,
    sparse,
    votes,
)

# Each case, the modules that it needs, and whether it belongs to a quick run.
CASES = [
    (votes.select_k, ["sklearn"], False),
    (votes.select_grid, ["sklearn"], False),
    (votes.radius, ["scipy"], True),
    (votes.vote_options, [], True),
    (distances.own_distance, ["sklearn", "numba"], False),
    (distances.monotone, ["numba"], True),
    (distances.cosine, ["sklearn"], False),
    (distances.haversine, ["sklearn"], True),
    (sparse.sparse_text, ["sklearn", "sparse_dot_topn"], False),
    (sparse.one_hot, ["scipy"], False),
    (estimators.outlier_factor, ["sklearn"], False),
    (estimators.transformers, ["sklearn"], False),
    (estimators.radius_votes, ["sklearn"], False),
    (estimators.whole_radius, ["sklearn"], False),
    (estimators.imputer, ["sklearn"], False),
    (estimators.many_labels, [], False),
    (estimators.spatial, ["scipy"], False),
    (searches.tree_queries, ["napf", "pykdtree"], False),
    (searches.hard_choice, [], False),
    (latency.import_time, [], True),
    (latency.one_row, ["sklearn", "pykdtree", "pandas", "polars"], True),
    (frames.frames, ["pandas", "polars", "pyarrow"], False),
    (growth.partial_fit, [], True),
    (cluster.dask_scan, ["distributed", "psutil"], False),
    (cluster.dask_by_place, ["distributed"], False),
    (cluster.dask_own_rows, ["distributed"], False),
]
