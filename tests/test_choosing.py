"""Likelihood-ratio tests and searches, on grouped data and on data that defeat some candidates."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from gamlsspy import choose_family, compare, families, gamlss, lms, lr_test, step_gaic

QUIET = {"progress": False}


def grouped(levels, size, sd=1.0, effect=0.0, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(levels), size)
    y = effect * (g % 2) + sd * rng.normal(size=levels)[g] + rng.normal(size=len(g))
    return pd.DataFrame({"g": g.astype(str), "arm": g % 2, "x": rng.normal(size=len(g)), "y": y})


def ml_deviance(formula, data, **options):
    return -2 * smf.mixedlm(formula, data, groups="g", **options).fit(reml=False).llf


def test_a_between_level_effect_is_mixedlms_ratio_test():
    data = grouped(30, 5, effect=2)
    small, large = (gamlss(f"y ~ {terms} + random(g)", data=data) for terms in ("1", "arm"))
    statistic = ml_deviance("y ~ 1", data) - ml_deviance("y ~ arm", data)
    test, row = lr_test(small, large), large.drop1().loc["mu.arm"]
    expected = statistic, stats.chi2.sf(statistic, 1), 1
    assert_allclose([tuple(test), row[["lrt", "p_value", "df"]].astype(float)], [expected] * 2, rtol=2e-3)
    assert test.likelihood == row.likelihood == "marginal" and "marginal" in str(test)
    table = compare({"small": small, "large": large})
    assert table.delta["small"] == pytest.approx(statistic - 2, abs=1e-3) and table.df["large"] == 4
    assert step_gaic(small, "~ . + arm + x", k="sbc", **QUIET).model.formula == "y ~ random(g) + arm"
    assert choose_family(large, ["NO", "LO"], **QUIET).deviance["NO"] == pytest.approx(ml_deviance("y ~ arm", data))
    null = gamlss("y ~ 1", data=data).global_deviance
    assert large.generalised_r2() == pytest.approx(1 - np.exp((ml_deviance("y ~ arm", data) - null) / 150))


@pytest.mark.parametrize("seed", range(3))
def test_few_levels_get_the_exact_test(seed):
    data = grouped(6, 20, effect=1.5, seed=seed)
    means = data.groupby("g")[["arm", "y"]].mean()
    table = gamlss("y ~ arm + random(g)", data=data).drop1()
    exact = stats.ttest_ind(means.y[means.arm == 0], means.y[means.arm == 1]).pvalue
    assert table.p_value["mu.arm"] == pytest.approx(exact, rel=0.03)


def test_a_variance_is_tested_on_its_boundary():
    rejected = []
    for seed in range(80):
        data = grouped(60, 5, sd=0, seed=seed)
        test = lr_test(gamlss("y ~ 1", data=data), gamlss("y ~ random(g)", data=data))
        if test.statistic > 0.01:
            assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)
        rejected.append(test.pvalue < 0.05)
    assert np.mean(rejected) <= 0.075


def test_a_slope_is_tested_by_a_mixture():
    data = grouped(40, 6)
    data["y"] += 0.3 * data.x * np.random.default_rng(1).normal(size=40)[data.g.astype(int)]
    small = gamlss("y ~ x + (1 | g)", data=data)
    test = lr_test(small, gamlss("y ~ x + (1 + x | g)", data=data))
    assert test.statistic == pytest.approx(
        ml_deviance("y ~ x", data) - ml_deviance("y ~ x", data, re_formula="~x"), abs=0.01
    )
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, [1, 2]).mean())
    test = lr_test(small, gamlss("y ~ x + (x || g)", data=data))
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)


def test_rs_keeps_its_conditional_figures_only_among_its_own():
    data = grouped(30, 5)
    plain, by_rs = gamlss("y ~ 1", data=data), gamlss("y ~ random(g)", data=data, method="rs")
    table = compare(plain, by_rs)
    assert table.gaic[1] == pytest.approx(by_rs.aic) and table.likelihood.eq("conditional").all()
    table = compare(plain, by_rs, by_rs.update(". ~ . + x", method="auto"))
    assert table.deviance[1] == pytest.approx(ml_deviance("y ~ 1", data)) and table.likelihood.eq("marginal").all()


def test_the_ratio_test_of_a_flat_curve_holds_its_level():
    rng, p = np.random.default_rng(0), []
    for _ in range(200):
        data = {"x": rng.random(60), "y": rng.normal(size=60)}
        p.append(lr_test(gamlss("y ~ 1", data=data), gamlss("y ~ pb(x)", data=data)).pvalue)
    assert 0.02 <= np.mean(np.less(p, 0.05)) <= 0.08


@pytest.fixture
def separated():
    """`flag` separates the data, which gives the least deviance and no maximum."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    y = (rng.random(120) < 1 / (1 + np.exp(-1.5 * x))).astype(int)
    return pd.DataFrame({"x": x, "y": y, "flag": y * (rng.random(120) < 0.7), "z": rng.normal(size=120)})


