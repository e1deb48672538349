"""`check()` and its plots. validation/checks.py measures its level and power on many more samples."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from gamlsspy import families, gamlss
from gamlsspy.inference.checks.sample import Sample
from validation import checks as study


@pytest.mark.parametrize("name", study.FAULTY)
def test_each_fault_is_found(name):
    check, *design = study.FAULTY[name]
    assert any(study.flags(seed, *design)[check] for seed in range(2))


def test_right_models_are_seldom_flagged():
    """At 5%, more than 7 flags in 54 samples has a chance of 0.5%."""
    assert sum(study.flags(seed, *design).any() for design in study.RIGHT.values() for seed in range(3)) <= 7


def test_counts_against_closed_forms():
    """With a constant mean, these are Fisher's index of dispersion and van den Broek's score test."""
    y = np.random.default_rng(1).negative_binomial(20, 20 / 22, 2000)
    table, mean, n = gamlss("y ~ 1", family="PO", data={"y": y}).check(), y.mean(), len(y)
    index = (((y - mean) ** 2).sum() / mean - (n - 1)) / np.sqrt(2 * n)
    assert table.statistic["dispersion"] == pytest.approx(index, rel=0.03)
    p0 = np.exp(-mean)
    assert table.statistic["zeros"] == pytest.approx((y == 0).mean() / p0, rel=1e-4)
    z = ((y == 0).sum() - n * p0) / np.sqrt(n * p0 * (1 - p0) - n * mean * p0**2)
    assert stats.norm.isf(table.p_value["zeros"] / 2) == pytest.approx(abs(z), rel=0.05)


def test_a_normal_sample_against_scipy_and_statsmodels():
    nile = sm.datasets.nile.load_pandas().data
    fit = gamlss("volume ~ 1", data=nile.sample(frac=1, random_state=0))
    table, z = fit.check(time="year"), stats.zscore(nile.volume)
    moments = stats.skewtest(z).statistic, stats.kurtosistest(z).statistic
    assert_allclose(table.statistic[["shape", "outliers"]], [max(moments, key=abs), max(z, key=abs)], rtol=1e-5)
    assert_allclose(fit.acf(5, time="year").estimate, sm.tsa.acf(z, nlags=5, adjusted=True)[1:], rtol=1e-5)
    assert table.flagged.tolist() == (table.index == "autocorrelation").tolist()
    assert "plot_acf()" in repr(table) and not fit.check().flagged.any()
    with pytest.raises(ValueError, match="numbers or dates"):
        fit.check(time=nile.year.astype(str))


def test_linearity_is_an_f_test_and_its_advice_runs():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=200)
    data = pd.DataFrame({"my dose": x, "y": rng.normal(x == 1)})
    row = gamlss("y ~ `my dose`", data=data).check().loc["linearity"]
    small, large = (sm.OLS(data.y, np.vander(x, width)).fit() for width in (2, 4))
    assert row.statistic == pytest.approx(large.compare_f_test(small)[0], rel=0.02)  # leverages differ a little

    data = data.assign(**{"my dose": (x := rng.random(200)), "y": rng.normal(np.sin(6 * x), 0.3)})
    fit = gamlss("y ~ `my dose`", data=data)
    call = fit.check().advice["linearity"].partition("Try ")[2].partition(";")[0]
    assert not eval(f"fit.{call}").check().flagged["linearity"]


def test_concurvity_is_an_adjusted_r_squared():
    data = study.frame(rng := np.random.default_rng(0), 200)
    data = data.assign(**study.mimicked(rng, data))
    fit = gamlss("y ~ z + pb(x, inter=8)", data=data)
    expected = sm.OLS(data.z, fit.get_smooth().term.basis(data.x.to_numpy())).fit().rsquared_adj
    assert fit.check().statistic["concurvity"] == pytest.approx(expected)
    assert np.isnan(gamlss("y ~ x + pb(x)", data=data).check().statistic["concurvity"])


def test_effects_are_drawn_from_their_exact_distribution():
    """Levels with the same binary responses share a skewed posterior, whose moments a fine grid gives."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(2000), 3)
    y = rng.binomial(1, special.expit(rng.normal(-1, 3, 2000)[g]))
    fit = gamlss("y ~ (1 | g)", family="BI", data={"y": y, "g": g})
    drawn = (Sample.of(fit.fitted_model).etas["mu"] - fit.params.item())[::3][np.bincount(g, y) == 0]
    b = np.linspace(-20, 10, 3001)
    weights = stats.norm.pdf(b, 0, fit.variance_components().sd.item()) * special.expit(-b - fit.params.item()) ** 3
    assert_allclose(
        [drawn.mean(), drawn.var()], [np.average(b, weights=weights), np.cov(b, aweights=weights)], rtol=0.15
    )


