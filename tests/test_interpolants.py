"""Questions about many averaged rows, which are interpolated, against closed forms and the same rows taken singly."""

from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import gamlsspy as gl
from gamlsspy.families import Distribution, IntegratedDistribution
from gamlsspy.families.averaging import averaged_quantiles
from gamlsspy.linalg.sparse_grid import interpolate
from gamlsspy.prediction import interpolants
from gamlsspy.prediction.count_quantiles import smooth_quantile
from gamlsspy.prediction.integrals import crps, expected_value, shortfalls
from gamlsspy.prediction.quantiles import quantiles

ROWS = 2100


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 5))
def test_a_sparse_grid_finds_a_smooth_function(seed, variables):
    rng = np.random.default_rng(seed)
    slopes, x = rng.normal(size=(2, variables)) * 0.4 ** np.arange(variables), rng.uniform(-1, 1, (variables, 50))
    polynomial = interpolate(lambda x: (np.exp(slopes @ x), np.full(x.shape[1], 1e-6)), variables, 5000)
    assert_allclose(polynomial(x), np.exp(slopes @ x), atol=3e-5)


def test_a_gamma_mean_is_lognormal_in_its_predictor():
    rng = np.random.default_rng(0)
    eta, sigma, variance = rng.normal(size=ROWS), rng.uniform(0.2, 0.5, ROWS), rng.uniform(0, 0.2, ROWS)
    eta[3] = np.nan
    rows = IntegratedDistribution("GA", {"mu": np.exp(eta), "sigma": sigma}, {"mu": variance})
    quick = interpolants.interpolant(expected_value, rows)
    assert quick is not expected_value
    assert_allclose(quick(rows), np.exp(eta + variance / 2), rtol=2e-4)
    beyond = IntegratedDistribution("GA", {"mu": [1e9], "sigma": 0.3}, {"mu": 1.0})
    assert_allclose(quick(beyond), 1e9 * np.exp(0.5), rtol=1e-4)


def test_a_quantile_near_the_end_of_the_support_keeps_its_digits():
    rows = IntegratedDistribution("GA", {"mu": 1, "sigma": np.linspace(1, 1.6, ROWS)}, {"mu": 0.1})
    assert_allclose(quantiles(rows, 0.004)[::100], rows.take(np.arange(0, ROWS, 100)).ppf(0.004), 1e-3)


def test_a_function_with_a_jump_is_left_alone():
    rows = IntegratedDistribution("GA", {"mu": np.linspace(1, 2, ROWS), "sigma": 0.3}, {"mu": 0.1})
    assert (interpolants.on_rows(lambda own: 1.0 * (own.params["mu"] > 1.7), rows) == (rows.params["mu"] > 1.7)).all()


@pytest.fixture(scope="module")
def data():
    rng, g = np.random.default_rng(1), np.arange(ROWS) % 30
    x, (u, v) = rng.random(ROWS), rng.normal(0, 0.2, (2, 30))
    y = gl.families.LO().rvs(rng=rng, mu=5 + x + u[g] / 2, sigma=np.exp(-1 + x / 2 + v[g]))
    return pd.DataFrame({"x": x, "g": g, "y": y})


def test_effects_and_bands_are_those_of_the_rows_taken_singly(data, monkeypatch):
    fit = gl.gamlss("y ~ x + (1 | g)", "~ x + (1 | g)", data=data, family="LO")
    quick, bands = fit.marginal_effects("x", which=90), fit.centile_bands(cent=[3, 97])
    monkeypatch.setattr(interpolants, "_SHARE", 0)
    monkeypatch.setattr(averaged_quantiles, "_NEAR", 1e-7)  # the standard error of a slope differences these twice
    columns = ["estimate", "std_error"]
    assert_allclose(quick[columns], fit.marginal_effects("x", which=90)[columns], rtol=5e-4)
    assert_allclose(bands[:60], fit.centile_bands(data[:60], cent=[3, 97]), rtol=3e-4)


def _poisson_lognormal_cdf(y, mu, variance):
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    return stats.poisson.cdf(y[..., None], mu[:, None] * np.exp(variance**0.5 * nodes)) @ weights / weights.sum()


