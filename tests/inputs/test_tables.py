import datetime
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cknn
from cknn._inputs.cells import LazyTable
from cknn._inputs.names import check_columns
from cknn._inputs.tables import as_table

CLEAN = np.array([[1.0, 0.0, 3.0], [4.0, 1.0, 6.0]])


def numbers_of(X):
    table, _ = as_table(X)
    values = table[0 : table.shape[0]]
    assert type(values) is np.ndarray
    assert values.dtype == table.dtype
    assert values.dtype.kind in "fiub"
    return values


@pytest.fixture(params=[1, 600, 70_000], ids=["few rows", "small", "large"])
def repeats(request, monkeypatch):
    """Each size is read in a different way."""
    monkeypatch.setattr("cknn._inputs.frames._UNSLICED_CELLS", 1 << 18)
    return request.param


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "i1", ">u2", "i8", "?"])
def test_real_arrays_are_not_copied(dtype):
    X = CLEAN.astype(dtype)[::-1, ::2]
    table, names = as_table(X)
    assert table is X
    assert names is None


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "hold",
    [np.ndarray.tolist, list, tuple, np.matrix, np.ma.array, memoryview, lambda X: X.astype(object)],
)
def test_other_containers_give_the_clean_array(hold):
    assert_array_equal(numbers_of(hold(CLEAN)), CLEAN)


def test_a_read_only_map_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", CLEAN)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(numbers_of(mapped), mapped)


def test_python_numbers_of_every_kind_are_read():
    X = [[Decimal("0.1"), Fraction(1, 4), 2**70, np.float32(2), np.True_, None]]
    assert_array_equal(numbers_of(X), [[0.1, 0.25, 2.0**70, 2, 1, np.nan]])


