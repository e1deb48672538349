"""Censored, truncated and mixed responses, through the interface that users call."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gamlsspy
from gamlsspy import GAMLSS, families
from gamlsspy.prediction.censored import simulated
from gamlsspy.prediction.responses import kaplan_meier
from tests.families.test_derived import Spiked

TWO_NORMALS = families.mixture("NO", "NO")


@pytest.fixture(scope="module")
def lives():
    """Weibull times, with delayed entry and independent censoring."""
    rng = np.random.default_rng(3)
    x, entry = rng.normal(size=1500), rng.uniform(0, 4, 1500)
    time, limit = np.exp(2 + 0.4 * x) * rng.weibull(1.5, 1500), entry + rng.exponential(10, 1500)
    data = pd.DataFrame({"x": x, "entry": entry, "time": np.minimum(time, limit), "died": time < limit})
    return data[time > entry]


@pytest.fixture(scope="module")
def weibull(lives):
    return GAMLSS("Surv(entry, time, died) ~ x", lives, family="WEI").fit()


def test_delayed_entry_has_the_maximum_and_information_of_scipys_weibull(lives, weibull):
    def loss(b):
        law = stats.weibull_min(np.exp(b[2]), scale=np.exp(b[0] + b[1] * lives.x))
        return -np.sum(np.where(lives.died, law.logpdf(lives.time), law.logsf(lives.time)) - law.logsf(lives.entry))

    assert_allclose(weibull.params, optimize.minimize(loss, [2, 0, 0]).x, atol=1e-5)
    hessian = sm.tools.numdiff.approx_hess(weibull.params.to_numpy(), loss)
    assert_allclose(weibull.cov_params(), np.linalg.inv(hessian), rtol=1e-4)
    assert 2 * len(lives) * weibull.evaluate()["log_score"] == pytest.approx(2 * loss(weibull.params.to_numpy()))


def test_residuals_and_shares_are_calibrated(lives, weibull):
    assert stats.kstest(weibull.resid, "norm").pvalue > 0.05
    assert_allclose(weibull.zscores(lives.iloc[::-3]), weibull.resid.iloc[::-3])
    assert_allclose(weibull.centile_shares(cent=[10, 50, 90]).iloc[0], [10, 50, 90], atol=2.5)
    scores = weibull.evaluate()
    assert scores["coverage_90"] == pytest.approx(0.9, abs=0.02) and np.isnan(scores["rmse"])


def test_curves(lives, weibull):
    (a, b, c), new, times = weibull.params, pd.DataFrame({"x": [-1.0, 2.0]}), np.array([1, 5, 30])
    law = stats.weibull_min(np.exp(c), scale=np.exp(a + b * new[["x"]].to_numpy()))
    assert_allclose(weibull.survival(new, times), law.sf(times))
    assert_allclose(weibull.hazard(new, times), law.pdf(times) / law.sf(times))
    assert_allclose(weibull.cumulative_hazard(new, times), -law.logsf(times))
    assert_allclose(weibull.plot_survival(new, times).axes[0].lines[1].get_ydata(), law.sf(times)[1])
    theirs = sm.SurvfuncRight(lives.time, lives.died, entry=lives.entry)
    steps, heights = kaplan_meier(weibull.fitted_model.training.observations)
    assert_allclose(heights[np.isin(steps, theirs.surv_times)], theirs.surv_prob, atol=1e-12)


def test_a_simulation_is_censored_as_the_data_were(weibull):
    rng = np.random.default_rng(0)
    seen = weibull.fitted_model.training.observations
    drawn = simulated(weibull.get_distribution(), seen, rng)
    assert drawn.is_censored.mean() == pytest.approx(seen.is_censored.mean(), abs=0.04)
    assert (drawn.y > drawn.censoring.entry).all()
    y = np.maximum(np.ceil(rng.normal(2, 2, 300)), 1)  # rounded up, and censored at or under 1
    fit = GAMLSS("Surv(a, b, type='interval2') ~ 1", {"a": np.where(y > 1, y - 1, np.nan), "b": y}).fit()
    drawn = simulated(fit.get_distribution(), fit.fitted_model.training.observations, rng).censoring
    assert (drawn.high % 1 == 0).all() and (drawn.low == np.where(drawn.high > 1, drawn.high - 1, -np.inf)).all()


def test_many_rows_reach_the_same_maximum_by_way_of_a_sample():
    rng = np.random.default_rng(1)
    x = rng.normal(size=9000)
    y = x + rng.normal(size=9000)
    model = GAMLSS("Surv(pmax(y, 0), y > 0, type='left') ~ x", {"x": x, "y": y})
    assert_allclose(model.fit().params, model.fit(start_from={"mu": 0.0}).params, atol=1e-5)


def test_a_row_censored_far_out_keeps_its_pull():
    y = np.append(special.ndtri(np.linspace(0.01, 0.99, 50)), 200)
    fit = GAMLSS("Surv(y, y < 100) ~ 1", {"y": y}, fixed={"sigma": 1}).fit()
    best = optimize.minimize_scalar(lambda m: np.sum((y[:-1] - m) ** 2) / 2 - special.log_ndtr(m - 200))
    assert fit.params.iloc[0] == pytest.approx(best.x, abs=1e-5)


class ScipyGumbel(families.Family):
    parameters = families.NO.parameters

    def log_density(self, y, mu, sigma):
        return stats.gumbel_r.logpdf(y, mu, sigma)


def test_a_users_family_can_be_censored_and_truncated():
    y = families.truncated("RG", low=0).ppf(np.linspace(0.02, 0.98, 40), mu=1, sigma=2)
    ours, built_in = (
        GAMLSS("Surv(pmin(y, 5), y < 5) ~ 1", {"y": y}, family=families.truncated(family, low=0)).fit()
        for family in (ScipyGumbel(), "RG")
    )
    assert_allclose([*ours.params, *ours.bse], [*built_in.params, *built_in.bse], rtol=2e-3)


def test_a_users_parameters_may_have_any_names():
    rng = np.random.default_rng(2)
    x = rng.normal(size=200)
    data = pd.DataFrame({"x": x, "y": np.where(rng.random(200) < special.expit(x), 0, rng.normal(3 + x))})
    fit = GAMLSS("y ~ x", data, family=Spiked(), formulas={"spike": "~ x"}).fit()
    assert_allclose(fit.coef("centre"), sm.OLS.from_formula("y ~ x", data[data.y != 0]).fit().params, atol=1e-4)
    assert_allclose(fit.coef("spike"), sm.Logit(data.y == 0, sm.add_constant(x)).fit(disp=0).params, atol=1e-4)
    assert_allclose(GAMLSS("y ~ x | 1 | x", data, family=Spiked()).fit().params, fit.params)


def test_a_cusp_is_found_on_the_scale_of_the_transform():
    rng = np.random.default_rng(5)
    x = rng.normal(size=200)
    t = families.PE().rvs(rng=rng, mu=1 + x, sigma=0.5, nu=0.9)
    plain, logged = (GAMLSS("y ~ x", {"x": x, "y": y}, family=f).fit() for y, f in ((t, "PE"), (np.exp(t), "logPE")))
    assert logged.global_deviance == pytest.approx(plain.global_deviance + 2 * t.sum(), abs=1e-3)


def test_bounds_by_row_and_the_distribution_before_truncation(tmp_path):
    rng = np.random.default_rng(6)
    data = pd.DataFrame({"y": rng.normal(1, 2, 3000), "least": rng.choice([-np.inf, 0, 2], 3000)}).query("y >= least")
    GAMLSS("y ~ .", data, family=families.truncated("NO", low="least")).fit().save(tmp_path / "fit.json")
    fit = gamlsspy.load(tmp_path / "fit.json")
    mu, sigma = fit.predict_all({"least": 0.0}).iloc[0]
    assert_allclose([mu, sigma], [1, 2], atol=0.12)
    expected = stats.truncnorm.mean((2 - mu) / sigma, np.inf, mu, sigma)
    assert fit.predict({"least": 2.0}, which="mean").item() == pytest.approx(expected)
    assert fit.untruncated().predict({"other": 0}, which="mean").item() == pytest.approx(mu)
    with pytest.raises(ValueError, match=r"needs the column 'least'.*untruncated"):
        fit.centiles({"other": 0})


FRAME = pd.DataFrame(
    {"y": [1.0, 4, 2, 6], "a": [0.0, 5, 0, 0], "b": [9.0, 9, -1, 9], "t": ["0", "0", "none", "0"]}, list("pqrs")
)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ 1", families.truncated("NO", "a"), "y is 4 in row 'q', outside its truncation, where a is 5"),
        ("y ~ 1", families.truncated("GA", high=5), "y is 6 in row 's', outside its truncation, where high is 5"),
        ("y ~ 1", families.truncated("NO", "a", "b"), "a is 0 and b is -1 in row 'r'"),
        ("y ~ 1", families.truncated("NO", "t"), "numbers in 't', but it is 'none' in row 'r'"),
        ("Surv(y, y < 5) ~ 1", families.truncated("NO", high=6), "is above 6 in row 's', outside its truncation"),
        ("Surv(y - 1, y > 1, type='left') ~ 1", "GA", "is at most 0 in row 'p'"),
        ("Surv(y / 2, y < 5) ~ 1", "PO", "is 0.5 in row 'p'"),
        ("Surv(y - 9, y + 9, type='interval2') ~ 1", "NO", "too little uncensored information"),
        ("Surv(y, y > 9) ~ 1", "NO", "every row censored"),
        ("Surv(y, y < 5) ~ 1", "BI", "cannot take a Surv response"),
        ("I(y - 1) ~ 1", "OL", r"has 0, 1, 3, 5. .* factor\(I"),
        ("paste0('k', y) ~ 1", "OL", "needs to know the order"),
        ("y ~ 1 | 1 | 1", "NO", "3 parts, but NO takes 2"),
    ],
)
def test_bad_responses_name_the_column_and_the_row(formula, family, message):
    with pytest.raises(ValueError, match=message):
        GAMLSS(formula, FRAME, family=family)


@pytest.fixture(scope="module")
def crossing():
    rng = np.random.default_rng(8)
    x, first = rng.uniform(-1, 1, 200), rng.random(200) < 0.4
    return pd.DataFrame({"x": x, "first": first, "y": rng.normal(np.where(first, 3 * x, 1 - 3 * x), 0.4)})


def test_a_mixture_finds_crossing_lines_in_a_stable_order(crossing):
    model = GAMLSS("y ~ x", crossing, family=TWO_NORMALS)
    fit = model.fit()
    assert_allclose([*fit.coef("mu1"), *fit.coef("mu2")], [0, 3, 1, -3], atol=0.2)
    exchanged = {"mu1": 1 - 3 * crossing.x, "mu2": 3 * crossing.x, "sigma1": 0.4, "sigma2": 0.4}
    for other in (fit.update(data=crossing.iloc[::-1]), model.fit(start_from=exchanged)):
        assert_allclose(other.params, fit.params, atol=1e-4)
    p = fit.predict_all()
    first, second = (stats.norm.pdf(crossing.y, p[f"mu{k}"], p[f"sigma{k}"]) for k in (1, 2))
    assert_allclose(fit.membership()[1], p.share1 * first / (p.share1 * first + (1 - p.share1) * second))
    assert_allclose(fit.shares(), np.column_stack([p.share1, 1 - p.share1]))


def test_formulas_reach_the_components_of_a_mixture(crossing):
    model = GAMLSS("y ~ x", crossing, family=TWO_NORMALS, sigma_formula="~ x", formulas={"sigma2": "~ 1"})
    wanted = {"mu1": "y ~ x", "sigma1": "~ x", "mu2": "~ x", "sigma2": "~ 1", "share1": "~ 1"}
    assert model.sample.spec.formulas == wanted
    assert model.sample.spec.updated({"mu": ". ~ . + first"}) == {"mu1": "y ~ x + first", "mu2": "~ x + first"}
    assert model.sample.spec.changed(family="GA").formulas == {"mu": "y ~ x", "sigma": "~ x"}


def test_a_censored_mixture_gives_membership_by_interval():
    y = TWO_NORMALS.ppf(np.linspace(0.005, 0.995, 150), mu1=0, sigma1=1, mu2=5, sigma2=1.5, share1=0.4)
    fit = GAMLSS("Surv(pmin(y, 6), y < 6) ~ 1", {"y": y}, family=TWO_NORMALS).fit()
    p = fit.predict_all().iloc[0]
    assert_allclose(p, [0, 1, 5, 1.5, 0.4], atol=0.1)
    beyond = [p.share1 * stats.norm.sf(6, p.mu1, p.sigma1), (1 - p.share1) * stats.norm.sf(6, p.mu2, p.sigma2)]
    assert_allclose(fit.membership().iloc[-1], beyond / np.sum(beyond))


def test_a_component_does_not_collapse_onto_a_few_rows():
    y = np.append(TWO_NORMALS.rvs(60, rng=1, mu1=0, sigma1=1, mu2=4, sigma2=1, share1=0.5), [7, 7.0001, 7.0002])
    spike = {"mu1": 2.0, "sigma1": 2.0, "mu2": 7.0001, "sigma2": 1e-4, "share1": 0.95}
    fit = GAMLSS("y ~ 1", {"y": y}, family=TWO_NORMALS).fit(start_from=spike)
    assert fit.converged and fit.predict_all()[["sigma1", "sigma2"]].iloc[0].min() > 0.4
    with pytest.warns(UserWarning) as caught:
        assert not GAMLSS("y ~ 1", {"y": [0.0] * 30 + [4, 5, 5.5, 6, 7]}, family=TWO_NORMALS).fit().converged
    assert any("collapsed" in str(warning.message) for warning in caught)


def test_ordered_logit_is_that_of_statsmodels():
    rng = np.random.default_rng(9)
    x = rng.normal(size=300)
    y = pd.Categorical.from_codes(np.digitize(x + rng.logistic(size=300), [-2, -1, 0, 1, 2]), list("fbdace"), True)
    fit = GAMLSS("y ~ x", {"x": x, "y": y}, family="OL").fit()
    theirs = OrderedModel(y.codes, x[:, None], distr="logit").fit(method="newton", disp=0)
    assert_allclose(fit.params, [-theirs.params[1], theirs.params[0], *theirs.params[2:]], atol=1e-4)
    assert_allclose(fit.get_distribution().pdf(np.arange(1, 7)[:, None]).T, theirs.predict(), atol=1e-4)
