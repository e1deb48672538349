"""patsy's spelling, and names from the caller's scope."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from gamlsspy.formula import caller_scope
from tests.formula.helpers import build, design, matrix, reloaded, sample

DATA = sample().assign(**{"a b": np.arange(24.0) ** 2})


def bend(x, at=3):
    return (x - at).clip(lower=0)


def zscore(x):
    return (x - x.mean()) / x.std()


SCOPE = {"np": np, "bend": bend, "power": 3, "knots": np.array([3.0, 7.0]), "special": special, "Sum": patsy.Sum}
SCOPE |= {"own": np.array([[1, 0], [0, 1], [-2, -1]]), "named": patsy.ContrastMatrix([[1], [0], [-1]], ["[a-c]"])}


@pytest.mark.parametrize(
    "formula",
    [
        "C(k)",
        "C(np.floor(z))",
        "0 + g",
        "C(g, Sum)",
        "C(g, Sum('a'))",
        "C(g, Sum(omit=1))",
        "C(k, Helmert)",
        "C(k, Diff())",
        "C(k, Poly)",
        "C(k, Poly(scores=[1, 2, 5, 9]))",
        'C(g, Treatment(reference="b"))',
        "C(g,Treatment(2))",
        "C(g, Treatment(-1))",
        "C(k, contrast=Treatment(3))",
        "C(g, levels=['c', 'a', 'b'])",
        "C(g, own)",
        "C(g, named)",
        "C(g, [[1, 2], [3, 4], [5, 7]])",
        "g * h",
        "x * g",
        "x + x:g",
        "Q('a b')",
        "np.log(x) + np.power(x, 2) + np.maximum(x, 3) + np.arctan(z) + np.round(z, 1)",
        "np.where(x > 3, x, 0) + np.clip(z, -0.5, 0.5)",
        "I(x**2) + I(-x) + I(x/2+z) + I(k%2) + I(x//2) + I(x**-1)",
        "I(x>3)",
        "I((x > 3) & ~(z > 0))",
        "I(x - np.mean(x)) + I(z / np.std(z)) + np.sin(np.pi * x / 5)",
        "center(x) + standardize(z) + standardize(k, ddof=1, center=False)",
        "bs(x, df=5)",
        "bs(x, df=5, degree=2, include_intercept=True)",
        "bs(x, knots=knots, lower_bound=0, upper_bound=13)",
        "bs(x, knots=(3, 6), degree=0)",
        "cr(x, df=4)",
        "cr(x, df=3, constraints='center')",
        "cr(x, knots=[3, 6])",
        "cc(x, df=4, lower_bound=0, upper_bound=12)",
        "cc(x, 3, constraints='center')",
        "bend(x) + bend(x, at=power * 2) + I(x ** power)",
        "special.erf(z)",
    ],
)
def test_names_and_values_are_patsys(formula):
    expected = patsy.dmatrix(formula, DATA, eval_env=patsy.EvalEnvironment([SCOPE]), return_type="dataframe")
    frame = build("y ~ " + formula, DATA, SCOPE)
    fitted = frame.designs["mu"]
    assert sorted(fitted.column_names) == sorted(expected.columns)
    assert_allclose(frame.take_matrices()["mu"].x, expected[fitted.column_names], atol=1e-12)
    again = reloaded(fitted, {"bend": bend, "special.erf": special.erf})
    assert_allclose(again.evaluate(DATA[5:8]).x, expected[fitted.column_names][5:8], atol=1e-12)


def test_caller_scope_has_locals_before_globals():
    bend = 1
    scope = next(iter([caller_scope() for _ in range(1)]))
    assert scope["bend"] == bend
    assert scope["zscore"] is zscore


def test_columns_come_before_the_scope_and_constants_are_copied():
    scope = {"x": 5, "cuts": [0, 4, 20], "unused": lambda: 0, "np": np}
    frame = build("y ~ x + cut(x, cuts) + np.log(x)", DATA, scope)
    expected = frame.take_matrices()["mu"].x
    scope["cuts"][1] = 9
    assert frame.scope == {"cuts": [0, 4, 20]}
    assert_array_equal(expected[:, 1], DATA["x"])
    assert_array_equal(pickle.loads(pickle.dumps(frame)).designs["mu"].evaluate(DATA).x, expected)


def test_a_vector_in_the_scope_becomes_a_column():
    v = pd.Series(np.arange(24.0))[::-1]
    frame = build("y ~ v", DATA, {"v": v}, subset="x > 2")
    assert_array_equal(frame.take_matrices()["mu"].x[:, 1], np.arange(4, 24))
    assert_array_equal(matrix("y ~ v", frame.data[::-1], {"v": v})[:, 1], np.arange(23, 3, -1))
    with pytest.raises(ValueError, match="no column 'v'"):
        frame.designs["mu"].evaluate(DATA)
    with pytest.raises(ValueError, match="has 3 values"):
        build("y ~ v", DATA, {"v": [1, 2, 3]})


def test_a_function_that_mixes_rows_serves_only_the_training_rows():
    frame = build("y ~ zscore(x)", DATA, {"zscore": zscore})
    assert_allclose(frame.designs["mu"].evaluate(DATA).x[:, 1], zscore(DATA["x"]))
    with pytest.raises(ValueError, match="depends on the other rows"):
        frame.designs["mu"].evaluate(DATA[:5])


def test_a_function_cannot_change_the_data():
    def double(x):
        x *= 2
        return x

    assert_array_equal(matrix("y ~ double(x) + x", DATA, {"double": double})[:, 1:], np.outer(DATA["x"], [2, 1]))


def test_a_function_gets_dates_and_may_return_text():
    data = DATA.assign(day=pd.date_range("2024-01-20", periods=24))
    fitted = design("y ~ month(day)", data, {"month": lambda day: day.dt.strftime("m%m")})
    assert fitted.column_names == ["Intercept", "month(day)[T.m02]"]
    assert_array_equal(fitted.evaluate({"day": ["2025-02-01", "2025-01-31"]}).x[:, 1], [1, 0])


def test_hiding_a_built_in_warns():
    with pytest.warns(UserWarning, match="built-in sqrt"):
        x = matrix("y ~ sqrt(x)", DATA, {"sqrt": bend, "__name__": bend.__module__})
    assert_allclose(x[:, 1], np.sqrt(DATA["x"]))
