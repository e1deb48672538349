"""Size limits, damaged or hostile saved designs, and arbitrary text."""

import copy
import json
import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gamlsspy.formula import Design, FormulaError, Response, term_labels
from gamlsspy.formula.calls import FUNCTIONS
from tests.formula.helpers import build, design, reloaded, sample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DATA = sample().assign(m=[np.nan, 1.0, 2.0] * 8, flag=[True, False] * 12)
DATA["o"] = pd.Categorical(DATA["g"], ["c", "a", "b"], ordered=True)
SAVED = design(
    "y ~ poly(x, 2) * g + ns(z, 3) + bs(x, 4) + cr(x, 3, constraints='center') + C(k, Sum) + o + cut(x, 2)"
    " + scale(z) + I(x - mean(x) * a) + as.numeric(o) + factor(h, levels=c('v', 'u')) + pb(x, df=3) + offset(z)"
    " + (z + h | g:k)",
    DATA,
    {"a": 2},
).to_dict()
WIDE = " + ".join(f"I(x^{i})" for i in range(40))


def test_an_id_column_is_refused_before_allocation():
    data = pd.DataFrame({"y": np.ones(100_000), "id": [f"p{i}" for i in range(100_000)]})
    with pytest.raises(FormulaError, match=r"5,000 columns.*id has 100,000 levels.*random\(id\)"):
        build("y ~ id", data)


def test_cells_are_limited():
    data = {"y": np.ones(300_000), "k": np.arange(300_000) % 4000}
    matrices = build("y ~ factor(k)", data).take_matrices()["mu"]
    assert matrices.terms[1].codes.max() == 3999
    with pytest.raises(ValueError, match="cells"):
        _ = matrices.x
    with pytest.raises(FormulaError, match=r"cells.*poly"):
        build("y ~ poly(k, 15):poly(k, 16):poly(k, 17)", data)


@pytest.mark.parametrize(
    "right",
    [
        f"({WIDE})^40",
        WIDE.replace("+", "*"),
        "poly(x, 20):poly(z, 20):factor(x)",
        "poly(x, z, k, y, degree=50, raw=TRUE)",
        "poly(x, 1e9, raw=TRUE)",
        "bs(x, df=1e9)",
        "bs(x, degree=1e9)",
        "ns(x, knots=seq(1, 2, length.out=1e4))",
        "cut(x, 1e9)",
        "I(x %in% 1:1e12)",
        "I(x %in% seq(0, 1, by=1e-300))",
        "I(x %in% rep(1:1000, 1e6))",
        "I(x %in% np.arange(1e12))",
        "(" * 500 + "x" + ")" * 500,
        "I(" + "-" * 500 + "x)",
        "I(x" + "^x" * 500 + ")",
        "x+" * 200_000 + "x",
    ],
    ids=lambda right: right[:30],
)
def test_runaway_formulas_are_refused(right):
    tracemalloc.start()
    try:
        with pytest.raises(FormulaError) as caught:
            build(f"y ~ {right}", DATA)
        with pytest.raises(ValueError, match="damaged"):
            Design.from_dict(SAVED | {"formula": right, "specials": {}, "shapes": {right: SAVED["shapes"]["x"]}}, {})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize(
    "call",
    [
        "os.mkdir({})",
        "mkdir({})",
        "np.save({}, x)",
        "np.os.mkdir({})",
        "open({}, 'w')",
        "__import__('os').mkdir({})",
        "eval({})",
        "x.tofile({})",
        "x.__class__({})",
    ],
)
@pytest.mark.parametrize("place", ["I(x + {})", "pb(x, df={})", "C(g, {})"])
def test_a_saved_formula_reaches_no_other_code(call, place, tmp_path):
    label = place.format(call.format(repr(str(tmp_path / "made"))))
    shapes = SAVED["shapes"] | {label: SAVED["shapes"]["g" if label.startswith("C") else "x"]}
    specials = {label: [["df", 3]]} if label.startswith("pb") else {}
    scope = {"os": os, "np": np, "mkdir": os.mkdir}
    with pytest.raises(ValueError, match="damaged"):
        Design.from_dict(SAVED | {"formula": label, "shapes": shapes, "specials": specials}, scope)
    with pytest.raises(ValueError, match="damaged"):
        Response.from_dict(SAVED | {"expression": label, "levels": None}, scope)
    assert not list(tmp_path.iterdir())


