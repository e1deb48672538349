import html
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col

from gamlsspy import ExtrapolationWarning, StandardErrorWarning, gamlss, lr_test, variance_explained


@pytest.fixture(scope="module")
def fit(sites):
    return gamlss("y ~ poly(age, 2) + sex + z", "~ age", family="GA", data=sites)


@pytest.mark.parametrize("cov_type", ["HC0", "cluster"])
def test_sandwich_is_the_glms(sites, cov_type):
    data = sites.assign(y=sites.y.round())
    keywords = {"groups": pd.factorize(data.site)[0]} if cov_type == "cluster" else None
    results = gamlss("y ~ age + z", family="PO", data=data, cov_type=cov_type, cov_kwds=keywords, c_crit=1e-9)
    glm = smf.glm("y ~ age + z", data, family=sm.families.Poisson()).fit(cov_type=cov_type, cov_kwds=keywords)
    assert_allclose(results.cov_params(), glm.cov_params(), rtol=1e-5)


def test_hc1_and_groups_with_dropped_rows(sites):
    hc0, hc1 = (gamlss("y ~ age", data=sites, cov_type=kind).bse for kind in ("HC0", "HC1"))
    assert_allclose(hc0[:2], smf.ols("y ~ age", sites).fit(cov_type="HC0").bse, rtol=1e-4)
    assert_allclose(hc1, hc0 * np.sqrt(900 / 897))
    holes = sites.assign(age=sites.age.mask(sites.index % 7 == 0))
    expected = gamlss("y ~ age", data=holes.dropna(), cov_type="cluster", cov_kwds={"groups": "site"})
    for groups in ("site", holes.site, holes.site.to_numpy(), holes.site[::-1]):
        assert_allclose(
            gamlss("y ~ age", data=holes, cov_type="cluster", cov_kwds={"groups": groups}).bse, expected.bse
        )
    assert_allclose(expected.pvalues, 2 * stats.t.sf(expected.tvalues.abs(), 17))


def test_rs_two_kinds_of_standard_error(sites):
    exact = gamlss("y ~ z", "~ z", data=sites)
    assert_allclose(exact.update(cov_type="optimhess").bse, exact.bse, rtol=1e-4)
    x = sm.add_constant(sites.z)
    assert_allclose(exact.update(cov_type="qr").bse[2:], np.sqrt(np.diag(np.linalg.inv(2 * x.T @ x))))
    with pytest.warns(StandardErrorWarning, match=r"sigma\.year"):
        gamlss("y ~ year", "~ year", data=sites.assign(year=sites.age + 2000), cov_type="optimhess")


def test_wald_tests(fit):
    cov, params = fit.cov_params(), fit.params
    test = fit.t_test("mu.z = sigma.age")
    variance = cov.loc["mu.z", "mu.z"] + cov.loc["sigma.age", "sigma.age"] - 2 * cov.loc["mu.z", "sigma.age"]
    assert test.tvalue.item() == pytest.approx((params["mu.z"] - params["sigma.age"]) / np.sqrt(variance))
    assert fit.t_test(np.eye(7)).summary_frame().shape == (7, 6)
    assert_allclose(fit.conf_int(0.1)[1], params + stats.t.ppf(0.95, 893) * fit.bse)

    table, both = fit.wald_test_terms().table, params.index[1:3]
    assert list(table.index) == ["mu.Intercept", "mu.poly(age, 2)", "mu.sex", "mu.z", "sigma.Intercept", "sigma.age"]
    expected = params[both] @ np.linalg.solve(cov.loc[both, both], params[both]) / 2
    assert table.statistic["mu.poly(age, 2)"] == pytest.approx(expected)
    assert fit.wald_test([f"{name} = 0" for name in both]).fvalue == pytest.approx(expected)
    assert table.pvalue["mu.z"] == pytest.approx(fit.pvalues["mu.z"])
    assert "sigma.age" in str(fit.wald_test_terms())


def test_likelihood_ratios(fit, sites):
    small = fit.update(". ~ . - z")
    test = lr_test(small, fit)
    assert test.df == 1 and test.pvalue == pytest.approx(stats.chi2.sf(2 * (fit.llf - small.llf), 1))
    table = fit.drop1()
    assert table.lrt["mu.z"] == pytest.approx(test.statistic) and table.df["mu.poly(age, 2)"] == 2
    with pytest.raises(ValueError, match="more degrees"):
        lr_test(fit, small)
    with pytest.raises(ValueError, match="different rows"):
        lr_test(small.update(data=sites[1:]), fit)


def test_drop1_keeps_the_rows(sites):
    holes = sites.assign(z=sites.z.mask(sites.index < 50))
    table = gamlss("y ~ age + z", data=holes).drop1()
    assert table.deviance["mu.z"] == pytest.approx(gamlss("y ~ age", data=holes.dropna()).global_deviance)


def test_prediction_intervals(sites):
    data, new = sites.assign(y=sites.y.round()), pd.DataFrame({"age": [2.0, np.nan, 15.0]}, ["a", "b", "a"])
    results = gamlss("y ~ age", family="PO", data=data, c_crit=1e-9)
    results.use_t = False
    expected = smf.glm("y ~ age", data, family=sm.families.Poisson()).fit().get_prediction(new.dropna()).summary_frame()
    for which in ("mu", "mean"):
        frame = results.get_prediction(new, which).summary_frame()
        assert frame.index.equals(new.index) and frame.iloc[1].isna().all()
        assert_allclose(frame.dropna()[expected.columns], expected, rtol=1e-5)


