"""statsmodels' contract, tables of several models, keywords from elsewhere, and scikit-learn."""

import csv
import inspect
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gamlsspy import GAMLSS, families, gamlss, summary_col
from gamlsspy.sklearn import GAMLSSRegressor, crps_score, log_score


@pytest.fixture(scope="module")
def pair(sites):
    data = sites[:120].assign(y=sites.y.round())
    theirs = smf.glm("y ~ sex + age", data, family=sm.families.Poisson()).fit()
    ours = gamlss("y ~ sex + age", family="PO", data=data, c_crit=1e-10)
    ours.use_t = False
    return ours, theirs


def test_statsmodels_keywords(pair, sites):
    (ours, theirs), new = pair, sites[:5]
    for options in ({}, {"which": "linear"}, {"which": "mean"}):
        assert_allclose(ours.predict(exog=new, **options), theirs.predict(exog=new, **options))
    assert_allclose(ours.model.predict(0.9 * ours.params), theirs.model.predict(0.9 * theirs.params))
    assert_allclose(ours.model.predict(ours.params, new), theirs.predict(new))
    assert list(ours.get_prediction(exog=new, row_labels=list("abcde")).summary_frame().index) == list("abcde")
    assert_allclose(ours.conf_int(0.1, cols=[2, 0]), theirs.conf_int(0.1).iloc[[2, 0]], rtol=1e-6)
    left, right = np.eye(3)[:2], np.array([[1.0, 1, 5]])
    assert_allclose(
        ours.cov_params(left, other=right, scale=2), 2 * left @ theirs.cov_params().to_numpy() @ right.T, rtol=1e-5
    )
    assert ours.f_test(left).fvalue == pytest.approx(theirs.f_test(left).fvalue, rel=1e-5)
    assert list(ours.t_test_pairwise("sex", factor_labels=["F", "M"]).result_frame.index) == ["M-F"]
    assert_allclose(ours.summary2(alpha=0.1).tables[1], theirs.summary2(alpha=0.1).tables[1], rtol=1e-4, atol=1e-30)
    text = ours.summary(yname="Count", xname=["a", "b", "Years"], title="Mine", alpha=0.1).as_text()
    assert all(part in text for part in ("Count", "Years", "Mine", f"{theirs.conf_int(0.1).iloc[2, 0]:.6f}"))
    with pytest.raises(ValueError, match="transform"):
        ours.predict(np.ones((2, 3)), transform=False)


def test_residuals_ratio_and_influence_are_the_glms(pair):
    ours, theirs = pair
    assert_allclose(ours.resid_response, theirs.resid_response, atol=1e-6)
    assert_allclose(ours.resid_pearson, theirs.resid_pearson, atol=1e-6)
    small = ours.update(". ~ . - sex")
    statistic = 2 * (ours.llf - small.llf)
    assert_allclose(ours.compare_lr_test(small), [statistic, stats.chi2.sf(statistic, 1), 1])
    mine, expected = ours.get_influence(), theirs.get_influence()
    assert_allclose(mine.hat_matrix_diag, expected.hat_matrix_diag, rtol=1e-5)
    assert_allclose(mine.cooks_distance[0], expected.cooks_distance[0], rtol=1e-4)
    assert_allclose(mine.summary_frame().iloc[:, :3], expected.dfbetas, atol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ log(age)", "y ~ log(age) + (1 | site)"])
def test_influence_is_near_that_of_leaving_rows_out(sites, formula):
    data = sites[:300]
    results = gamlss(formula, "~ age", family="GA", data=data, c_crit=1e-8)
    found = results.get_influence()
    for row in np.argsort(found.cooks_distance[0])[[-6, -30]]:
        change = (results.params - results.update(data=data.drop(index=row)).params) / results.bse
        assert_allclose(found.dfbetas.loc[row], change, atol=0.2 * change.abs().max())


def test_a_family_without_mu(sites):
    results = gamlss(
        "log(y) ~ log(age)",
        family=families.mixture("NO", "NO"),
        data=sites[:200].assign(y=sites.y * 3 ** (sites.z > 0)),
    )
    assert results.predict().name == "mu1" and len(results.coef()) == 2 and results.model.exog.shape == (200, 2)
    assert results.marginal_effects(which="mean").estimate.item() > 0 and "share1" in summary_col(results).as_text()
    assert results.centile_bands(sites[:2]).notna().all(axis=None)


def test_tables_keep_names_as_text(sites):
    name = '<b>5% & "x_1", y'
    data = sites.assign(g=np.where(sites.sex == "m", name, "!a"))
    first, second = gamlss("y ~ g", data=data), gamlss("y ~ g + pb(age)", "~ age", family="GA", data=data)
    table = summary_col({"plain": first, name: second})
    for summary in (table, first.summary(), first.summary2()):
        assert "<b>" not in summary.as_html() + summary._repr_html_() and r"5\% \&" in summary.as_latex()
    assert "&lt;b&gt;" in first._repr_html_()
    rows = list(csv.reader(io.StringIO(first.summary().as_csv())))
    assert float(next(row for row in rows if row and name in row[0])[1]) == pytest.approx(
        first.params.iloc[1], abs=1e-6
    )
    rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(table.as_csv())) if len(row) == 3]
    assert [row[0] for row in rows[2:13]] == [
        "mu",
        "Intercept",
        "",
        f"g[T.{name}]",
        "",
        "pb(age)",
        "sigma",
        "Intercept",
        "",
        "age",
        "",
    ]
    assert (
        rows[11][1:] == ["", f"{second.params.iloc[-1]:.3f}"]
        and rows[3][1].endswith("***")
        and rows[-2]
        == [
            "AIC",
            f"{first.aic:.1f}",
            f"{second.aic:.1f}",
        ]
    )


