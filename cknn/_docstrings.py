"""Write the descriptions of shared parameters into each docstring, so that `help()` stands alone."""

import inspect
from collections.abc import Iterable
from types import FunctionType
from typing import Any

Entries = dict[str, str]

_HEADING = "Parameters\n----------\n"


def by_name(entries: str) -> dict[str, str]:
    joined = entries.replace("\n    ", "\0").splitlines()
    return {entry.partition(" ")[0]: entry.replace("\0", "\n    ") for entry in joined}


def completed(
    docstring: str, parameters: Iterable[str], returns: object, shared: Entries, results: Entries
) -> str:
    """The docstring with every parameter, and with a usual result that the annotation `returns` names."""
    parts = inspect.cleandoc(docstring).split("\n\n")
    own = "".join(part.removeprefix(_HEADING) for part in parts if part.startswith(_HEADING))
    known = shared | by_name(own)
    entries = [known[name] for name in parameters if name in known]
    added = [_HEADING + "\n".join(entries)] if entries else []
    if returns in results:
        added.append(f"Returns\n-------\n{results[str(returns)]}")
    end = next((place for place, part in enumerate(parts) if "\n---" in part), len(parts))
    return "\n\n".join(parts[:end] + added + parts[end + bool(own) :])


def complete_docstrings(namespace: Any, names: Iterable[str], shared: Entries, results: Entries) -> None:
    """Complete these functions of a namespace, and the public methods of these classes."""
    for name in names:
        member = getattr(namespace[name], "__func__", namespace[name])
        if isinstance(member, type):
            complete_docstrings(
                vars(member), [name for name in vars(member) if name[0] != "_"], shared, results
            )
        elif isinstance(member, FunctionType) and member.__doc__:
            code = member.__code__
            parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            member.__doc__ = completed(
                member.__doc__, parameters, member.__annotations__["return"], shared, results
            )


def complete_class_docstring(kind: Any, shared: Entries) -> None:
    """Add the parameters of `__init__`, and as attributes the properties that end in an underscore."""
    if not kind.__doc__ or "__init__" not in vars(kind):
        return
    members = [(name, getattr(kind, name)) for name in dir(kind) if name[0] != "_" and name[-1] == "_"]
    attributes = "\n".join(
        f"{name} : {member.fget.__annotations__['return']}\n    {member.__doc__}" for name, member in members
    )
    code = kind.__init__.__code__
    text = completed(
        kind.__doc__, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], None, shared, {}
    )
    kind.__doc__ = text.replace("\n\nExamples\n", f"\n\nAttributes\n----------\n{attributes}\n\nExamples\n")
