"""A fixed factor that is eliminated level by level, against statsmodels, closed forms and the dense solution."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.genmod.families import Poisson
from statsmodels.tools.numdiff import approx_fprime

import gamlsspy as gl
from gamlsspy.inference import level_averages
from gamlsspy.linalg import forms, linear_map
from gamlsspy.model import large_factor

ROWS = 1500
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"g": np.arange(ROWS) % 160, "h": RNG.integers(4, size=ROWS), "x": RNG.random(ROWS)})
DATA = DATA.assign(w=RNG.integers(1, 4, ROWS), region=DATA.g // 40, site=RNG.integers(12, size=ROWS))
DATA["y"] = RNG.poisson(np.exp(2.5 + np.sin(4 * DATA.x) / 2 + np.sin(DATA.g) / 3 + np.sin(DATA.site) / 9))
DATA["b"] = np.random.default_rng(3).integers(152, size=ROWS)
DATA["z"] = RNG.normal(np.sin(DATA.g) + DATA.x, np.exp(DATA.x - np.cos(DATA.g) / 4))


@pytest.fixture(autouse=True)
def _sooner(monkeypatch):
    monkeypatch.setattr(large_factor, "LEAST_LEVELS", 100)


def test_estimates_errors_and_influence_are_statsmodels():
    ours = gl.gamlss("y ~ C(h) + C(g) + x", data=DATA, family="PO", c_crit=1e-8)
    theirs = smf.glm("y ~ C(h) + C(g) + x", DATA, family=Poisson()).fit(tol=1e-12)
    assert_allclose(ours.params, theirs.params, atol=1e-6)
    assert_allclose(ours.cov_params(), theirs.cov_params(), atol=1e-7)
    assert_allclose(ours.get_prediction(DATA[:9]).se_mean, theirs.get_prediction(DATA[:9]).se_mean, rtol=1e-5)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.site.to_numpy()}}
    assert_allclose(ours.model.fit(**robust).bse, theirs.model.fit(**robust).bse, rtol=1e-3)
    ours, theirs = ours.get_influence(), theirs.get_influence(observed=False)
    assert_allclose(ours.hat_matrix_diag, theirs.hat_matrix_diag, rtol=1e-5)
    assert_allclose(ours.cooks_distance[0], theirs.cooks_distance[0], rtol=1e-4, atol=1e-9)


@pytest.mark.filterwarnings("ignore::gamlsspy.AliasedWarning")
@pytest.mark.parametrize(
    ("formulas", "options"),
    [
        (["y ~ 0 + factor(g) + x"], {"family": "PO", "weights": "w"}),
        (["y ~ factor(region) + factor(g) + pb(x)"], {"family": "PO"}),
        (["y ~ factor(g) + x + (1 | site)"], {"family": "PO"}),
        (["y ~ factor(g %% 120) + factor(g) + factor(b) + x"], {"family": "NBI"}),
        (["z ~ factor(b %% 110) + factor(g) + pb(x)", "~ x"], {"family": "NO", "cov_type": "HC1"}),
        (["z ~ factor(g) + s(x, k=5) + w"], {}),
        (["z ~ factor(g) + factor(b) + s(x, k=5)", "~ x"], {}),
        (["z ~ factor(g) + x"], {"correlation": "corAR1(form = ~1 | site)"}),
        (["z ~ factor(g) + x", "~ x + factor(g)"], {"family": "NO", "cov_type": "HC3"}),
    ],
)
def test_it_is_the_dense_solution(formulas, options, monkeypatch, tmp_path):
    ours = gl.gamlss(*formulas, data=DATA, c_crit=1e-7, **options)
    monkeypatch.setattr(large_factor, "LEAST_LEVELS", 1000)
    dense = gl.gamlss(*formulas, data=DATA, c_crit=1e-7, **options)
    monkeypatch.setattr(large_factor, "LEAST_LEVELS", 100)
    assert ours.converged and ours.aic == pytest.approx(dense.aic, abs=0.01)
    assert_allclose(ours.params, dense.params, atol=1e-3)
    assert_allclose(ours.bse, dense.bse, rtol=2e-3)
    ours.save(tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    assert_allclose(*(fit.get_prediction(DATA[:5], random=False).se_mean for fit in (loaded, ours)), rtol=1e-6)


def two_factors(movers):
    """The second factor follows the first, but on this share of the rows."""
    return DATA.assign(b=np.where(np.random.default_rng(2).random(ROWS) < movers, DATA.b, DATA.g % 152))


@pytest.mark.parametrize("movers", [1, 0.3])
@pytest.mark.parametrize("formula", ["y ~ C(g) + C(b) + x", "y ~ 0 + C(b) + C(g) + x"])
def test_two_large_factors_are_statsmodels(formula, movers):
    data = two_factors(movers)
    ours = gl.gamlss(formula + " + offset(x / 2)", data=data, family="PO", weights="w", c_crit=1e-8)
    theirs = smf.glm(formula, data, family=Poisson(), offset=data.x / 2, freq_weights=data.w).fit(tol=1e-12)
    assert_allclose(ours.params, theirs.params, atol=1e-6)
    assert_allclose(ours.cov_params(), theirs.cov_params(), atol=1e-7)
    expected = theirs.get_prediction(data[:9], offset=data.x[:9] / 2)
    assert_allclose(ours.get_prediction(data[:9]).se_mean, expected.se_mean, rtol=1e-5)


def test_a_second_factor_keeps_the_whitening_that_its_file_has(monkeypatch, tmp_path):
    data = two_factors(1)
    with monkeypatch.context() as patch:  # as files of release 0.4.0 have it
        patch.setattr(large_factor, "large_factor", lambda *_: None)
        older = gl.gamlss("y ~ C(g) + C(b) + x", data=data, family="PO")
        older.save(tmp_path / "model.json")
    loaded, fit = gl.load(tmp_path / "model.json"), gl.gamlss("y ~ C(g) + C(b) + x", data=data, family="PO")
    assert not np.allclose(loaded.fitted_model.coefs, fit.fitted_model.coefs, atol=1e-3)
    assert_allclose(*(own.get_prediction(data[:9]).conf_int() for own in (loaded, fit)), rtol=1e-5)


@pytest.mark.parametrize("level", [0, 155])
@pytest.mark.parametrize("family", ["WEI", "GA"])
def test_a_level_that_is_all_censored_is_named_as_separation(family, level):
    data = DATA.assign(t=np.exp(DATA.z), dead=DATA.g != level)[:310]
    with pytest.warns(gl.NoMaximumWarning, match=r"separated.*factor\(g\)"):
        assert not gl.gamlss("Surv(t, dead) ~ factor(g) + x", data=data, family=family).converged


def test_more_levels_than_a_dense_matrix_could_have():
    levels = 13_000
    data = pd.DataFrame({"g": np.arange(3 * levels) % levels, "y": 1 + np.random.default_rng(1).poisson(4, 3 * levels)})
    fit, totals = gl.gamlss("y ~ factor(g)", data=data, family="PO", c_crit=1e-6), data.groupby("g").y.sum().to_numpy()
    assert_allclose(fit.params[1:], np.log(totals[1:] / totals[0]), atol=1e-5)
    assert_allclose(fit.bse[1:], np.sqrt(1 / totals[1:] + 1 / totals[0]), rtol=1e-4)
    assert_allclose(fit.get_influence().hat_matrix_diag, 1 / 3, rtol=1e-5)
    assert_allclose(fit.get_distribution(data[:5], uncertainty=True).variances["mu"], 1 / totals[:5], rtol=1e-4)
    logs = np.log(totals)
    statistic = totals @ (logs - np.average(logs, weights=totals)) ** 2
    assert fit.anova().statistic.item() == pytest.approx(statistic / (levels - 1), rel=1e-4)
    means = fit.marginal_means("g")
    assert_allclose(means[["estimate", "std_error"]], np.column_stack([totals, np.sqrt(totals)]) / 3, rtol=1e-4)
    with pytest.raises(ValueError, match="full matrix"):
        fit.cov_params()


def test_with_a_scale_and_a_curve_nothing_is_written_out_in_full(monkeypatch, tmp_path):
    data, new = DATA.assign(g=np.arange(ROWS) % 600), DATA[:3]
    ols = smf.ols("z ~ C(g) + x", data).fit()
    monkeypatch.setattr(linear_map, "MAX_DENSE", 500)
    fit, small = gl.gamlss("z ~ factor(g) + x", data=data), gl.gamlss("z ~ x", data=data)
    assert gl.lr_test(small, fit).pvalue == pytest.approx(ols.compare_f_test(smf.ols("z ~ x", data).fit())[1])
    ours, theirs = fit.get_prediction(new), ols.get_prediction(new)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-6)
    assert_allclose(*(np.ptp(own.conf_int(obs=True), axis=1) for own in (ours, theirs)), rtol=0.003)
    ends = gl.bootstrap(fit, 10, kind="parametric", rng=0, progress=False).conf_int().loc["sigma.Intercept"]
    assert ends[0] < np.log(ols.scale) / 2 < ends[1]
    curved = gl.gamlss("y ~ factor(g) + s(x, k=5)", data=data)
    curved.save(tmp_path / "model.json")
    assert_allclose(*(own.get_prediction(new).conf_int() for own in (curved, gl.load(tmp_path / "model.json"))))


@pytest.mark.parametrize(("formula", "family"), [("y ~ factor(g) + x", "NBI"), ("y ~ factor(g) + s(x, k=5) + w", "PO")])
def test_checks_are_those_of_the_dense_solution(formula, family, monkeypatch):
    data = DATA.assign(y=np.random.default_rng(0).negative_binomial(2, 0.4, ROWS))

    def checks():
        fit = gl.gamlss(formula, data=data, family=family, c_crit=1e-8)
        return fit.check(rng=0).iloc[:, :2], fit.q_stats("region").loc["df"]

    ours = checks()
    monkeypatch.setattr(large_factor, "LEAST_LEVELS", 1000)
    for own, dense in zip(ours, checks()):
        assert_allclose(own, dense, rtol=2e-3, atol=1e-4)


@pytest.mark.filterwarnings("ignore::gamlsspy.AliasedWarning", "ignore::gamlsspy.NotEstimableWarning")
def test_tests_of_terms_are_those_of_least_squares(monkeypatch):
    data = DATA.assign(g=np.arange(ROWS) % 300, region=np.arange(ROWS) % 3)
    whole, fit = smf.ols("z ~ C(g) + x", data).fit(), gl.gamlss("z ~ factor(region) + factor(g) + x", data=data)
    expected = whole.compare_f_test(smf.ols("z ~ C(region) + x", data).fit())
    assert np.isnan(fit.get_margeff().margeff_cov.diagonal()[:-1]).all()  # only the effect of x is estimable
    monkeypatch.setattr(linear_map, "MAX_DENSE", 250)
    for table in (fit.anova(2), fit.anova(3)):
        assert_allclose(table.loc["mu.factor(g)", ["statistic", "p_value", "df"]].astype(float), expected, rtol=1e-5)
        assert table.statistic["mu.x"] == pytest.approx(whole.tvalues["x"] ** 2, rel=1e-5)
    assert fit.wald_test_terms().table.statistic["mu.factor(g)"] == pytest.approx(expected[0], rel=1e-5)
    with pytest.raises(ValueError, match="no estimated coefficient"):
        fit.wald_test_terms(combine_terms=["age"])
    effects = fit.marginal_effects(["g", "x"])  # no level lies in every region
    assert effects[["estimate", "std_error"]][:-1].isna().all(axis=None)
    assert_allclose(effects[["estimate", "statistic"]].iloc[-1], [whole.params["x"], fit.tvalues["mu.x"]], rtol=1e-5)


def test_a_form_with_some_levels_and_a_complement_are_those_of_dense_algebra():
    rng = np.random.default_rng(0)
    root, values = rng.normal(size=(30, 4)), rng.normal(size=30)
    covariance = linear_map.LinearMap(sparse.diags_array(np.append([0, 0], rng.random(28))), root, root)
    assert forms.inverse_form(covariance, values) == pytest.approx((values @ np.linalg.solve(covariance, values), 30))
    assert forms.inverse_form(root @ root.T, root @ values[:4]) == pytest.approx((values[:4] @ values[:4], 4))
    rows = np.asarray(forms.complement(root[:, [0, 1, 1, 2]], 1e-7))
    assert_allclose(rows.T @ rows, np.eye(30) - root[:, :3] @ np.linalg.pinv(root[:, :3]), atol=1e-12)


def test_effects_at_many_levels_are_those_of_a_closed_form(monkeypatch):
    monkeypatch.setattr(level_averages, "LEAST_WORK", 0)
    monkeypatch.setattr(level_averages.Population, "averages", None)
    data = DATA.assign(g=DATA.g % 152, half=DATA.h % 2, t=np.exp(DATA.z / 8))
    fit = gl.gamlss("t ~ factor(g) + x + offset(w / 9)", "~ factor(g)", data=data, family="GA")

    def contrasts(params):  # of the mean, which is mu
        mu = params[0] + np.append(0, params[1:152])
        rest = np.bincount(data.half, np.exp(params[152] * data.x + data.w / 9)) / np.bincount(data.half)
        means = np.outer(np.exp(mu), rest)
        return (means[1:] - means[0]).ravel()

    table, params = fit.marginal_effects("g", by="half"), fit.params.to_numpy()
    slopes = approx_fprime(params, contrasts, centered=True)
    assert_allclose(table.estimate, contrasts(params), atol=1e-8)
    assert_allclose(table.std_error**2, np.vecdot(slopes @ fit.cov_params().to_numpy(), slopes), rtol=1e-5)


def test_harmonising_removes_a_level_with_its_own_slopes():
    fit = gl.gamlss("z ~ factor(site) * w + x + factor(g)", data=DATA)
    average = np.mean([fit.predict(DATA.assign(site=site)) for site in range(12)], axis=0)
    assert_allclose(fit.harmonise(DATA, "site"), DATA.z - fit.predict() + average, atol=1e-8)
