"""Every way in which users hold labels, each as a function of small non-negative integers."""

import numpy as np
import pytest

WORDS = np.array([f"class {number:03} é" + "x" * (number % 9) for number in range(128)])


def pandas_column(dtype, text=False):
    def build(numbers):
        pytest.importorskip("pyarrow")
        return pytest.importorskip("pandas").Series(
            WORDS[numbers] if text else numbers, dtype=dtype, index=np.arange(len(numbers))[::-1]
        )

    return build


def polars_column(dtype_of, text=False):
    def build(numbers):
        polars = pytest.importorskip("polars")
        return polars.Series(WORDS[numbers] if text else numbers).cast(dtype_of(polars))

    return build


def reversed_categories(numbers):
    return pytest.importorskip("pandas").Categorical(WORDS[numbers], categories=WORDS[::-1])


def arrow_chunks(numbers):
    return pytest.importorskip("pyarrow").chunked_array([WORDS[numbers[:3]], WORDS[numbers[3:]]])


def arrow_views(numbers):
    pyarrow = pytest.importorskip("pyarrow")
    return pyarrow.array(WORDS[numbers].tolist(), pyarrow.string_view())


def through_arrow(build):
    return lambda numbers: pytest.importorskip("pyarrow").table(build(numbers).to_frame("y"))["y"]


class Tensor:
    """Like a tensor on another device: hashed by identity, and readable only through `item`."""

    shape = ()

    def __init__(self, value):
        self.item = value.item


DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i4", "f2", "f4", "f8", ">f8", "g", "O"]
NUMBER_KINDS = {
    **{dtype: lambda numbers, dtype=dtype: numbers.astype(dtype) for dtype in DTYPES},
    "list": lambda numbers: numbers.tolist(),
    "list of NumPy scalars": list,
    "list of 0-d arrays": lambda numbers: list(map(np.array, numbers)),
    "list of tensors": lambda numbers: list(map(Tensor, numbers)),
    "list that ends in tensors": lambda numbers: [int(numbers[0]), *map(Tensor, numbers[1:])],
    "object array of 0-d arrays": lambda numbers: np.fromiter(map(np.array, numbers), object),
    "arrow array": lambda numbers: pytest.importorskip("pyarrow").array(numbers),
    "arrow runs": lambda numbers: pytest.importorskip("pyarrow.compute").run_end_encode(numbers),
    "nested list": lambda numbers: numbers[:, None].tolist(),
    "column vector": lambda numbers: numbers[:, None],
    "strided": lambda numbers: np.repeat(numbers[::-1], 2)[::-2],
    "unaligned": lambda numbers: np.frombuffer(b"\0" + numbers.tobytes(), numbers.dtype, offset=1),
    "masked array": np.ma.array,
    **{f"pandas {dtype}": pandas_column(dtype) for dtype in ["int64", "Int64", "category", "int64[pyarrow]"]},
    "pandas frame": lambda numbers: pandas_column("int64")(numbers).to_frame(),
    "polars Int16": polars_column(lambda polars: polars.Int16),
}
TEXT_KINDS = {
    "fixed-width text": lambda numbers: WORDS[numbers],
    "object text": lambda numbers: WORDS[numbers].astype(object),
    "StringDType": lambda numbers: WORDS[numbers].astype(np.dtypes.StringDType()),
    "list of text": lambda numbers: WORDS[numbers].tolist(),
    **{
        f"pandas {dtype} text": pandas_column(dtype, text=True)
        for dtype in ["object", "string[python]", "string[pyarrow]", "category"]
    },
    "pandas reversed categories": reversed_categories,
    "polars String": polars_column(lambda polars: polars.String, text=True),
    "polars Categorical": polars_column(lambda polars: polars.Categorical, text=True),
    "polars Enum": polars_column(lambda polars: polars.Enum(WORDS[::-1].tolist()), text=True),
    "arrow chunks": arrow_chunks,
    "arrow views": arrow_views,
    "arrow scalars": lambda numbers: list(arrow_views(numbers)),
    "arrow record batch": lambda numbers: pytest.importorskip("pyarrow").record_batch(
        {"y": arrow_views(numbers)}
    ),
    "pandas views": lambda numbers: pytest.importorskip("pandas").Series(
        pytest.importorskip("pandas").arrays.ArrowExtensionArray(arrow_views(numbers))
    ),
    "arrow from polars String": through_arrow(polars_column(lambda polars: polars.String, text=True)),
    "arrow from polars Categorical": through_arrow(
        polars_column(lambda polars: polars.Categorical, text=True)
    ),
    "list of 0-d text arrays": lambda numbers: list(map(np.array, WORDS[numbers])),
}
KINDS = NUMBER_KINDS | TEXT_KINDS


def plain(kind, numbers):
    """The clean array that stands for the same labels."""
    return WORDS[numbers] if kind in TEXT_KINDS else numbers
