"""The suite of scores: cknn.metrics beside its peers, whose answers must agree."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import metrics as sklearn_metrics

from benchmarks.results import Result
from benchmarks.timing import best_time
from cknn import metrics

LARGE_ROWS = 5_000_000
SMALL_ROWS = 1_000
WORDS = np.array(["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"])
LABEL_SCORES = (
    "confusion_matrix",
    "accuracy_score",
    "balanced_accuracy_score",
    "precision_score",
    "recall_score",
    "f1_score",
    "fbeta_score",
    "precision_recall_fscore_support",
    "matthews_corrcoef",
    "cohen_kappa_score",
    "classification_report",
)
CURVES = ("precision_recall_curve", "roc_curve")
AREAS = {"roc_auc_score": "roc_auc", "average_precision_score": "average_precision"}
WEIGHTINGS = {"": False, ", weighted": True}


def is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, tuple):
        return all(map(is_same, ours, theirs, strict=False))
    if ours is None or isinstance(ours, str):
        return ours == theirs
    return np.size(ours) == np.size(theirs) and np.allclose(np.ravel(ours), np.ravel(theirs), rtol=1e-6)


@dataclass
class Workload:
    name: str
    target: float
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any] | None]  # None: not installed
    agrees: Callable[[Any, Any], bool] | None = is_same  # None: the peer computes another score


def optional(module: str) -> Any:
    return importlib.import_module(module) if importlib.util.find_spec(module.partition(".")[0]) else None


def predictions(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels, of which about four in five are predicted rightly."""
    rng = np.random.default_rng(0)
    truth = rng.integers(0, n_classes, n_rows)
    return truth, np.where(rng.random(n_rows) < 0.8, truth, rng.integers(0, n_classes, n_rows))


