"""Save models in a folder under this platform's name, and check those that any platform has left there."""

import pickle
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

import cknn


def rows(width):
    return np.random.default_rng(width).integers(0, 1000, (6000, width)) / 7


def answers(model, queries):
    return np.column_stack((*model.kneighbors(queries), model.predict(queries)))


# One for each search structure.
CASES = {
    "tree": (rows(3), {}),
    "bytes": (rows(40), {"metric": "manhattan"}),
    "chords": (rows(40).astype(np.float32), {"metric": "cosine"}),
    "floats": (rows(20), {"metric": "canberra"}),
    "bits": (rows(100) > 100, {"metric": "jaccard"}),
    "sparse": (sparse.csr_array(rows(300) * (rows(300) > 139)), {"weights": "distance"}),
}

folder, platform = Path(sys.argv[1]), sys.argv[2]
for name, (X, settings) in CASES.items():
    model = cknn.KNeighborsClassifier(**settings).fit(X[100:], np.arange(5900) % 3)
    expected = answers(model, X[:100])
    model.save(folder / f"{name}-{platform}.cknn")
    (folder / f"{name}-{platform}.pickle").write_bytes(pickle.dumps(model))
    np.save(folder / f"{name}-{platform}.npy", expected)
    paths = sorted(folder.glob(f"{name}-*.cknn"))
    for path in paths:
        assert_array_equal(np.load(path.with_suffix(".npy")), expected, path.stem)
        for other in cknn.load(path), pickle.loads(path.with_suffix(".pickle").read_bytes()):
            assert_array_equal(answers(other, X[:100]), expected, path.stem)
    print("The same answers from", *(path.stem for path in paths))
