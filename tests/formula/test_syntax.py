"""Parsing, labels, and changes to formulas."""

import pickle

import pytest

from gamlsspy.formula import (
    FormulaError,
    addable,
    droppable,
    formula_variables,
    split_bars,
    term_labels,
    update_formula,
)
from tests.formula.helpers import build, sample


@pytest.mark.parametrize(
    ("formula", "labels"),
    [
        ("y~x+a+x:z+b+z", ["x", "a", "b", "z", "x:z"]),
        ("x + z", ["x", "z"]),
        ("~ 1", []),
        ("y ~ I( x ^ 2 )+I(x**2)+I(x/ -2)", ["I(x^2)", "I(x ** 2)", "I(x / -2)"]),
        ("~ pb(age ^ 0.4,df = 3, max.df=5)", ["pb(age^0.4, df=3, max.df=5)"]),
        ("~ offset(log(t)) + `a b` * `c`", ["`a b`", "c", "`a b`:c", "offset(log(t))"]),
        ("~ (x>2):g + `TRUE` + âge", ["`TRUE`", "âge", "(x > 2):g"]),
        ("y ~ a + # a remark\n  b", ["a", "b"]),
        ("y ~ (a + b)**2", ["a", "b", "a:b"]),
        ("y ~ splines::ns(x,3)", ["splines::ns(x, 3)"]),
    ],
)
def test_labels_are_normalised_and_valid_formula_text(formula, labels):
    assert term_labels(formula) == labels
    assert term_labels(" + ".join(["1", *labels])) == labels


@pytest.mark.parametrize(
    ("formula", "cause", "place"),
    [
        ("y ~ x + log(z", "never closed", "("),
        ("y ~ x + `z", "never closed", "`"),
        ("y ~ x z", "operator is missing", "z"),
        ("y ~ x + * z", "unexpected '*'", "*"),
        ("y ~ x ~ z", "only one ~", "~"),
        ("y = x", "use ~", "="),
        ("y ~ d$x", "without data$", "$"),
        ("y ~ x[1]", "indexing", "["),
        ("y \u223c x", "typographic", "\u223c"),
        ("y ~ x + 1 | g", "in parentheses", "x + 1 | g"),
        ("y ~ 2 * x", "I()", "2"),
        ("y ~ x^0.5", "I(x^0.5)", "x^0.5"),
        ("y ~ 'x'", "backticks", "'x'"),
        ("y ~ x + lgo(z)", "no function lgo", "lgo(z)"),
        ("y ~ nn(x)", "pb(x)", "nn(x)"),
        ("y ~ I(x - x.mean())", "mean(x)", "x.mean()"),
        ("y ~ x + log(zz)", "no column 'zz'", "zz"),
        ("y ~ log(2)", "uses no column", "log(2)"),
        ("y ~ I(mean(x))", "is a constant", "I(mean(x))"),
        ("y ~ log(g)", "holds text", "log(g)"),
        ("y ~ poly(x, 2, row=TRUE)", "no argument 'row'", "poly(x, 2, row=TRUE)"),
        ("y ~ poly(k, 4)", "distinct values", "poly(k, 4)"),
        ("y ~ I(x == c(1, 2))", "vector of 2", "x == c(1, 2)"),
        ("y ~ I(1 < x < 3)", "cannot be chained", "<"),
        ("y ~ g:offset(x)", "interaction", "offset(x)"),
        ("y ~ g * pb(x)", "by=", "pb(x)"),
        ("y ~ I(pb(x))", "by=", "pb(x)"),
        ("y ~ . - Z", "did you mean z", "Z"),
        ("y ~ relevel(factor(g), 'q')", "'q' is not a level", "relevel(factor(g), 'q')"),
        ("y ~ cut(x, quantile(x))", "include.lowest", "cut(x, quantile(x))"),
        ("y ~ C(g, h)", "must name contrasts", "C(g, h)"),
        ("y ~ poly(x, 2)[, 3]", "from 1 to 2", "poly(x, 2)[, 3]"),
        ("y ~ C(g, ['a', 'b'])", "levels=", "C(g, ['a', 'b'])"),
        ("y ~ x:(1 | g)", "interaction", "(1 | g)"),
        ("y ~ (0 | g)", "no effects", "0"),
        ("y ~ (x | 1)", "grouping column", "1"),
        ("y ~ (1 | g | h | k)", "one bar", "1 | g | h | k"),
        ("y ~ (pb(x) | g)", "by itself", "pb(x)"),
        ("y ~ (1 | gg)", "no column 'gg'", "gg"),
        ("y ~ re(random=~1 | g, level=0)", "level=", "0"),
        ("y ~ re(random=list(g=pdIdent(~x)))", "pdIdent", "pdIdent(~x)"),
        ("y ~ re(random=~1)", "needs a group", "~1"),
        ("y ~ ga(~s(x), select=TRUE)", "select=", "TRUE"),
        ("y ~ ga(~s(x), method='GCV.Cp')", "GCV.Cp", "'GCV.Cp'"),
        ("y ~ Surv(x, k > 0)", "whole left side", "Surv(x, k > 0)"),
        ("~ x", "needs a response", "x"),
    ],
)
def test_errors_name_the_cause_and_point_at_it(formula, cause, place):
    with pytest.raises(FormulaError) as caught:
        build(formula, sample())
    first, text, carets = str(caught.value).split("\n")
    assert cause in first
    assert "".join(c for c, mark in zip(text, carets) if mark == "^") == place
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_power_outside_i_warns():
    with pytest.warns(UserWarning, match=r"x\^2 is just x") as record:
        assert build("y ~ x + x^2", sample()).designs["mu"].column_names == ["Intercept", "x"]
    assert record[0].filename == build.__code__.co_filename


