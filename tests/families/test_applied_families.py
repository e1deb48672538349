"""CMP, ORDBETA, GLO and PE3 against their definitions, written out with SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from gamlsspy import families, gamlss
from gamlsspy.families import Distribution


@given(st.floats(-3, 6), st.floats(-3, 4))
def test_cmp_is_conway_and_maxwells_series_with_the_stated_mean(log_mu, log_sigma):
    mu, sigma, y = np.exp(log_mu), np.exp(log_sigma), np.arange(6000)

    def log_p(log_lambda):
        return special.log_softmax(y * log_lambda - special.gammaln(y + 1) / sigma)

    expected = log_p(optimize.brentq(lambda t: np.exp(log_p(t)) @ y - mu, -10, 200, xtol=1e-14))
    some = np.unique(np.round(mu * np.array([0, 0.8, 1, 1.5]))).astype(int)
    assert_allclose(families.CMP().logpdf(some, mu=mu, sigma=sigma), expected[some], rtol=1e-9, atol=1e-9)


def test_ordbeta_and_glo_follow_their_definitions():
    dist, eta = Distribution("ORDBETA", {"mu": 0.4, "sigma": 6, "nu": -2, "tau": 3.5}), special.logit(0.4)
    zero, one = 1 - special.expit(eta + 2), special.expit(eta - 1.5)
    assert_allclose(dist.pdf([0, 1, 0.3]), [zero, one, (1 - zero - one) * stats.beta(2.4, 3.6).pdf(0.3)])
    for k in (-0.3, 0.3):

        def hosking(p, k=k):
            return 5 + 2 * (1 - ((1 - p) / p) ** k) / k

        dist = Distribution("GLO", {"mu": 5, "sigma": 2, "nu": -k})
        assert dist.ppf(0.99) == pytest.approx(hosking(0.99))
        assert dist.var() == pytest.approx(integrate.quad(lambda p: hosking(p) ** 2, 0, 1)[0] - dist.mean() ** 2)


@given(st.floats(-1.9, 1.9).filter(lambda skew: abs(skew) > 0.01), st.floats(0.001, 0.999))
def test_pe3_is_pearsons_type_three(skew, p):
    ours, theirs = Distribution("PE3", {"mu": 5, "sigma": 2, "nu": skew}), stats.pearson3(skew, 5, 2)
    y = theirs.ppf(p)
    assert_allclose([ours.ppf(p), ours.cdf(y), ours.pdf(y)], [y, p, theirs.pdf(y)], rtol=1e-7, atol=1e-9)


def test_a_log_pearson_flood():
    logs = stats.pearson3.rvs(0.4, 5, 0.25, size=100, random_state=0)
    fit, best = gamlss("log10(flow) ~ 1", family="PE3", data={"flow": 10**logs}), stats.pearson3.fit(logs)
    assert fit.llf == pytest.approx(stats.pearson3.logpdf(logs, *best).sum(), abs=1e-3)
    assert fit.return_levels(100).estimate[100] == pytest.approx(stats.pearson3.isf(0.01, *best), abs=2e-3)


def test_an_ordered_beta_regression():
    x = np.linspace(-2, 2, 300)
    y = families.ORDBETA().rvs(rng=0, mu=special.expit(x), sigma=5, nu=-2, tau=3.5)

    def deviance(b):
        eta, precision = b[0] + b[1] * x, np.exp(b[2])
        zero, one, mean = special.expit([b[3] - eta, eta - b[4], eta])
        inside = (1 - zero - one) * stats.beta.pdf(y.clip(1e-9, 1 - 1e-9), mean * precision, (1 - mean) * precision)
        return -2 * np.log(np.select([y == 0, y == 1], [zero, one], inside)).sum()

    best, fit = (
        optimize.minimize(deviance, [0, 1, 1.6, -2, 1.5]),
        gamlss("y ~ x", family="ORDBETA", data={"x": x, "y": y}),
    )
    assert fit.global_deviance == pytest.approx(best.fun, abs=1e-3)
    assert_allclose(fit.params[:4], best.x[:4], atol=5e-3)


def test_a_cmp_fit_is_the_maximum_of_the_series():
    y, counts = np.random.default_rng(0).binomial(12, 0.4, 200), np.arange(60)

    def deviance(b):
        return -2 * special.log_softmax(b[0] * counts - b[1] * special.gammaln(counts + 1))[y].sum()

    best, fit = optimize.minimize(deviance, [2.5, 1.5]), gamlss("y ~ 1", family="CMP", data={"y": y})
    assert fit.global_deviance == pytest.approx(best.fun, abs=1e-3)
    assert_allclose(fit.predict_all().iloc[0], [y.mean(), 1 / best.x[1]], rtol=2e-3)
