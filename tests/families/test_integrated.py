"""Families averaged over normal linear predictors, against closed forms, SciPy's quadrature and simulation."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from gamlsspy import families
from gamlsspy.families import POSITIVE, Distribution, Family, Parameter
from gamlsspy.families.averaging.integrated import IntegratedDistribution
from gamlsspy.prediction.integrals import expected_value
from tests.families.cases import PARAMS, every_family

Z = np.array([-5.0, -2.0, -0.3, 1.0, 3.0, 5.0])


def centiles(distribution, z=Z):
    return np.where(z < 0, distribution.ppf(special.ndtr(z)), distribution.isf(special.ndtr(-z)))


def average(function, sd, step, low=-12.0):
    """E function(sd U) for a standard normal U above ``low``, where the function is steep near ``step``."""
    points = np.clip([step / sd, 0.0], low, 12.0)
    total = integrate.quad(lambda u: function(sd * u) * np.exp(-u * u / 2), low, 12, points=points, epsabs=0, limit=200)
    return total[0] / np.sqrt(2 * np.pi) / special.ndtr(-low)


@pytest.mark.parametrize("sd", [0.02, 0.3, 2.0, 9.0, 60.0])
@pytest.mark.parametrize(("name", "shape"), [("NO", {}), ("PE", {"nu": 2.0})])
def test_a_normal_with_a_normal_mean_is_normal(name, shape, sd):
    ours = IntegratedDistribution(name, {"mu": 3.0, "sigma": 2.0} | shape, {"mu": sd**2})
    exact = stats.norm(3.0, np.hypot(2.0, sd))
    y = 3.0 + exact.std() * Z
    np.testing.assert_allclose(ours.zscore(y), Z, atol=1e-3)
    np.testing.assert_allclose(centiles(ours), y, atol=1e-3 * exact.std())
    np.testing.assert_allclose(ours.logpdf(y), exact.logpdf(y), atol=2e-3)
    np.testing.assert_allclose([ours.mean(), ours.std()], [3.0, exact.std()], rtol=1e-4)
    np.testing.assert_allclose(ours.zscore(3.0 + 25.0 * exact.std()), 25.0, rtol=1e-3)


@pytest.mark.parametrize("sd", [0.05, 0.4, 2.0])
@pytest.mark.parametrize(
    ("name", "params"), [("LOGNO", {"mu": np.log(3)}), ("LOGNO2", {"mu": 3}), ("BCCGo", {"mu": 3, "nu": 0})]
)
def test_a_lognormal_stays_lognormal(name, params, sd):
    ours = IntegratedDistribution(name, params | {"sigma": 0.1}, {"mu": sd**2})
    exact = stats.lognorm(np.hypot(0.1, sd), scale=3.0)
    np.testing.assert_allclose(centiles(ours), 3.0 * np.exp(np.hypot(0.1, sd) * Z), rtol=1e-4)
    np.testing.assert_allclose([ours.mean(), ours.var()], exact.stats(), rtol=1e-3)


@pytest.mark.parametrize("sd", [0.2, 1.0, 30.0])
def test_probit_normal(sd):
    eta = np.array([-4.0, 0.3, 2.0])
    ours = IntegratedDistribution(families.BI(mu_link="probit"), {"mu": special.ndtr(eta), "bd": 1}, {"mu": sd**2})
    p = special.ndtr(eta / np.hypot(1.0, sd))
    for value in (ours.pdf(1), ours.sf(0), ours.mean()):
        np.testing.assert_allclose(value, p, rtol=1e-3)
    np.testing.assert_allclose(ours.var(), p * (1 - p), rtol=1e-3)
    np.testing.assert_allclose(ours.zscore(1, 0.25), -special.ndtri(0.75 * p), atol=1e-3)


@pytest.mark.parametrize("ratio", [0.3, 3.0, 30.0])
@pytest.mark.parametrize(
    ("name", "params", "spread", "cdf", "step"),
    [
        ("TF", {"mu": 0, "sigma": 1, "nu": 3}, 1.0, lambda y, e: special.stdtr(3, y - e), lambda y: y),
        (
            "PE2",
            {"mu": 0, "sigma": 1, "nu": 1},
            1.0,
            lambda y, e: 0.5 * np.exp(y - e) if y < e else 1 - 0.5 * np.exp(e - y),
            lambda y: y,
        ),
        ("PO", {"mu": 100}, 0.1, lambda y, e: special.pdtr(y, 100 * np.exp(e)), lambda y: np.log((y + 1) / 100)),
        (
            "ZAGA",
            {"mu": 1, "sigma": 0.1, "nu": 0.3},
            0.1,
            lambda y, e: 0.3 + 0.7 * special.gammainc(100, 100 * y * np.exp(-e)),
            lambda y: np.log(y + 1e-9),
        ),
    ],
)
def test_against_quadrature(name, params, spread, cdf, step, ratio):
    ours = IntegratedDistribution(name, params, {"mu": (ratio * spread) ** 2})
    y = centiles(ours, Z[:-1])
    exact = special.ndtri([average(partial(cdf, point), ratio * spread, step(point)) for point in y])
    np.testing.assert_allclose(ours.zscore(y, 1.0), exact, atol=1e-3)
    if name == "PO":
        assert np.all(exact >= Z[:-1]) and np.all(ours.cdf(y - 1) < special.ndtr(Z[:-1]))
    else:
        np.testing.assert_allclose(exact[y != 0], Z[:-1][y != 0], atol=1e-3)


def test_a_predictor_is_truncated_to_valid_values():
    ours = IntegratedDistribution(families.GA(mu_link="identity"), {"mu": 2.0, "sigma": 0.2}, {"mu": 4.0})
    y = centiles(ours, Z[1:-1])
    exact = [average(lambda e, at=at: special.gammainc(25, 25 * at / (2 + e)), 2.0, at - 2, low=-1.0) for at in y]
    np.testing.assert_allclose(special.ndtri(exact), Z[1:-1], atol=1e-3)
    np.testing.assert_allclose(ours.mean(), stats.truncnorm(-1, np.inf, 2, 2).mean(), rtol=1e-4)
    assert stats.kstest(ours.rvs(2000, 0), ours.cdf).pvalue > 0.01


def test_four_uncertain_parameters_against_simulation():
    rng, size = np.random.default_rng(1), 200_000
    u = rng.standard_normal((4, size))
    sigma, nu, tau = 2 * np.exp(0.3 * u[1]), 0.5 + 0.2 * u[2], 1.5 * np.exp(0.1 * u[3])
    draws = 1 + u[0] + sigma * np.sinh((rng.standard_normal(size) - nu) / tau)
    variances = {"mu": 1.0, "sigma": 0.09, "nu": 0.04, "tau": 0.01}
    ours = IntegratedDistribution("JSUo", {"mu": 1, "sigma": 2, "nu": 0.5, "tau": 1.5}, variances)
    q = np.array([0.03, 0.5, 0.9])
    np.testing.assert_allclose((draws[:, None] <= ours.ppf(q)).mean(axis=0), q, atol=3e-3)
    np.testing.assert_allclose([ours.mean(), ours.std()], [draws.mean(), draws.std()], atol=0.02)
    assert stats.ks_2samp(ours.rvs(20_000, rng), draws).pvalue > 0.01


@every_family
def test_every_family_agrees_with_its_draws(family):
    first = family.parameter_names[0]
    ours = IntegratedDistribution(family, PARAMS[family.name][0], {first: 0.04})
    q = np.array([0.2, 0.7])
    y = ours.ppf(q)
    assert np.all(ours.cdf(y) > q - 1e-4)
    assert np.all(ours.cdf(y) - (ours.pdf(y) if family.kind != "continuous" else 0) < q + 1e-4)
    np.testing.assert_allclose((ours.rvs(1000, 2)[:, None] <= y).mean(axis=0), ours.cdf(y), atol=0.06)


@pytest.mark.parametrize("sd", [0.3, 3.0])
def test_a_narrow_component_beside_a_broad_one(sd):
    family = families.mixture("NO", "NO")
    params = {"mu1": 0.0, "sigma1": 0.1, "mu2": 2.0, "sigma2": 3.0, "share1": 0.5}
    ours, y = IntegratedDistribution(family, params, {"mu1": sd**2}), np.linspace(-12, 12, 97)
    exact = Distribution(family, params | {"sigma1": np.hypot(0.1, sd)})
    np.testing.assert_allclose(ours.zscore(y), exact.zscore(y), atol=1e-3)
    np.testing.assert_allclose(ours.logpdf(y), exact.logpdf(y), atol=1e-3)


@pytest.mark.parametrize("names", [("NO", "GA"), ("PO", "NBI"), ("ZAGA", "GA", "LOGNO")])
def test_a_mixture_with_every_predictor_uncertain(names):
    family, rng, size = families.mixture(*names), np.random.default_rng(2), 200_000
    centres = {"mu1": 2.0, "mu2": 12.0, "mu3": 1.0}
    params = {name: centres.get(name, 0.3) for name in family.parameter_names}
    ours = IntegratedDistribution(family, params, dict.fromkeys(params, 0.09))
    links = family.links
    draws = family.rvs(
        rng=rng, **{n: links[n].inverse(rng.normal(links[n].link(v), 0.3, size)) for n, v in params.items()}
    )
    q = np.array([0.02, 0.2, 0.33, 0.7, 0.99])
    y = ours.ppf(q)
    np.testing.assert_allclose(ours.cdf(y), (draws[:, None] <= y).mean(axis=0), atol=4e-3)
    assert np.all(ours.cdf(y) > q - 1e-5) and np.all(ours.cdf(y - 1e-9) < q + 1e-5)
    np.testing.assert_allclose(ours.isf(1 - q), y, rtol=1e-4)
    np.testing.assert_allclose([ours.mean(), ours.std()], [draws.mean(), draws.std()], rtol=0.01)
    crps = np.abs(draws - 5).mean() - 0.5 * np.abs(draws - np.roll(draws, 1)).mean()
    np.testing.assert_allclose(ours.crps(5.0), crps, rtol=0.02)
    np.testing.assert_allclose((ours.rvs(20_000, rng)[:, None] <= y).mean(axis=0), ours.cdf(y), atol=0.012)
    np.testing.assert_array_equal(ours.ppf([0, 1]), [family.support.low, np.inf])


@pytest.mark.parametrize("sd", [0.0, 0.3, 2.0, 9.0, 200.0])
def test_the_crps_of_a_normal(sd):
    ours, total = IntegratedDistribution("PE", {"mu": 3.0, "sigma": 2.0, "nu": 2.0}, {"mu": sd**2}), np.hypot(2.0, sd)
    exact = total * (Z * (2 * special.ndtr(Z) - 1) + 2 * stats.norm.pdf(Z) - 1 / np.sqrt(np.pi))
    np.testing.assert_allclose(ours.crps(3.0 + total * Z), exact, rtol=3e-4)


@pytest.mark.parametrize(
    ("family", "params", "points"),
    [
        ("NBI", {"mu": 6.0, "sigma": 0.3}, np.arange(70.0)),
        ("GEV", {"mu": 4.0, "sigma": 1.0, "nu": -0.3}, np.linspace(-0.98, 8.98, 250)),
        (families.truncated("NO", low=0), {"mu": 2.0, "sigma": 2.0}, np.linspace(0.02, 13.98, 350)),
    ],
)
def test_the_crps_is_the_integral_of_the_squared_error_of_the_cdf(family, params, points):
    ours = IntegratedDistribution(family, params, {"mu": 0.25, "sigma": 0.06})
    exact = ((ours.cdf(points) - (points >= 5)) ** 2).sum() * (points[1] - points[0])
    np.testing.assert_allclose(ours.crps(5.0), exact, rtol=3e-4)


def test_an_end_that_moves_with_a_predictor_is_no_end():
    ours = IntegratedDistribution("GEV", {"mu": 0.0, "sigma": 1.0, "nu": -0.5}, {"mu": [0.0, 1.0]})
    np.testing.assert_allclose(ours.ppf(1.0), [2.0, np.inf])


def test_a_mean_without_its_remote_tail():
    params, rng = {"mu": 5.0, "sigma": 0.12, "nu": -0.5, "tau": 10.0}, np.random.default_rng(3)
    ours = IntegratedDistribution("BCTo", params | {"sigma": [0.12, 0.6]}, {"mu": 0.04, "sigma": 0.04})
    draws = ours.take([0]).rvs(400_000, rng)
    assert np.isinf(ours.mean()).all()
    np.testing.assert_allclose(expected_value(ours), [draws.mean(), np.inf], rtol=2e-3)


def test_rows_spread_out_stand_for_the_averaged_ones():
    family, y = families.GA(mu_link="identity"), np.array([[0.5], [2.0], [6.0]])
    ours = IntegratedDistribution(family, {"mu": np.linspace(1, 4, 50), "sigma": 0.2}, {"mu": 1.0, "sigma": 0.1})
    np.testing.assert_allclose(ours.spread_out(128).cdf(y).mean(axis=1), ours.cdf(y).mean(axis=1), atol=3e-4)


def test_hazard_and_shortfall_of_a_normal():
    ours = IntegratedDistribution("PE", {"mu": 1.0, "sigma": 3.0, "nu": 2.0}, {"mu": 16.0})
    np.testing.assert_allclose(ours.hazard(6.0), stats.norm.pdf(1) / stats.norm.sf(1) / 5, rtol=1e-4)
    np.testing.assert_allclose(ours.expected_shortfall(0.5), 1 + 10 * stats.norm.pdf(0), rtol=1e-4)
    np.testing.assert_allclose(np.exp(ours.log_between(1.0, 6.0)), special.ndtr(1) - 0.5, rtol=1e-4)


def test_a_family_with_only_a_density():
    class Rayleigh(Family):
        parameters = (Parameter("mu", "log", POSITIVE),)
        support = POSITIVE

        def log_density(self, y, mu):
            return np.log(y / mu**2) - 0.5 * (y / mu) ** 2

    ours = IntegratedDistribution(Rayleigh, {"mu": 1.0}, {"mu": 0.25})
    y = ours.isf(0.01)
    exact = average(lambda e: np.exp(-0.5 * (y / np.exp(e)) ** 2), 0.5, 0.0)
    np.testing.assert_allclose([exact, ours.mean()], [0.01, np.sqrt(np.pi / 2) * np.exp(0.125)], rtol=1e-4)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0.0, 1e-8, 0.01, 0.3, 9.0, np.nan]), min_size=3, max_size=3))
def test_a_row_does_not_depend_on_the_others(variances):
    params = {"mu": np.array([2.0, 30.0, 5.0]), "sigma": 0.3}
    ours = IntegratedDistribution("GA", params, {"mu": variances, "sigma": [0.0, 0.02, 0.0]})
    for method, argument in (("zscore", [[1.0], [8.0]]), ("ppf", [[0.03], [0.9]])):
        together = getattr(ours, method)(argument)
        assert np.array_equal(np.isnan(together), np.isnan([variances, variances]))
        for row in range(3):
            np.testing.assert_allclose(getattr(ours.take([row]), method)(argument), together[:, [row]], rtol=1e-12)


def test_negligible_variances_give_the_plain_family():
    params = {"mu": np.array([2.0, 30.0]), "sigma": 0.3}
    ours = IntegratedDistribution("GA", params, {"mu": 0.09 / 1000, "sigma": 0.0})
    np.testing.assert_array_equal(ours.zscore(4.0), Distribution("GA", params).zscore(4.0))


def test_the_ends_of_the_support():
    ours = IntegratedDistribution("BEINF", {"mu": 0.4, "sigma": 0.3, "nu": 0.2, "tau": 0.3}, {"mu": 1.0, "nu": 0.5})
    zero, one = ours.pdf([0.0, 1.0])
    np.testing.assert_allclose(ours.cdf([-1, 0, 1 - 1e-13, 1, np.inf]), [0, zero, 1 - one, 1, 1], atol=1e-4)
    np.testing.assert_array_equal(ours.ppf([0, 0.99 * zero, 1 - 0.99 * one, 1]), [0, 0, 1, 1])
    assert 0 < ours.ppf(1.01 * zero) < ours.isf(1.01 * one) < 1


def test_bad_variances():
    with pytest.raises(ValueError, match="variance of mu"):
        IntegratedDistribution("PO", {"mu": 1.0}, {"mu": -1.0})
    with pytest.raises(TypeError, match="no parameter 'sigma'"):
        IntegratedDistribution("PO", {"mu": 1.0}, {"sigma": 1.0})