def test_an_unconverged_fit_never_wins(separated):
    good = gamlss("y ~ x", family="BI", data=separated)
    with warnings.catch_warnings(action="ignore"):
        bad = good.update(". ~ . + flag")
    table = compare({"bad": bad, "good": good})
    assert bad.aic < good.aic and table.index[0] == table.gaic.idxmin() == table.sbc.idxmin() == "good"
    assert step_gaic(good, "~ x + flag", **QUIET).model.formula == "y ~ x"
    assert step_gaic(bad, **QUIET).model.formula == "y ~ x"


def test_choose_family_with_many_terms_in_every_parameter():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(150, 5)), columns=list("abcde")).assign(y=rng.gamma(4, size=150))
    terms = "~ a + b + c + d + e"
    with warnings.catch_warnings(action="ignore"):
        fit = gamlss(f"y {terms}", terms, terms, terms, family="BCTo", data=data)
    table = choose_family(fit, ["GA", "LOGNO", "BCPEo", "SEP3", "SN2"], **QUIET)
    assert table.converged.iloc[0] and table.converged.is_monotonic_decreasing


def test_groups_of_families_are_rs():
    y = np.random.default_rng(0).gamma(4, size=30)
    assert not {"GEV", "GPD", "TWEEDIE"} & set(choose_family(y, "realplus", **QUIET).index)
    assert list(choose_family(y, "GEV", **QUIET).index) == ["GEV"]


def test_candidates_keep_a_truncation():
    y = np.random.default_rng(0).gamma(4, size=300)
    fit, other = (gamlss("y ~ 1", family=families.truncated(f, low=3), data={"y": y[y > 3]}) for f in ("GA", "LOGNO"))
    assert_allclose(choose_family(fit, ["GA", "LOGNO"], **QUIET).aic, sorted([fit.aic, other.aic]), atol=1e-3)


def test_lms_by_sex_and_with_covariates(sites):
    data = sites.assign(code=1 + (sites.sex == "m"))
    chart = lms("y", "age", data, by="code", covariates=["z"], families="BCCGo", **QUIET)
    curves = "~ sex + pb(age, by=sex)"
    direct = gamlss(f"y {curves} + z", f"{curves} + z", curves, family="BCCGo", data=data)
    assert_allclose(chart.centiles(data[:20]), direct.centiles(data[:20]), rtol=1e-4)
    assert chart.update(". ~ . + site").nobs == 900
    with pytest.raises(ValueError, match="covariates names 'tau'"):
        lms("y", "age", data, covariates={"tau": "z"}, families="BCCGo", **QUIET)


def test_lms_under_a_detection_limit():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 10, 2000)
    y = rng.lognormal(0.1 * age, 0.5)
    data = {"age": age, "shown": np.maximum(y, 1.2), "seen": y > 1.2}
    chart = lms("Surv(shown, seen, type='left')", "age", data, families=["LOGNO"], **QUIET)
    assert chart.centiles({"age": [4]}, [10]).iloc[0, 0] == pytest.approx(np.exp(0.4 - 0.5 * 1.2816), rel=0.06)


def test_q_stats_by_a_factor(sites):
    fit = gamlss("y ~ pb(age) + random(site)", "~ pb(age)", family="GA", data=sites)
    table = fit.q_stats("sex")
    assert list(table.loc["df"][:4]) == [1, 1, 2, 2] and table.Z1["p_value"] < 1e-6
    assert fit.update(". ~ . + sex").q_stats("sex").Z1["df"] == 0
    z = fit.resid[sites.sex == "f"]
    assert_allclose(table.loc["f", ["Z3", "Z4"]], [stats.skewtest(z).statistic, stats.kurtosistest(z).statistic])
