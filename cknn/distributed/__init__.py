"""Estimators and scores for data that is spread over Dask workers. Needs the `dask` extra.

Each training partition becomes a shard: an index that stays on its worker. A block of queries visits the
shards whose boxes it can reach, their candidates are merged by (distance, row number in the whole), and the
vote is the one that a single machine runs. Scheduling, transport and recovery are Dask's.
"""

from cknn.distributed._scores import confusion
from cknn.distributed.classifier import DaskKNeighborsClassifier
from cknn.distributed.nearest import DaskNearestNeighbors
from cknn.distributed.regressor import DaskKNeighborsRegressor

__all__ = ["DaskKNeighborsClassifier", "DaskKNeighborsRegressor", "DaskNearestNeighbors", "confusion"]