@pytest.mark.parametrize("variance", [0.004, 0.1])
def test_quantiles_of_averaged_counts_are_where_the_cdf_crosses(variance, monkeypatch):
    mu, p = np.geomspace(0.3, 60, ROWS), np.array([[0.02], [0.25], [0.5], [0.9], [0.996]])
    mu[5], searched = np.nan, []
    monkeypatch.setattr(
        "gamlsspy.prediction.count_quantiles.smooth_quantile",
        lambda p, rows: searched.append(p.size) or smooth_quantile(p, rows),
    )
    found = quantiles(IntegratedDistribution("PO", {"mu": mu}, {"mu": variance}), p)
    assert sum(searched) < found.size / 2 and np.isnan(found[:, 5]).all()
    under, up_to = (stats.norm.ppf(_poisson_lognormal_cdf(found[:, ::9] - k, mu[::9], variance)) for k in (1, 0))
    assert (under < stats.norm.ppf(p) + 1e-3).all() and (up_to > stats.norm.ppf(p) - 1e-3).all()


def test_the_shortfall_of_a_plain_gamma_keeps_eight_digits():
    mu, shape = np.geomspace(1, 50, ROWS), np.linspace(1, 9, ROWS)
    rows, exact = Distribution("GA", {"mu": mu, "sigma": shape**-0.5}), methodcaller("expected_shortfall", 0.9)
    quick = interpolants.interpolant(exact, rows, is_dear=True)
    assert quick is not exact
    assert_allclose(quick(rows), mu * stats.gamma.sf(stats.gamma.ppf(0.9, shape), shape + 1) / 0.1, rtol=4e-8)


def test_the_crps_of_averages_is_that_of_the_rows_taken_singly():
    rows = IntegratedDistribution("GA", {"mu": np.geomspace(1, 20, ROWS), "sigma": 0.5}, {"mu": 0.1})
    y = np.append(1e9, rows.rvs(rng=0)[1:])
    found, exact = crps(rows, y)[::30], rows.take(slice(None, None, 30)).crps(y[::30])
    assert (found != exact).any()
    assert_allclose(found, exact, rtol=3e-4)


NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def _sizes_of_calls(monkeypatch, method):
    """The number of values in each call of a method of averaged rows, from now on."""
    exact, sizes = getattr(IntegratedDistribution, method), []

    def counted(*args, **keywords):
        sizes.append(np.size(found := exact(*args, **keywords)))
        return found

    monkeypatch.setattr(IntegratedDistribution, method, counted)
    return sizes


def test_quantiles_and_shortfalls_beside_an_atom_are_those_of_the_amounts(monkeypatch):
    mu, zero, p = np.geomspace(1, 20, ROWS), np.linspace(0.1, 0.9, ROWS), np.array([[0.3], [0.6], [0.95]])
    rows = IntegratedDistribution("ZAGA", {"mu": mu, "sigma": 0.5, "nu": zero}, {"mu": 0.1})
    sizes = _sizes_of_calls(monkeypatch, "ppf")
    monkeypatch.setattr(interpolants, "_MANY_NODES", 0)
    y = quantiles(rows, p)
    assert sum(sizes) < y.size / 2 and ((y == 0) == (p <= zero)).all()
    y, means, zero = y[:, ::20], mu[::20, None] * np.exp(0.1**0.5 * NODES), zero[::20]
    cdf = zero + (1 - zero) * (stats.gamma.cdf(y[..., None], 4, scale=means / 4) @ WEIGHTS)
    assert_allclose(stats.norm.ppf(cdf), stats.norm.ppf(np.maximum(p, zero)), atol=5e-4)
    beyond = (1 - zero) * ((means * stats.gamma.sf(y[..., None], 5, scale=means / 4)) @ WEIGHTS)
    assert_allclose(shortfalls(rows, p, "upper")[:, ::20], (beyond + y * (cdf - p)) / (1 - p), rtol=3e-4)


def test_quantiles_of_averaged_successes_are_added_up(monkeypatch):
    bd, eta, p = np.arange(ROWS) % 30 + 1, np.linspace(-3, 3, ROWS), np.array([[0.004], [0.5], [0.98]])
    eta[7], sizes = np.nan, _sizes_of_calls(monkeypatch, "ppf")
    y = quantiles(IntegratedDistribution("BI", {"mu": special.expit(eta), "bd": bd}, {"mu": 0.5}), p)
    assert sum(sizes) < y.size / 20 and np.isnan(y[:, 7]).all()
    y, bd, mu = y[:, ::11, None], bd[::11, None], special.expit(eta[::11, None] + 0.5**0.5 * NODES)
    under, up_to = (stats.norm.ppf(np.minimum(stats.binom.cdf(y - k, bd, mu) @ WEIGHTS, 1)) for k in (1, 0))
    assert (under < stats.norm.ppf(p) + 1e-3).all() and (up_to > stats.norm.ppf(p) - 1e-3).all()


