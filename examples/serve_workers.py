"""Serve one saved model from several worker processes, which share its memory, for several tenants."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import cknn

worker = {}


def start_worker(path):
    # Each worker has a core's share of the requests, so a request needs no threads of its own.
    worker["model"] = cknn.load(path, mmap=True).set_params(n_jobs=1)


def answer(tenant, row):
    """The prediction from this tenant's rows alone, and the rows that it rests on."""
    model = worker["model"]
    return model.predict([row], same_group=tenant)[0], model.explain([row], same_group=tenant)["row"].tolist()


def serve(path, tenants, rows):
    with ProcessPoolExecutor(2, get_context("spawn"), start_worker, (path,)) as workers:
        return list(workers.map(answer, tenants, rows))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 64)).astype(np.float16)
    y = np.where(X[:, 0] > 0, "keep", "drop")
    tenants = rng.choice(["north", "south", "west"], len(X))
    model = cknn.KNeighborsClassifier().fit(X, y, groups=tenants)

    with tempfile.TemporaryDirectory() as folder:
        model.save(first := Path(folder, "model-1.cknn"))
        for tenant, (label, voters) in zip(tenants[:4], serve(first, tenants[:4], X[:4]), strict=True):
            print(f"{tenant}: {label}, by rows {voters}")

        # To erase rows, save a model without them and start workers on that.
        model.remove([0, 1]).save(second := Path(folder, "model-2.cknn"))
        print("Without rows 0 and 1:", serve(second, tenants[:1], X[:1])[0][1])