@pytest.mark.parametrize("dtype", [int, object])
def test_masked_cells_become_nan(dtype, repeats):
    X = np.ma.masked_equal(np.tile(CLEAN, (repeats, 1)).astype(dtype), 4)
    assert_array_equal(numbers_of(X)[-2:], [[1, 0, 3], [np.nan, 1, 6]])
    assert_array_equal(numbers_of(list(X[:2])), [[1, 0, 3], [np.nan, 1, 6]])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([1, 2], ValueError, "got 1D array.*Reshape your data"),
        (3.0, ValueError, "got 0D array"),
        (np.zeros((2, 2, 2)), ValueError, "got 3D array"),
        (np.zeros((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.zeros((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1"),
        ([[1, 2], [3, 4], [5]], ValueError, "row 0 has 2 values, but row 2 has 1"),
        ([[1, 2], [3, "4x"]], ValueError, "row 1, column 1 is '4x'.*text"),
        (np.array([["a"]]), ValueError, "text"),
        (np.array([[b"a"]]), ValueError, "text"),
        (np.array([["a"]], dtype="T"), ValueError, "text"),
        ([[1, 2j]], ValueError, "row 0, column 1.*Complex data not supported"),
        (np.ones((1, 1), "c8"), ValueError, "Complex data not supported"),
        (np.ones((1, 1), "M8[ns]"), ValueError, "dates"),
        (np.ones((1, 1), "m8[ns]"), ValueError, "dates"),
        (np.ones((1, 1), "f8,f8"), ValueError, "column of its own"),
        ([[1, 10**400]], ValueError, "row 0, column 1.*too large"),
        ([[1, {}]], TypeError, "row 0, column 1.*argument must be .* string.* number"),
        (None, TypeError, "got NoneType"),
        ({"a": [1]}, TypeError, "got dict"),
    ],
)
def test_bad_input_is_refused_with_its_name_cause_and_place(X, error, message):
    with pytest.raises(error, match=message) as caught:
        as_table(X, "queries")
    assert "queries" in str(caught.value)


def test_pandas_columns_of_every_numeric_kind_are_read(repeats):
    pd = pytest.importorskip("pandas")
    pa = pytest.importorskip("pyarrow")
    columns = {
        "plain": ([0.1, 2.0], "float64"),
        "flag": ([True, False], "bool"),
        "nullable": ([2**40 + 1, None], "Int64"),
        "nullable flag": ([None, True], "boolean"),
        "arrow": ([0.5, None], "float32[pyarrow]"),
        "arrow flag": ([None, False], "bool[pyarrow]"),
        "decimal": ([Decimal("1.1"), None], pd.ArrowDtype(pa.decimal128(5, 2))),
        "category": ([30, None], "category"),
        "ordered": ([30, 10], pd.CategoricalDtype([30, 10], ordered=True)),
        "objects": ([Decimal("7.5"), pd.NA], object),
        "sparse": ([0.0, 3.0], "Sparse[float64]"),
    }
    frame = pd.DataFrame({name: pd.Series(cells, dtype=dtype) for name, (cells, dtype) in columns.items()})
    frame = frame.iloc[[0, 1] * repeats]
    expected = [[np.nan if pd.isna(cell) else float(cell) for cell in cells] for cells, _ in columns.values()]
    expected = np.tile(np.transpose(expected), (repeats, 1))
    assert as_table(frame)[1] == tuple(columns)
    assert_array_equal(numbers_of(frame), expected)
    for position, name in enumerate(columns):
        assert_array_equal(numbers_of(frame[[name]]), expected[:, [position]])


def test_polars_and_arrow_columns_of_every_numeric_kind_are_read(repeats):
    pl = pytest.importorskip("polars")
    pytest.importorskip("pyarrow")
    frame = pl.DataFrame(
        [
            pl.Series("single", [0.5, None], pl.Float32),
            pl.Series("whole", [2**24 + 1, None], pl.Int32),
            pl.Series("flag", [None, True]),
            pl.Series("unsigned", [2**63, 1], pl.UInt64),
            pl.Series("decimal", [Decimal("1.1"), None]),
            pl.Series("wide", [2**100, -1], pl.Int128),
        ]
    )[[0, 1] * repeats]
    expected = np.array(
        [[0.5, 2**24 + 1, np.nan, 2.0**63, 1.1, 2.0**100], [np.nan, np.nan, 1, 1, np.nan, -1]]
    )
    expected = np.tile(expected, (repeats, 1))
    for width in range(1, 7):
        assert_array_equal(numbers_of(frame[:, :width]), expected[:, :width])
    for width in (3, 5):
        assert_array_equal(numbers_of(frame[:, :width].to_arrow()), expected[:, :width])
    assert as_table(frame)[1] == tuple(frame.columns)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    "cell", ["three", datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), datetime.timedelta(1), [1, 2]]
)
def test_a_column_that_is_not_numbers_is_refused_by_name(library, cell, repeats):
    frame = pytest.importorskip(library).DataFrame({"a": [1.0] * 2 * repeats, "odd": [cell] * 2 * repeats})
    with pytest.raises((ValueError, TypeError), match="column 'odd'"):
        as_table(frame)


def test_categories_of_text_are_refused_by_name(repeats):
    pd = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="column 'colour' is 'red'"):
        as_table(pd.DataFrame({"size": 1.0, "colour": pd.Categorical(["red", "blue"] * repeats)}))


