import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import optimize, stats
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults
from statsmodels.tools.numdiff import approx_fprime

from gamlsspy import GAMLSS, ConvergenceWarning, families, gamlss


def test_engel_matches_r(engel, capsys):
    model = GAMLSS("foodexp ~ income", engel, sigma_formula="~ income")
    results = model.fit(trace=True)
    assert isinstance(model, LikelihoodModel) and isinstance(results, LikelihoodModelResults)
    assert results.global_deviance == pytest.approx(2707.309, abs=5e-4)
    assert list(results.params.index) == ["mu.Intercept", "mu.income", "sigma.Intercept", "sigma.income"]
    assert list(results.coef("sigma").index) == ["Intercept", "income"]
    assert (results.nobs, results.df_fit, results.df_resid, results.converged) == (235, 4, 231, True)
    assert results.bic == results.sbc == pytest.approx(results.global_deviance + 4 * np.log(235))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("GAMLSS-RS iteration 1: Global Deviance = ") and lines[-1].endswith("= 2707.309")
    assert len(lines) == len(results.deviance_path)


def test_r_call_and_from_formula_agree(engel):
    expected = GAMLSS.from_formula("foodexp ~ income", engel, sigma_formula="~ income").fit().params
    assert_series_equal(gamlss("foodexp ~ income", "~ income", family=families.NO(), data=engel).params, expected)


def test_constant_spread_is_least_squares(engel):
    results, ols = gamlss("foodexp ~ income", data=engel), smf.ols("foodexp ~ income", engel).fit()
    assert_allclose(results.coef(), ols.params)
    assert results.llf == pytest.approx(ols.llf)
    assert_allclose(results.bse[:2], ols.bse * np.sqrt(233 / 235), rtol=1e-4)


def test_poisson_with_offset_is_the_glm():
    data = sm.datasets.cpunish.load_pandas().data
    results = gamlss("EXECUTIONS ~ SOUTH + offset(log(INCOME))", family="PO", data=data, c_crit=1e-9)
    glm = smf.glm("EXECUTIONS ~ SOUTH", data, family=sm.families.Poisson(), offset=np.log(data.INCOME)).fit()
    assert_allclose(results.params, glm.params, rtol=1e-6)
    assert_allclose(results.bse, glm.bse, rtol=1e-5)


@pytest.mark.parametrize("response", ["GRADE", "passed", "word", "cbind(GRADE, 1 - GRADE)"])
def test_binomial_responses(response):
    data = sm.datasets.spector.load_pandas().data
    data = data.assign(passed=data.GRADE == 1, word=np.where(data.GRADE == 1, "yes", "no"))
    results = gamlss(f"{response} ~ GPA + PSI", family="BI", data=data, c_crit=1e-9)
    logit = smf.logit("GRADE ~ GPA + PSI", data).fit(disp=False)
    assert_allclose(results.params, logit.params, rtol=1e-6)
    assert_allclose(results.predict(data[["GPA", "PSI"]]), logit.predict(), rtol=1e-6)


def test_multinomial_is_mnlogit():
    data = sm.datasets.anes96.load_pandas().data
    data = data.assign(side=pd.cut(data.PID, [-1, 1, 4, 6], labels=["left", "middle", "right"]))
    results = gamlss("side ~ age", "~ age", family="MN3", data=data)
    assert results.llf == pytest.approx(sm.MNLogit(data.side.cat.codes, sm.add_constant(data.age)).fit(disp=False).llf)


