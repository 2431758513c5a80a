import os
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from cknn._search.simd.levels import available_levels

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

DATA_FOLDER = os.environ.get("CKNN_TEST_DATA")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes more than a few seconds")


def pytest_collection_modifyitems(config, items):
    """For an emulator, CKNN_TEST_CASES keeps a fixed sample of each test's cases at each SIMD level."""
    if not (most := int(os.environ.get("CKNN_TEST_CASES", 0))):
        return
    groups = defaultdict(list)
    for item in items:
        level = item.callspec.params.get("simd_level") if hasattr(item, "callspec") else None
        groups[f"{item.path.name} {item.originalname} {level}"].append(item)
    left_out = set()
    for name, cases in groups.items():
        left_out.update(random.Random(name).sample(cases, max(len(cases) - most, 0)))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(params=available_levels())
def simd_level(request, monkeypatch):
    """Models fitted in the test use each level in turn."""
    monkeypatch.setenv("CKNN_SIMD", request.param)
    return request.param


@pytest.fixture
def real_data():
    """Loads <name>.npz from the optional data folder, as a mapping with X, y and perhaps is_test."""

    def load(name):
        path = Path(DATA_FOLDER or "", f"{name}.npz")
        if not DATA_FOLDER or not path.exists():
            pytest.skip(f"{path.name} is not in the data folder: set CKNN_TEST_DATA")
        with np.load(path) as arrays:
            return dict(arrays)

    return load
