import itertools

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from gamlsspy import families
from gamlsspy.autodiff import Graph, Program, derivatives, differentiate
from gamlsspy.families.kernels import Student
from gamlsspy.families.numerics.gamma_moment import log_gamma_moment
from gamlsspy.families.special import smooth
from gamlsspy.families.special.bessel import log_bessel
from gamlsspy.families.special.tails import beta_tails, gamma_tails


def magnitudes(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


def derivative(function, orders, *values):
    graph = Graph()
    inputs = [graph.input(str(k)) for k in range(len(values))]
    node = function(*inputs)
    for variable in np.repeat(range(len(orders)), orders):
        node = differentiate(node, inputs[variable])
    with np.errstate(all="ignore"):
        return Program([node], inputs).run([np.float64(value) for value in values])[0]


def stirling_error(r):
    return mp.loggamma(1 / r) + (1 / r - 0.5) * mp.log(r) + 1 / r - mp.log(2 * mp.pi) / 2


@pytest.mark.parametrize(
    ("function", "exact", "signs"),
    [
        (smooth.expm1_ratio, lambda x: mp.expm1(x) / x, (-1, 1)),
        (smooth.expm1_remainder, lambda x: (mp.expm1(x) - x) / x**2, (-1, 1)),
        (smooth.log1p_ratio, lambda x: mp.log1p(x) / x, (-1, 1)),
        (smooth.stirling_error, stirling_error, (1,)),
    ],
)
def test_series_and_formula_are_accurate_on_both_sides_of_the_switch(function, exact, signs):
    x = np.outer(signs, [1e-9, 0.0099, 0.0101, 0.049, 0.051, 0.079, 0.081, 0.9]).ravel()
    found = derivatives(lambda x: function(x), wrt=["x"], x=x)
    with mp.workdps(60):
        for order, (array, tolerance) in enumerate(zip(found, (1e-12, 1e-10, 1e-8))):
            expected = [float(mp.diff(exact, mp.mpf(point), order)) for point in x[:60]]
            np.testing.assert_allclose(array.ravel()[:60], expected, rtol=tolerance)


@given(magnitudes(-2, 2.6), magnitudes(-12, 2.5))
def test_log_bessel(order, x):
    with mp.workdps(30):
        expected = float(mp.log(mp.besselk(order, x) * mp.sqrt(2 * x / mp.pi)) + x)
    assert log_bessel(-order, np.log(x)) == pytest.approx(expected, rel=1e-12, abs=1e-13)


@pytest.mark.parametrize(
    ("order", "x"),
    [(0.01, 1e-9), (-0.5, 0.3), (2.3, 1e-5), (1e-9, 2.0), (7.5, 4.0), (-40.2, 25.0), (3.1, 1e6), (900, 3)],
)
def test_derivatives_of_log_bessel(order, x):
    def exact(v, t):
        return mp.log(mp.besselk(v, mp.exp(t)) * mp.sqrt(2 * mp.exp(t) / mp.pi)) + mp.exp(t)

    with mp.workdps(25):
        for orders in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (1, 2)]:
            expected, error = (
                float(mp.diff(exact, (order + 1e-13, np.log(x)), orders)),
                1e-11 if sum(orders) < 3 else 1e-7,
            )
            assert derivative(log_bessel, orders, order, np.log(x)) == pytest.approx(expected, rel=error, abs=error), (
                orders
            )


def test_traced_log_bessel_on_many_unlike_rows():
    rng = np.random.default_rng(0)
    order, log_x = np.exp(rng.uniform(-5, 12, 3000)), rng.uniform(-25, 20, 3000)
    found = derivatives(lambda v, t: log_bessel(v, t), wrt=["t"], v=order, t=log_x)[0]
    np.testing.assert_allclose(found, log_bessel(order, log_x), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize(
    ("y", "t", "sigma"),
    [
        (7, 0.4, 0.6),
        (90, 0.01, 1.5),
        (90, 0.5, 0.3),
        (700, 0.3, 0.6),
        (400, 1, 1e-5),
        (30000, 1e-4, 0.6),
        (3000, 0.002, 0.6),
    ],
)
def test_derivatives_of_the_gamma_moment(y, t, sigma):
    def exact(log_t, log_sigma):
        t, sigma = mp.exp(log_t), mp.exp(log_sigma)
        return mp.log(mp.hyp2f0(-y, 1 / sigma, -t * sigma, maxterms=10**6))

    with mp.workdps(25):
        for orders in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)][: 6 if y < 1000 else 3]:
            found = derivative(lambda *logs: log_gamma_moment(y, *logs), orders, np.log(t), np.log(sigma))
            error = 1e-13 if not any(orders) else 1e-9 if y > 60 else 1e-6
            assert found == pytest.approx(float(mp.diff(exact, np.log([t, sigma]), orders)), rel=error), orders