@pytest.mark.parametrize("links", [("log", "identity"), ("sqrt", "sqrt"), ("inverse", "log")])
def test_links_reach_scipys_optimum(engel, links):
    family = families.NO(mu_link=links[0], sigma_link=links[1])
    results = gamlss("foodexp ~ log(income)", "~ income", family=family, data=engel)

    def deviance(scaled):
        a, b, c, d = results.params + scaled * results.bse
        mu, sigma = (
            family.links["mu"].inverse(a + b * np.log(engel.income)),
            family.links["sigma"].inverse(c + d * engel.income),
        )
        return -2 * stats.norm.logpdf(engel.foodexp, mu, sigma).sum()

    assert deviance(np.zeros(4)) == pytest.approx(results.global_deviance)
    simplex = 0.01 * np.vstack([np.zeros(4), np.eye(4)])
    best = optimize.minimize(deviance, np.zeros(4), method="Nelder-Mead", options={"initial_simplex": simplex})
    assert best.fun > results.global_deviance - 0.001


def test_likelihood_methods(sites):
    model = GAMLSS("y ~ age + sex", sites, sigma_formula="~ age", family="GA")
    results = model.fit()
    params = results.params.to_numpy() * 1.01
    assert model.loglike(results.params) == pytest.approx(results.llf)
    assert_allclose(model.score(params), approx_fprime(params, model.loglike, 1e-6, centered=True), rtol=1e-5)
    assert_allclose(model.hessian(params), approx_fprime(params, model.score, 1e-6, centered=True), rtol=1e-5)
    assert_allclose(np.linalg.inv(-model.hessian(results.params)), results.cov_params(), rtol=1e-6)
    assert model.exog.shape == (900, 3)


def test_fixed_parameter(sites):
    normal = gamlss("y ~ age", family="PE", fixed={"nu": 2}, data=sites)
    assert normal.global_deviance == pytest.approx(gamlss("y ~ age", data=sites).global_deviance, abs=1e-3)
    assert normal.df_fit == 3 and (normal.fitted("nu") == 2).all() and normal.coef("nu").empty
    assert "fixed at 2" in str(normal.summary())
    pareto = gamlss("y ~ 1", "~ age", family="PARETO1o", data=sites)
    assert list(pareto.params.index) == ["sigma.Intercept", "sigma.age"]
    assert pareto.fitted().iloc[0] == pytest.approx(sites.y.min())
    assert pareto.update(data=sites.assign(y=sites.y / 100)).fitted().iloc[0] == pytest.approx(sites.y.min() / 100)


def test_frequency_weights_are_repeated_rows(sites):
    data = sites[:150].assign(w=np.arange(150) % 4)
    options = {"formula": "y ~ age + sex", "sigma_formula": "~ age", "family": "BCCGo"}
    for cov in ({}, {"cov_type": "HC1"}, {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}):
        weighted = gamlss(**options, data=data, weights="w", **cov)
        repeated = gamlss(**options, data=data.loc[data.index.repeat(data.w)], **cov)
        assert weighted.nobs == repeated.nobs == data.w.sum()
        assert_frame_equal(weighted.tidy(), repeated.tidy(), rtol=1e-4)
    assert gamlss(**options, data=data, weights=data.w / 2).nobs == (data.w > 0).sum()


def test_missing_rows_are_dropped_once_and_reported(sites):
    data = sites.copy()
    data.loc[3, "age"], data.loc[7, "z"], data.loc[9, "site"] = np.nan, np.nan, None
    before = data.copy()
    results = gamlss("y ~ age", "~ z", data=data)
    assert_frame_equal(data, before)
    assert_series_equal(results.params, gamlss("y ~ age", "~ z", data=sites.drop([3, 7])).params)
    assert results.resid.index.equals(sites.index.drop([3, 7]))
    assert any("dropped" in line and line.endswith(" 2") for line in str(results.summary()).splitlines())
    with pytest.raises(ValueError, match="age"):
        GAMLSS("y ~ age", data, missing="raise")


def test_kinds_of_data(sites):
    expected = gamlss("y ~ age + sex", data=sites).params
    arrays = {name: sites[name].to_numpy() for name in sites}
    for data in (arrays, pl.DataFrame({name: list(sites[name]) for name in sites}), sites.set_axis([5] * 900)):
        assert_series_equal(gamlss("y ~ age + sex", data=data).params, expected)


