"""Bases that grow, and what follows from having chosen the smoothing."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gamlsspy
from gamlsspy import families, fitting, gamlss

GRID = np.linspace(0.02, 0.98, 200)


def waves(x):
    return np.sin(20 * np.pi * x)


@pytest.fixture(scope="module")
def wavy():
    x = (rng := np.random.default_rng(0)).random(600)
    return {"x": x, "y": rng.normal(waves(x), 0.4)}


@pytest.mark.parametrize("term", ["pb(x)", "s(x)"])
def test_a_default_basis_grows_and_says_how(wavy, term):
    fit = gamlss(f"y ~ {term}", data=wavy)
    low, high = fit.get_prediction({"x": GRID}).conf_int().T
    assert np.mean((low < waves(GRID)) & (waves(GRID) < high)) > 0.85
    options = fit.get_smooth().grown
    assert fit.smooth_table()["grown"].all() and f"grown to {options}" in str(fit.summary())
    written = gamlss(f"y ~ {term[:-1]}, {options})", data=wavy)
    assert_allclose(written.fitted(), fit.fitted(), atol=0.01)
    fit.save(file := io.BytesIO())
    loaded = gamlsspy.load(io.BytesIO(file.getvalue()))
    assert loaded.get_smooth().grown == options and loaded.aic == pytest.approx(fit.aic)
    assert_allclose(loaded.predict({"x": GRID}), fit.predict({"x": GRID}))


@pytest.mark.parametrize(
    ("term", "method"),
    [
        ("s(x, k=10)", "auto"),
        ("pb(x, inter=20)", "auto"),
        ("pb(x, df=5)", "auto"),
        ("s(x, sp=1)", "auto"),
        ("pb(x)", "rs"),
    ],
)
def test_what_was_asked_for_never_grows(wavy, term, method):
    fit = gamlss(f"y ~ {term}", data=wavy, method=method)
    assert not fit.smooth_table()["grown"].any() and len(fit.get_smooth().coef) <= 23


def test_a_basis_grows_under_selection_and_an_id(wavy):
    fit = gamlss("y ~ s(x, by=g, id=1)", data=wavy | {"g": ["a", "b"] * 300}, select=True)
    assert fit.smooth_table()["grown"].all() and fit.fitted("sigma").iloc[0] < 0.45
    assert len(first := fit.get_smooth(0).lambdas) == 2 and fit.get_smooth(1).lambdas == first


@pytest.mark.parametrize("rows", [30, 45, 60, 300, 30_000])
def test_a_basis_that_serves_costs_no_second_fit(rows, monkeypatch):
    fits, fit = [], fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    x = (rng := np.random.default_rng(1)).random(rows)
    gamlss("y ~ pb(x)", data={"x": x, "y": np.sin(5 * x) + (0.2 + x) * rng.standard_t(3, rows)})
    assert len(fits) == 1


def test_aic_charges_for_choosing_the_smoothing_only_where_it_was_chosen():
    x = (rng := np.random.default_rng(2)).random(200)
    data = {"x": x, "y": rng.normal(np.sin(6 * x))}
    fits = [
        gamlss(f"y ~ {term}", data=data, method=m)
        for term, m in (("pb(x)", "auto"), ("pb(x, df=3)", "auto"), ("pb(x)", "rs"))
    ]
    extra = [(fit.aic - fit.global_deviance) / 2 - fit.df_fit for fit in fits]
    assert 0.1 < extra[0] < 1.5 and extra[1:] == pytest.approx([0, 0], abs=1e-9)


def test_the_basis_of_a_shape_does_not_grow():
    x = (rng := np.random.default_rng(0)).random(1500)
    y = families.SN2().rvs(rng=rng, mu=0, sigma=1, nu=np.exp(np.sin(24 * np.pi * x)))
    assert not gamlss("y ~ 1", nu_formula="~ pb(x)", family="SN2", data={"x": x, "y": y}).smooth_table().grown.any()
