"""Frames as people have them: dtypes, missing values, weights, subsets and spreadsheet exports."""

import datetime
import io
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gamlsspy.formula import ModelFrame
from tests.formula.helpers import build, design, matrix, sample

pytestmark = pytest.mark.filterwarnings("error")
DATA = sample()
FORMULA = "y ~ scale(x) + k * g + flag + factor(k)"


@pytest.mark.parametrize(
    ("column", "formula"),
    [
        ([1.5, 2.5, np.nan], "v"),
        ([1, 2, None], "v"),
        ([np.float32(0.1), np.float32(0.3)], "factor(v)"),
        ([2**63 + 1, 2**63 + 2], "factor(v)"),
        ([True, False, pd.NA], "v"),
        (["b", "a", None], "v"),
        ([Decimal("1.5"), Decimal("2")], "v"),
        ([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1), pd.NaT], "v"),
        ([pd.Timestamp("2020-01-01", tz="CET"), pd.Timestamp("2021-01-01", tz="CET")], "v"),
        ([pd.Timedelta(hours=3), pd.Timedelta(days=2)], "v"),
    ],
)
def test_a_single_case_is_read_as_its_row_is(column, formula):
    data = pd.DataFrame({"y": np.arange(len(column)), "v": column})
    learned = design(f"y ~ {formula}", data)
    for value, row in zip(column, learned.evaluate(data).x):
        for case in ({"v": value}, pd.Series({"v": value, "name": "someone"})):
            assert_array_equal(learned.evaluate(case).x, [row])


