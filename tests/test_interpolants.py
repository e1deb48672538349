"""Questions about many averaged rows, which are interpolated, against closed forms and the same rows taken singly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gamlsspy as gl
from gamlsspy.families import IntegratedDistribution
from gamlsspy.families.averaging import averaged_quantiles
from gamlsspy.linalg.sparse_grid import interpolate
from gamlsspy.prediction import interpolants
from gamlsspy.prediction.integrals import expected_value
from gamlsspy.prediction.quantiles import quantiles

ROWS = 2100


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 5))
def test_a_sparse_grid_finds_a_smooth_function(seed, variables):
    rng = np.random.default_rng(seed)
    slopes, x = rng.normal(size=(2, variables)) * 0.4 ** np.arange(variables), rng.uniform(-1, 1, (variables, 50))
    polynomial = interpolate(lambda x: (np.exp(slopes @ x), np.full(x.shape[1], 1e-6)), variables, 5000)
    assert_allclose(polynomial(x), np.exp(slopes @ x), atol=3e-5)


def test_a_gamma_mean_is_lognormal_in_its_predictor():
    rng = np.random.default_rng(0)
    eta, sigma, variance = rng.normal(size=ROWS), rng.uniform(0.2, 0.5, ROWS), rng.uniform(0, 0.2, ROWS)
    eta[3] = np.nan
    rows = IntegratedDistribution("GA", {"mu": np.exp(eta), "sigma": sigma}, {"mu": variance})
    quick = interpolants.interpolant(expected_value, rows)
    assert quick is not expected_value
    assert_allclose(quick(rows), np.exp(eta + variance / 2), rtol=2e-4)
    beyond = IntegratedDistribution("GA", {"mu": [1e9], "sigma": 0.3}, {"mu": 1.0})
    assert_allclose(quick(beyond), 1e9 * np.exp(0.5), rtol=1e-4)


def test_a_quantile_near_the_end_of_the_support_keeps_its_digits():
    rows = IntegratedDistribution("GA", {"mu": 1, "sigma": np.linspace(1, 1.6, ROWS)}, {"mu": 0.1})
    assert_allclose(quantiles(rows, 0.004)[::100], rows.take(np.arange(0, ROWS, 100)).ppf(0.004), 1e-3)


def test_a_function_with_a_jump_is_left_alone():
    rows = IntegratedDistribution("GA", {"mu": np.linspace(1, 2, ROWS), "sigma": 0.3}, {"mu": 0.1})
    assert (interpolants.on_rows(lambda own: 1.0 * (own.params["mu"] > 1.7), rows) == (rows.params["mu"] > 1.7)).all()


@pytest.fixture(scope="module")
def data():
    rng, g = np.random.default_rng(1), np.arange(ROWS) % 30
    x, (u, v) = rng.random(ROWS), rng.normal(0, 0.2, (2, 30))
    y = gl.families.LO().rvs(rng=rng, mu=5 + x + u[g] / 2, sigma=np.exp(-1 + x / 2 + v[g]))
    return pd.DataFrame({"x": x, "g": g, "y": y})


def test_effects_and_bands_are_those_of_the_rows_taken_singly(data, monkeypatch):
    fit = gl.gamlss("y ~ x + (1 | g)", "~ x + (1 | g)", data=data, family="LO")
    quick, bands = fit.marginal_effects("x", which=90), fit.centile_bands(cent=[3, 97])
    monkeypatch.setattr(interpolants, "_SHARE", 0)
    monkeypatch.setattr(averaged_quantiles, "_NEAR", 1e-7)  # the standard error of a slope differences these twice
    columns = ["estimate", "std_error"]
    assert_allclose(quick[columns], fit.marginal_effects("x", which=90)[columns], rtol=5e-4)
    assert_allclose(bands[:60], fit.centile_bands(data[:60], cent=[3, 97]), rtol=3e-4)
