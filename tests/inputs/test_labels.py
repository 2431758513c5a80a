import numpy as np
import pytest
from label_kinds import KINDS, plain
from numpy.testing import assert_array_equal
from scipy import sparse

from cknn._inputs.labels import encode_labels, merge_classes, quoted
from cknn._inputs.vectors import as_reals, as_weights


def assert_encoded_as_by_unique(y, clean):
    classes, codes = encode_labels(y)
    expected_classes, expected_codes = np.unique(clean, return_inverse=True)
    assert classes.tolist() == expected_classes.tolist()
    assert_array_equal(codes, expected_codes.astype(np.int32), strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column_gives_the_result_of_a_clean_array(kind):
    numbers = np.random.default_rng(0).integers(3, 100, 500)
    assert_encoded_as_by_unique(KINDS[kind](numbers), plain(kind, numbers))


@pytest.mark.parametrize("dtype", ["i8", "f8", "U1", "U3", "U7", "S3", "S7", "S9", "O", "M8[D]"])
def test_many_classes_are_told_apart(dtype):
    y = np.random.default_rng(0).integers(-30_000, 30_000, 50_000).astype(dtype)
    assert_encoded_as_by_unique(y, y)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "U2", "O", np.dtypes.StringDType()])
def test_classes_keep_their_dtype(dtype):
    y = np.array([1, 0, 1]).astype(dtype)
    assert encode_labels(y)[0].dtype == y.dtype


def test_negative_zero_is_zero():
    assert encode_labels(np.array([-0.0, 1.0, 0.0]))[1].tolist() == [0, 1, 0]


@pytest.mark.parametrize("values", [[-1, 2**63, 2**63 + 1], [1.0, 2**53, 2**53 + 1], ["a", "a\0"]])
def test_a_list_is_never_rounded_or_trimmed(values):
    assert encode_labels(values)[0].tolist() == values


def test_nullable_integers_stay_exact():
    y = pytest.importorskip("pandas").Series([2**53, 2**53 + 1], dtype="Int64")
    assert encode_labels(y)[0].tolist() == [2**53, 2**53 + 1]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 0, 0.5], "Unknown label type: continuous.*row 2"),
        (np.array([0, 0, 0.5]), "Unknown label type: continuous.*row 2"),
        (np.array([1, 1, np.nan]), "missing.*row 2"),
        (np.array([1, 1, np.inf]), "infinity.*row 2"),
        (["a", "a", None], "missing.*row 2"),
        (["a", "a", np.nan], "missing.*row 2"),
        (np.array(["a", "a", None], np.dtypes.StringDType(na_object=None)), "missing.*row 2"),
        (np.array(["2020", "2020", "NaT"], "M8[Y]"), "missing.*row 2"),
        (np.ma.array([1, 1, 2], mask=[0, 0, 1]), "missing.*row 2"),
        ([1, 1, "a"], "Mix of label.*'a' at row 2"),
        ([1, 1, {}], "dict at row 2"),
        ([[0, 1], [1, 0]], "multi-output"),
        (np.eye(2), "multi-output"),
        (np.array([1j]), "Complex"),
        ("abc", "got str"),
        ({1, 2}, "got set"),
        (None, "got NoneType"),
        (3, "1d array"),
    ],
)
def test_bad_labels_are_refused_by_name_and_row(y, message):
    with pytest.raises(ValueError, match=message) as refusal:
        encode_labels(y, "target")
    assert "target" in str(refusal.value)


def test_sparse_labels_are_refused():
    with pytest.raises(TypeError, match="Sparse"):
        encode_labels(sparse.eye(3).tocsr())


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "string", "category", "object"])
def test_a_missing_label_in_pandas_is_found_by_position(dtype):
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match=r"missing.*row 2"):
        encode_labels(pandas.Series([1, 1, pandas.NA], dtype=dtype, index=[7, 8, 9]))


def test_a_missing_label_in_polars_is_found():
    with pytest.raises(ValueError, match=r"missing.*row 2"):
        encode_labels(pytest.importorskip("polars").Series(["a", "a", None]))


def test_continuous_categories_are_refused_at_their_row():
    with pytest.raises(ValueError, match=r"continuous.*row 2"):
        encode_labels(pytest.importorskip("pandas").Series([1, 1, 0.5], dtype="category"))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.array([1, 5]), np.array([0, 5, 7], np.uint8)),
        (np.array([-1, 2**62 + 1]), np.array([2**62, 2**63 + 1], np.uint64)),
        (np.array([2**53 + 1]), np.array([2.0**53])),
        (np.array(["b"]), np.array(["a", "long"], object)),
        (np.array([]), np.array(["a"])),
        (np.array([1, 2]), np.array([1, 2])),
    ],
)
def test_merged_classes_are_the_exact_union(a, b):
    classes, from_a, from_b = merge_classes(a, b)
    assert classes.tolist() == sorted({*a.tolist(), *b.tolist()})
    assert classes[from_a].tolist() == a.tolist()
    assert classes[from_b].tolist() == b.tolist()


