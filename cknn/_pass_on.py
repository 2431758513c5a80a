"""Pass on the names of scikit-learn's that cknn lacks, so that a changed import line never fails."""

import importlib
import sys
from typing import Any

# Listed, so that asking for any other attribute neither loads scikit-learn nor blames its absence.
_NAMES = {
    "sklearn.metrics": """
        ConfusionMatrixDisplay DetCurveDisplay DistanceMetric PrecisionRecallDisplay PredictionErrorDisplay
        RocCurveDisplay adjusted_mutual_info_score adjusted_rand_score calinski_harabasz_score check_scoring
        cluster completeness_score consensus_score coverage_error d2_absolute_error_score d2_brier_score
        d2_log_loss_score d2_pinball_score d2_tweedie_score davies_bouldin_score dcg_score euclidean_distances
        explained_variance_score fowlkes_mallows_score get_scorer get_scorer_names hinge_loss
        homogeneity_completeness_v_measure homogeneity_score label_ranking_average_precision_score
        label_ranking_loss make_scorer max_error mean_absolute_error mean_absolute_percentage_error
        mean_gamma_deviance mean_pinball_loss mean_poisson_deviance mean_squared_error mean_squared_log_error
        mean_tweedie_deviance median_absolute_error metric_at_thresholds mutual_info_score
        nan_euclidean_distances ndcg_score normalized_mutual_info_score pair_confusion_matrix pairwise
        pairwise_distances pairwise_distances_argmin pairwise_distances_argmin_min pairwise_distances_chunked
        pairwise_kernels r2_score rand_score root_mean_squared_error root_mean_squared_log_error
        silhouette_samples silhouette_score v_measure_score
    """,
    "sklearn.neighbors": """
        KernelDensity NearestCentroid NeighborhoodComponentsAnalysis VALID_METRICS VALID_METRICS_SPARSE
        sort_graph_by_row_values
    """,
    "sklearn.impute": "IterativeImputer MissingIndicator SimpleImputer",
}


def pass_on(name: str, module: str, source: str) -> Any:
    """`name` of scikit-learn's module `source`, for the `__getattr__` of cknn's `module`."""
    if name not in _NAMES[source].split() and name not in getattr(sys.modules.get(source), "__all__", ()):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    try:
        theirs = importlib.import_module(source)
    except ImportError as error:
        # `from ... import` would replace the message of an AttributeError.
        raise ImportError(
            f"{name} is scikit-learn's, and {module} only passes it on: install scikit-learn to use it.",
            name="sklearn",
        ) from error
    return getattr(theirs, name)