def test_mean_has_the_delta_methods_error(sites):
    results = gamlss("y ~ 1", family="LOGNO", data=sites)
    mu, sigma = results.predict_all().iloc[0]
    gradient = np.exp(mu + sigma**2 / 2) * np.array([1, sigma**2])
    found = results.get_prediction(sites[:1], "mean")
    assert found.predicted_mean[0] == pytest.approx(gradient[0])
    assert found.se_mean[0] == pytest.approx(np.sqrt(gradient @ results.cov_params() @ gradient), rel=1e-5)


def test_prediction_needs_only_its_own_row(sites):
    data = sites.copy()
    results = gamlss("y ~ scale(z) + pb(age) + sex + random(site)", "~ age", family="GA", data=data)
    expected = results.predict_all()
    data.loc[:, "age"] = 0.0
    assert_allclose(results.predict_all(sites.assign(extra=1)), expected)
    assert_allclose(results.predict_all(sites.iloc[[5]]), expected.iloc[[5]])
    assert results.predict(sites.iloc[5]).item() == pytest.approx(expected.mu[5])
    assert results.predict({"age": 3}, "sigma", "link").item() == pytest.approx(results.coef("sigma") @ [1, 3])
    assert results.predict(sites[:0]).empty and results.get_prediction(sites[:0]).summary_frame().empty
    with pytest.raises(ValueError, match="other"):
        results.predict(sites.assign(sex="other"))


def test_parameter_out_of_range_gives_nan(sites):
    results = gamlss("y ~ age", family="BCCG", data=sites)
    with pytest.warns(ExtrapolationWarning, match="mu"):
        assert results.centiles({"age": [-30, 5]}, [50])[50].isna().tolist() == [True, False]


def test_variance_explained(engel):
    results, ols = gamlss("foodexp ~ income", data=engel), smf.ols("foodexp ~ income", engel).fit()
    assert results.variance_explained() == pytest.approx(ols.rsquared)
    shifted = results.evaluate(engel.assign(foodexp=engel.foodexp + 100))
    assert shifted["variance_explained"] == pytest.approx(ols.rsquared)
    assert shifted["bias"] == pytest.approx(-100) and shifted["r2"] < ols.rsquared - 0.1
    lognormal = gamlss("foodexp ~ log(income)", family="LOGNO", data=engel)
    mean = np.exp(lognormal.fitted() + lognormal.fitted("sigma") ** 2 / 2)
    assert lognormal.variance_explained() == pytest.approx(1 - (engel.foodexp - mean).var() / engel.foodexp.var())
    for y, prediction in (([1, 1], [1, 2]), ([1, 2, 3], [1, 2])):
        with pytest.raises(ValueError):
            variance_explained(y, prediction)


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3))
def test_variance_explained_ignores_shift_and_units(shift, unit):
    y, prediction = np.array([1.0, 3, 2, 5]), np.array([1.5, 2.5, 2.5, 4.5])
    assert variance_explained(unit * y, unit * (prediction + shift)) == pytest.approx(1 - 0.25 / y.var())


def test_summary(fit):
    summary = fit.summary()
    assert isinstance(summary, Summary)
    for text in (summary.as_text(), summary.as_html(), summary.as_latex(), summary.as_csv()):
        assert all(part in text for part in ("GA", "link function: log", f"{fit.aic:.3f}", f"{fit.params.iloc[0]:.6f}"))
    with warnings.catch_warnings(action="ignore"):
        assert "sigma.age" in summary_col([fit, fit.update(". ~ . - z")], stars=True).as_text()


def test_names_stay_text(sites):
    name = r"<b>50% & $x_1$ \input{a}"
    summary = gamlss("y ~ g", data=sites.assign(g=np.where(sites.sex == "m", name, "!a"))).summary()
    for text in (summary.as_html(), summary._repr_html_(), summary.tables[1].as_html()):
        assert html.escape(name) in text and "<b>" not in text
    assert r"50\% \& \$x\_1\$ \textbackslash{}input\{a\}" in summary.as_latex()


def test_pairwise_tests_and_parts_of_the_covariance(sites):
    data = sites[sites.site < "s03"]
    results, ols = gamlss("y ~ site", data=data), smf.ols("y ~ site", data).fit()
    ours, theirs = results.t_test_pairwise("mu.site").result_frame, ols.t_test_pairwise("site").result_frame
    assert ours.index.equals(theirs.index)
    assert_allclose(ours["coef"], theirs["coef"])
    assert (
        results.cov_params(column="mu.Intercept")
        == results.cov_params(column=0)
        == pytest.approx(results.bse.iloc[0] ** 2)
    )


def test_a_sliver_of_a_degree_of_freedom_is_not_significant(sites):
    results = gamlss("z ~ random(site)", data=sites.assign(z=sites.z - sites.groupby("site").z.transform("mean") * 0.9))
    assert results.get_smooth().edf < 0.01 and results.drop1().p_value["mu.random(site)"] > 0.9
