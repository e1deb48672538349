"""What the training rows cannot tell is NaN, and what lies far outside them is named."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gamlsspy import ExtrapolationWarning, NotEstimableWarning, gamlss, load

pytestmark = pytest.mark.filterwarnings("ignore::gamlsspy.AliasedWarning", "error::gamlsspy.ExtrapolationWarning")


def reloaded(results):
    file = io.StringIO()
    results.save(file)
    return load(io.StringIO(file.getvalue()))


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.choice(list("pqr"), 300), "b": rng.choice(list("uv"), 300), "x": rng.random(300)})
    return data.assign(y=rng.normal(size=300) + 2 * (data.a == "q") + 3 * (data.b == "v"))


@pytest.mark.parametrize("empty", ["pu", "qv", "ru"])
def test_an_empty_cell_is_nan_by_every_route(cells, empty):
    data, new = cells[cells.a + cells.b != empty], cells.groupby(["a", "b"], as_index=False).y.mean()
    lost, fit = (new.a + new.b == empty).to_numpy(), gamlss("y ~ a * b", data=cells[cells.a + cells.b != empty])
    for results in (fit, reloaded(fit)):
        assert_allclose(results.predict(new[~lost]), data.groupby(["a", "b"]).y.mean())
        for route in (
            results.predict,
            results.zscores,
            results.centiles,
            results.centile_bands,
            results.contributions,
            results.simulate,
            lambda rows, results=results: results.get_prediction(rows, "mean").summary_frame(),
        ):
            with pytest.warns(NotEstimableWarning, match="1 rows"):
                missing = pd.DataFrame(route(new)).isna()
            assert missing[lost].all(axis=None) and not missing[~lost].any(axis=None)


@pytest.mark.parametrize("formula", ["x + z", "pb(x) + z", "x + z + pb(x, by=b)"])
def test_collinear_columns_predict_only_along_their_line(cells, formula):
    results = gamlss(f"y ~ {formula}", data=cells.assign(z=2000 + cells.x / 2.54))
    new = pd.DataFrame({"x": [0.3, 0.3, np.nan], "z": [2000 + 0.3 / 2.54, 2000.2, 2000], "b": "u"})
    with pytest.warns(NotEstimableWarning):
        assert results.predict(new).isna().tolist() == [False, True, True]


def test_a_covariate_in_other_units_is_named():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"height": rng.uniform(50, 190, 200), "age": rng.uniform(0.1, 18, 200), "t": 1000.0})
    fit = gamlss("y ~ height + age + offset(log(t))", data=data.assign(y=rng.normal(size=200)))
    for results in (fit, reloaded(fit)):
        results.predict({"height": [0, 40, 250], "age": [0, 0.001, 30], "t": 1})
        for name, row in {"height": {"height": 1.5, "age": 9}, "age": {"height": 150, "age": 108}}.items():
            with pytest.warns(ExtrapolationWarning, match=f"{name} is .* units"):
                results.predict(row | {"t": 1})


def test_contrasts_beside_an_aliased_column(cells):
    results, plain = gamlss("y ~ x + z + b", data=cells.assign(z=2 * cells.x)), gamlss("y ~ x + b", data=cells)
    rows = np.array([[0, 1, 2, 0, 0], [0, 0, 0, 1, 0.0]])
    assert_allclose(reloaded(results).cov_params(r_matrix=rows), plain.cov_params().iloc[1:3, 1:3], atol=1e-12)
    assert results.cov_params(rows[1]) == pytest.approx(plain.bse.iloc[2] ** 2)
    assert results.t_test("mu.x + 2 * mu.z").pvalue == pytest.approx(plain.pvalues["mu.x"])
    for text in ("mu.z", "mu.x + mu.z", "mu.Intercept + mu.x"):
        with pytest.warns(NotEstimableWarning):
            assert np.isnan([results.t_test(text).effect.item(), results.wald_test(text).pvalue]).all()


def test_pairs_across_a_confounded_factor_are_nan(cells):
    results = gamlss("y ~ c + a", data=cells.assign(c=cells.a == "r"))
    with pytest.warns(NotEstimableWarning):
        table = results.t_test_pairwise("mu.a").result_frame
    assert table["coef"].isna().tolist() == table["pvalue-hs"].isna().tolist() == [False, True, True]
    assert table["pvalue-hs"].iloc[0] == pytest.approx(table["P>|t|"].iloc[0])


def test_a_response_in_other_units_is_named():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"age": rng.uniform(2, 18, 300)})
    data["height"] = (80 + 5.5 * data.age) * np.exp(0.04 * rng.standard_t(4, 300))
    for family in ("BCT", "NO"):
        results = reloaded(gamlss("height ~ age", family=family, data=data))
        with pytest.warns(ExtrapolationWarning, match="height is 1.35.* units"):
            results.zscores({"age": 10, "height": 1.35})
    with pytest.warns(ExtrapolationWarning, match="height has a z-score"):
        results.zscores({"age": 10, "height": 300})


def test_a_term_has_no_effect_to_show_in_an_empty_cell(cells):
    with pytest.warns(NotEstimableWarning):
        tables = gamlss("y ~ a * b + x", data=cells[cells.a + cells.b != "qv"]).term_effects()
    lost = tables["a:b"][tables["a:b"].effect.isna()]
    assert (lost.a + lost.b).tolist() == ["qv"] and tables["x"].notna().all(axis=None)
