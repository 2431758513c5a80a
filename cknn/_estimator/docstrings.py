"""The parameters that estimators share, described once and written into each docstring that takes them."""

from cknn._docstrings import by_name, complete_class_docstring, complete_docstrings

_OF_CLASSES = by_name("""\
n_neighbors : int
    The number of neighbours.
radius : float
    Rows within this distance of a query, or at exactly it, are its neighbours.
weights : "uniform", "distance" or callable
    A neighbour's vote: 1; 1 / distance, with exact matches taking the whole vote; or what a function
    returns for an array of distances, which has a line for each query.
algorithm : "auto", "kd_tree", "ball_tree" or "brute"
    The search, which changes speed only. "ball_tree" is taken as a request for the KD-tree.
leaf_size : int, optional
    The most rows in a leaf of the tree. It changes speed only.
p : float
    The power of the Minkowski distance: any number above 0, or inf.
metric : str, callable or a distance from `cknn.distances`
    A name such as "minkowski", "cosine" or "precomputed", or a distance of your own.
metric_params : dict, optional
    Arguments of the distance, such as feature weights `{"w": w}`. A series or a dict goes by column name.
n_jobs : int, optional
    The number of threads. By default every core that the process may use; negatives are as in joblib.
verbose : bool
    Show a progress bar on queries that last over a second.
class_weight : mapping or "balanced", optional
    A factor on each class's votes. The rows of a class of weight 0 are never neighbours.
tie_break : "first" or "nearest"
    A drawn vote goes to the first in `classes_`, or to the drawn class with the nearest member.
mode : "connectivity" or "distance"
    Whether the graph's entries are ones or the distances.
include_ties : bool
    Let every row at exactly the k-th distance vote, so that the order of the rows does not matter.""")

_OF_METHODS = by_name("""\
X : array, frame or list of shape (n_rows, n_features)
    The rows. As queries, None stands for the training rows, of which none is its own neighbour.
y : array of shape (n_rows,)
    A classifier's labels, or a regressor's targets. Either may have a column for each of several outputs.
sample_weight : array of shape (n_rows,), optional
    A factor on each row's vote, or on its part in a score. A training row of weight 0 is never a neighbour.
groups : array of shape (n_rows,), optional
    A label of any type for each row, such as its tenant or its day, for `same_group` and `other_group`.
among : boolean mask of shape (n_samples_fit_,) or array of row numbers, optional
    Only these training rows can be neighbours.
same_group : label or array of shape (n_queries,), optional
    Only the rows of this group can be a query's neighbours. It needs the `groups` of `fit`.
other_group : label or array of shape (n_queries,), optional
    The rows of this group cannot be a query's neighbours. It needs the `groups` of `fit`.
n_neighbors : int, optional
    How many to find. By default the estimator's own.
radius : float or array of shape (n_queries,), optional
    Rows at exactly this distance are included. By default the estimator's own.
return_distance : bool
    Whether to return the distances as well as the rows.
sort_results : bool
    Has no effect, as the results are always sorted.
mode : "connectivity" or "distance"
    Whether the entries are ones or the distances.""")

_OF_FUNCTIONS = _OF_CLASSES | by_name("""\
X : array, sparse matrix, frame or fitted estimator
    The rows. An estimator stands for its training rows, and must have the same distance.
include_self : bool or "auto"
    Whether a row can be its own neighbour. "auto" is True for "connectivity" and False for "distance".""")

_RETURNS = {"Self": "self\n    The fitted estimator.", "float": "float\n    The score."}


def complete_function_docstrings(namespace: dict, names: list[str]) -> None:
    complete_docstrings(namespace, names, _OF_FUNCTIONS, {})


def complete_estimator_docstrings(estimator: type) -> None:
    complete_class_docstring(estimator, _OF_CLASSES)
    own = vars(estimator)
    complete_docstrings(own, [name for name in own if name[0] != "_"], _OF_METHODS, _RETURNS)
