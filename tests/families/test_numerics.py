"""The quick routes to scores, tails and quantiles, against mpmath, plain sums and closed forms."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from gamlsspy import families
from gamlsspy.families import Distribution, IntegratedDistribution
from tests.families.cases import PARAMS, every_family

LEVELS = np.array([0.001, 0.37, 0.9])


def crps_by_definition(distribution, y):
    """The integral of (F(t) - [y <= t])^2, by a plain sum or by Gauss's rule between quantiles."""
    if distribution.family.kind == "discrete":
        counts = np.arange(distribution.ppf(0), distribution.isf(1e-6) + 1)
        return ((np.cumsum(distribution.pdf(counts)) - (y[:, None] <= counts)) ** 2).sum(axis=1)
    edges = np.unique([*distribution.ppf(special.expit(np.linspace(-13, 13, 27))), *y])
    nodes, weights = special.roots_legendre(8)
    t = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    return (distribution.cdf(t) - (y[:, None, None] <= t)) ** 2 @ weights @ np.diff(edges) / 2


@every_family
def test_crps_of_every_family(family):
    distribution = Distribution(family, PARAMS[family.name][0])
    y = distribution.ppf(LEVELS)
    assert_allclose(distribution.crps(y), crps_by_definition(distribution, y), rtol=1e-4)


LARGE_COUNTS = [
    ("PO", {"mu": 60.0}),
    ("PO", {"mu": 9000.0}),
    ("PIG", {"mu": 1800.0, "sigma": 0.4}),
    ("ZISICHEL", {"mu": 700.0, "sigma": 0.4, "nu": 0.8, "tau": 0.2}),
    ("BNB", {"mu": 400.0, "sigma": 0.12, "nu": 0.6}),
    ("DPO", {"mu": 5000.0, "sigma": 30.0}),
    ("DEL", {"mu": 900.0, "sigma": 0.6, "nu": 0.3}),
    ("BB", {"mu": 0.4, "sigma": 2.0, "bd": 3000}),
]


@pytest.mark.parametrize(("name", "params"), LARGE_COUNTS)
def test_large_counts_against_plain_sums(name, params):
    distribution = Distribution(name, params)
    cdf = np.cumsum(distribution.pdf(np.arange(distribution.isf(1e-4) + 1)))
    q = np.linspace(0.003, 0.997, 40)
    y = distribution.ppf(q)
    assert_array_equal(y, np.searchsorted(cdf, q))
    assert_array_equal(distribution.isf(1 - q), y)
    assert_allclose(distribution.cdf(y), cdf[y.astype(int)], rtol=1e-9)
    assert_allclose(distribution.crps(y[::13]), crps_by_definition(distribution, y[::13]), rtol=3e-5)


@pytest.mark.parametrize(
    "distribution",
    [
        Distribution(families.truncated("GA", low="a"), {"mu": 3.0, "sigma": 0.5, "low": 2.5}),
        Distribution(families.truncated("NBI", high="a"), {"mu": 300.0, "sigma": 0.5, "high": 400}),
        Distribution("RGE", {"mu": 0.0, "sigma": 1.0, "nu": 1.3}),
        IntegratedDistribution("NBI", {"mu": 40.0, "sigma": 0.2}, {"mu": 0.1}),
        IntegratedDistribution("ZAGA", {"mu": 3.0, "sigma": 0.5, "nu": 0.2}, {"mu": 0.1, "nu": 0.3}),
    ],
    ids=repr,
)
def test_crps_with_bounds_and_uncertain_predictors(distribution):
    y = distribution.ppf(LEVELS)
    assert_allclose(distribution.crps(y), crps_by_definition(distribution, y), rtol=1e-4)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e3), st.floats(-300, 300))
