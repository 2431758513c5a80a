"""Save models in a folder under this platform's name, and check those that any platform has left there."""

import pickle
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import cknn

folder, platform = Path(sys.argv[1]), sys.argv[2]
for width, metric in [(3, "euclidean"), (40, "manhattan"), (40, "cosine")]:
    X = np.random.default_rng(width).integers(0, 1000, (6000, width)) / 7
    model = cknn.KNeighborsClassifier(metric=metric).fit(X[100:], np.arange(5900) % 3)
    model.save(folder / f"{metric}-{platform}.cknn")
    (folder / f"{metric}-{platform}.pickle").write_bytes(pickle.dumps(model))
    for path in sorted(folder.glob(f"{metric}-*")):
        other = cknn.load(path) if path.suffix == ".cknn" else pickle.loads(path.read_bytes())
        assert_array_equal(other.kneighbors(X[:100]), model.kneighbors(X[:100]))
        assert_array_equal(other.predict(X[:100]), model.predict(X[:100]))
        print("Opened", path.name)