def test_frequencies_are_the_expanded_rows():
    table = pd.DataFrame({"y": np.arange(8), "w": [400, 250, 200, 100, 30, 12, 5, 3]})
    fits = (
        gamlss("y ~ 1", family="PO", data=table, freq_weights="w"),
        gamlss("y ~ 1", family="PO", data=table.loc[table.index.repeat(table.w)]),
    )
    rows = ["dispersion", "zeros", "outliers"]
    assert_allclose(*(fit.check().statistic[rows] for fit in fits), rtol=0.03)
    assert np.isnan(fits[0].check().p_value["autocorrelation"])


@pytest.mark.parametrize(
    "family, parameters",
    [
        ("ZAGA", {"mu": 2, "sigma": 0.5, "nu": 0.3}),
        ("OL", {"mu": 0.5, "gap2": 1}),
        (families.truncated("PO", low=1), {"mu": 2}),
        (families.mixture("NO", "NO"), {"mu1": 0, "sigma1": 1, "mu2": 5, "sigma2": 1, "share1": 0.4}),
    ],
    ids=str,
)
def test_other_kinds_of_response(family, parameters):
    y = families.get_family(family).rvs(200, rng=0, **parameters)
    fit = gamlss("y ~ x", family=family, data={"y": y, "x": np.arange(200) % 7})
    assert not fit.check(alpha=0.01).flagged.any() and fit.check().equals(fit.check())


def test_plots(engel):
    fit = gamlss("foodexp ~ income", data=engel)
    bars = [bar.get_height() for bar in fit.plot_pit(5).axes[0].patches]
    assert_allclose(bars, np.histogram(fit.get_distribution().cdf(engel.foodexp), 5, (0, 1), density=True)[0])
    assert_allclose(fit.plot_acf(6).axes[0].lines[0].get_ydata(), fit.acf(6).estimate)
    for call in (fit.plot_pit, fit.plot_acf):
        with pytest.raises(ValueError, match="whole number"):
            call(10**8)
    with pytest.raises(ValueError, match="needs 20"):
        fit.update(data=engel[:10]).check()


def test_a_scale_that_is_known():
    """As in a meta-analysis. The dispersion is then that of the standardised residuals, like Cochran's Q."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"se": (se := rng.uniform(0.5, 1, 200)), "y": rng.normal(0, se), "x": rng.random(200)})
    fit = gamlss("y ~ fp(x, npoly=1)", "~ 0 + offset(log(se))", data=data)
    assert_allclose(fit.resid, fit.resid_response / se)
    assert not fit.check().flagged["dispersion"]
    assert "sigma an intercept" in fit.update(data=data.assign(se=se / 1.5)).check().advice["dispersion"]


def test_rates_are_checked_as_their_counts():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": (t := rng.integers(1, 6, 300)), "y": rng.poisson(t * rng.gamma(4, 0.25, 300))})
    counts = gamlss("y ~ offset(log(t))", family="PO", data=data).check()
    rates = gamlss("y / t ~ 1", family="PO", data=data, var_weights="t").check()
    rows = ["dispersion", "zeros", "outliers"]
    assert_allclose(rates.statistic[rows], counts.statistic[rows], rtol=0.05)
    assert "'NBI'" in rates.advice["dispersion"] and "offset" in rates.advice["dispersion"]
