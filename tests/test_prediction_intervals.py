"""Predictions that allow for estimation, simulation with random effects, and where ties sit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from gamlsspy import families, gamlss
from gamlsspy.families import IntegratedDistribution

ENDS = ["obs_ci_lower", "obs_ci_upper"]


@pytest.mark.parametrize(("rows", "covariates"), [(30, 10), (7, 3), (200, 1)])
def test_least_squares_has_the_exact_interval(rows, covariates):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(rows + 5, covariates + 1))).add_prefix("x")
    formula, new = "x0 ~ " + " + ".join(data.columns[1:]), 3 * data[rows:]
    fit, exact = gamlss(formula, data=data[:rows]), smf.ols(formula, data[:rows]).fit()
    expected = exact.get_prediction(new).summary_frame()
    assert_allclose(fit.get_prediction(new).summary_frame()[ENDS], expected[ENDS], rtol=2e-3)
    assert_allclose(fit.centiles(new, [2.5, 97.5], uncertainty=True), expected[ENDS], rtol=2e-3)
    t = (new.x0.to_numpy() - expected["mean"]) / np.sqrt(exact.scale + expected.mean_se**2)
    assert_allclose(fit.zscores(new, uncertainty=True), special.ndtri(stats.t.cdf(t, exact.df_resid)), rtol=2e-3)


def test_the_general_route_is_near_the_exact_interval():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(35, 9))).add_prefix("x")
    right = " + ".join(data.columns[1:])
    found = gamlss(f"exp(x0) ~ {right}", family="LOGNO", data=data[:30]).get_prediction(data[30:]).summary_frame()
    expected = smf.ols(f"x0 ~ {right}", data[:30]).fit().get_prediction(data[30:]).summary_frame()
    assert_allclose(
        np.ptp(np.log(found[ENDS].to_numpy()), axis=1), np.ptp(expected[ENDS].to_numpy(), axis=1), rtol=0.03
    )


def test_a_hundred_year_flood_from_thirty_years():
    rng, truth, exceeded = np.random.default_rng(2), stats.gumbel_r(100, 30), []
    for _ in range(60):
        fit = gamlss("y ~ 1", family="RG", data={"y": truth.rvs(30, rng)})
        exceeded.append([truth.sf(fit.centiles({"y": [0]}, [99], uncertainty=u).iloc[0, 0]) for u in (False, True)])
    plain, allowed = np.mean(exceeded, axis=0)
    assert 0.007 < allowed < 0.013 < plain


def test_a_parameter_at_its_limit_does_not_blow_the_interval_up():
    y = np.random.default_rng(3).binomial(20, 0.5, 60)  # less spread than any negative binomial
    with pytest.warns(Warning, match="PO"):
        fit = gamlss("y ~ 1", family="NBI", data={"y": y})
    assert_allclose(fit.get_prediction().summary_frame()[ENDS][:1].T[0], stats.poisson(y.mean()).interval(0.95), atol=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("family", ["SEP4", "SN1", "PARETO2", "TF", "GG"])
def test_a_shape_that_the_rows_hardly_determine(family):
    for seed in range(4):
        fit = gamlss("y ~ 1", family=family, data={"y": np.random.default_rng(seed).gamma(4, size=40)})
        plain, allowed = (np.ptp(fit.centiles({"y": [1]}, [5, 95], uncertainty=u).to_numpy()) for u in (False, True))
        assert 0.95 < allowed / plain < 1.5


def test_an_average_over_correlated_predictors():
    covariance = np.array([[0.09, 0.03, -0.02], [0.03, 0.04, -0.01], [-0.02, -0.01, 0.02]])
    variances = {
        "mu": 0.09,
        "sigma": 0.04,
        "nu": 0.02,
        ("mu", "sigma"): 0.03,
        ("mu", "nu"): -0.02,
        ("sigma", "nu"): -0.01,
    }
    averaged = IntegratedDistribution("GEV", {"mu": [1.0], "sigma": 1.0, "nu": 0.1}, variances)
    errors = stats.qmc.MultivariateNormalQMC(np.zeros(3), covariance, seed=0).random(2**14).T
    y = np.array([[0.0], [2.0], [8.0]])
    expected = stats.genextreme.sf(y, -0.1 - errors[2], 1 + errors[0], np.exp(errors[1])).mean(axis=1, keepdims=True)
    assert_allclose(averaged.sf(y), expected, rtol=5e-3)
    assert_allclose((y < averaged.rvs((40_000, 1), 0).T).mean(axis=1, keepdims=True), expected, atol=0.006)


@pytest.mark.parametrize("size", [0.05, 0.3])
def test_tails_and_crps_with_four_correlated_predictors(size):
    names, sd = ["mu", "sigma", "nu", "tau"], size * np.array([0.5, 0.3, 1.0, 0.7])
    covariance = np.outer(sd, sd) * (0.6 * np.eye(4) + 0.4 * np.outer([1, 1, -1, 1], [1, 1, -1, 1]))
    variances = {
        (a, b) if a != b else a: covariance[j, k] for k, b in enumerate(names) for j, a in enumerate(names[: k + 1])
    }
    averaged = IntegratedDistribution("JSUo", {"mu": [0.0], "sigma": 1.0, "nu": 0.3, "tau": 2.0}, variances)
    nodes, weights = special.roots_hermitenorm(9)
    index = np.indices((9,) * 4).reshape(4, -1)
    errors, weights = np.linalg.cholesky(covariance) @ nodes[index], (weights / weights.sum())[index].prod(axis=0)

    def cdf(y):
        return (
            special.ndtr(0.3 + errors[2] + 2 * np.exp(errors[3]) * np.arcsinh((y - errors[0]) / np.exp(errors[1])))
            @ weights
        )

    for y in (-2.0, 0.1, 1.5):
        assert_allclose(averaged.zscore(y), special.ndtri(cdf(y)), atol=1e-3)
        below, above = (
            integrate.quad(lambda t: cdf(t) ** 2, -np.inf, y),
            integrate.quad(lambda t: (1 - cdf(t)) ** 2, y, np.inf),
        )
        assert_allclose(averaged.crps(y), below[0] + above[0], rtol=1e-3)


def test_draws_and_scores_allow_for_estimation():
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=15), "y": rng.gamma(4, size=15)})
    fit, new = gamlss("y ~ x", family="GA", data=data), pd.DataFrame({"x": [3.0, 3.0], "y": [1.0, 12.0]})
    draws, average = fit.simulate(new, 20_000, rng=0, uncertainty=True), fit.get_distribution(new, uncertainty=True)
    assert stats.kstest(draws.loc[0], average.take([0]).cdf).statistic < 0.012
    assert draws.T.corr().iloc[0, 1] > 0.2  # the rows of one simulation share its coefficients
    assert fit.evaluate(new, uncertainty=True).log_score == pytest.approx(-average.logpdf(new.y).mean())


def test_get_prediction_is_about_the_mean():
    rng = np.random.default_rng(5)
    y = rng.gamma(3, 30, 300) * (rng.random(300) < 0.3)
    fit = gamlss("y ~ 1", family="ZAGA", data={"y": y})
    table = fit.get_prediction().summary_frame()
    assert table["mean"][0] == pytest.approx(y.mean(), rel=1e-4)
    assert table.mean_se[0] == pytest.approx(stats.sem(y), rel=0.1)
    assert fit.predict()[0] == pytest.approx(y[y > 0].mean(), rel=1e-4)
    assert_allclose(fit.get_prediction(type="link").predicted, fit.predict(type="link"))
    trials = gamlss("cbind(k, 9 - k) ~ 1", family="BI", data={"k": [1, 2, 6]})
    assert_allclose([trials.get_prediction(new).predicted[0] for new in (None, {"x": [0]})], [3, 1 / 3], rtol=1e-4)


@pytest.mark.parametrize(("ties", "share"), [("mid", 0.5), ("upper", 1)])
def test_ties(ties, share):
    y = np.array([0, 1, 1, 2, 6])
    expected = special.ndtri(stats.poisson.cdf(y - 1, 2) + share * stats.poisson.pmf(y, 2))
    assert_allclose(gamlss("y ~ 1", family=families.PO(), data={"y": y}).zscores(ties=ties), expected, atol=1e-4)


# Simulation


@pytest.fixture(scope="module")
def sleep():
    rng, (subject, day) = np.random.default_rng(6), np.divmod(np.arange(180), 10)
    y = rng.normal(250 + rng.normal(0, 25, 18)[subject] + day * rng.normal(10, 6, 18)[subject], 25)
    return gamlss("y ~ day + (day | subject)", data=pd.DataFrame({"y": y, "day": day, "subject": subject}))


@pytest.mark.parametrize(("labels", "options"), [([0, 0, 1], {}), ([70, 70, 71], {"random": True})])
def test_the_rows_of_a_level_share_new_effects(sleep, labels, options):
    new = pd.DataFrame({"day": [1, 9, 9], "subject": labels})
    draws, z = sleep.simulate(new, 20_000, rng=0, **options), np.column_stack([np.ones(3), new.day])
    shared = z @ sleep.cov_re().to_numpy() @ z.T * np.equal.outer(labels, labels)
    assert_allclose(np.cov(draws), shared + np.diag(sleep.predict(new, "sigma") ** 2), rtol=0.04, atol=100)
    assert_allclose(draws.mean(axis=1), sleep.predict(new, random=False), atol=2)


def test_known_levels_and_rows_without_levels(sleep):
    new = pd.DataFrame({"day": [9, 9], "subject": 3})
    known = sleep.simulate(new, 20_000, rng=0, random=True)
    assert_allclose(known.mean(axis=1), sleep.predict(new), atol=1)
    assert_allclose(known.var(axis=1), sleep.predict(new, "variance"), rtol=0.04)
    for unnamed in (new[["day"]], new.assign(subject=np.nan)):
        variance = sleep.predict(new, "variance", random="marginal")
        assert_allclose(np.cov(sleep.simulate(unnamed, 20_000, rng=0)), np.diag(variance), rtol=0.04, atol=150)


def test_effects_that_were_not_penalised_are_not_drawn_anew(sleep):
    fit = sleep.update("y ~ 0 + day + random(factor(subject), lambda=0)")
    assert_allclose(fit.simulate(n_sim=1000, rng=0).mean(axis=1), fit.predict(), atol=5)