@pytest.mark.parametrize("rows", [40, 4000])
def test_levels_are_found_in_few_rows_and_late_in_many(rows):
    data = pd.DataFrame({"y": np.arange(rows), "k": [7, 3] * (rows // 2 - 1) + [3, -1]})
    data = data.assign(t=data.k.map({-1: "a", 3: "b", 7: "c"}), c=pd.Categorical(data.k, [-1, 0, 3, 7]))
    for term in ("factor(k)", "t", "c"):
        assert_array_equal(matrix(f"y ~ 0 + {term}", data), data.k.to_numpy()[:, None] == [-1, 3, 7])


def test_labels_that_are_not_text_keep_the_order_of_the_frame():
    data = pd.DataFrame({"b": [1.0, 2, 4], 2020: [3.0, 1, 2], "unused": 0, "a": [0.0, 1, 5]})
    assert list(build("a ~ `2020` + b", data).data) == ["b", "2020", "a"]


def arrow():
    return pytest.importorskip("pyarrow", exc_type=ImportError)


def polars(data):
    return pl.DataFrame(data.astype(object).where(data.notna(), None).to_dict("list"))


def with_gaps():
    data = DATA.assign(flag=(DATA["z"] > 0).astype(object))
    return data.assign(**{name: data[name].mask(data.index == i) for i, name in enumerate(["x", "k", "g", "flag"])})


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d,
        lambda d: d.astype(object),
        lambda d: d.convert_dtypes(),
        lambda d: arrow() and d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype({"g": "category", "x": "float32"}),
        lambda d: d.astype({"g": "string[python]", "x": pd.SparseDtype(float)}),
        lambda d: d.astype({"g": pd.ArrowDtype(arrow().dictionary("int8", "string"))}),
        lambda d: d.assign(x=[Decimal(v) for v in d["x"]]),
        lambda d: d.set_axis(["same"] * len(d)),
        lambda d: d.set_index(["h", "z"]),
        lambda d: {name: d[name].to_numpy() for name in d},
        lambda d: d.to_dict("list"),
        lambda d: d.to_records(),
        lambda d: arrow().Table.from_pandas(d),
        polars,
        lambda d: polars(d).cast({"g": pl.Categorical, "k": pl.Int64, "x": pl.Decimal(8, 2)}).lazy(),
        lambda d: polars(d).cast({"g": pl.Enum(["a", "b", "c"])}),
    ],
)
def test_every_container_and_dtype_gives_the_same_model(convert):
    plain = build(FORMULA, DATA.assign(flag=DATA["z"] > 0)[4:])
    expected, data = plain.take_matrices()["mu"].x, convert(with_gaps())
    frame = build(FORMULA, data)
    assert frame.designs["mu"].column_names == plain.designs["mu"].column_names
    assert (frame.n_input, frame.n_dropped, frame.positions.tolist()) == (24, 4, list(range(4, 24)))
    assert_allclose(frame.take_matrices()["mu"].x, expected, rtol=1e-12)
    assert_allclose(matrix(FORMULA, frame.data), expected, rtol=1e-12)
    new = plain.designs["mu"].evaluate(data)
    assert new.missing.tolist() == [True] * 4 + [False] * 20
    assert np.isnan(new.x[:4]).all()
    assert_allclose(new.x[4:], expected, rtol=1e-12)


def test_integers_neither_overflow_nor_xor():
    data = {"y": [1.0, 2.0], "s": np.array([200, 3], dtype=np.int16), "u": np.array([1, 2], dtype=np.uint8)}
    assert matrix("y ~ 0 + I(s^2) + I(s**2) + I(-u) + s:I(s)", data)[0].tolist() == [40000, 40000, -1, 40000]


def test_long_integer_ids_stay_distinct():
    data = {"y": [1.0, 2.0, 3.0], "id": 2**60 + np.arange(3)}
    assert_array_equal(matrix("y ~ 0 + factor(id)", data), np.eye(3))
    with pytest.raises(ValueError, match="factor"):
        build("y ~ random(id)", data)


def test_all_formulas_share_one_set_of_rows_and_learn_on_it():
    frame = build({"mu": "y ~ I(x > 2) + bs(x)", "sigma": "y ~ poly(k, 2)", "nu": "g"}, with_gaps())
    assert frame.index.tolist() == list(range(3, 24))
    assert_allclose(frame.take_matrices()["sigma"].x, matrix("y ~ poly(k, 2)", DATA[3:]))
    with pytest.raises(ValueError, match="column x is missing at row 0"):
        build("y ~ x", with_gaps(), missing="raise")


def test_rows_that_an_expression_makes_missing_do_not_affect_other_terms():
    formula = "y ~ cut(x, c(2, 5, 9)) + scale(z)"
    frame = build(formula, DATA)
    assert frame.n_dropped == 10
    assert_allclose(frame.take_matrices()["mu"].x, matrix(formula, DATA[4:18]))
    with pytest.raises(ValueError, match="missing at row 0"):
        build(formula, DATA, missing="raise")


@pytest.mark.parametrize("term", ["log(x)", "sqrt(x - 1)", "I(1 / x)", "poly(log(x), 2)", "I(sqrt(x - 1) > 1)"])
def test_leaving_a_functions_domain_is_an_error_naming_the_row(term):
    data = DATA.assign(x=DATA["x"] + 1).set_axis([f"r{i}" for i in range(24)])
    fitted = design(f"y ~ {term}", data)
    data.loc["r5", "x"] = 0
    for attempt in (lambda: build(f"y ~ {term}", data), lambda: fitted.evaluate(data)):
        with pytest.raises(ValueError, match="row 'r5'") as caught:
            attempt()
        assert term in str(caught.value).split("\n")[0]


def test_ifelse_can_guard_a_domain():
    assert_allclose(matrix("y ~ ifelse(z > 0, log(z), 0)", DATA)[:, 1], np.log(DATA["z"].where(DATA["z"] > 0, 1)))


@pytest.mark.parametrize(
    "dates",
    [
        pd.to_datetime(["1970-01-02", "2020-01-01"]),
        pd.to_datetime(["1970-01-02", "2020-01-01"]).as_unit("s").tz_localize("UTC").tz_convert("Asia/Tokyo"),
        pd.PeriodIndex(["1970-01-02", "2020-01-01"], freq="D"),
        pd.to_timedelta([1, 18262], unit="D"),
        [datetime.date(1970, 1, 2), datetime.date(2020, 1, 1)],
    ],
)
def test_dates_are_days_since_1970(dates):
    assert matrix("y ~ day", {"y": [1, 2], "day": dates})[:, 1].tolist() == [1, 18262]


def test_arrow_dates():
    dates = pd.array([datetime.date(1970, 1, 2), None], dtype=pd.ArrowDtype(arrow().date32()))
    assert matrix("y ~ day", {"y": [1, 2], "day": dates}).tolist() == [[1, 1]]


def test_dates_as_text_and_as_levels():
    text = pd.DataFrame({"y": [1, 2], "day": ["2020-01-01", "1970-01-02"]})
    parsed = text.assign(day=pd.to_datetime(text["day"]))
    assert design("y ~ as.Date(day)", text).evaluate(parsed).x[:, 1].tolist() == [18262, 1]
    assert design("y ~ factor(day)", parsed).column_names[1] == "factor(day)[T.2020-01-01]"
    assert matrix("y ~ as.Date(d, '%d/%m/%Y')", {"y": [1], "d": ["02/01/1970"]})[0, 1] == 1


def test_level_order():
    data = pd.DataFrame({"y": [1, 2, 3, 4, np.nan], "g": ["c", "B", "a", "é", "only in a dropped row"]})
    assert design("y ~ g", data).column_names == ["Intercept", "g[T.B]", "g[T.c]", "g[T.é]"]
    data["g"] = pd.Categorical(data["g"], ["unused", *data["g"]])
    assert design("y ~ g", data).levels == {"g": ["c", "B", "a", "é"]}


def test_awkward_column_names():
    data = pd.DataFrame(np.arange(15.0).reshape(3, 5), columns=["y", "I", "a`b", 7, "if"])
    fitted = design("y ~ . + I(I^2)", data)
    assert fitted.column_names == ["Intercept", "I", r"`a\`b`", "`7`", "if", "I(I^2)"]
    assert_array_equal(matrix("y " + fitted.formula, data), fitted.evaluate(data).x)


def test_dot_leaves_out_the_response_and_the_weights():
    frame = build({"mu": "I(y / x) ~ . - h", "sigma": "~ ."}, DATA, weights="k")
    assert frame.formulas == {"mu": "I(y / x) ~ z + g", "sigma": "~ z + g + h"}
    assert build("I(y / x) ~ . - h", frame.data, weights="k").formulas["mu"] == frame.formulas["mu"]


def test_the_response_on_the_right_is_ignored():
    with pytest.warns(UserWarning, match="also on the right"):
        assert design("y ~ y + x", DATA).column_names == ["Intercept", "x"]


def test_zero_weight_is_an_absent_row():
    data = DATA.assign(w=np.where(DATA["g"] == "a", 0, 2))
    data.loc[data["w"] == 0, "x"] = [np.nan, -5, np.inf, 1e9] * 2
    formula = "y ~ ns(log(x), 3) + g + scale(z)"
    frame = build(formula, data, weights="w", missing="raise")
    assert (frame.n_dropped, frame.weights.tolist()) == (0, [2] * 16)
    assert_array_equal(frame.take_matrices()["mu"].x, matrix(formula, data[data["w"] > 0]))


def test_a_series_of_weights_aligns_on_the_index():
    assert_array_equal(build("y ~ x", DATA, weights=DATA["x"][::-1]).weights, DATA["x"])


@pytest.mark.parametrize(
    "subset",
    ["x > 2 & g != 'a'", (DATA["x"] > 2) & (DATA["g"] != "a"), [4, 6, 7, 9, 10, 12, 13, 15, 16, 18, 19, 21, 22]],
)
def test_subset(subset):
    expected = DATA[(DATA["x"] > 2) & (DATA["g"] != "a")]
    frame = build("y ~ poly(z, 2) + g", DATA[::-1], subset=subset)
    assert frame.n_dropped == 0
    assert_array_equal(DATA[::-1].index[frame.positions], frame.index)
    assert_allclose(frame.take_matrices()["mu"].x[np.argsort(frame.index)], matrix("y ~ poly(z, 2) + g", expected))


def test_subset_leaves_out_rows_where_it_is_missing():
    assert build("y ~ z", with_gaps(), subset="x < 2").index.tolist() == [1, 2]
    assert build("y ~ z", DATA, subset=pd.array([True, None] * 12)).index.tolist() == list(range(0, 24, 2))


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("y ~ x", DATA[:0], {}, "no rows"),
        ("y ~ x", None, {}, "must be a DataFrame"),
        ("y ~ x", {"y": [1, 2], "x": [1]}, {}, "one length"),
        ("y ~ x", DATA.assign(x=np.nan), {}, "column x is missing in 24 of 24"),
        ("y ~ x", DATA.assign(y=np.inf), {}, "y is infinite"),
        ("y ~ x", DATA.assign(x=[[1]] * 24), {}, "containers"),
        ("y ~ x", DATA.rename(columns={"z": "x"}), {}, "2 columns named 'x'"),
        ("y ~ x", DATA.set_index("x"), {}, "reset_index"),
        ("y ~ x", DATA.rename(columns={"x": "X "}), {}, "did you mean `X `"),
        ("y ~ Intercept", DATA.assign(Intercept=1), {}, "two columns"),
        ("y ~ g", DATA.assign(g="a"), {}, "only one level"),
        ("y ~ x:I(x)", DATA.assign(x=1e200), {}, "overflows"),
        ("g ~ x", DATA, {}, "response g: column g holds text"),
        ("cbind(y, x, z) ~ 1", DATA, {}, "3 columns"),
        ({"mu": "y ~ x", "sigma": "z ~ x"}, DATA, {}, "another response"),
        ("y ~ x", DATA, {"response": False}, "takes no response"),
        ("y ~ x", DATA, {"missing": "none"}, "'drop' or 'raise'"),
        ("y ~ x", DATA, {"weights": "z"}, "not negative"),
        ("y ~ x", DATA, {"weights": [np.nan] * 24}, "finite"),
        ("y ~ x", DATA, {"weights": "K"}, "did you mean k"),
        ("y ~ x", DATA, {"weights": "g"}, "holds text"),
        ("y ~ x", DATA, {"weights": [1, 2]}, "each of the 24 rows"),
        ("y ~ x", DATA, {"weights": np.zeros(24)}, "every weight is zero"),
        ("y ~ x", DATA, {"subset": "x > 99"}, "selects none"),
        ("y ~ x", DATA, {"subset": "x"}, "must be a condition"),
        ("y ~ x", DATA, {"subset": [True, False]}, "2 values for 24 rows"),
        ("y ~ x", DATA, {"subset": [1, 99]}, "not in the index: 99"),
    ],
)
def test_bad_input(formula, data, options, message):
    with pytest.raises(ValueError, match=message):
        build(formula, data, **options)


