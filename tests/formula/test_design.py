"""Designs on new rows, and special terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gamlsspy.formula import Design, ExtrapolationWarning, Special, TermInfo, formula_variables, term_labels
from tests.formula.helpers import build, design, matrix, reloaded, sample

pytestmark = pytest.mark.filterwarnings("error")
DATA = sample()


def test_description():
    fitted = design("y ~ log(x) * g + pb(z) + offset(k)", DATA)
    assert fitted.column_names == ["Intercept", "log(x)", "g[T.b]", "g[T.c]", "log(x):g[T.b]", "log(x):g[T.c]"]
    assert fitted.terms[0] == TermInfo("Intercept", slice(0, 1), frozenset(), ())
    assert fitted.terms[-1] == TermInfo("log(x):g", slice(4, 6), frozenset(["log(x)", "g"]), ("x", "g"))
    assert fitted.variables == ("x", "g", "z", "k")
    labels = [term.label for term in fitted.terms[1:] + fitted.specials] + fitted.offsets
    assert sorted(labels) == sorted(term_labels(fitted.formula))


def test_no_columns_and_no_rows():
    assert design("y ~ 0 + offset(x)", DATA).evaluate(DATA).x.shape == (24, 0)
    assert design("y ~ 1", DATA).evaluate(pd.DataFrame(index=range(3))).x.tolist() == [[1]] * 3
    assert design("y ~ g + bs(x) + cr(z, 3)", DATA).evaluate(DATA[:0]).x.shape == (0, 9)


def test_summaries_are_those_of_training():
    assert design("y ~ I(x - mean(x))", DATA).evaluate({"x": [0.0]}).x[0, 1] == -DATA["x"].mean()


def test_an_absent_column_never_comes_from_the_scope():
    with pytest.raises(ValueError, match="no column 'x'"):
        design("y ~ x", DATA, {"x": np.ones(24)}).evaluate(DATA.drop(columns="x"))


@pytest.mark.parametrize("term", ["k", "factor(k)", "C(k)", "relevel(factor(k), '0')", "factor(k, levels=0:3)"])
@pytest.mark.parametrize("trained", ["int64", "float64", "str", "category"])
@pytest.mark.parametrize("new", [[3, 1], [3.0, 1.0], ["3", "1"], pd.Categorical([3, 1], [3, 7, 1])])
def test_levels_match_across_dtypes(term, trained, new):
    fitted = design(f"y ~ {term}", DATA.astype({"k": trained}))
    numbers = term == "k" and trained.endswith("64")
    assert fitted.evaluate({"k": new}).x[:, 1:].tolist() == ([[3], [1]] if numbers else [[0, 0, 1], [1, 0, 0]])


@pytest.mark.parametrize(
    ("term", "new", "message"),
    [
        ("g", {"g": ["a", "new"]}, "unseen level 'new'"),
        ("factor(k)", {"k": [1, 9]}, "unseen level 9"),
        ("factor(k)", {"k": ["1", "nine"]}, "unseen level 'nine'"),
        ("factor(g, levels=c('a', 'b', 'c'))", {"g": ["new"]}, "unseen level 'new'"),
        ("as.numeric(factor(g))", {"g": ["new"]}, "unseen level 'new'"),
        ("x", {"x": ["3,5"]}, "decimal=','"),
        ("x", {"x": [np.inf]}, "infinite"),
    ],
)
def test_bad_new_values_are_named(term, new, message):
    with pytest.raises(ValueError, match=message):
        design(f"y ~ {term}", DATA).evaluate(new)


def test_missing_inputs_give_missing_rows():
    fitted = design("y ~ g + cut(x, 3) + offset(z) + random(h)", DATA)
    new = {"g": ["a", None, "unseen", "a"], "x": [1, 1, 1, 99], "z": [2, 2, None, 2], "h": list("uuuu")}
    result = fitted.evaluate(new)
    assert result.missing.tolist() == [False, True, True, True]
    assert_array_equal(result.offset, [2, np.nan, np.nan, np.nan])
    assert_array_equal(np.isnan(result.x).all(axis=1), result.missing)
    assert fitted.evaluate(DATA).missing is None


@pytest.mark.parametrize(("term", "order"), [("ns(x, 3)", 2), ("cr(x, 4)", 2), ("bs(x, 5)", 4)])
def test_splines_continue_their_end_pieces_and_warn(term, order):
    fitted = design(f"y ~ {term}", DATA)
    with pytest.warns(ExtrapolationWarning, match=r"5 of 6 rows.*0\.5 to 12"):
        x = fitted.evaluate({"x": np.arange(12.0, 18.0)}).x
    assert_allclose(np.diff(x, order, axis=0), 0, atol=1e-10)
    assert np.abs(np.diff(x, order - 1, axis=0)).max() > 1e-3


def test_poly_does_not_depend_on_units():
    expected = design("y ~ poly(x, 6)", DATA).evaluate(DATA).x
    for scale in (1e-100, 1e100):
        data = DATA.assign(x=DATA["x"] * scale)
        assert_allclose(design("y ~ poly(x, 6)", data).evaluate(data).x, expected, atol=1e-12)


def test_special_arguments():
    label = 'pb(x^0.4, by=g, lambda=lam, max.df=2 * 3, control=pb.control(inter=10, method="GCV"), mono=T, df=NULL)'
    frame = build(f"y ~ {label} + bfp(x, c(-2, 0.5))", DATA, {"lam": np.float64(0.5)})
    fitted, inputs = frame.designs["mu"], frame.take_matrices()["mu"].specials[0]
    options = {"lambda": 0.5, "max_df": 6, "inter": 10, "method": "GCV", "mono": True, "df": None}
    assert fitted.specials[0] == Special(label, "pb", options, {0: "x^0.4", "by": "g"}, ("x", "g"))
    assert fitted.specials[1].options == {1: [-2, 0.5]}
    assert reloaded(fitted).specials == fitted.specials
    assert_allclose(inputs[0], DATA["x"] ** 0.4)
    assert inputs["by"].tolist() == DATA["g"].tolist()


def test_levels_of_special_inputs():
    n = 30_000
    data = pd.DataFrame({"y": np.ones(n), "id": np.arange(n).astype(str), "k": np.arange(n) % 3, "one": "a"})
    frame = build("y ~ random(id) + random(factor(k)) + random(one) + random(factor(k):factor(one))", data)
    counts = [len(inputs[0].categories) for inputs in frame.take_matrices()["mu"].specials]
    assert counts == [n, 3, 1, 3]
    new = reloaded(frame.designs["mu"]).evaluate({"id": [7, -1], "k": ["2", "other"]}, skip=[2, 3])
    assert new.specials[0][0].tolist() == ["7", -1]
    assert new.specials[1][0].tolist() == [2, "other"]
    assert new.specials[2:] == [None, None]


def test_missing_special_inputs_drop_rows():
    assert build("y ~ random(g)", DATA.assign(g=DATA["g"].mask(DATA["k"] == 0))).n_dropped == 6


def test_a_knot_on_a_boundary_gives_rs_basis():
    data = {"y": [1, 2, 3], "x": [0, 3, 18]}
    inside = [0.59375, 0.2604167, 0.0208333, 0, 0]
    expected = [[0] * 6, [*inside, 0], [0, 0, 0, 0, 1, 0]]
    assert_allclose(matrix("y ~ bs(x, knots=c(6, 12, 18))", data)[:, 1:], expected, atol=1e-7)
    expected = [[1, 0, 0, 0, 0, 0], [0.125, *inside], [0, 0, 0, 0, 0, 1]]
    assert_allclose(matrix("y ~ bs(x, knots=c(0, 6, 12))", data)[:, 1:], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("as.numeric(ifelse(k > 1, '10', '20'))", [20, 10, 10]),
        ("as.numeric(paste0(k, '0'))", [10, 20, 30]),
        ("floor(log(10^k, 10))", [1, 2, 3]),
        ("floor(log(2^(k + 27), base=2))", [28, 29, 30]),
    ],
)
def test_numbers_are_exact(term, expected):
    assert matrix(f"y ~ {term}", DATA)[:3, 1].tolist() == expected


def test_a_design_trained_on_codes_of_text_keeps_them():
    term = "as.numeric(paste0(k, '0'))"
    saved = design(f"y ~ {term}", DATA).to_dict() | {"state": {term: ["00", "10", "20", "30"]}}
    assert Design.from_dict(saved).evaluate({"k": [3]}).x[0, 1] == 4


@pytest.mark.parametrize(
    "right", ["g * h * x", "0 + g:h", "poly(x, 2):C(g, Sum):ns(z, 2):h + g", "ordered(k) * g", "x:z + h:poly(x, 2)"]
)
def test_terms_as_codes_multiply_out_to_the_matrix(right):
    built = build(f"y ~ {right}", DATA).take_matrices()["mu"]
    x = np.ones_like(built.x)
    for term in built.terms:
        if term.codes is not None:
            x[:, term.columns] *= term.table.toarray()[term.codes]
        if term.values is not None:
            x[:, term.columns] *= term.values[:, term.source]
    assert_allclose(x, built.x)


def test_several_inputs_of_a_special_term():
    formula = "y ~ lo(~ x + log(k + 1), span=0.4) + ri(x.vars=c('x', 'z'), Lp=1) + ri(x.vars=paste0(v, ''))"
    frame = build(formula, DATA, {"v": ["z", "k"]})
    fitted = reloaded(frame.designs["mu"])
    assert [special.inputs for special in fitted.specials] == [
        {0: "x", 1: "log(k + 1)"},
        {0: "x", 1: "z"},
        {0: "z", 1: "k"},
    ]
    assert [special.options for special in fitted.specials] == [{"span": 0.4}, {"Lp": 1}, {}]
    assert_array_equal(fitted.evaluate(DATA).specials[2][1], DATA["k"])
    assert formula_variables("y ~ ri(x.vars=v)", DATA, {"v": ["z", "k"]}) == ["y", "z", "k"]


def test_a_map_is_kept_as_plain_data():
    neighbours = {1: np.array([2, 3]), 2: {1}, "3": (1,)}
    frame = build(
        "y ~ s(k, bs='mrf', xt=list(nb=near)) + te(x, z, bs=c('cr', 'cc'), m=list(c(2, 1), NULL))",
        DATA,
        {"near": neighbours},
    )
    for fitted in (reloaded(frame.designs["mu"]), design(frame.formulas, frame.data, frame.scope)):
        assert fitted.specials[0].options["xt"] == {"nb": {"1": [2, 3], "2": [1], "3": [1]}}
        assert fitted.specials[1].options == {"bs": ["cr", "cc"], "m": [[2, 1], None]}