@pytest.mark.parametrize("n", [0.5, 3.0, 2000.0])
def test_log_rising_on_both_sides_of_its_switch(n):
    def exact(n, t):
        return mp.loggamma(mp.exp(-t) + n) - mp.loggamma(mp.exp(-t)) + n * t

    t = np.log([1e-12, 1e-4, 0.0199, 0.0201, 0.3, 1e5])
    value, first, second = derivatives(lambda n, t: smooth.log_rising(n, np.exp(t)), wrt=["n", "t"], n=n, t=t)
    with mp.workdps(60):
        for orders, found in {(0, 0): value, (1, 0): first[0], (0, 1): first[1], (0, 2): second[1, 1]}.items():
            expected = [float(mp.diff(exact, (n, point), orders)) for point in t]
            # Terms of the size of n cancel, except that derivatives in the step shrink with it.
            rounding = 1e-15 * n * (np.minimum(np.exp(t), 1) if orders[1] else 1)
            assert (np.abs(found - expected) <= 1e-10 * np.abs(expected) + rounding).all(), orders


@given(magnitudes(-3, 3), magnitudes(-8, 4))
def test_gamma_tails(a, x):
    with mp.workdps(40):
        expected = [mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)]
    with np.errstate(all="ignore"):
        found = gamma_tails(a, x)
    np.testing.assert_allclose(found, [float(mp.log(tail)) for tail in expected], rtol=1e-10, atol=1e-16)


@given(magnitudes(-2, 2.5), magnitudes(-2, 2.5), st.floats(-40, 40))
def test_beta_tails(a, b, log_odds):
    with mp.workdps(60):
        x = mp.sigmoid(log_odds)
        expected = [mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, 1 - x, regularized=True)]
    with np.errstate(all="ignore"):
        found = beta_tails(a, b, log_odds)
    np.testing.assert_allclose(found, [float(mp.log(tail)) for tail in expected], rtol=1e-10, atol=1e-16)


@pytest.mark.parametrize("p", [1e-12, 0.03, 0.5, 0.996])
@pytest.mark.parametrize("widest", [0.1, 0.3, 5.0])
def test_quantiles_of_many_rows_are_those_of_each(p, widest):
    sigma = np.linspace(0.1, widest, 5000)
    gamma = stats.gamma.ppf(p, sigma**-2, scale=sigma**2)
    np.testing.assert_allclose(families.GA().ppf(p, mu=1, sigma=sigma), gamma, rtol=1e-11, atol=1e-290)
    many = families.BCT().ppf(p, mu=1, sigma=0.1 + sigma / 50, nu=-1, tau=1 + 1 / sigma)
    few = families.BCT().ppf(p, mu=1, sigma=0.1 + sigma[::50] / 50, nu=-1, tau=1 + 1 / sigma[::50])
    np.testing.assert_allclose(many[::50], few, rtol=1e-11)
    inverse = families.IG().ppf(p, mu=2, sigma=sigma)
    np.testing.assert_allclose(stats.invgauss.cdf(inverse, 2 * sigma**2, scale=sigma**-2), p, rtol=1e-9)


@pytest.mark.parametrize("p", [1e-12, 0.03, 0.5, 0.996])
def test_quantiles_of_many_counts_are_scipys(p):
    mu = np.geomspace(1e-6, 1e4, 5000)
    np.testing.assert_array_equal(families.PO().ppf(p, mu=mu), stats.poisson.ppf(p, mu))
    np.testing.assert_array_equal(families.NBI().ppf(p, mu=mu, sigma=0.4), stats.nbinom.ppf(p, 2.5, 1 / (1 + 0.4 * mu)))
    chance = np.linspace(0, 1, 5000)
    np.testing.assert_array_equal(families.BI().ppf(p, mu=chance, bd=150), stats.binom.ppf(p, 150, chance))
    inflated = stats.poisson.ppf((p - 0.2) / 0.8, mu) if p > 0.2 else 0
    np.testing.assert_array_equal(families.ZIP().ppf(p, mu=mu, sigma=0.2), inflated)


