"""Centiles, z-scores, scores and new sites."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from gamlsspy import ExtrapolationWarning, bootstrap, families, gamlss, lms
from gamlsspy.prediction import linear
from gamlsspy.prediction.data import PredictionData
from gamlsspy.prediction.integrals import expected_value


def test_centiles_and_zscores_are_scipys(sites):
    results = gamlss("y ~ log(age) + sex", "~ age", family="GA", data=sites)
    new = sites[:6].assign(age=[1.5, 3, np.nan, 9, 12, 19]).set_axis(list("abcdef"))
    mu, sigma = results.predict_all(new).to_numpy().T
    truth = stats.gamma(1 / sigma**2, scale=mu * sigma**2)
    table = results.centiles(new, cent=[3, 50, 97])
    assert list(table.columns) == [3, 50, 97] and table.index.equals(new.index)
    assert_allclose(table, truth.ppf([[0.03], [0.5], [0.97]]).T)
    assert_allclose(results.zscores(new), stats.norm.ppf(truth.cdf(new.y)))
    assert_allclose(results.zscores(new.assign(y=table[97])).dropna(), stats.norm.ppf(0.97))
    assert_allclose(results.predict(new, "variance"), truth.var())
    with pytest.raises(ValueError, match="percentages"):
        results.centiles(new, [0, 100])


@pytest.mark.parametrize(
    ("family", "params"),
    [("PO", {"mu": 0.7}), ("ZINBI", {"mu": 3, "sigma": 0.5, "nu": 0.3}), ("ZAGA", {"mu": 3, "sigma": 0.5, "nu": 0.4})],
)
def test_randomised_residuals_are_normal_and_reproducible(family, params):
    data = pd.DataFrame({"y": families.get_family(family).rvs(size=4000, rng=1, **params)})
    results = gamlss("y ~ 1", family=family, data=data)
    assert stats.kstest(results.resid, "norm").pvalue > 0.01
    assert results.resid.equals(gamlss("y ~ 1", family=family, data=data).resid)
    assert_allclose(results.zscores(data[100:50:-1]), results.resid[100:50:-1])
    assert stats.kstest(results.zscores(data.set_axis([0] * 4000)), "norm").pvalue > 0.01
    assert not np.allclose(results.zscores(rng=1), results.resid)
    with pytest.warns(ExtrapolationWarning, match="y is 5000"):
        assert np.isfinite(results.zscores({"y": [5000]})).all()
    bands = results.centile_bands(data[:1], [75])
    assert (bands["lower"] <= bands["estimate"]).all(axis=None) and (bands["estimate"] <= bands["upper"]).all(axis=None)


def test_binomial_trials_on_new_data():
    rng = np.random.default_rng(0)
    results = gamlss(
        "cbind(y, n - y) ~ x", family="BI", data={"x": rng.random(99), "n": [9] * 99, "y": rng.binomial(9, 0.4, 99)}
    )
    assert results.predict({"x": 0.5}, "mean", bd=20).item() == pytest.approx(20 * results.predict({"x": 0.5}).item())
    with pytest.raises(ValueError, match="bd="):
        results.centiles({"x": [0.5]})


def test_lms_finds_the_family_and_the_power():
    rng = np.random.default_rng(4)
    age = rng.uniform(0, 4, 6000) ** 2
    data = {"age in years": age, "y": families.BCTo().rvs(rng=rng, mu=10 * np.exp(age**0.4), sigma=0.1, nu=0.5, tau=4)}
    results = lms("y", "age in years", data, trans_x=True, k="sbc", progress=False)
    assert results.family.name == "BCTo" and results.sbc == pytest.approx(results.steps["gaic"].min())
    assert results.steps["power"].iloc[0] == pytest.approx(0.4, abs=0.1)
    table = results.lms_table()
    assert list(table.columns) == ["age in years", "L", "M", "S", "T", "P3", "P50", "P97"]
    assert_allclose(
        table.P97, table.M * (1 + table.L * table.S * stats.t.ppf(0.97, table["T"])) ** (1 / table.L), rtol=1e-3
    )


def test_scores_of_a_normal_fit(engel):
    results, new = gamlss("foodexp ~ income", "~ income", data=engel[:150]), engel[150:]
    mu, sigma = results.predict_all(new).to_numpy().T
    z, scores = (new.foodexp - mu) / sigma, results.evaluate(new, quantiles=[0.5])
    closed = sigma * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert scores["crps"] == pytest.approx(closed.mean(), rel=1e-7)
    assert scores["log_score"] == pytest.approx(-stats.norm.logpdf(new.foodexp, mu, sigma).mean())
    assert scores["pinball"] == pytest.approx(np.abs(new.foodexp - mu).mean() / 2)
    assert scores["coverage_90"] == pytest.approx((z.abs() < 1.6448536).mean())
    assert scores["rmse"] == pytest.approx(np.sqrt(((new.foodexp - mu) ** 2).mean()))
    draws = results.simulate(new, 4000, rng=0)
    assert draws.index.equals(new.index)
    assert_allclose(draws.std(axis=1), sigma, rtol=0.05)


@pytest.mark.parametrize("y", [0.0, 2.0, 40.0])
def test_crps_is_its_definition(y):
    def score(family, **params):
        return families.Distribution(family, params).crps(y)

    counts = np.arange(5000)
    assert score(families.NBI(), mu=3.0, sigma=2.0) == pytest.approx(
        ((stats.nbinom.cdf(counts, 0.5, 1 / 7) - (y <= counts)) ** 2).sum()
    )
    for family, params, cdf in [
        (
            families.ZAGA(),
            {"mu": 3.0, "sigma": 0.5, "nu": 0.3},
            lambda t: 0.3 + 0.7 * stats.gamma.cdf(t, 4, scale=0.75),
        ),
        (families.LOGNO(), {"mu": 1.0, "sigma": 1.0}, stats.lognorm(1, scale=np.e).cdf),
    ]:
        area = integrate.quad(lambda t, cdf=cdf: cdf(t) ** 2, 0, y)[0]
        area += integrate.quad(lambda t, cdf=cdf: (1 - cdf(t)) ** 2, y, np.inf)[0]
        assert score(family, **params) == pytest.approx(area, rel=1e-5)


def test_a_remote_infinite_tail_does_not_spoil_the_scores():
    params = {"mu": np.array([20.0]), "sigma": np.array([0.1]), "nu": np.array([-0.5])}
    assert np.isinf(families.BCCG().mean(**params))
    sample = 20 * (1 - 0.05 * stats.norm.ppf(np.linspace(0, 1, 100_002)[1:-1])) ** -2
    assert expected_value(families.Distribution("BCCG", params)).item() == pytest.approx(sample.mean(), rel=1e-5)
    assert np.isinf(expected_value(families.Distribution("PARETO", {"mu": [0.8]})))


def test_adapting_to_a_new_site(sites):
    results = gamlss("y ~ log(age) + sex + random(site)", "~ age + random(site)", family="GA", data=sites)
    rng, new = np.random.default_rng(0), sites.assign(site="new")
    mu, sigma = results.predict_all(new).to_numpy().T
    new["y"] = families.GA().rvs(rng=rng, mu=mu * np.exp(0.3), sigma=sigma * np.exp(-0.4))
    adapted = results.adapt(pd.concat([new[:300], sites[:20]]))
    assert adapted.get_smooth("random(site)").coef["new"] == pytest.approx(0.3, abs=0.02)
    assert adapted.get_smooth("random(site)", "sigma").coef["new"] == pytest.approx(-0.4, abs=0.12)
    z = adapted.zscores(new[300:])
    assert abs(z.mean()) < 0.2 and z.std() == pytest.approx(1, abs=0.12)
    assert results.zscores(new, random=False).mean() > 1.5  # the original is unchanged
    assert adapted.predict_all(sites).equals(results.predict_all(sites))
    with pytest.raises(ValueError, match="no new site"):
        adapted.adapt(new)


def test_few_controls_are_shrunk(sites):
    results = gamlss("y ~ log(age) + random(site)", family="LOGNO", data=sites)
    controls = sites[:3].assign(site=7, y=sites.y[:3] * 1.3)
    residual = (np.log(controls.y) - results.predict(controls, random=False)).mean()
    share = 1 / (1 + results.fitted("sigma").iloc[0] ** 2 / 3 / results.get_smooth().sd ** 2)
    assert results.adapt(controls).get_smooth().coef[7] == pytest.approx(share * residual)


@pytest.mark.parametrize("count", [3, 200])
def test_uncertainty_at_a_new_site_is_that_of_a_joint_fit(sites, count):
    sites = sites[:400]
    results = gamlss("y ~ log(age) + random(site)", family="LOGNO", data=sites)
    controls = sites[:count].assign(site="new")
    controls["y"] = results.simulate(controls, rng=0)[0]
    adapted, joint, case = results.adapt(controls), results.update(data=pd.concat([sites, controls])), controls[:1]
    assert adapted.get_prediction(case).se == pytest.approx(joint.get_prediction(case).se, rel=0.1)
    drawn, delta = (
        bootstrap(adapted, 150, rng=0, progress=False).centile_bands(case, [50]),
        joint.centile_bands(case, [50]),
    )
    assert_allclose(drawn["upper"] - drawn["lower"], delta["upper"] - delta["lower"], rtol=0.2)


def test_counts_scored_one_at_a_time_are_normal():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(300), "y": rng.poisson(0.2, 300)})
    results = gamlss("y ~ x", family="PO", data=data)
    assert stats.kstest([results.zscores(case).item() for case in data.to_dict("records")], "norm").pvalue > 0.01


def test_series_are_matched_by_label(sites):
    results, weights = gamlss("y ~ 1", data=sites), sites.age[::-1]
    assert_allclose(results.evaluate(sites, weights=weights), results.evaluate(weights=sites.age.to_numpy()))


def test_generalised_r2_credits_nothing_to_an_offset(sites):
    results = gamlss("y ~ offset(log(age))", family="GA", data=sites)
    assert results.generalised_r2() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("formula", ["y ~ x + factor(k)", "y ~ pb(x) + (1 | g)"])
def test_the_covariance_of_predictors_is_that_of_their_written_out_columns(formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(3000), "k": rng.integers(80, size=3000), "g": rng.integers(12, size=3000)})
    data["y"] = rng.gamma(5, np.exp(data.x + rng.normal(0, 0.3, 12)[data.g]))
    fitted = gamlss(formula, "~ x", family="GA", data=data).fitted_model
    values = PredictionData(fitted, data).values(["mu", "sigma"])
    loadings = linear.fixed_loadings(fitted, values)
    expected = loadings @ fitted.covariance @ loadings.swapaxes(1, 2) + linear.known_level_covariance(fitted, values)
    assert_allclose(linear.eta_covariance(fitted, values), expected, rtol=1e-9, atol=1e-14)