def test_the_callers_function_must_be_supplied_again():
    fitted = design("y ~ mine(x)", DATA, {"mine": np.cbrt})
    with pytest.raises(ValueError, match="function 'mine'"):
        reloaded(fitted)
    assert_array_equal(reloaded(fitted, {"mine": np.cbrt}).evaluate({"x": [8]}).x, [[1, 2]])


def test_infinite_constants_survive_saving():
    fitted = design("y ~ cut(x, cuts)", DATA, {"cuts": [-np.inf, 3, np.inf]})
    assert_array_equal(reloaded(fitted).evaluate({"x": [-1e9, 1e9]}).x[:, 1], [0, 1])


def test_a_design_does_not_grow_with_the_rows():
    sizes = [len(json.dumps(design("y ~ poly(x, 2) + ns(z, 3) + g", sample(n)).to_dict())) for n in (50, 5000)]
    assert sizes[1] < 1.2 * sizes[0]


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


JUNK = [..., None, True, -1, 0, 10**400, 1e300, "", "x", [], [[]], [1, 1], {}, np.nan, {"a": 1}]


@settings(max_examples=500)
@given(st.sampled_from(list(paths(SAVED))[1:]), st.sampled_from(JUNK))
def test_damage_gives_a_value_error_or_a_whole_matrix(path, junk):
    saved = parent = copy.deepcopy(SAVED)
    for key in path[:-1]:
        parent = parent[key]
    if junk is ...:
        del parent[path[-1]]
    else:
        parent[path[-1]] = junk
    try:
        loaded = Design.from_dict(saved, {})
        x = loaded.evaluate(DATA).x
    except ValueError:
        return
    assert x.shape == (len(DATA), len(loaded.column_names))


ATOMS = [*DATA.columns, *["x", "g"] * 3, "0", "1", "2", "3", "-1", "0.5", "1e308", "Inf", "NA", "NULL", "TRUE", "'a'"]
ATOMS += ["c(2, 5)", "c()", "[[1], [2]]", "Sum", ".", "poly(x, 2)", "factor(k)", "(x | g)", "(1 | g/k)", "~x"]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "==", "<", "&", "|"]
KEYWORDS = [""] * 12 + [f"{name}=" for name in ["df", "knots", "levels", "labels", "degree", "by", "sep", "base"]]
STRUCTURAL = [
    "I",
    "factor",
    "C",
    "cut",
    "poly",
    "bs",
    "ns",
    "cr",
    "scale",
    "ifelse",
    "pb",
    "random",
    "offset",
    "",
    "!",
    "Surv",
    "lo",
    "re",
    "list",
]


def compound(inner):
    names = st.sampled_from(STRUCTURAL) | st.sampled_from(sorted(FUNCTIONS))
    arguments = st.lists(st.builds(str.__add__, st.sampled_from(KEYWORDS), inner), min_size=1, max_size=3)
    calls = st.builds(lambda name, args: f"{name}({', '.join(args)})", names, arguments)
    return calls | st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner)


EXPRESSIONS = st.recursive(st.sampled_from(ATOMS), compound, max_leaves=6)
SOUP = st.lists(st.sampled_from(ATOMS + OPERATORS + STRUCTURAL + list("()[],=~`'\" \n\\#"))).map("".join)


@settings(max_examples=800)
@given(st.text() | (SOUP | EXPRESSIONS).map("y ~ {}".format) | EXPRESSIONS.map("{} ~ x".format))
def test_any_text_builds_or_raises_our_error(formula):
    try:
        frame = build(formula, DATA)
    except FormulaError as error:
        assert "^" in str(error).split("\n")[-1]
        return
    fitted, x = frame.designs["mu"], frame.take_matrices()["mu"].x
    assert np.isfinite(x).all()
    assert not np.isnan(frame.y).any() if frame.response.is_censored else np.isfinite(frame.y).all()
    assert x.shape == (len(frame.index), len(set(fitted.column_names)))
    assert_allclose(reloaded(fitted).evaluate(frame.data[-2:]).x, x[-2:], rtol=1e-9, atol=1e-12)
    assert {term.label for term in fitted.terms} - {"Intercept"} <= set(term_labels(fitted.formula))
