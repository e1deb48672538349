import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from gamlsspy.autodiff import NUMERIC, NUMERIC_POSITIVE, derivatives, polygamma, primitive


@primitive(NUMERIC, lambda v, x: -0.5 * (bessel(v - 1, x) + bessel(v + 1, x)))
def bessel(v, x):
    return special.kv(v, x)


@primitive(NUMERIC_POSITIVE, NUMERIC)
def power(a, b):
    return a**b


CASES = {
    "ratio": (lambda a, b: (a - b) ** 2 / (a * b) - 3 / b, lambda a, b: (a - b) ** 2 / (a * b) - 3 / b),
    "cancel": (lambda a, b: np.log(np.exp(a) / np.exp(b)) * a / a, lambda a, b: a - b),
    "power": (lambda a, b: a**b + np.sqrt(a) * np.exp(b) ** 0.3, lambda a, b: a**b + mp.sqrt(a) * mp.exp(0.3 * b)),
    "gamma": (
        lambda a, b: special.betaln(a, b) + special.gammaln(a * b),
        lambda a, b: mp.log(mp.beta(a, b) * mp.gamma(a * b)),
    ),
    "logit": (lambda a, b: np.log1p(-special.expit(a * b)), lambda a, b: -mp.log(1 + mp.exp(a * b))),
    "probit": (lambda a, b: np.log(1 - special.ndtr(a - b)), lambda a, b: mp.log(mp.ncdf(b - a))),
    "sinh": (lambda a, b: np.sinh(a * np.arcsinh(b)) + np.tanh(a), lambda a, b: mp.sinh(a * mp.asinh(b)) + mp.tanh(a)),
    "sum": (
        lambda a, b: np.logaddexp(a, 2 * b) * np.hypot(a, b),
        lambda a, b: mp.log(mp.e**a + mp.e ** (2 * b)) * mp.hypot(a, b),
    ),
    "branch": (
        lambda a, b: np.where(a > 0, special.xlogy(a, b), np.log(-a)) - (b > 0) * a,
        lambda a, b: a * mp.log(b) - a,
    ),
    "mixed rules": (lambda a, b: np.log(bessel(a, b)), lambda a, b: mp.log(mp.besselk(a, b))),
    "differenced": (power, lambda a, b: a**b),
    "unknown ufunc": (lambda a, b: special.i0(a * b), lambda a, b: mp.besseli(0, a * b)),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("point", [(0.7, 1.9), (2.3, 0.4)])
def test_matches_mpmath(name, point):
    ours, exact = CASES[name]
    value, gradient, hessian = derivatives(lambda a, b: ours(a, b), ("a", "b"), a=point[0], b=point[1])
    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
    expected = [float(mp.diff(exact, point, order)) for order in orders]
    tolerance = 1e-6 if name in ("mixed rules", "differenced", "unknown ufunc") else 1e-12
    assert_allclose([value, *gradient, *hessian.ravel()], expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("factor", [1.0, -2.0])
def test_logistic_functions_of_many_rows_are_scipys(factor):
    x = np.linspace(-350, 350, 1001)
    value, slope, curvature = derivatives(lambda x: special.log_expit(factor * x), ("x",), x=x)
    above, below = special.expit(factor * x), special.expit(-factor * x)
    expected = [special.log_expit(factor * x), factor * below, -(factor**2) * above * below]
    np.testing.assert_allclose([value, slope[0], curvature[0, 0]], expected, rtol=1e-14)


def test_logit_complement_survives_far_tail():
    value, gradient, _ = derivatives(lambda x: np.log(1 - special.expit(x)), ("x",), x=800.0)
    assert (value, gradient[0]) == (-800, -1)


@given(st.floats(-6, 9))
def test_trigamma(exponent):
    x = 10**exponent * np.linspace(1, 3, 200)
    assert_allclose(polygamma(1, x), special.polygamma(1, x), rtol=1e-13)
