"""The one criterion, its options, and the integral over random effects, against direct calculation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from gamlsspy import WeakDataWarning, families, gamlss, load
from gamlsspy.fitting.outer.smoothing import SdPriors, SmoothingProblem
from gamlsspy.priors import ExponentialSd, SkewNormal

GRID = np.linspace(-7, 7, 701)[:, None]


def integrated(loglik, rows):
    """Minus twice the marginal log-likelihood, from each row's at each of the grid's standard effects."""
    by_level = loglik.reshape(len(GRID), -1, rows).sum(axis=2)
    return -2 * special.logsumexp(by_level + stats.norm.logpdf(GRID) + np.log(0.02), axis=0).sum()


def assert_at_the_top(deviance, fit):
    at = np.append(fit.params, fit.variance_components().sd)
    assert fit.converged and fit.marginal_deviance == pytest.approx(deviance(at), abs=0.03)
    for step in np.diag(np.append(fit.bse, 0.1 * at[-1]) / 4):
        assert min(deviance(at + step), deviance(at - step)) > deviance(at)


@given(st.integers(0, 10_000))
@settings(max_examples=15)
def test_the_lambdas_maximise_the_dense_criterion(seed):
    rng = np.random.default_rng(seed)
    x, shapes = rng.normal(size=(30, 8)), np.array([[1, 2, 3, 4, 0, 0, 1, 1], [0, 0, 1, 1, 5, 3, 2, 1.0]])
    information, score = x.T @ x, x.T @ (x @ rng.normal(size=8) + rng.normal(size=30))

    def criterion(rho):
        penalty, sd = np.diag(np.exp(rho) @ shapes), 2 * np.exp(-rho[1] / 2)
        logdets = np.linalg.slogdet(penalty)[1] - np.linalg.slogdet(information + penalty)[1]
        return (score @ np.linalg.solve(information + penalty, score) + logdets) / 2 + np.log(sd) - sd / 0.7

    covariance = np.linalg.inv(information + np.diag(shapes.sum(axis=0)))
    problem = SmoothingProblem(covariance, covariance @ score, shapes, np.zeros(2))
    start = problem.at(np.zeros(2), SdPriors(np.array([1]), np.array([2.0]), ExponentialSd(0.7)))
    top = problem.maximum(start, np.full(2, -np.inf), np.full(2, np.inf))
    assert top.value - start.value == pytest.approx(criterion(top.rho) - criterion(np.zeros(2)), abs=1e-8)
    assert criterion(top.rho) > -optimize.minimize(lambda rho: -criterion(rho), np.zeros(2)).fun - 1e-3


@given(st.floats(-30, 30), st.floats(-8, 8))
def test_the_skew_normal_prior(x, slant):
    prior, x = SkewNormal(np.eye(1), np.zeros(1), np.array([slant])), np.array([x])
    assert prior.log_density(x) == pytest.approx(stats.skewnorm.logpdf(x, slant).item() + np.log(np.pi / 2) / 2)
    slope, curvature = prior.derivatives(x)
    assert slope.item() == pytest.approx((prior.log_density(x + 1e-5) - prior.log_density(x - 1e-5)) / 2e-5, abs=1e-4)
    ahead, behind = (prior.derivatives(x + step)[0].item() for step in (1e-5, -1e-5))
    assert curvature.item() == pytest.approx((behind - ahead) / 2e-5, rel=1e-4)


def skewed(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    y = families.BCTo().rvs(rng=rng, mu=np.exp(2 + np.sin(4 * x) / 3), sigma=0.1 * np.exp(x), nu=-0.5, tau=6)
    return pd.DataFrame({"x": x, "y": y})


def test_the_fit_moves_smoothly_with_one_response():
    data, curves = skewed(80, 0), []
    for factor in np.linspace(1, 1.6, 13):
        moved = data.assign(y=data.y * np.where(data.index == 0, factor, 1))
        fit = gamlss("y ~ pb(x)", "~ pb(x)", "~ pb(x)", family="BCTo", data=moved, restrain=True)
        curves.append(np.log(fit.centiles(data, [3, 97])).to_numpy())
    assert np.abs(np.diff(curves, 2, axis=0)).max() < 0.01 < np.abs(curves[-1] - curves[0]).max()


def test_a_straight_smooth_in_the_mean_is_the_line():
    data = {"x": (x := np.linspace(0, 1, 40)), "y": x + np.tile([-1, 1, 1, -1], 10)}
    assert_allclose(gamlss("y ~ pb(x)", data=data).params, gamlss("y ~ x", data=data).params, atol=1e-4)


@pytest.mark.parametrize("formula", ["y ~ pb(x)", "y ~ x + (1 | g)", "Surv(y, y < 9) ~ x"])
def test_tracing_changes_nothing(formula, capsys):
    data = skewed(9000, 1).assign(g=np.arange(9000) % 30)
    quiet, traced = (gamlss(formula, family="GA", data=data, trace=trace) for trace in (False, True))
    assert quiet.params.equals(traced.params) and "Global Deviance" in capsys.readouterr().out


def test_priors_on_request_and_never_on_an_ordinary_slope():
    data = skewed(40, 3)
    free = gamlss("y ~ x", family="SHASHo2", data=data.assign(y=np.log(data.y)), fixed={"nu": 0})
    assert free.params.equals(free.update(restrain=False).params)
    rng = np.random.default_rng(0)
    flat = {"x": (x := rng.random(40)), "y": 5 * x + rng.uniform(-1, 1, 40)}
    with pytest.warns(WeakDataWarning, match="nu"):
        fit = gamlss("y ~ x", family="PE", data=flat, restrain="always")
    assert fit.converged and 2 < fit.fitted("nu").iloc[0] < 5
    assert fit.params["mu.x"] == pytest.approx(
        gamlss("y ~ x", family="PE", data=flat, fixed={"nu": fit.fitted("nu").iloc[0]}).params["mu.x"], abs=1e-3
    )


def test_strong_effects_on_the_chance_of_a_zero_are_not_shrunk():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(20), 20)
    mu, nu = np.exp(1 + rng.normal(0, 0.4, 20)[site]), special.expit(1 - 2.5 * (site % 2))
    data = {"site": site, "wet": site % 2, "y": families.ZINBI().rvs(rng=rng, mu=mu, sigma=0.5, nu=nu)}
    fit = gamlss("y ~ wet + (1 | site)", nu_formula="~ wet", family="ZINBI", data=data)
    assert not fit.warnings and fit.params.equals(fit.update(restrain=False).params)
    assert abs(fit.params["nu.wet"] + 2.5) < 2 * fit.bse["nu.wet"]


def test_reml_on_and_off(tmp_path):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(10), 4)
    data = pd.DataFrame({"g": g, "x": rng.normal(size=40), "y": 2 * rng.normal(size=10)[g] + rng.normal(size=40)})
    for reml in (True, False):
        fit, other = (
            gamlss("y ~ x + (1 | g)", data=data, reml=reml),
            smf.mixedlm("y ~ x", data, groups="g").fit(reml=reml),
        )
        assert fit.cov_re("g").iloc[0, 0] == pytest.approx(other.cov_re.iloc[0, 0], rel=2e-3)
    fit.save(tmp_path / "m.json", remove_data=False, levels=True)
    assert load(tmp_path / "m.json").update().params.equals(fit.params)
    assert gamlss("y ~ x", data=data, reml=True).fitted("sigma").iloc[0] ** 2 == pytest.approx(
        smf.ols("y ~ x", data).fit().scale, rel=1e-3
    )
    nearly_normal = gamlss("I(y + 1000) ~ x + (1 | g)", family=families.GA(mu_link="identity"), data=data, reml=True)
    assert_allclose(nearly_normal.cov_re("g"), gamlss("y ~ x + (1 | g)", data=data).cov_re("g"), rtol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"nodes": 0},
        {"nodes": 2.5},
        {"nodes": 10**6},
        {"reml": "yes"},
        {"restrain": "often"},
        {"method": "rs", "reml": True},
    ],
)
def test_bad_options_are_named(options):
    data = {"g": np.arange(40) // 4, "y": np.arange(40) % 5 + np.arange(40) // 8}
    with pytest.raises(ValueError, match=r"nodes|reml|restrain"):
        gamlss("y ~ (1 | g)", family="PO", data=data, **options)


def test_rare_events_with_wide_effects_get_the_nodes_they_need():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(150), 4)
    b = rng.normal(size=150)[g]
    y = rng.binomial(1, special.expit(-6 + 3 * b + 7 * rng.normal(size=150)[g]))
    fit = gamlss("y ~ b + (1 | g)", family="BI", data={"y": y, "b": b, "g": g})
    assert_at_the_top(lambda p: integrated(special.log_expit((2 * y - 1) * (p[0] + p[1] * b + p[2] * GRID)), 4), fit)
    assert abs(fit.update(nodes=15).marginal_deviance - fit.marginal_deviance) > 0.2


def test_large_levels_that_are_wholly_censored():
    rng, g = np.random.default_rng(3), np.repeat(np.arange(20), 50)
    x = rng.normal(size=20)[g]
    y = np.maximum(x - 1 + 3 * rng.normal(size=20)[g] + rng.normal(size=1000), 0)

    def deviance(p):
        z = (y - p[0] - p[1] * x - p[3] * GRID) / np.exp(p[2])
        return integrated(np.where(y > 0, stats.norm.logpdf(z) - p[2], special.log_ndtr(z)), 50)

    assert_at_the_top(deviance, gamlss("Surv(y, y > 0, type='left') ~ x + (1 | g)", data={"y": y, "x": x, "g": g}))


def test_the_largest_factor_keeps_its_quadrature():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(1500), 2)
    data = {"g": g, "h": rng.integers(4, size=3000)}
    data["y"] = rng.binomial(1, special.expit(2 * rng.normal(size=1500)[g] + np.array([-2, -1, 0, 0.5])[data["h"]]))
    both, fixed = (gamlss(f"y ~ {h} + (1 | g)", family="BI", data=data) for h in ("(1 | h)", "factor(h)"))
    assert both.converged and both.cov_re("g").iloc[0, 0] == pytest.approx(fixed.cov_re("g").iloc[0, 0], rel=0.03)


def test_a_meta_analysis_has_the_reml_variance():
    rng = np.random.default_rng(0)
    se = rng.uniform(0.1, 0.5, 15)
    y = rng.normal(0.4, np.hypot(0.4, se))

    def deviance(tau):
        w = 1 / (se**2 + tau**2)
        return w @ (y - w @ y / w.sum()) ** 2 - np.log(w).sum() + np.log(w.sum())

    fit = gamlss("y ~ 1 + (1 | study)", "~ 0 + offset(log(se))", data={"y": y, "se": se, "study": np.arange(15)})
    assert fit.variance_components().sd.item() == pytest.approx(
        optimize.minimize_scalar(deviance, bounds=(0, 2)).x, rel=1e-3
    )


def test_a_mixture_places_rare_levels_that_its_sample_lacks():
    rng, rows = np.random.default_rng(0), 12_000
    f = np.where(rng.random(rows) < 0.015, rng.integers(1, 7, rows), 0)
    centre = rng.normal(0, 4, 7)[f]
    y = centre + 4 * (rng.random(rows) < 0.4) + rng.normal(size=rows)
    truth = -2 * np.log(0.6 * stats.norm.pdf(y - centre) + 0.4 * stats.norm.pdf(y - centre - 4)).sum()
    assert gamlss("y ~ factor(f)", family=families.mixture("NO", "NO"), data={"y": y, "f": f}).global_deviance < truth


def test_a_mixture_with_random_slopes():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(15), 10)
    x = rng.normal(size=150)
    y = (
        x
        + 4 * rng.integers(2, size=150)
        + rng.normal(size=15)[g]
        + x * rng.normal(0, 0.5, 15)[g]
        + rng.normal(0, 0.7, 150)
    )
    fit = gamlss("y ~ x + (x | g)", family=families.mixture("NO", "NO"), data={"y": y, "x": x, "g": g})
    assert fit.converged and fit.params["mu2.Intercept"] - fit.params["mu1.Intercept"] == pytest.approx(4, abs=0.8)