def test_numbers_do_not_merge_with_text():
    with pytest.raises(ValueError, match="Mix of label"):
        merge_classes(np.array([1]), np.array(["1"]))


@pytest.mark.parametrize("weights", [[2, 2], np.array([2, 2], ">f4"), np.array([2, 2], object), 2])
def test_weights_become_float64(weights):
    assert_array_equal(as_weights(weights, 2), np.array([2.0, 2.0]), strict=True)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative.*row 1"),
        ([1, None], "NaN.*row 1"),
        ([1, np.inf], "infinity.*row 1"),
        (["1", "a"], "real numbers"),
        ([1, 10**400], "sample_weight.*row 1.*too large"),
        (iter([1, 2]), "sample_weight.*got list_iterator"),
        ({0: 1, 1: 2}, "sample_weight.*got dict"),
        ([1], "inconsistent"),
        ([[1], [2]], "1D"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        as_weights(weights, 2)


@pytest.mark.parametrize("few", [[4, 500], [-3, -1, 4, 5, 7, 8, 99_998, 99_999]], ids=["known", "new"])
@pytest.mark.parametrize(
    "form", [np.int64, np.float32, "M8[s]", str, bytes, object, "T"], ids=lambda form: np.dtype(form).kind
)
def test_a_few_classes_merge_into_many(form, few):
    a, b = (np.unique(np.array(values).astype(form)) for values in (np.arange(0, 2000, 2), few))
    if form in (str, bytes):
        a, b = np.array(a.tolist()), np.array(b.tolist())  # each as narrow as it can be
    classes, from_a, from_b = merge_classes(a, b)
    assert_array_equal(classes, np.union1d(a, b), strict=True)
    assert_array_equal(classes[from_a], a)
    assert_array_equal(classes[from_b], b)


@pytest.mark.parametrize("forms", [(object, str), (str, object), ("T", str), (str, "T"), ("T", "T")])
def test_texts_merge_into_many_of_another_type(forms):
    many = [f"a long name for the class {number:04}" for number in range(0, 2000, 2)]
    few = [many[7], many[7] + "!", "z"]
    classes, from_many, from_few = merge_classes(np.array(many, forms[0]), np.array(few, forms[1]))
    assert classes.tolist() == sorted({*many, *few})
    assert (classes[from_many].tolist(), classes[from_few].tolist()) == (many, few)


@pytest.mark.parametrize("layout", ["string_view", "binary_view", "int64"])
def test_a_missing_label_in_arrow_is_found(layout):
    pa = pytest.importorskip("pyarrow")
    value = 1 if layout == "int64" else "a"
    with pytest.raises(ValueError, match=r"missing.*row 2"):
        encode_labels(pa.chunked_array([[value], [value, None]], layout))


def test_one_long_text_in_a_list_does_not_widen_every_label():
    classes, _ = encode_labels(["b", "a" * 10_000])
    assert_array_equal(classes, np.array(["a" * 10_000, "b"], object), strict=True)


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "U2", object])
def test_a_long_column_is_encoded_across_its_runs(dtype):
    y = (np.arange(600_000) // 7001).astype(dtype)[::-1]
    assert_encoded_as_by_unique(y, y.astype(int) if dtype is object else y)


def test_128_bit_labels_are_exact():
    pl = pytest.importorskip("polars")
    assert encode_labels(pl.Series([2**70 + 1, 2**70], dtype=pl.Int128))[0].tolist() == [2**70, 2**70 + 1]


@pytest.mark.parametrize("values", [[1, 2], [1, 2**70], [1, None]])
def test_128_bit_integers_are_real_numbers(values):
    pl = pytest.importorskip("polars")
    column, expected = pl.Series(values, dtype=pl.Int128), np.array(values, float)
    assert_array_equal(as_reals(column, "y"), expected)
    assert_array_equal(as_reals(pl.DataFrame({"a": column, "b": 0.5}), "y"), np.c_[expected, [0.5, 0.5]])


@pytest.mark.parametrize("y", [iter([0, 1]), {0: 0}.values()], ids=["iterator", "view"])
def test_what_is_no_sequence_is_refused_by_its_type(y):
    with pytest.raises(ValueError, match=f"got {type(y).__name__}"):
        encode_labels(y)


def test_messages_quote_labels_without_their_numpy_type():
    labels = [np.str_("UA"), np.int64(3), np.True_, np.float32(2), np.datetime64("2020-01-02", "ns"), "a "]
    shown = ["'UA'", "3", "True", "2.0", "'2020-01-02T00:00:00.000000000'", "'a '"]
    assert list(map(quoted, labels)) == shown