def test_a_long_sum_is_not_nesting():
    names = [f"x{i}" for i in range(4000)]
    assert term_labels(" + ".join(names)) == names


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y ~ x", ". ~ . + z", "y ~ x + z"),
        ("y ~ x + z", "~ . - x", "y ~ z"),
        ("~ x", "~ . - x", "~ 1"),
        ("y ~ x - 1", "~ . + z", "y ~ x + z - 1"),
        ("y ~ x - 1", "~ . + 1", "y ~ x"),
        ("y ~ x - 1", "~ . - x", "y ~ 0"),
        ("y ~ a * b", "log(.) ~ . - b:a", "log(y) ~ a + b"),
        ("y - x ~ a", ". / 2 ~ .", "(y - x) / 2 ~ a"),
        ("y ~ a + b", "~ .^2", "y ~ a + b + a:b"),
        ("y ~ offset(t) + pb(x,df=3)", "~ . + g", "y ~ pb(x, df=3) + g + offset(t)"),
        ("y ~ offset(t) + pb(x,df=3)", "~ . - pb(x, df = 3)", "y ~ offset(t)"),
        ("y ~ .", "w ~ z", "w ~ z"),
    ],
)
def test_update(old, new, expected):
    assert update_formula(old, new) == expected
    assert update_formula(expected, "~ .") == expected


def test_scopes_respect_marginality():
    assert droppable("y ~ a * b + c + pb(x) + offset(t)") == ["c", "pb(x)", "a:b"]
    assert addable("y ~ a + b", "~ (a + b + c)^3 + offset(t)") == ["c", "a:b"]
    assert addable("y ~ b * a", "~ a * b") == []
    assert addable("y ~ a + b", "~ .^2 + pb(x)") == ["pb(x)", "a:b"]


def test_formula_variables():
    columns = ["df", "g", "log", "x", "y", "Sum"]
    assert formula_variables("log(y) ~ pb(x, df=k) + C(g, Sum)", columns) == ["y", "x", "g"]
    assert formula_variables("y ~ . - Sum - log", columns) == ["y", "df", "g", "x"]


@pytest.mark.parametrize(
    ("formula", "parts"),
    [
        ("y ~ s(x) | s(z) | .", ["y ~ s(x)", "~ s(z)", "~ s(z)"]),
        ("y ~ x + (1|g) + I(a|b)", ["y ~ x + (1|g) + I(a|b)"]),
        ("y ~ a + (1|g) | . + b | 1", ["y ~ a + (1 | g)", "~ (a + (1 | g)) + b", "~ 1"]),
    ],
)
def test_split_bars(formula, parts):
    assert split_bars(formula) == parts


def test_ga_is_its_terms():
    assert term_labels("y ~ g + ga(~ s(a) + te(a, b), method='REML')") == ["g", "s(a)", "te(a, b)"]
