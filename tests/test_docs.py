"""Run every Python block of the README and the manual, and every example in a docstring."""

import contextlib
import doctest
import importlib
import inspect
import re
import sys
import textwrap
from pathlib import Path

import pytest

import cknn

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]
PACKAGE = Path(cknn.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
OPTIONAL_PACKAGES = {"cffi", "dask", "distributed", "matplotlib", "numba", "pandas", "polars", "pyarrow"}


@pytest.fixture(autouse=True)
def scratch_folder_and_no_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@contextlib.contextmanager
def skipping_without_optional_packages():
    try:
        yield
    except ImportError as error:
        missing = (getattr(error.__cause__ or error, "name", None) or "").partition(".")[0]
        if missing in OPTIONAL_PACKAGES:
            pytest.importorskip(missing)
        raise


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page):
    text = page.read_text(encoding="utf-8")
    blocks = list(PYTHON_BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    namespace = {"__name__": "__main__"}
    with skipping_without_optional_packages():
        for block in blocks:
            # Blank lines in front make a traceback point at the line of the page.
            code = "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])
            exec(compile(code, page, "exec"), namespace)


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_the_examples_in_docstrings_give_what_they_show(name):
    runner = doctest.DebugRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, verbose=False)
    with skipping_without_optional_packages():
        module = importlib.import_module(name)
        # From the source, as doctest's own finder passes over a function that names its public module.
        for text in re.findall(r'"""(.*?)"""', inspect.getsource(module), re.DOTALL):
            docstring = doctest.DocTestParser().get_doctest(text, dict(vars(module)), name, None, None)
            try:
                runner.run(docstring)
            except doctest.UnexpectedException as failure:
                raise failure.exc_info[1]  # noqa: B904 (it keeps its own cause)
            except doctest.DocTestFailure as failure:
                example = failure.example
                pytest.fail(f"{docstring.name}: {example.source}gave\n{failure.got}and not\n{example.want}")
    assert runner.tries > 0


PUBLIC_MODULES = ["", ".distances", ".distributed", ".exceptions", ".impute", ".metrics", ".plot", ".spatial"]


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_the_reference_lists_every_public_name(name):
    with skipping_without_optional_packages():
        module = importlib.import_module(f"cknn{name}")
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = {path.rpartition(".")[2] for path in re.findall(r"^::: (\S+)", reference, re.MULTILINE)}
    assert {public for public in module.__all__ if callable(getattr(module, public))} <= listed


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_help_describes_every_parameter_and_result(name):
    with skipping_without_optional_packages():
        module = importlib.import_module(f"cknn{name}")
    for public in (getattr(module, public) for public in module.__all__):
        if callable(public) and not (isinstance(public, type) and issubclass(public, Exception)):
            text = inspect.getdoc(public)
            described = " ".join(re.findall(r"^(\S[^:\n]*)(?: :.*)?\n    ", text, re.MULTILINE))
            is_result = public.__name__ == "Report"  # Users do not construct it.
            assert is_result or set(inspect.signature(public).parameters) <= set(
                re.findall(r"\w+", described)
            ), public
            assert isinstance(public, type) or "Returns\n" in text, public
