"""Time cknn beside its peers. Run `python -m benchmarks --help`."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# `python -m` puts this checkout first on the path, where an uncompiled cknn/ would hide the installed one.
if PathFinder.find_spec("levels", [str(ROOT / "cknn" / "_search" / "simd")]) is None:
    sys.path.sort(key=lambda folder: Path(folder).resolve() == ROOT)