def test_a_table_has_a_row_for_each_random_effect(sites):
    fits = [gamlss(f"log(y) ~ age + ({terms} | site)", data=sites) for terms in ("1", "age")]
    rows = {row[0].strip(): row[1:] for row in summary_col(fits).tables[0].rows}
    assert rows["sd(Intercept | site)"] == [f"{fit.cov_re('site').iloc[0, 0] ** 0.5:.3f}" for fit in fits]
    assert rows["sd(age | site)"][0] == "" != rows["sd(age | site)"][1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r, d: gamlss("y ~ 1", data=d, **{"sigma.fo": "~ age"}), "sigma_formula="),
        (lambda r, d: gamlss("y ~ 1", data=d, maxiter=5), "n_cyc="),
        (lambda r, d: GAMLSS.from_formula("y ~ 1", d, exposure="age"), r"offset\(log"),
        (lambda r, d: r.model.fit(start_params=[0]), "start_from="),
        (lambda r, d: r.update(na_action="omit"), "missing="),
        (lambda r, d: r.predict(what="sigma"), r"^predict\(\).*which="),
        (lambda r, d: r.predict(se_fit=True), "get_prediction"),
        (lambda r, d: r.simulate(seed=1), "rng="),
        (lambda r, d: r.save(fname="a"), "path="),
        (lambda r, d: r.centiles(nonsense=1), r"'nonsense'\.$"),
    ],
)
def test_a_foreign_keyword_is_answered_with_ours(pair, sites, call, message):
    with pytest.raises(TypeError, match=message):
        call(pair[0], sites)


def test_calls_keep_their_signatures(pair):
    assert "cent" in inspect.signature(pair[0].centiles).parameters and "centiles" in pair[0].centiles.__doc__
    assert "weights" in inspect.signature(GAMLSS).parameters and pickle.loads(pickle.dumps(gamlss)) is gamlss


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    wide = {"check_sample_weight_equivalence_on_dense_data": "it has more columns than rows"}
    results = check_estimator(GAMLSSRegressor(), expected_failed_checks=wide)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_the_regressor_is_the_model(sites):
    X, y, weights = sites[["age", "sex"]].rename(columns={"age": "y"})[::-1], sites.y[::-1], sites.index % 3
    model = GAMLSSRegressor("~ log(y) + sex", sigma_formula="~ .", family="LOGNO").fit(X, y, weights)
    rows = sites[::-1].iloc[np.repeat(np.arange(900), weights)]
    mu, sigma = (
        gamlss("y ~ log(age) + sex", "~ age + sex", family="LOGNO", data=rows).predict_all(sites[::-1]).T.to_numpy()
    )
    truth, model = stats.lognorm(sigma, scale=np.exp(mu)), pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict(X), truth.mean(), rtol=1e-5)
    assert_allclose(model.predict_quantiles(X, [0.05, 0.95]), model.predict_interval(X))
    assert_allclose(model.predict_quantiles(X, 0.9), truth.ppf(0.9), rtol=1e-5)
    assert log_score(model, X, y) == pytest.approx(truth.logpdf(y).mean(), rel=1e-5) and crps_score(model, X, y) < 0
    with pytest.raises(ValueError, match="right side"):
        clone(model).set_params(formula="y ~ sex").fit(X, y)


def test_the_crps_of_many_averaged_rows_is_that_of_each():
    rng, g = np.random.default_rng(0), np.arange(4000) % 20
    X = pd.DataFrame({"x": rng.random(4000), "g": g})
    y = rng.gamma(9, np.exp(X.x + np.sin(g) / 4))
    model, new = GAMLSSRegressor("~ x + (1 | g)", family="GA").fit(X[:400], y[:400]), X.assign(g=-1)
    assert crps_score(model, new, y) == pytest.approx(-model.predict_distribution(new).crps(y).mean(), rel=1e-4)


def test_a_search_by_log_score_finds_the_spread(engel):
    pipeline = make_pipeline(StandardScaler(), GAMLSSRegressor("~ poly(x0, k)", scope={"k": 1}))
    grid = {"gamlssregressor__sigma_formula": ["~ 1", "~ x0"]}
    search = GridSearchCV(pipeline, grid, scoring=log_score, cv=3, error_score="raise").fit(
        engel[["income"]], engel.foodexp
    )
    assert search.best_index_ == 1 and np.isfinite(log_score(search, engel[["income"]], engel.foodexp))