def test_start_from_and_rs_alone(sites):
    model = GAMLSS("y ~ age", sites, sigma_formula="~ age", family="GG")
    best = model.fit()
    for start in (best, gamlss("y ~ age", family="GA", data=sites[:100]), {"nu": -2.0, "mu": sites.y}):
        assert model.fit(start_from=start).global_deviance == pytest.approx(best.global_deviance, abs=1e-5)
    assert model.fit("rs", c_crit=1e-5).global_deviance == pytest.approx(best.global_deviance, abs=2e-3)
    with pytest.warns(ConvergenceWarning, match="n_cyc"):
        short = model.fit("rs", n_cyc=1)
    assert not short.converged and short.n_cycles == 1 and "NOT CONVERGED" in str(short.summary())
    assert model.fit(n_cyc=1).converged


def test_update(sites):
    def half(x):
        return x / 2

    small = gamlss("y ~ age", "~ age", family="GA", data=sites, subset="age > 2")
    changed = small.update(". ~ . + half(z)", sigma_formula="~ . - age", family="LOGNO")
    assert_series_equal(changed.params, gamlss("y ~ age + half(z)", family="LOGNO", data=sites[sites.age > 2]).params)
    assert small.update(data=sites[:200]).nobs == (sites.age[:200] > 2).sum()
    assert small.update(family="EXP").df_fit == 2


def test_results_pickle_without_unused_columns(sites):
    results = gamlss("y ~ pb(age) + np.abs(z) + random(site)", family="GA", data=sites.assign(name="Private Person"))
    payload = pickle.dumps(results)
    assert b"Private Person" not in payload
    copy = pickle.loads(payload)
    assert str(copy.summary()) == str(results.summary())
    assert_series_equal(copy.resid, results.resid)
    assert copy.update(". ~ . - np.abs(z)").aic == results.update(". ~ . - np.abs(z)").aic


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formula": "y ~ agee"}, "agee"),
        ({"family": "Gauss"}, "Gauss"),
        ({"data": {"y": [], "age": []}}, "no rows"),
        ({"data": {"y": [1.0] * 5, "age": range(5)}}, "constant"),
        ({"data": {"y": [1, 2, np.inf, 4, 5], "age": range(5)}}, "y"),
        ({"data": {"y": [1, 2], "age": [1, 3]}}, "more coefficients"),
        ({"nu_formula": "~ age"}, "NO has no parameter 'nu'"),
        ({"fixed": {"sigma": -1}}, "sigma must be fixed"),
        ({"fixed": {"sigma": 1}, "sigma_formula": "~ age"}, "held fixed"),
        ({"family": "GA", "data": {"y": [1, 0, 2, 0, 3], "age": range(5)}}, "y is 0 in row 1.*ZAGA"),
        ({"family": "PO"}, "row 0"),
        ({"family": "BI"}, "cbind"),
        ({"formula": "cbind(y, y) ~ 1"}, "binomial"),
        ({"method": "CG"}, "auto"),
        ({"cov_type": "HC9"}, "HC9"),
        ({"cov_type": "cluster"}, "groups"),
        ({"n_cyc": 0}, "n_cyc"),
        ({"start_from": {"sigma": -1}}, "outside its range"),
    ],
)
def test_bad_input_names_its_cause(sites, options, cause):
    with pytest.raises(ValueError, match=cause):
        gamlss(**{"formula": "y ~ age", "data": sites} | options)


def test_unknown_keywords(sites):
    for call in (GAMLSS, GAMLSS.from_formula, lambda formula, data, **kw: gamlss(formula, data=data, **kw)):
        with pytest.raises(TypeError, match="gamlss_family"):
            call("y ~ age", sites, gamlss_family="GA")
    with pytest.raises(TypeError):
        GAMLSS("y ~ age", sites).fit(maxiter=3)