@pytest.mark.parametrize(
    ("cell", "remedy"),
    [
        ("3,5", "decimal=','"),
        ("1 200", "thousands=' '"),
        ("1,200.5", "thousands=','"),
        ("1.200,5", "decimal=',', thousands='.'"),
        (".", "na_values=['.']"),
        ("-", "na_values=['-']"),
        ("<0.1", 'Surv(value, detected, type="left")'),
        ("> 500", 'type="right"'),
        ("12%", "remove the symbols"),
        ("$12", "remove the symbols"),
        ("x", "repeated header"),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ log(x)", "x ~ y"])
def test_numbers_read_as_text(cell, remedy, formula):
    data = pd.read_csv(io.StringIO(f'y,x\n1,2.5\n2,"{cell}"\n3,4\n4,5.5\n'))
    with pytest.raises(ValueError, match="column x") as caught:
        build(formula, data)
    assert repr(cell) in str(caught.value)
    assert remedy in str(caught.value)
    assert len(design("y ~ factor(x)", data).column_names) == 4


@pytest.mark.parametrize(
    ("text", "formula", "message"),
    [
        ("y;x\n1;2\n", "y ~ x", "sep=';'"),
        ("y;x\n1,5;2,5\n", "y ~ x", "sep=';'"),
        ("A title,\ny,x\n1,2\n", "y ~ x", "skiprows"),
        (",y,x\n0,1,2\n1,2,5\n", "y ~ .", "Unnamed: 0"),
        ("y,x\n1,2020-01-02\n2,2020-01-03\n", "y ~ x", "parse_dates"),
        ("y,x\n1,01/02/2019\n2,01/03/2019\n", "y ~ x", "'%d/%m/%Y'.*dayfirst"),
        ("y,x\n1,2019-01\n2,2019-02\n", "y ~ x", "dates as text"),
        ("y,x\n1,Jan-19\n2,Feb-19\n", "y ~ x", "dates as text"),
        ("y,x\n<13,1\n14,2\n15,3\n", "y ~ x", "Surv"),
        ("y,x\n,.\n1,1\n2,2\n3,1\n", "y ~ x", "na_values"),
        ("y,x\n,(mg)\n1,1\n2,2\n3,1\n", "y ~ x", "row of units"),
    ],
)
def test_misread_files(text, formula, message):
    with pytest.raises(ValueError, match=message):
        build(formula, pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    "levels", [["1", "2", "3"], ["0", "1", "2", "3", "4", "5+"], ["0-9", "10-19"], ["+", "-"], ["2009-10", "2010-11"]]
)
def test_codes_as_text_are_levels(levels):
    assert sorted(design("y ~ g", {"y": range(len(levels)), "g": levels}).levels["g"]) == sorted(levels)


@pytest.mark.parametrize("levels", [["Male", "male", "male "], ["é", "e\u0301"], ["yes", "yes."], ["?"]])
def test_stray_levels_warn(levels):
    with pytest.warns(UserWarning, match="^g has") as record:
        build("y ~ g", {"y": range(len(levels) + 1), "g": [*levels, "other"]})
    assert all(repr(level) in str(record[0].message) for level in levels)


def test_a_line_of_totals_warns():
    with pytest.warns(UserWarning, match="totals"):
        build("y ~ x", pd.read_csv(io.StringIO("name,y,x\na,1,2\nb,3,5\nc,4,1\nTotal,8,8\n")))


def test_responses():
    frame = build("g ~ x", DATA, categorical_response=True)
    assert frame.response.levels == ["a", "b", "c"]
    assert_array_equal(frame.y[:3], [1, 2, 0])
    assert_array_equal(frame.response.evaluate({"g": ["c", None]}), [2, np.nan])
    with pytest.raises(ValueError, match="unseen level 'd'"):
        frame.response.evaluate({"g": ["d"]})
    assert build("x > 1 ~ z", DATA).y[:3].tolist() == [0, 0, 1]
    pairs = build("cbind(k, 4 - k) ~ z", DATA).response
    assert (pairs.variables, pairs.levels) == (("k",), None)
    assert_array_equal(pairs.evaluate({"k": [1, None]}), [[1, 3], [np.nan, np.nan]])
    assert build("~ x", DATA, response=False).y is None


def test_the_snapshot_is_private():
    data = sample()
    frame = build({"mu": "y ~ x + offset(x) + pb(x)", "sigma": "~x+offset(x)+pb(x)"}, data, weights="x")
    pd.testing.assert_frame_equal(data, DATA)
    matrices = frame.take_matrices()
    assert frame.designs["mu"] is frame.designs["sigma"]
    assert matrices["mu"] is matrices["sigma"]
    assert matrices["mu"].x.flags.f_contiguous
    data.loc[:, ["x", "y"]] = 0.0
    for values in (matrices["mu"].x, matrices["mu"].offset, matrices["mu"].specials[0][0], frame.weights):
        values[:] = 0
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(frame)).data, DATA[["y", "x"]])
    assert_array_equal(frame.y, DATA["y"])