@pytest.mark.parametrize(("name", "tau"), [("SEP1", 0.7), ("SEP2", 3.0), ("ST1", 0.8), ("ST2", 6.0)])
def test_skewed_tails_of_many_rows_are_those_of_each(name, tau):
    family, params = families.get_family(name), {"mu": 0, "sigma": 1, "nu": -2.5, "tau": tau}
    y = np.append(np.random.default_rng(0).standard_t(2, 300), [0, 1e-9, 1, 1, 25])
    alone = [-1, -2, -3, -4, -5, *range(0, 300, 30)]
    for function in (family.logcdf, family.logsf):
        each = [function(y[k], **params) for k in alone]
        np.testing.assert_allclose(function(y, **params)[alone], each, rtol=1e-10)


@pytest.mark.parametrize("df", [0.5, 6.0, 3e4, 1e10])
def test_t_scores_and_truncation_on_many_rows(df):
    y = np.append(np.random.default_rng(0).standard_t(3, 2000), [0, 1e-7, -30])
    with mp.workdps(30):
        tails = [mp.betainc(df / 2, 0.5, 0, df / (df + mp.mpf(x) ** 2), regularized=True) / 2 for x in y[-12:]]
    scores = -np.sign(y[-12:]) * special.ndtri_exp([float(mp.log(tail)) for tail in tails])
    np.testing.assert_allclose(families.TF().zscore(y, mu=0, sigma=1, nu=df)[-12:], scores, rtol=1e-12, atol=1e-12)
    with np.errstate(all="ignore"):
        found = Student(df).log_cdf(y)[-12:]
    np.testing.assert_allclose(found, special.log_ndtr(scores), rtol=1e-12, atol=1e-13)


@np.errstate(all="ignore")
def test_a_nearly_normal_t_where_its_tail_underflows():
    y = np.linspace(-39, -36, 301)
    for df in (1e9, 3e9):
        np.testing.assert_allclose(Student(df).log_cdf(y), special.log_ndtr(y) + y**4 / (4 * df), rtol=1e-8)


@np.errstate(all="ignore")
def test_many_rows_with_a_few_shapes():
    rng = np.random.default_rng(0)
    y, df = rng.standard_t(3, (3, 2000)), rng.choice([0.7, 5.0, 40.0, 300.0], 2000, p=[0.45, 0.45, 0.099, 0.001])
    np.testing.assert_allclose(Student(df).log_cdf(y), stats.t.logcdf(y, df), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("sigma", [0.01, 0.5, 4.0])
@pytest.mark.parametrize("y", [-1.0, 0.0, 1.9, 30.0])
def test_gamma_crps_is_the_integral_that_defines_it(sigma, y):
    gamma, start = stats.gamma(sigma**-2, scale=2 * sigma**2), max(y, 0)
    edges = np.unique([0, start, *gamma.ppf([1e-9, 0.01, 0.5, 0.99, 1 - 1e-9])])

    def square(t):
        return (special.gammainc(sigma**-2, t / (2 * sigma**2)) - (t >= start)) ** 2

    area = sum(integrate.quad(square, *ends)[0] for ends in itertools.pairwise(edges))
    found = families.Distribution("GA", {"mu": 2, "sigma": sigma}).crps(y)
    assert found == pytest.approx(area + start - y, rel=1e-7)


def test_stirlings_error_and_its_derivatives():
    x = np.exp(np.random.default_rng(0).uniform(-14, 16, 3000))  # enough to be looked up in a table
    found = derivatives(lambda r: smooth.stirling_error(r), wrt=["r"], r=x)
    with mp.workdps(50):
        for order, (array, tolerance) in enumerate(zip(found, (1e-12, 1e-10, 1e-8))):
            expected = [float(mp.diff(stirling_error, mp.mpf(point), order)) for point in x[:60]]
            np.testing.assert_allclose(array.ravel()[:60], expected, rtol=tolerance)


@pytest.mark.parametrize("sigma", [1e-6, 0.099, 0.101, 2.0])
@pytest.mark.parametrize("mu", [1e-8, 3.0, 1e12])
def test_gamma_density_on_both_sides_of_its_switch(mu, sigma):
    y = mu * np.exp(sigma * np.array([-3, -0.01, 0.5, 2]))
    with mp.workdps(50):
        a = mp.mpf(sigma) ** -2
        expected = [float(a * (mp.log(a * v / mu) - mp.mpf(v) / mu) - mp.loggamma(a) - mp.log(v)) for v in y]
    rounding = 1e-14 / sigma + 1e-12  # that of log(y / mu), in units of the spread
    np.testing.assert_allclose(families.GA().logpdf(y, mu=mu, sigma=sigma), expected, rtol=0, atol=2 * rounding)