def test_crps_of_a_normal_in_any_units_and_far_out(mu, sigma, z):
    exact = sigma * (z * (2 * special.ndtr(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    for name, shape in (("NO", {}), ("PE", {"nu": 2.0})):
        assert_allclose(Distribution(name, {"mu": mu, "sigma": sigma} | shape).crps(mu + sigma * z), exact, rtol=1e-5)


def lower_gamma(a, x):
    """P(a, x), for x below a, from the density on the scale of standard deviations."""
    with mp.workdps(40):
        a, x, sd = mp.mpf(a), mp.mpf(x), mp.sqrt(a)
        log_top = (a - 1) * mp.log(x) - x
        area = mp.quad(lambda t: mp.exp((a - 1) * mp.log(x - sd * t) - x + sd * t - log_top), [0, 0.5, 2, 15])
        return float(sd * area * mp.exp(log_top - mp.loggamma(a)))


@pytest.mark.parametrize("shape", [2e4, 1e6, 1e8, 1e12])
@pytest.mark.parametrize("z", [3.9, 5.0, 20.0])
def test_gamma_tails_at_huge_shapes(shape, z):
    x = shape - z * np.sqrt(shape)
    exact, gamma = lower_gamma(shape, x), Distribution("GA", {"mu": shape, "sigma": shape**-0.5})
    assert_allclose(families.PO().sf(shape - 1, mu=x), exact, rtol=1e-10)
    assert_allclose(gamma.cdf(x), exact, rtol=1e-7)
    assert_allclose(gamma.ppf(exact), x, rtol=0, atol=1e-7 * np.sqrt(shape))


@pytest.mark.parametrize(("y", "sigma", "nu"), [(70, 0.6, 0.3), (400, 0.01, 0.9), (400, 30.0, 0.7), (2500, 0.6, 0.3)])
def test_delaporte_is_a_convolution(y, sigma, nu):
    mu, j = np.array([[0.3], [1.0], [4.0]]) * y, np.arange(y + 1)
    poisson, rest = stats.poisson.logpmf(j, mu * nu), stats.nbinom(1 / sigma, 1 / (1 + sigma * mu * (1 - nu)))
    ours = Distribution("DEL", {"mu": mu[:, 0], "sigma": sigma, "nu": nu})
    assert_allclose(ours.logpdf(y), special.logsumexp(poisson + rest.logpmf(y - j), axis=1), rtol=1e-10)
    assert_allclose(ours.logcdf(y), special.logsumexp(poisson + rest.logcdf(y - j), axis=1), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize(("mu", "sigma"), [(0.02, 40.0), (2.5, 0.05), (37.0, 1.8), (6e4, 0.3), (4e5, 7.0)])
def test_double_poisson_sums_to_one(mu, sigma):
    reach = 12 * np.sqrt(mu * sigma) + 40 * sigma
    counts = np.arange(max(0, int(mu - reach)), mu + reach)
    assert_allclose(families.DPO().pdf(counts, mu=mu, sigma=sigma).sum(), 1, rtol=1e-12)


@pytest.mark.parametrize("name", ["BE", "GIG", "SIMPLEX", "exGAUS", "SHASH", "ST2"])
def test_interpolated_quantiles_are_the_solved_ones(name):
    rng = np.random.default_rng(0)
    params = {key: value * rng.uniform(0.9, 1.1, 4000) for key, value in PARAMS[name][0].items()}
    distribution, q = Distribution(name, params), np.array([[0.03], [0.9]])
    assert_allclose(distribution.ppf(q)[:, :20], distribution.take(slice(20)).ppf(q), rtol=1e-11, atol=1e-11)


def test_pig_on_many_rows_is_scipys_bessel_function():
    y, mu, sigma = np.arange(600) % 25, np.linspace(0.5, 20, 600), 0.4
    alpha = np.sqrt(1 / sigma**2 + 2 * mu / sigma)
    exact = np.sqrt(2 * alpha / np.pi) * (mu / (alpha * sigma)) ** y * special.kv(y - 0.5, alpha) / special.factorial(y)
    assert_allclose(families.PIG().pdf(y, mu=mu, sigma=sigma), exact * np.exp(1 / sigma), rtol=1e-12)


@pytest.mark.parametrize("tau", [0.5, 4.0, 30.0, 1e4])
def test_the_truncation_of_bct(tau):
    sigma = np.geomspace(0.01, 3, 50)
    exact = stats.t.logpdf(0, tau) - np.log(sigma) - stats.t.logcdf(1 / sigma, tau)
    assert_allclose(families.BCT().logpdf(1.0, mu=1.0, sigma=sigma, nu=1.0, tau=tau), exact, rtol=0, atol=1e-11)


def test_moments_of_tails_from_light_to_barely_finite():
    df, low = np.array([1.02, 1.05, 1.3, 2.05, 2.4, 5.0, 300.0]), 0.5
    t = stats.t(df)
    mean = (df + low**2) / (df - 1) * t.pdf(low) / t.sf(low)
    square = np.where(df > 2, (df + low * (df - 1) * mean) / (df - 2), np.inf)
    truncated = Distribution(families.truncated("TF", low=low), {"mu": 0, "sigma": 1, "nu": df})
    assert_allclose(truncated.mean(), mean, rtol=1e-11)
    assert_allclose(truncated.var(), square - mean**2, rtol=1e-11)


@pytest.mark.parametrize("nu", [(0.5, 0.5), (0.3, 1.2), (-2.5, 0.5)])
def test_box_cox_moments_of_many_rows(nu):
    sigma, nu = np.random.default_rng(0).uniform([0.08, nu[0]], [0.15, nu[1]], (4000 if nu[0] > 0 else 300, 2)).T
    many = Distribution("BCCG", {"mu": 20, "sigma": sigma, "nu": nu})
    mean, variance = many.mean(), many.var()
    for k in np.flatnonzero(nu > 0)[:2]:
        s, v = sigma[k], nu[k]
        raw = [
            mp.quad(lambda z, p=p, s=s, v=v: abs(1 + s * v * z) ** (p / v) * mp.npdf(z), [-1 / (s * v), -4, 0, 4, 15])
            for p in (0, 1, 2)
        ]
        assert mean[k] == pytest.approx(float(20 * raw[1] / raw[0]), rel=1e-12)
        assert variance[k] == pytest.approx(float(400 * (raw[2] / raw[0] - (raw[1] / raw[0]) ** 2)), rel=1e-11)
    assert_array_equal(np.isinf(mean), (nu >= -1) & (nu < 0))
