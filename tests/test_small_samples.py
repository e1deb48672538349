"""The small-sample rule, against the exact tests that it generalises."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.stats.anova import anova_lm

import gamlsspy as gl
from gamlsspy import gamlss, lr_test


def noise(rows, seed=0):
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 4)), columns=list("yabc"))
    return data.assign(f=np.array(list("pqr"))[np.arange(rows) % 3])


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(9, 60), st.integers(0, 1000), st.sampled_from([1e-6, 1.0, 1e6]))
def test_least_squares_gets_its_exact_tests(rows, seed, unit):
    data = noise(rows, seed).assign(y=lambda d: unit * d.y)
    fit, ols = gamlss("y ~ f + a + b", data=data), smf.ols("y ~ f + a + b", data).fit()
    table = anova_lm(ols, typ=2)[:-1]
    assert_allclose(fit.pvalues[:5], ols.pvalues, rtol=1e-6)
    assert_allclose(fit.conf_int()[:5], ols.conf_int(), rtol=1e-6)
    assert_allclose(fit.bse[:5], ols.bse * np.sqrt(1 - 5 / rows), rtol=1e-6)
    assert_allclose(fit.anova()[["statistic", "p_value"]], table[["F", "PR(>F)"]], rtol=1e-6)
    assert_allclose(fit.wald_test_terms().table.pvalue["mu.f"], table["PR(>F)"]["f"], rtol=1e-6)
    assert_allclose(lr_test(fit.update(". ~ . - f"), fit).pvalue, table["PR(>F)"]["f"], rtol=1e-6)
    assert_allclose(fit.t_test("mu.a = mu.b").pvalue, ols.t_test("a = b").pvalue, rtol=1e-6)
    assert_allclose(fit.t_test("mu.a = mu.b").conf_int(), ols.t_test("a = b").conf_int(), rtol=1e-6)
    assert_allclose(fit.marginal_effects("a").p_value, ols.pvalues["a"], rtol=1e-5)
    assert_allclose(fit.get_prediction(data[:3]).conf_int(), ols.get_prediction(data[:3]).conf_int(), rtol=1e-5)
    assert_allclose(gamlss("y ~ f + a + b", data=data, reml=True).conf_int()[:5], ols.conf_int(), atol=0.01 * unit)
    band = fit.term_effects()["a"].iloc[-1]
    assert_allclose(band[["lower", "upper"]] / (band.a - data.a.mean()), ols.conf_int().loc["a"], rtol=1e-5)


def test_a_large_fixed_factor_gets_the_exact_test_within_its_levels(tmp_path):
    data = noise(1800).assign(g=np.arange(1800) // 2)
    fit, pairs = gamlss("y ~ a + factor(g)", data=data), data[["y", "a"]].diff()[1::2]
    exact = smf.ols("y ~ 0 + a", pairs).fit()
    fit.save(tmp_path / "fit.json")
    found = fit.pvalues["mu.a"], gl.load(tmp_path / "fit.json").pvalues["mu.a"]
    assert_allclose([*found, lr_test(fit.update(". ~ . - a"), fit).pvalue], exact.pvalues["a"], rtol=1e-6)
    assert_allclose(np.exp(2 * fit.conf_int().loc["sigma.Intercept"].mean()), exact.scale / 2, rtol=1e-3)


def test_two_groups_with_their_own_spreads_get_welchs_test():
    data = noise(300).assign(g=np.arange(300) < 4)
    welch = stats.ttest_ind(data.y[data.g], data.y[~data.g], equal_var=False)
    assert_allclose(gamlss("y ~ g", "~ g", data=data).pvalues["mu.g[T.True]"], welch.pvalue, rtol=1e-5)


def test_the_centre_of_an_interval_is_remls_estimate():
    data = noise(30, 3)
    x = np.column_stack([np.ones(30), data.a, data.b])

    def restricted(gamma):
        weights = np.exp(-2 * x @ gamma)
        beta = np.linalg.solve(information := x.T * weights @ x, x.T * weights @ data.y)
        return weights @ (data.y - x @ beta) ** 2 - np.log(weights).sum() + np.linalg.slogdet(information)[1], beta

    fit, beta = (
        gamlss("y ~ a + b", "~ a + b", data=data),
        restricted(optimize.minimize(lambda g: restricted(g)[0], np.zeros(3)).x)[1],
    )
    assert_allclose(fit.conf_int().mean(axis=1)[:3], beta, atol=0.1 * np.abs(beta - fit.params[:3]).max())


def test_ample_rows_and_rs_options_keep_rs_tests():
    few = {"formula": "y ~ a + b", "data": noise(20)}
    fits = [gamlss("y ~ a", "~ a", data=noise(400)), gamlss(**few, method="rs"), gamlss(**few, cov_type="qr")]
    for fit in fits:
        assert_allclose(fit.pvalues, 2 * stats.t.sf(np.abs(fit.tvalues), fit.df_resid))
        assert "corrected" not in str(fit.summary())
    assert "corrected for few rows" in str(gamlss(**few).summary())


@pytest.mark.parametrize("family", ["GA", "WEI", "GU"])
def test_many_outcomes_weights_and_files_share_the_rule(family, tmp_path):
    data = noise(25).assign(y=lambda d: np.exp(d.y / 3), z=lambda d: np.exp(d.c / 3).mask(d.index < 3), w=2)
    table = gl.fit_many("~ a + f", data, ["y", "z"], sigma_formula="~ a", family=family, progress=False)
    fits = [gamlss(f"{y} ~ a + f", "~ a", family=family, data=data) for y in "yz"]
    assert table.few_rows.all()
    assert_allclose(table.p_value, np.concatenate([fit.pvalues for fit in fits]), rtol=1e-3)
    fits[0].save(tmp_path / "fit.json")
    assert_allclose(gl.load(tmp_path / "fit.json").tidy().iloc[:, 2:], fits[0].tidy().iloc[:, 2:])
    twice, weighted = (
        gamlss("y ~ a + f", "~ a", family=family, **rows)
        for rows in ({"data": pd.concat([data] * 2, ignore_index=True)}, {"data": data, "freq_weights": "w"})
    )
    assert_allclose(weighted.pvalues, twice.pvalues, rtol=1e-3)


def split_plot(sds):
    rng, (block, plot, dose) = np.random.default_rng(4), np.indices((5, 3, 4)).reshape(3, -1)
    effects = sds[0] * rng.normal(size=5)[block] + sds[1] * rng.normal(size=(5, 3))[block, plot]
    data = pd.DataFrame({"block": block, "plot": plot, "dose": dose}).astype(str)
    errors = pd.Series(rng.normal(size=60))
    return data.assign(y=effects + errors - 0.9 * errors.groupby(3 * block + plot).transform("mean"))


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("sds", [(2, 1), (0, 0)])
def test_a_balanced_design_has_its_exact_df_even_at_a_variance_of_zero(sds, reml, tmp_path):
    data = split_plot(sds)
    fit = gamlss("y ~ plot * dose + (1 | block / plot)", data=data, reml=reml)
    table = fit.anova()
    assert (fit.variance_components().sd.max() < 0.01) == (sds[0] == 0)
    assert_allclose(table.df_denom, [8, 36, 36], rtol=1e-3)
    fit.save(tmp_path / "fit.json")
    assert_allclose(gl.load(tmp_path / "fit.json").anova().p_value, table.p_value)
    if sds[0]:
        squares = anova_lm(smf.ols("y ~ block * plot + plot * dose", data).fit()).mean_sq
        exact = [squares["plot"] / squares["block:plot"], squares["dose"] / squares["Residual"]]
        assert_allclose(table.statistic[:2], exact, rtol=5e-3)


def test_counts_between_four_sites_have_two_df_when_the_sites_look_alike():
    data = pd.DataFrame({"g": np.repeat(np.arange(4), 6), "y": np.tile([1, 3, 4, 5, 7, 10], 4)})
    data = data.assign(b=data.g % 2, y=data.y + data.g % 2)
    for family in ("PO", "NBI"):
        fit = gamlss("y ~ b + (1 | g)", family=family, data=data)
        assert_allclose(fit.t_test("mu.b").df_denom, 2, rtol=0.05)


def test_a_sandwich_and_the_unit_of_the_weights_leave_the_levels_df():
    data = split_plot((2, 1)).assign(w=100.5)
    for options in ({"cov_type": "HC1"}, {"sampling_weights": "w"}):
        fit = gamlss("y ~ plot + (1 | block / plot)", data=data, **options)
        assert_allclose(fit.t_test(np.eye(4)[1]).df_denom, 8, rtol=0.01)


def test_the_bootstrap_on_six_levels_reaches_as_far_as_the_t_interval():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(6), 5)
    data = pd.DataFrame({"g": g, "b": g % 2, "y": 2 * rng.normal(size=6)[g] + rng.normal(size=30)})
    fit = gamlss("y ~ b + (1 | g)", data=data)
    boot = gl.bootstrap(fit, 40, rng=0, n_jobs=1, progress=False)
    plain = np.ptp(boot.params["mu.b"].quantile([0.025, 0.975]))
    assert_allclose(np.ptp(boot.conf_int().loc["mu.b"]) / plain, stats.t.ppf(0.975, 4) / 1.96, rtol=0.02)
    ends = boot.summary_frame(statistic=lambda own: own.params["mu.b"])[["conf_low", "conf_high"]]
    assert_allclose(ends.iloc[0], boot.conf_int().loc["mu.b"])


def test_the_bootstraps_interval_of_sigma_is_not_biased_twice():
    data = noise(1000).assign(g=np.arange(1000) % 25)
    ends = gl.bootstrap(gamlss("y ~ factor(g)", data=data), 40, kind="parametric", rng=0, progress=False).conf_int()
    unbiased = np.log(smf.ols("y ~ C(g)", data).fit().scale) / 2  # the replicates are a whole standard error lower
    assert ends.loc["sigma.Intercept"].mean() == pytest.approx(unbiased, abs=0.01)


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + (1 | g)"])
def test_the_bootstraps_intervals_do_not_depend_on_the_fits_covariance(formula):
    data = noise(20).assign(g=np.arange(20) % 5, y=lambda d: d.y + d.g)
    fits = (gamlss(formula, data=data, **own) for own in ({}, {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}))
    assert_allclose(*(gl.bootstrap(fit, 8, kind="parametric", rng=0, progress=False).conf_int() for fit in fits))


def test_a_mixed_models_criteria_are_marginal():
    data = split_plot((2, 1))
    fit, other = (
        gamlss("y ~ dose + (1 | block)", data=data),
        smf.mixedlm("y ~ dose", data, groups="block").fit(reml=False),
    )
    assert_allclose([fit.llf, fit.aic, fit.bic], [other.llf, other.aic, other.bic], atol=0.01)
    assert_allclose(gl.compare({"fit": fit})["aic"], fit.aic)
    assert f"{fit.aic:.3f}" in str(fit.summary())
    as_r = gamlss("y ~ dose + random(block)", data=data, method="rs")
    assert_allclose(as_r.aic, as_r.global_deviance + 2 * as_r.df_fit)


def test_wald_tests_are_withheld_where_the_information_is_infinite():
    data = {"y": gl.families.GEV().rvs(300, rng=0, mu=0, sigma=1, nu=-0.7)}
    with pytest.warns(gl.StandardErrorWarning, match="under -0.5"):
        fit = gamlss("y ~ 1", family="GEV", data=data)
    assert_allclose(fit.params["nu.Intercept"], -stats.genextreme.fit(data["y"], 0.7)[0], atol=0.01)
    assert fit.tidy()[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    with pytest.raises(ValueError, match="not valid"):
        fit.wald_test("nu.Intercept = 0")


@pytest.mark.parametrize("family", ["NO", "PO"])
def test_unequal_sites_that_look_alike_keep_about_the_df_of_their_number(family):
    g = np.repeat(np.arange(6), [4, 40, 12, 8, 28, 20])
    fit = gamlss("y ~ b + (1 | g)", family=family, data={"g": g, "b": g % 2, "y": np.tile([1, 3, 4, 6], 28) + g % 2})
    assert fit.variance_components().sd.max() < 0.01
    assert 2.5 < fit.t_test("mu.b").df_denom.item() < 5.5