def scored_rows(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = (rng.random(n_rows) < 0.3).astype(np.int64)
    return truth, 1 / (1 + np.exp(-rng.normal(truth - 0.5)))


def weights_for(n_rows: int, weighted: bool, dtype: Any = np.float64) -> np.ndarray | None:
    return np.random.default_rng(1).random(n_rows).astype(dtype) if weighted else None


def against_sklearn(title: str, target: float, function: str, *args: Any, **kwargs: Any) -> Workload:
    ours, theirs = (
        partial(getattr(module, function), *args, **kwargs) for module in (metrics, sklearn_metrics)
    )
    return Workload(f"{function}, {title}", target, ours, {"scikit-learn": theirs})


def counting(n_rows: int) -> Iterator[Workload]:
    for n_classes in (2, 10, 100):
        y, p = predictions(n_rows, n_classes)
        for note, weighted in WEIGHTINGS.items():
            w = weights_for(n_rows, weighted)
            title = f"{n_rows:,} rows, {n_classes} classes{note}"
            ours = partial(metrics.confusion_matrix, y, p, sample_weight=w)
            yield Workload(
                f"confusion_matrix, {title}", 3, ours, {"bincount": partial(bincount, y, p, n_classes, w)}
            )
            yield against_sklearn(title, 200, "classification_report", y, p, sample_weight=w)


def bincount(y: np.ndarray, p: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
    return np.bincount(y * n_classes + p, weights)


def areas(n_rows: int) -> Iterator[Workload]:
    rapidstats, scors = optional("rapidstats.metrics"), optional("scors")
    y, scores = scored_rows(n_rows)
    y = y.astype(bool)  # what both peers read without converting
    for kind, s in {"": scores, ", float32": scores.astype("f4"), ", signed": scores - 0.5}.items():
        for note, weighted in WEIGHTINGS.items():
            w = weights_for(n_rows, weighted, s.dtype)
            for function, their_name in AREAS.items():
                peers = {
                    "rapidstats": rapidstats
                    and partial(getattr(rapidstats, their_name), y, s, sample_weight=w),
                    "scors": scors and partial(getattr(scors, their_name), y, s, weights=w),
                }
                ours = partial(getattr(metrics, function), y, s, sample_weight=w)
                yield Workload(f"{function}, {n_rows:,} rows{kind}{note}", 5, ours, peers)


def curves(n_rows: int) -> Iterator[Workload]:
    """Each is timed against scikit-learn's precision_recall_curve."""
    y, s = scored_rows(n_rows)
    for note, weighted in WEIGHTINGS.items():
        w = weights_for(n_rows, weighted)
        title = f"{n_rows:,} rows{note}"
        yield against_sklearn(title, 15, "precision_recall_curve", y, s, sample_weight=w)
        peers: dict = {"scikit-learn": partial(sklearn_metrics.precision_recall_curve, y, s, sample_weight=w)}
        ours: Callable = partial(metrics.roc_curve, y, s, sample_weight=w)
        yield Workload(f"roc_curve, {title}", 15, ours, peers, partial(is_sklearn_roc, y, s, w))
        yield Workload(f"threshold_curve, {title}", 15, partial(precision_and_recall, y, s, w), peers)
        ours = partial(metrics.best_threshold, y, s, sample_weight=w)
        yield Workload(f"best_threshold, {title}", 15, ours, peers, has_best_f1)


def precision_and_recall(y: np.ndarray, s: np.ndarray, w: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    curve = metrics.threshold_curve(y, s, sample_weight=w)
    return curve.precision, curve.recall


def is_sklearn_roc(y: np.ndarray, s: np.ndarray, w: np.ndarray | None, ours: tuple, _: tuple) -> bool:
    return is_same(ours, sklearn_metrics.roc_curve(y, s, sample_weight=w))


def has_best_f1(point: metrics.ThresholdPoint, curve: tuple) -> bool:
    precision, recall, _ = curve
    return is_same(point.f1, np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300)))


def other_label_scores(n_rows: int) -> Iterator[Workload]:
    """Each should take no longer than cknn's own F1, which reads the same counts."""
    for n_classes in (2, 10):
        y, p = predictions(n_rows, n_classes)
        names = ["jaccard_score", "hamming_loss", "zero_one_loss", "multilabel_confusion_matrix"]
        for name in names + ["class_likelihood_ratios"] * (n_classes == 2):
            ours = partial(getattr(metrics, name), y, p, **({"average": "macro"} if name == names[0] else {}))
            peers: dict = {"f1_score": partial(metrics.f1_score, y, p, average="macro")}
            yield Workload(f"{name}, {n_rows:,} rows, {n_classes} classes", 1, ours, peers, None)


def probabilities(n_rows: int) -> Iterator[Workload]:
    y, s = scored_rows(n_rows)
    table = np.random.default_rng(0).dirichlet(np.ones(10), n_rows)
    kinds = {
        "one column": (y, s),
        "2 classes": (y, np.c_[1 - s, s]),
        "10 classes": (predictions(n_rows, 10)[0], table),
    }
    for kind, columns in kinds.items():
        for function in ("log_loss", "brier_score_loss"):
            yield against_sklearn(f"{n_rows:,} rows, {kind}", 20, function, *columns)
    yield against_sklearn(f"{n_rows:,} rows, 10 classes", 20, "top_k_accuracy_score", *kinds["10 classes"])


def tagged_rows(n_rows: int, n_labels: int) -> list[sparse.csr_array]:
    """Truth and predictions with about two labels a row, of which most agree."""
    rows = np.random.default_rng(1).integers(0, n_rows, 2 * n_rows, dtype=np.int32)
    tables = (
        sparse.csr_array((np.ones(len(rows), bool), (rows, labels.astype(np.int32))), (n_rows, n_labels))
        for labels in predictions(len(rows), n_labels)
    )
    return [table.astype(np.int64) for table in tables]


def multilabel(n_rows: int) -> Iterator[Workload]:
    few = tagged_rows(n_rows, 10)
    kinds = {"10 dense": [table.toarray() for table in few], "10 sparse": few}
    for kind, pair in (kinds | {"5,000 sparse": tagged_rows(n_rows, 5_000)}).items():
        title = f"{n_rows:,} rows, {kind} labels"
        for average in ("macro", "samples"):
            yield against_sklearn(
                f"{title}, {average}", 30, "f1_score", *pair, average=average, zero_division=0
            )
        for function in ("accuracy_score", "hamming_loss", "multilabel_confusion_matrix"):
            yield against_sklearn(title, 30, function, *pair)


def text_kinds() -> dict[str, Callable]:
    kinds: dict[str, Callable] = {
        "fixed-width": np.asarray,
        "object": lambda words: words.astype(object),
        "list": np.ndarray.tolist,
    }
    if pandas := optional("pandas"):
        kinds["pandas str"] = partial(pandas.Series, dtype="str")
        kinds["pandas category"] = partial(pandas.Series, dtype="category")
    if polars := optional("polars"):
        kinds["polars String"] = polars.Series
        kinds["polars Categorical"] = partial(polars.Series, dtype=polars.Categorical)
    return kinds


def number_kinds() -> dict[str, Callable]:
    kinds: dict[str, Callable] = {name: partial(np.asarray, dtype=name) for name in ("uint8", "float64")}
    kinds["list"] = np.ndarray.tolist
    if pandas := optional("pandas"):
        kinds |= {
            f"pandas {name}": partial(pandas.Series, dtype=name) for name in ("int64", "Int64", "category")
        }
    if polars := optional("polars"):
        kinds["polars Int64"] = polars.Series
    return kinds


def small_kinds() -> Iterator[Workload]:
    """The cheapest score and a typical one, on the other ways of holding labels."""
    y, p = predictions(SMALL_ROWS, len(WORDS))
    columns = {f"numbers, {kind}": (convert(y), convert(p)) for kind, convert in number_kinds().items()}
    for kind, convert in text_kinds().items():
        columns[f"strings, {kind}"] = (convert(WORDS[y]), convert(WORDS[p]))
    for kind, pair in columns.items():
        yield against_sklearn(f"{SMALL_ROWS:,} {kind}", 50, "accuracy_score", *pair)
        yield against_sklearn(f"{SMALL_ROWS:,} {kind}", 50, "f1_score", *pair, average="macro")


def text_labels(n_rows: int) -> Iterator[Workload]:
    y, p = (WORDS[codes] for codes in predictions(n_rows, len(WORDS)))
    for kind, convert in text_kinds().items():
        title = f"{n_rows:,} strings, {kind}"
        columns = convert(y), convert(p)
        yield against_sklearn(title, 30, "confusion_matrix", *columns)
        yield against_sklearn(title, 30, "f1_score", *columns, average="macro")
    # scikit-learn does not take StringDType, so it gets the fixed-width form of the same labels.
    ours = partial(metrics.confusion_matrix, y.astype("T"), p.astype("T"))
    peer = partial(sklearn_metrics.confusion_matrix, y, p)
    yield Workload(f"confusion_matrix, {n_rows:,} strings, StringDType", 30, ours, {"scikit-learn": peer})


def small_calls() -> Iterator[Workload]:
    for note, weighted in WEIGHTINGS.items():
        w = weights_for(SMALL_ROWS, weighted)
        for n_classes in (2, 10):
            y, p = predictions(SMALL_ROWS, n_classes)
            for function in LABEL_SCORES:
                options: dict = {"beta": 2} if function == "fbeta_score" else {}
                if n_classes > 2 and function.startswith(("precision", "recall", "f")):
                    options["average"] = "macro"
                title = f"{SMALL_ROWS:,} rows, {n_classes} classes{note}"
                yield against_sklearn(title, 50, function, y, p, sample_weight=w, **options)
        y, s = scored_rows(SMALL_ROWS)
        for function in (*CURVES, *AREAS):
            yield against_sklearn(f"{SMALL_ROWS:,} rows{note}", 50, function, y, s, sample_weight=w)


GROUPS: dict[str, Callable[[int], Iterator[Workload]]] = {
    "counting": counting,
    "labels": other_label_scores,
    "multilabel": multilabel,
    "probabilities": probabilities,
    "areas": areas,
    "curves": curves,
    "text": lambda n_rows: text_labels(n_rows // 5),
    "small": lambda _: small_calls(),
    "kinds": lambda _: small_kinds(),
}


def warm_time(function: Callable[[], Any], budget: float) -> tuple[float, Any]:
    """Leave out the first call: on a virtual machine, touching new memory can take longer than the work."""
    function()
    return best_time(function, budget)


def measure(workload: Workload, budget: float) -> Result:
    seconds, answer = warm_time(workload.ours, budget)
    times = {}
    for name, peer in workload.peers.items():
        if peer is not None:
            times[name], their_answer = warm_time(peer, budget)
            if workload.agrees and not workload.agrees(answer, their_answer):
                raise AssertionError(f"{workload.name}: the answer differs from that of {name}")
    return Result.against_fastest(workload.name, seconds, times, workload.target)


def run(only: list[str], is_quick: bool) -> Iterator[Result]:
    """`only` holds names of groups, parts of the names of workloads, or both."""
    n_rows, budget = (LARGE_ROWS // 10, 0.1) if is_quick else (LARGE_ROWS, 1.0)
    parts = [part for part in only if part not in GROUPS] or [""]
    for group in [part for part in only if part in GROUPS] or GROUPS:
        for workload in GROUPS[group](n_rows):
            if not any(part in workload.name for part in parts):
                continue
            if any(workload.peers.values()):
                yield measure(workload, budget)
            else:
                print(f"Skipped {workload.name}: it needs {' or '.join(workload.peers)}.")