def test_an_error_in_a_late_slice_gives_the_row_in_the_whole_table():
    X = np.zeros((200_000, 2), dtype=object)
    X[150_000, 1] = "?"
    with pytest.raises(ValueError, match="row 150000, column 1"):
        as_table(X)[0][149_990:150_010]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_large_frame_is_converted_a_slice_at_a_time(library):
    rows = np.arange(1_000_000)
    frame = pytest.importorskip(library).DataFrame({"a": rows, "b": rows / 2, "c": rows % 2 == 0})
    as_table(frame)
    tracemalloc.start()
    table, _ = as_table(frame)
    part = table[999_998:1_000_005]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(table, LazyTable)
    assert_array_equal(part, [[999_998, 499_999, 1], [999_999, 499_999.5, 0]])
    assert peak < rows.nbytes / 4


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("slab_rows", [70, 10_000], ids=["several slabs", "one slab"])
def test_a_wide_frame_is_fitted_as_its_array_is(library, algorithm, slab_rows, monkeypatch):
    monkeypatch.setattr("cknn._inputs.frames._UNSLICED_CELLS", 1000)
    monkeypatch.setattr("cknn._inputs.frames._ROWS_A_SLAB", slab_rows)
    X = np.random.default_rng(0).integers(2, size=(500, 150)).astype(float)
    X[-1, 0] = 0.1  # Only the last slab shows that bytes will not do.
    columns = {f"x{n}": X[:, n].astype([float, bool, int][n % 3]) for n in range(150)}
    frame = pytest.importorskip(library).DataFrame(columns)
    found = cknn.NearestNeighbors(algorithm=algorithm).fit(frame).kneighbors(frame)
    assert_array_equal(found, cknn.NearestNeighbors().fit(X).kneighbors(X))


def test_each_frame_has_its_own_names():
    pd = pytest.importorskip("pandas")
    for names in ("abc", "abc", "acb", "abd"):
        assert as_table(pd.DataFrame(CLEAN, columns=list(names)))[1] == tuple(names)


def test_column_labels_are_kept_as_names(repeats):
    pd = pytest.importorskip("pandas")
    X = np.tile(CLEAN, (repeats, 1))
    assert as_table(pd.DataFrame(X))[1] == (0, 1, 2)
    assert_array_equal(numbers_of(pd.DataFrame(X, columns=[0, 0, 1], dtype="Float64")), X)
    with pytest.raises(TypeError, match="string names"):
        as_table(pd.DataFrame(X, columns=["a", 1, "c"]))


def test_empty_lazy_and_one_dimensional_frames_are_refused():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"a": [1.0]})
    with pytest.raises(ValueError, match=r"0 sample\(s\)"):
        as_table(frame.clear())
    with pytest.raises(TypeError, match="collect"):
        as_table(frame.lazy())
    with pytest.raises(ValueError, match="Reshape your data"):
        as_table(frame["a"])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("b", "a", "c"), "same order as they were in fit.\nColumn 0 is 'b', but was 'a'"),
        (
            ("a", "b", "z"),
            "unseen at fit time:\n- z\nFeature names seen at fit time, yet now missing:\n- c\n",
        ),
        (tuple("abcstuvwxyz"), r"- w\n- \.\.\.\n"),
    ],
)
def test_other_column_names_are_refused(names, message):
    with pytest.raises(ValueError, match=message):
        check_columns(CLEAN, names, 3, ("a", "b", "c"), "Model")


def test_another_width_is_refused():
    with pytest.raises(ValueError, match="X has 3 features, but Model is expecting 4 features as input"):
        check_columns(CLEAN, None, 4, None, "Model")


def test_names_on_one_side_only_give_a_warning():
    with pytest.warns(UserWarning, match="fitted without feature names"):
        check_columns(CLEAN, ("a", "b", "c"), 3, None, "Model")
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        check_columns(CLEAN, None, 3, ("a", "b", "c"), "Model")


@pytest.mark.parametrize("row_type", [list, tuple, np.array])
def test_a_long_list_of_rows_is_read_a_slice_at_a_time(row_type):
    rows = [row_type(row) for row in CLEAN] * 50_000
    assert isinstance(as_table(rows)[0], LazyTable)
    assert_array_equal(numbers_of(rows), np.tile(CLEAN, (50_000, 1)))


@pytest.mark.parametrize(
    ("last", "message"), [([1, 2], "row 100000 has 2"), ([1, "a", 2], "row 100000, column 1")]
)
@pytest.mark.parametrize("start", [7, 100_000])
def test_a_bad_row_of_a_long_list_is_named_by_its_place_in_the_whole(last, message, start):
    table, _ = as_table([*CLEAN.tolist() * 50_000, last])
    with pytest.raises(ValueError, match=message):
        table[start:]