def test_memory_is_one_snapshot_and_one_matrix():
    n = 100_000
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 11))).add_prefix("x")
    tracemalloc.start()
    try:
        frame = build({"mu": "x0 ~ .", "sigma": "~ ."}, data)
        assert frame.data.shape == (n, 11)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n * 22.5


def test_a_frame_can_be_rebuilt_and_cut():
    frame = build("y ~ poly(x, 2) + g", DATA, weights="x", subset="k > 0")
    whole = frame.take_matrices()["mu"].x
    parts = {name: getattr(frame, name) for name in ("response", "y", "weights", "designs", "formulas", "scope")}
    assert_allclose(ModelFrame.from_parts(frame.data, **parts).take_matrices()["mu"].x, whole)
    cut = frame.take(np.array([4, 1]), y=np.array([7.0, 8.0]))
    assert_allclose(cut.take_matrices()["mu"].x, whole[[4, 1]])
    assert (cut.y.tolist(), cut.positions.tolist(), cut.weights.tolist()) == ([7, 8], [5, 1], [3, 1])


def test_a_dask_frame_must_be_computed():
    lazy = type("DataFrame", (), {"__module__": "dask.dataframe.dask_expr"})()
    with pytest.raises(ValueError, match=r"compute\(\)"):
        build("y ~ x", lazy)


def test_further_columns_are_kept_and_needed():
    data = DATA[["y", "x"]].assign(low=[np.nan] + [1.0] * 23)
    frame = build("y ~ .", data, columns=["low"])
    assert (frame.formulas["mu"], list(frame.data), frame.n_dropped) == ("y ~ x", ["y", "x", "low"], 1)
    with pytest.raises(ValueError, match="no column 'Low'; did you mean low"):
        build("y ~ x", data, columns=["Low"])
