"""Curves by level, shared and given smoothing, and selection."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import gamlsspy
from gamlsspy import GAMLSS, ExtrapolationWarning, gamlss
from gamlsspy.terms import s

FS = "s(x, id, bs='fs', k=5)"


def people(count, visits, rng):
    who, x = np.arange(count).repeat(visits), rng.random(count * visits)
    own = (np.cos(np.pi * np.outer(x, range(3))) * rng.normal(0, 0.5, (count, 3))[who]).sum(axis=1)
    data = pd.DataFrame({"x": x, "z": rng.random(len(x)), "id": [f"person{i}" for i in who], "own": own})
    return data.assign(g=rng.choice(list("abcde"), len(x)), y=rng.normal(np.sin(5 * x) + own, 0.3))


def reloaded(fit, **options):
    fit.save(file := io.BytesIO(), **options)
    return gamlsspy.load(io.BytesIO(file.getvalue())), file.getvalue()


@pytest.fixture(scope="module")
def data():
    return people(30, 12, np.random.default_rng(0))


@pytest.fixture(scope="module")
def fit(data):
    return gamlss(f"y ~ s(x) + {FS}", data=data)


def test_a_factor_smooth_follows_each_level(fit, data):
    band = fit.get_prediction(data).conf_int()
    truth = np.sin(5 * data.x) + data.own
    assert 0.9 < np.mean((band[:, 0] < truth) & (truth < band[:, 1])) < 0.99
    assert fit.variance_components()["term"].tolist() == ["Intercept", "scale(x)", "s(x).1"]
    assert "s(x).2" not in str(fit.summary()) and "random curve" in fit.describe()


def test_its_picture_is_each_level_s_share_of_the_predictor(fit):
    table = fit.term_effects()[FS]
    assert_allclose(table["effect"], fit.contributions(table[["x", "id"]])[FS], atol=1e-9)
    assert len(fit.plot_terms(terms=FS, fig=Figure()).axes[0].lines) >= 30


def test_a_new_level_has_the_population_s_curve_until_it_is_adapted(fit, data):
    rows = data[data.id == "person3"]
    new = rows.assign(id="stranger")
    assert_allclose(fit.predict(new), fit.predict(rows[["x"]], random=False))
    assert_allclose(fit.adapt(new).predict(new), fit.predict(rows), atol=1e-4)
    with pytest.warns(ExtrapolationWarning) as caught:
        fit.predict({"x": [2.0], "id": ["person3"]})
    assert any(FS in str(warning.message) for warning in caught)


def test_many_levels_with_few_rows_leave_nothing_in_the_file():
    data = people(1000, 3, np.random.default_rng(1))
    fit = gamlss(f"y ~ s(x) + {FS}", data=data)
    assert fit.converged and fit.fitted("sigma").iloc[0] == pytest.approx(0.3, abs=0.04)
    loaded, file = reloaded(fit)
    assert b"person" not in file and len(file) < 60_000
    assert_allclose(*(model.centiles(data[["x"]][:5], random="marginal") for model in (loaded, fit)))


def test_curves_against_intercepts_add_two_variances_on_their_edge(data):
    data = data.assign(y=data.y - np.sin(5 * data.x) - 0.85 * data.own + pd.factorize(data.id)[0] % 3)
    test = gamlsspy.lr_test(*(gamlss(f"y ~ x + {term}", data=data) for term in ("(1 | id)", FS)))
    assert test.statistic > 0
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, [1, 2]) @ [0.5, 0.25], rel=1e-4)


def test_a_level_has_one_intercept_among_its_terms(data):
    for formula in (f"y ~ {FS} + (1 | id)", f"y ~ {FS} + s(z, id, bs='fs', k=4)"):
        fit = gamlss(formula, data=data)
        assert fit.converged and list(fit.ranef()).count("Intercept") == 1


@pytest.mark.parametrize(
    "term", [FS, "te(id, x, bs=c('re', 'cr'))", "s(g, x, bs='sz', k=4)", "t2(x, z) + s(z, bs='gp')", "s(x, sp=0.1)"]
)
def test_files_predict_and_refit_as_the_model_did(data, term):
    fit = gamlss(f"y ~ pb(x) + {term}", data=data, select=True)
    loaded = reloaded(fit, remove_data=False)[0]
    assert_allclose(*(model.get_prediction(data).conf_int() for model in (loaded, fit)))
    assert_allclose(*(model.smooth_table()["p_value"] for model in (loaded, fit)))
    assert loaded.update().aic == pytest.approx(fit.aic, abs=0.01)


@seed(0)
@settings(max_examples=12, deadline=None, database=None)
@given(st.lists(st.integers(2, 5), min_size=1, max_size=2), st.sampled_from([None, 1]))
def test_deviations_sum_to_zero_over_each_factor(counts, label):
    *codes, x = np.indices([*counts, 6]).reshape(len(counts) + 1, -1)
    inputs = x / 5, *map(pd.Categorical, codes)
    basis = s(*inputs, bs="sz", k=4, id=label).basis(*inputs)
    assert np.linalg.matrix_rank(basis) == 4 * np.prod(np.subtract(counts, 1))
    for axis in range(len(counts)):
        assert_allclose(basis.reshape(*counts, 6, -1).sum(axis=axis), 0, atol=1e-9)


def test_an_id_shares_smoothing_within_one_formula(data):
    term = "s(x, by=g, id=1, k=5)"
    lambdas = gamlss(f"y ~ g + {term}", f"~ {term}", data=data).smooth_table().groupby("parameter")["lambda"]
    assert (lambdas.nunique() == 1).all() and lambdas.first().nunique() == 2
    with pytest.raises(ValueError, match="id="):
        gamlss(f"y ~ g + {term}", data=data, method="rs")


def test_sp_has_no_units_and_lambda_repeats_a_fit(data):
    small, large = (gamlss(f"I({unit} * y) ~ s(x, sp=0.05)", data=data) for unit in (1, 1000))
    assert large.df_fit == pytest.approx(small.df_fit, abs=0.005)
    chosen = gamlss("y ~ te(x, z)", data=data)
    again = gamlss("y ~ te(x, z, lambda=c({}, {}))".format(*chosen.get_smooth().lambdas), data=data, reml=True)
    assert_allclose(again.fitted(), chosen.fitted(), atol=1e-3)


def test_selection_removes_idle_terms_from_any_parameter_and_leaves_the_model_as_it_was():
    x = np.linspace(0, 1, 60)
    y = np.random.default_rng(2).normal(np.sin(5 * x), np.exp(x - 2))
    data = {"x": np.tile(x, 10), "y": np.tile(y, 10), "z": np.arange(10).repeat(60)}  # each z has the same rows
    model = GAMLSS("y ~ s(x, k=8) + pb(z)", data, sigma_formula="~ s(x, k=5) + s(z)")
    selected, plain = (model.fit(select=select).smooth_table()["edf"] for select in (True, False))
    idle = selected.index.str.contains("z")
    assert (selected[idle] < 0.01).all() and (selected[~idle] > 0.9).all() and (plain[idle] > 0.99).all()
    with pytest.raises(ValueError, match="True or False"):
        model.fit(select="yes")
