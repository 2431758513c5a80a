"""Give the API reference the docstrings that `help()` shows, which cknn completes on import."""

import contextlib
import inspect
import pkgutil

import griffe


class SharedParameters(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring and (obj.is_function or obj.is_class):
            with contextlib.suppress(AttributeError):  # A nested function has no path to it.
                obj.docstring.value = inspect.getdoc(pkgutil.resolve_name(obj.path))
