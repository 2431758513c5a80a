"""Give the API reference the descriptions of shared parameters, which `help()` gets on import."""

import runpy
from pathlib import Path

import griffe

completed = runpy.run_path(str(Path(__file__).parents[1] / "cknn/metrics/_docstrings.py"))["completed"]


class SharedParameters(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        if func.docstring and func.path.startswith(("cknn.metrics", "cknn.plot")):
            names = [parameter.name for parameter in func.parameters]
            func.docstring.value = completed(func.docstring.value, names, str(func.returns))
