"""ri and pcat."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Lasso, Ridge

from gamlsspy import ExtrapolationWarning, gamlss
from gamlsspy.linalg.lasso import solve_lasso


def sparse_problem(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    data = pd.DataFrame(x).add_prefix("x")
    scaled = ((data - data.mean()) / data.std()).to_numpy()
    return data.assign(y=x[:, :3] @ [2, -1.5, 1] + rng.normal(size=rows)), scaled, {"names": list(data)}


@pytest.mark.parametrize(("rows", "columns"), [(100, 12), (40, 90)])
def test_ridge_and_lasso_are_scikit_learns(rows, columns):
    data, x, scope = sparse_problem(rows, columns)
    for power, theirs in ((2, Ridge(8.0)), (1, Lasso(8 / rows, tol=1e-12, max_iter=10**5))):
        ours = gamlss(f"y ~ ri(x.vars=names, Lp={power}, lambda=8)", data=data, fixed={"sigma": 1}, scope=scope)
        assert ours.converged
        assert_allclose(ours.get_smooth().coef, theirs.fit(x, data.y).coef_, atol=1e-5)
    assert np.array_equal(ours.get_smooth().coef == 0, theirs.coef_ == 0)
    assert ours.df_fit == 1 + np.count_nonzero(theirs.coef_) < 1 + columns


@pytest.mark.parametrize(("rows", "columns"), [(100, 12), (40, 90)])
def test_the_elastic_net_is_scikit_learns(rows, columns):
    data, x, scope = sparse_problem(rows, columns)
    ours = gamlss("y ~ ri(x.vars=names, Lp=1, alpha=0.4, lambda=20)", data=data, fixed={"sigma": 1}, scope=scope)
    theirs = ElasticNet(20 / rows, l1_ratio=0.4, tol=1e-12, max_iter=10**5).fit(x, data.y).coef_
    assert_allclose(ours.get_smooth().coef, theirs, atol=1e-5)
    values = np.linalg.svdvals(x[:, theirs != 0]) ** 2
    assert ours.df_fit == pytest.approx(1 + (values / (values + 12)).sum()) and (theirs == 0).any()
    with pytest.raises(ValueError, match="elastic net takes Lp=1"):
        gamlss("y ~ ri(x0, x1, alpha=0.5)", data=data)


@pytest.mark.parametrize("option", ["", ", method='GAIC', k=4", ", df=4"])
def test_a_chosen_elastic_net_shares_an_effect_between_twins(option):
    data = sparse_problem(150, 10)[0].eval("x9 = x0")
    results = gamlss(f"y ~ ri({', '.join(data.columns[:-1])}, Lp=1, alpha=0.7{option})", data=data)
    coefs = results.get_smooth().coef.to_numpy()
    assert results.converged and coefs[9] == pytest.approx(coefs[0], rel=1e-3) and coefs[:3].all()


def test_lassos_in_mu_and_sigma_on_few_rows_still_predict():
    data, _, scope = sparse_problem(260, 40)
    term = "ri(x.vars=names, Lp=1, method='GAIC')"
    results = gamlss(f"y ~ {term}", f"~ {term}", data=data[:60], scope=scope)
    with pytest.warns(ExtrapolationWarning) as caught:
        score = -results.get_distribution(data[60:]).logpdf(data.y[60:]).mean()
    assert results.converged and score < 2.2 and len(caught) <= 2  # the true model scores 1.42, and a constant 2.6


def test_a_poisson_lasso_meets_its_optimality_conditions():
    data, x, scope = sparse_problem(200, 10)
    data["y"] = np.random.default_rng(1).poisson(np.exp(0.5 + 0.4 * x[:, 0] - 0.3 * x[:, 1]))
    results = gamlss("y ~ ri(x.vars=names, Lp=1, lambda=15)", family="PO", data=data, scope=scope)
    coefs, slopes = results.get_smooth().coef.to_numpy(), x.T @ (data.y - results.fitted())
    assert_allclose(slopes[coefs != 0], 15 * np.sign(coefs[coefs != 0]), atol=1e-2)
    assert (coefs == 0).any() and (np.abs(slopes[coefs == 0]) <= 15).all()


@pytest.mark.parametrize("option", ["", ", method='GAIC', k=4", ", df=3"])
@pytest.mark.parametrize(("rows", "columns", "unit"), [(150, 15, 1), (150, 15, 1e-8), (60, 100, 1e5)])
def test_a_chosen_lasso_keeps_the_true_columns(option, rows, columns, unit):
    data, _, scope = sparse_problem(rows, columns)
    results = gamlss(f"y ~ ri(x.vars=names, Lp=1{option})", data=data.assign(y=data.y * unit), scope=scope)
    kept = results.get_smooth().coef != 0
    assert results.converged and not kept.all() and results.df_fit == 2 + kept.sum()
    assert kept.sum() == 3 if "df" in option else kept[:3].all()
    assert 0.5 < results.fitted("sigma").iloc[0] / unit < 2.5


def test_a_lasso_beside_a_monotone_curve_a_random_term_and_a_second_lasso():
    data, _, scope = sparse_problem(200, 6)
    data = data.assign(t=np.linspace(0, 1, 200), g=np.arange(200) % 10)
    data["y"] += 3 * np.sin(3 * data.t) + np.sin(data.g)
    results = gamlss(
        "y ~ ri(x.vars=names, Lp=1, lambda=20) + pbm(t) + random(g)",
        "~ ri(x0, x1, Lp=1, lambda=50)",
        data=data,
        scope=scope,
    )
    assert results.converged and (np.diff(results.contributions()["pbm(t)"]) > -1e-6).all()
    assert (results.get_smooth().coef == 0).any() and (results.get_smooth(which="sigma").coef == 0).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.01, 5))
def test_the_solver_from_any_start(seed, lam):
    rng = np.random.default_rng(seed)
    root, vector = rng.normal(size=(9, 8)), 3 * rng.normal(size=8)
    coefs = solve_lasso(root.T @ root, vector, np.full(8, lam), rng.normal(size=8) * rng.integers(2, size=8))
    slopes = vector - root.T @ root @ coefs
    assert_allclose(slopes, np.where(coefs == 0, np.clip(slopes, -lam, lam), lam * np.sign(coefs)), atol=1e-8)


def test_pcat_finds_the_best_grouping():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"f": np.repeat(list("abcdef"), 30), "x": rng.normal(size=180)})
    data["y"] = np.repeat([0, 2, 0, 1, 2, 2], 30) + data.x + rng.normal(0, 0.7, 180)
    results = gamlss("y ~ x + pcat(f, method='GAIC', k=5)", data=data)
    assert results.get_smooth().groups == [["a", "c"], ["b", "e", "f"], ["d"]] and results.df_fit == 5
    merged, plain = results.get_prediction(data), gamlss("y ~ x + f", data=data).get_prediction(data)
    assert_allclose(merged.se_mean, plain.se_mean, rtol=0.05)  # the groups are not taken as known
    assert results.contributions().iloc[:, -1].round(12).nunique() == 3
    codes = pd.factorize(data.f)[0]
    squares = [
        np.linalg.lstsq(np.column_stack([np.eye(2)[np.array((0, *split))[codes]], data.x]), data.y)[1].item()
        for split in itertools.product((0, 1), repeat=5)
        if any(split)
    ]
    two = gamlss("y ~ x + pcat(f, df=1)", data=data)
    assert ((data.y - two.fitted()) ** 2).sum() == pytest.approx(min(squares))
    assert len(gamlss("y ~ x + pcat(f, lambda=1000)", data=data).get_smooth().groups) == 1
    with pytest.raises(ValueError, match="'z' was not in the fit"):
        results.predict({"f": ["z"], "x": [0]})


def test_pcat_merges_levels_that_other_terms_already_separate():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(300), "f": rng.choice(list("abcd"), 300)})
    data["y"] = rng.normal(np.sin(4 * data.x) + (data.f == "a"))
    with_it, without = (gamlss(f"y ~ 0 + pb(x, by=f){more}", data=data) for more in (" + pcat(f)", ""))
    assert with_it.aic == pytest.approx(without.aic, abs=0.01)
