"""Responses that are means of several observations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import gamlsspy
from gamlsspy import choose_family, families, fit_many, gamlss

LOG = sm.families.links.Log()


@pytest.fixture(scope="module")
def cells():
    rng, size = np.random.default_rng(0), 300
    data = pd.DataFrame({"x": rng.random(size), "w": rng.integers(1, 200, size), "g": np.arange(size) % 15})
    mean, effect = np.exp(data.x), rng.normal(0, 0.3, 15)[data.g]
    return data.assign(
        amount=rng.gamma(2 * data.w, mean / (2 * data.w)),
        level=rng.normal(data.x, 2 / np.sqrt(data.w)) + effect,
        count=(count := rng.poisson(0.1 * mean * data.w * np.exp(effect))),
        rate=count / data.w,
    )


@pytest.mark.parametrize(
    ("name", "response", "theirs"),
    [
        ("NO", "level", sm.families.Gaussian()),
        ("NO2", "level", sm.families.Gaussian()),
        ("GA", "amount", sm.families.Gamma(LOG)),
        ("IG", "amount", sm.families.InverseGaussian(LOG)),
        ("PO", "rate", sm.families.Poisson()),
    ],
)
def test_against_statsmodels(cells, name, response, theirs):
    fit = gamlss(f"{response} ~ x", family=name, data=cells, var_weights="w")
    glm = smf.glm(f"{response} ~ x", cells, family=theirs, var_weights=cells.w).fit()
    assert fit.nobs == 300
    assert_allclose(fit.params[:2], glm.params, atol=1e-4)
    assert_allclose(fit.bse[:2], glm.bse, rtol=0.04)
    assert_allclose(fit.predict(which="variance"), glm.scale * theirs.variance(glm.mu) / cells.w, rtol=0.08)


def test_a_tweedie_mean_has_its_dispersion_divided(cells):
    y = families.TWEEDIE().rvs(rng=0, mu=np.exp(cells.x), sigma=100 / cells.w, nu=1.5)
    fit = gamlss("y ~ x", family="TWEEDIE", data=cells.assign(y=y), var_weights="w")
    by_offset = gamlss("y ~ x", "~ offset(-log(w))", family="TWEEDIE", data=cells.assign(y=y))
    assert_allclose([fit.params, fit.bse], [by_offset.params, by_offset.bse], rtol=2e-3)


def test_weighted_least_squares_has_its_exact_interval(cells):
    old, new = cells[:20], cells[20:25]
    fit, exact = gamlss("level ~ x", data=old, var_weights="w"), smf.wls("level ~ x", old, weights=old.w).fit()
    for rows, weights in ((new, new.w), (new[["x"]], np.ones(5))):
        expected = exact.get_prediction(rows, weights=np.asarray(weights)).conf_int(obs=True)
        assert_allclose(fit.get_prediction(rows).conf_int(obs=True), expected, rtol=1e-3)


@pytest.mark.parametrize("terms", ["x", "x + (1 | g)"])
def test_a_rate_is_a_count_over_its_exposure(cells, terms):
    rates = gamlss(f"rate ~ {terms}", family="PO", data=cells, var_weights="w")
    counts, new = gamlss(f"count ~ {terms} + offset(log(w))", family="PO", data=cells), cells[:20]
    assert rates.marginal_deviance == pytest.approx(counts.marginal_deviance)
    assert_allclose(rates.zscores(rng=0), counts.zscores(rng=0), atol=2e-3)
    assert_allclose(rates.centiles(new, uncertainty=True).mul(new.w, axis=0), counts.centiles(new, uncertainty=True))
    assert_allclose(rates.simulate(new, 2, rng=0).mul(new.w, axis=0), counts.simulate(new, 2, rng=0))
    assert_allclose(
        rates.get_distribution(new).expect(np.square) * new.w**2, counts.get_distribution(new).expect(np.square)
    )
    same = ["log_score", "coverage_50", "coverage_90"]
    assert_allclose(rates.evaluate(new)[same], counts.evaluate(new)[same], rtol=1e-4)
    assert_allclose(rates.marginal_effects("x").estimate, counts.marginal_effects("x", at={"w": 1}).estimate, rtol=1e-3)


def test_random_effects_are_those_of_a_known_spread(cells):
    fit = gamlss("level ~ x + (1 | g)", data=cells, var_weights="w")
    by_offset = gamlss("level ~ x + (1 | g)", "~ offset(-log(w) / 2)", data=cells)
    assert_allclose([fit.params, fit.bse], [by_offset.params, by_offset.bse], rtol=1e-3)
    assert stats.kstest(fit.resid, "norm").pvalue > 0.01


def test_the_weights_stay_through_refits_and_files(cells, tmp_path):
    fit = gamlss("amount ~ x", family="GA", data=cells, var_weights=cells.w[::-1])
    inverse = gamlss("amount ~ x", family="IG", data=cells, var_weights="w")
    assert_allclose(fit.update(family="IG").bse, inverse.bse)
    assert_allclose(fit.update(var_weights=None).bse, gamlss("amount ~ x", family="GA", data=cells).bse)
    assert_allclose(fit_many("~ x", cells, ["amount"], family="IG", var_weights="w").std_error, inverse.bse, rtol=1e-3)
    assert choose_family(fit, ["IG", "WEI"], progress=False).deviance["IG"] == pytest.approx(inverse.global_deviance)
    inverse.save(tmp_path / "m.json")
    loaded = gamlsspy.load(tmp_path / "m.json")
    assert_allclose(loaded.zscores(cells, uncertainty=True), inverse.zscores(cells, uncertainty=True))


def test_figures_of_rates_are_on_their_scale(cells):
    fit = gamlss("rate ~ x", family="PO", data=cells, var_weights="w")
    x, density = max((line.get_data() for line in fit.plot_histogram().axes[0].lines), key=lambda line: len(line[0]))
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.07)
    assert fit.plot_centiles().axes[0].get_ylim()[1] < 1  # one observation's highest centile would be a count of 2
    assert fit.plot_contributions().axes


def test_a_weight_of_zero_removes_its_row(cells):
    empty = cells.assign(w=cells.w.where(cells.index > 9, 0), rate=cells.rate.where(cells.index > 4))
    fits = [gamlss("rate ~ x", family="PO", data=data, var_weights="w") for data in (empty, cells[10:])]
    assert_allclose(*(fit.params for fit in fits))


@pytest.mark.parametrize(
    ("left", "family", "weights", "message"),
    [
        ("amount", "BCCG", "w", "not BCCG"),
        ("count", "NBI", "w", r"offset\(log"),
        ("amount", "GA", -np.ones(300), "not negative"),
        ("amount", "GA", [1, 2], "each of the 300 rows"),
        ("Surv(rate, x > 0.5)", "PO", "w", "cannot be censored"),
    ],
)
def test_refusals(cells, left, family, weights, message):
    with pytest.raises(ValueError, match=message):
        gamlss(f"{left} ~ x", family=family, data=cells, var_weights=weights)


def test_centiles_of_a_rate_have_the_effects_and_bands_of_its_count():
    rng = np.random.default_rng(0)
    x, exposure = rng.random(300), rng.uniform(1, 30, 300)
    data = pd.DataFrame({"x": x, "w": exposure, "count": rng.poisson(exposure * np.exp(x))})
    rates = gamlss("rate ~ x", family="PO", data=data.assign(rate=data["count"] / exposure), var_weights="w")
    counts = gamlss("count ~ x + offset(log(w))", family="PO", data=data)
    for method in ("region", "profile"):
        found, expected = (fit.centile_bands(data[:3], [10, 90], method=method) for fit in (rates, counts))
        assert_allclose(found.mul(exposure[:3], axis=0), expected)
    # Effects are for one unit of exposure, whose 90th centile is about mu + 1.28 sqrt(mu).
    mu, slope = rates.fitted("mu"), rates.params["mu.x"]
    effect = rates.marginal_effects("x", which="P90").iloc[0]
    assert_allclose(effect["estimate"], slope * np.mean(mu + 0.64 * np.sqrt(mu)), rtol=0.02)
    # Its error is the spread of that slope over plausible coefficients. The cdf at k falls at the rate of P(k).
    a, b = rng.multivariate_normal(rates.params, rates.cov_params(), 1000).T[..., None]
    k = stats.poisson.ppf(0.9, mu := np.exp(a + b * x))
    slopes = b * (mu + (k - mu) * (stats.poisson.cdf(k, mu) - 0.9) / stats.poisson.pmf(k, mu))
    assert_allclose(effect["std_error"], slopes.mean(axis=1).std(), rtol=0.1)