def test_scores_and_shortfalls_of_averaged_counts_are_the_sums_over_all_counts(monkeypatch):
    mu, counts, p = np.geomspace(2, 6, 2 * ROWS), np.arange(400)[:, None], np.array([[0.8], [0.9], [0.95]])
    rows = IntegratedDistribution("PO", {"mu": mu}, {"mu": 0.25})
    y, sizes = rows.rvs(rng=0), [_sizes_of_calls(monkeypatch, method) for method in ("crps", "log_excess")]
    score, shortfall = crps(rows, y)[::100], shortfalls(rows, p, "upper")[:, ::100]
    assert all(0 < sum(own) < len(mu) / 2 for own in sizes)
    cdf = _poisson_lognormal_cdf(counts + 0 * mu[::100], mu[::100], 0.25)
    assert_allclose(score, ((cdf - (y[::100] <= counts)) ** 2).sum(axis=0), rtol=3e-4)
    assert_allclose(shortfall, np.minimum((1 - cdf) / (1 - p[:, None]), 1).sum(axis=1), rtol=1e-4)


def test_a_remote_tail_leaves_a_shortfall_finite_and_a_near_one_does_not():
    sigma, nu = np.array([0.1, 0.2, 0.2, 0.2, 1.0]), np.array([-0.5, -0.7, -2.0, 0.5, -0.5])
    found = shortfalls(Distribution("BCCG", {"mu": 20, "sigma": sigma, "nu": nu}), np.array([[0.9]]), "upper")[0]
    for k in (0, 1):
        tail = integrate.quad(
            lambda z, k=k: 20 * (1 + sigma[k] * nu[k] * z) ** (1 / nu[k]) * stats.norm.pdf(z), 1.2815516, 6
        )
        assert_allclose(found[k], tail[0] / 0.1, rtol=1e-5)
    assert_allclose(found[2:4], gl.families.BCCG().expected_shortfall(0.9, mu=20, sigma=0.2, nu=nu[2:4]), rtol=1e-6)
    assert found[4] == np.inf
    assert shortfalls(Distribution("GEV", {"mu": [1e6], "sigma": 1, "nu": 1.05}), np.array([[0.9]]), "upper") == np.inf


def test_a_finite_shortfall_keeps_its_heavy_tail_far_from_zero():
    rows = Distribution("GEV", {"mu": 1e6, "sigma": 1, "nu": np.array([0.9, 1.3])})
    expected = (special.gammainc(0.1, -np.log(0.975)) * special.gamma(0.1) / 0.025 - 1) / 0.9
    assert_allclose(shortfalls(rows, np.array([[0.975]]), "upper")[0] - 1e6, [expected, np.inf], rtol=1e-6)


def test_survival_at_a_new_site_is_the_average_over_the_frailty(monkeypatch):
    rng, g, times = np.random.default_rng(2), np.arange(ROWS) % 30, np.linspace(0, 6, 13)
    x = rng.random(ROWS)
    data = pd.DataFrame({"x": x, "g": g, "y": np.exp(x + rng.normal(0, 0.4, 30)[g]) * rng.weibull(2, ROWS)})
    fit, sizes = gl.gamlss("y ~ x + (1 | g)", data=data, family="WEI"), _sizes_of_calls(monkeypatch, "logsf")
    found, rows = fit.survival(times=times, random="marginal"), fit.get_distribution(data[:20], random="marginal")
    assert 0 < sum(sizes) < found.size / 4
    scales = rows.params["mu"][:, None] * np.exp(np.sqrt(rows.variances["mu"])[:, None] * NODES)
    exact = np.exp(-((times[:, None, None] / scales) ** rows.params["sigma"][:, None])) @ WEIGHTS
    assert_allclose(found[:20].T, exact, rtol=2e-3, atol=1e-6)
