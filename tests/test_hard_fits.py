"""Ordinary inputs on which a fitter is easily wrong."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from gamlsspy import AliasedWarning, ConvergenceWarning, LimitWarning, NoMaximumWarning, families, gamlss

i = np.arange(1, 21)


@pytest.mark.parametrize("origin", [0, 2000, 1e9])
def test_uncentred_covariate(origin):
    results = gamlss("y ~ t", family="GA", data={"t": origin + i, "y": np.exp(0.1 * i + 0.3 * np.sin(7 * i))})
    assert results.bse["mu.t"] == pytest.approx(0.007939, abs=5e-7)


@pytest.mark.parametrize("k", [1e-6, 1, 1e6, 1e12])
def test_units_of_the_response(k):
    results = gamlss("y ~ i", data={"i": i, "y": k * (2 + 0.5 * i + np.sin(7 * i))})
    assert results.params["mu.i"] / k == pytest.approx(0.492693, abs=5e-7)


@pytest.mark.parametrize("step", [1, -1])
def test_row_order(step):
    data = pd.DataFrame({"x": np.repeat([0, 1], 8), "y": [0, 0, 1, 1, 1, 2, 1, 3, 0, 4, 5, 7, 6, 3, 8, 5]})
    results = gamlss("y ~ x", family="ZAP", data=data[::step])
    assert (results.params["mu.x"], results.global_deviance) == pytest.approx((1.82159, 54.72179), abs=1e-5)


def test_slow_convergence():
    results = gamlss("y ~ 1", family="ZIP", data={"y": np.repeat([0, 1, 2], [470, 27, 3])})
    assert results.fitted().iloc[0] == pytest.approx(0.193748, abs=1e-6)


def test_far_outlier():
    results = gamlss("y ~ 1", data={"y": np.append(np.sin(np.arange(1, 201)), 1000)})
    assert results.resid.iloc[-1] == pytest.approx(14.1414, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "y", "words", "simpler"),
    [("NBI", [2, 3, 4] * 10, "sigma goes to 0", "PO"), ("TF", range(1, 31), "nu goes to infinity", "NO")],
)
def test_limit_of_a_family(family, y, words, simpler):
    with pytest.warns(LimitWarning, match=f"{words}.*{simpler}"):
        results = gamlss("y ~ 1", family=family, data={"y": list(y)})
    limit = gamlss("y ~ 1", family=simpler, data={"y": list(y)})
    assert results.global_deviance == pytest.approx(limit.global_deviance, abs=1e-4)
    assert_allclose(results.bse[limit.bse.index], limit.bse, rtol=1e-3)
    assert_allclose(results.centiles(cent=[10, 90]), limit.centiles(cent=[10, 90]), rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "y"),
    [("BI", [0, 0, 0, 0, 1, 1, 1, 1]), ("PO", [0, 0, 0, 0, 0, 0, 0, 6]), ("BI", [0, 0, 0, 0, 0, 0, 0, 1])],
)
def test_separation(family, y):
    with pytest.warns(NoMaximumWarning, match="term dose"):
        assert not gamlss("y ~ dose", family=family, data={"dose": np.arange(1, 9), "y": y}).converged


@pytest.mark.parametrize("family", ["NO", "GA", "LOGNO", "LO", "WEI", "BCCGo"])
def test_group_of_one_row(family):
    data = {"group": ["a"] * 10 + ["b"] * 9 + ["c"], "y": 3 + np.sin(7 * i)}
    with pytest.warns(NoMaximumWarning, match="sigma.*term group"):
        assert not gamlss("y ~ group", "~ group", family=family, data=data).converged


def test_perfect_fit():
    with pytest.warns(NoMaximumWarning, match="unbounded"):
        results = gamlss("y ~ i", data={"i": i, "y": 2 + 0.3 * i})
    assert_allclose(results.coef(), [2, 0.3])


def test_collinear_columns():
    data = {"x": i, "z": np.cos(i), "y": 2 + 0.5 * i + np.sin(7 * i)}
    with pytest.warns(AliasedWarning, match=r"I\(2 ?\* ?x\)"):
        results = gamlss("y ~ x + I(2*x) + z", data=data)
    clean = gamlss("y ~ x + z", data=data)
    assert np.isnan(results.params.iloc[2]) and np.isnan(results.bse.iloc[2])
    assert results.df_fit == clean.df_fit
    assert_allclose(results.pvalues.dropna(), clean.pvalues)
    assert_allclose(results.get_prediction(data).summary_frame(), clean.get_prediction(data).summary_frame())
    assert results.wald_test("mu.x = 0, mu.z = 0").pvalue == pytest.approx(clean.wald_test("mu.x = 0, mu.z = 0").pvalue)
    with pytest.warns(UserWarning, match="not estimable"):
        assert np.isnan(results.t_test([0, 0, 1, 0, 0]).effect).all()


def test_raw_powers_of_the_year():
    data = {"t": 2000 + i, "y": np.sin(i / 3) + 0.1 * np.sin(7 * i)}
    raw, tame = gamlss("y ~ t + I(t^2) + I(t^3)", data=data), gamlss("y ~ poly(t, 3)", data=data)
    assert_allclose(raw.get_prediction(data).summary_frame(), tame.get_prediction(data).summary_frame(), atol=1e-5)


def test_binomial_centiles():
    rng = np.random.default_rng(0)
    n = rng.integers(40, 80, 2000)
    results = gamlss("cbind(y, n - y) ~ 1", family="BB", data={"n": n, "y": rng.binomial(n, rng.beta(2, 4, 2000))})
    assert results.centile_shares(cent=[90]).iloc[0, 0] == pytest.approx(90, abs=2.5)


@pytest.mark.parametrize("shape", [-4, 3])
def test_leaves_the_skew_normal_saddle(shape):
    y = stats.skewnorm.rvs(shape, size=400, random_state=1)
    results = gamlss("y ~ 1", family="SN1", data={"y": y}, start_from={"nu": 0})
    assert results.llf > stats.skewnorm.logpdf(y, *stats.skewnorm.fit(y)).sum() - 1e-4


def test_cusp_at_the_median():
    y = np.random.default_rng(0).laplace(size=301)
    results = gamlss("y ~ 1", family="PE", fixed={"nu": 1}, data={"y": y})
    assert results.converged
    assert results.llf == pytest.approx(stats.laplace.logpdf(y, *stats.laplace.fit(y)).sum(), abs=2e-3)
    assert results.bse.iloc[0] == pytest.approx(301**-0.5, rel=0.15)


def test_spread_over_many_orders_of_magnitude():
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    results = gamlss("y ~ x", "~ x", data={"x": x, "y": 1 + 2 * x + np.exp(-8 + 16 * x) * rng.normal(size=1000)})
    assert results.converged
    assert (np.abs(results.params - [1, 2, -8, 16]) < 4 * results.bse).all()


@settings(max_examples=30)
@given(
    st.sampled_from(["NO", "GA", "TF", "BCCG", "BCTo", "GG", "WEI", "JSU", "SHASHo", "IG", "LO"]),
    st.sampled_from(["y ~ x", "y ~ pb(x)"]),
    st.integers(-8, 10),
    st.integers(-6, 8),
    st.integers(0, 50),
)
def test_units_and_order_change_nothing(family, formula, y_power, x_power, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(200)
    data = pd.DataFrame({"x": x, "y": np.exp(1 + x + 0.3 * np.sin(5 * x) + 0.1 * rng.standard_t(6, 200))})
    other = data.assign(x=(x + 100) * 10.0**x_power, y=data.y * 10.0**y_power).sample(frac=1, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        one, two = (gamlss(formula, "~ x", family=family, data=frame) for frame in (data, other))
    assert two.aic - 400 * y_power * np.log(10) == pytest.approx(one.aic, abs=0.01)
    assert_allclose(two.resid.sort_index(), one.resid, atol=0.01)


def test_untraceable_family_is_differenced():
    class Logistic(families.Family):
        parameters = families.LO.parameters

        def log_density(self, y, mu, sigma):
            return stats.logistic.logpdf(y, mu, sigma)

    data = {"i": i, "y": 1e4 + 0.5 * i + np.sin(7 * i)}
    own, built_in = gamlss("y ~ i", family=Logistic(), data=data), gamlss("y ~ i", family="LO", data=data, c_crit=1e-9)
    assert_allclose(own.params, built_in.params, rtol=1e-4)
    assert_allclose(own.bse, built_in.bse, rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1 / 900, 5000])
@pytest.mark.parametrize(("family", "formula"), [("NO", "y ~ age"), ("BCCGo", "y ~ pb(age) + random(site)")])
def test_units_of_sampling_weights(sites, family, formula, unit):
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 900)
    one, two = (
        gamlss(formula, "~ age", family=family, data=sites, weights=w, cov_type="HC0")
        for w in (weights, unit * weights)
    )
    assert two.global_deviance == pytest.approx(unit * one.global_deviance) == two.deviance_path[-1]
    assert_allclose(two.params, one.params, rtol=1e-3)
    assert_allclose(two.bse, one.bse, rtol=1e-3)
    assert_allclose(two.smooth_table()["sd"].to_numpy(float), one.smooth_table()["sd"].to_numpy(float), rtol=1e-3)


def test_gross_overdispersion_is_not_a_flat_likelihood():
    results = gamlss("y ~ i", family="PO", data={"i": i, "y": 10**9 * (i % 4 + i // 3)})
    assert results.converged and not results.warnings


@pytest.mark.parametrize("family", ["ZIP", "ZIP2", "ZAP", "ZINBI"])
@pytest.mark.parametrize("formula", ["y ~ offset(log(e))", "y ~ log(e)"])
def test_zeros_among_huge_counts(family, formula):
    rng = np.random.default_rng(1)
    e = rng.lognormal(6, 2, 200)
    data = {"e": e, "y": rng.poisson(e * rng.gamma(50, 0.02, 200)) * (rng.random(200) > 0.2)}
    results = gamlss(formula, family=family, data=data)
    assert results.converged
    assert results.llf == pytest.approx(gamlss(formula, family=family, data=data, start_from={"mu": e}).llf, abs=1e-4)


@pytest.mark.parametrize("family", ["ZIBI", "ZABI"])
def test_zeros_among_many_trials(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = {"x": x, "y": rng.binomial(10**5, 1 / (1 + np.exp(-x))) * (rng.random(200) > 0.2)}
    assert_allclose(gamlss("cbind(y, 100000 - y) ~ x", family=family, data=data).coef(), [0, 1], atol=0.003)


def test_trends_over_fourteen_orders_of_magnitude():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 5, 200), rng.normal(size=200)
    spread = gamlss("y ~ 1", "~ x", data={"x": x, "y": np.exp(8 * x) * z})
    level = gamlss("y ~ x", "~ x", family="IG", data={"x": x, "y": np.exp(8 * x + 0.1 * z)})
    assert spread.converged and spread.params["sigma.x"] == pytest.approx(8, abs=0.15)
    assert level.converged and level.params["mu.x"] == pytest.approx(8, abs=0.03)


def test_a_ridge_stops_where_predictions_can_follow():
    # Mu hardly varies, so NBF can follow the changing spread only with a huge power and a tiny sigma.
    rng = np.random.default_rng(0)
    x = rng.random(400)
    y = families.NBI().rvs(rng=rng, mu=20, sigma=np.exp(-3 + 3 * x))
    with pytest.warns(ConvergenceWarning):
        results = gamlss(
            "y ~ offset(x / 1000)", family="NBF", data={"x": x, "y": y}, start_from={"sigma": 1e-290, "nu": 225}
        )
    assert -2 * results.get_distribution().logpdf(y).sum() == pytest.approx(results.global_deviance)


def test_a_skewness_without_a_log_link_reaches_its_limit():
    y = np.random.default_rng(0).exponential(size=300)
    with pytest.warns(LimitWarning, match="nu goes to infinity"):
        results = gamlss("y ~ 1", family="SN1", data={"y": y})
    assert results.converged
    assert results.llf == pytest.approx(stats.halfnorm.logpdf(y, *stats.halfnorm.fit(y)).sum(), abs=1e-3)
