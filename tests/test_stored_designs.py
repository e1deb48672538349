"""Large designs, kept as codes, bands and distinct rows, against the same columns written out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from gamlsspy import GAMLSS, AliasedWarning, NotEstimableWarning, families
from gamlsspy.design import Coded, Dense, cross
from gamlsspy.linalg import Penalty, factorise

ROWS = 20_000
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {name: RNG.integers(size, size=ROWS).astype(str) for name, size in {"a": 6, "b": 12, "g": 130}.items()}
).astype("category")
DATA = DATA.assign(x=RNG.random(ROWS), z=RNG.normal(size=ROWS), year=1990.0 + RNG.integers(30, size=ROWS))
DATA = DATA.assign(region=DATA["g"].cat.codes // 10, w=RNG.integers(1, 4, ROWS), stamp=1.7e9 + 100 * DATA["x"])
DATA["y"] = RNG.poisson(np.exp(1 + np.sin(5 * DATA["x"]) / 2 + DATA["g"].cat.codes / 200))


def columns_of(right, **options):
    """The stored columns, and the same as an array."""
    training = GAMLSS(f"y ~ {right}", DATA, family="PO", **options).sample
    predictor = training.predictors["mu"]
    (stored,) = training.linear["mu"].fixed
    natural = predictor.natural_columns(training.values(predictor))
    return stored, natural[predictor.whitening.apply(natural[: len(predictor.whitening.centre)]) :], training


@pytest.mark.parametrize(
    "right",
    [
        "g + x",
        "0 + g + x",
        "factor(region) + g",
        "a * b",
        "C(b, Sum) * poly(x, 2) + a",
        "x + pb(x) + pb(z) + b",
        "pb(x, by=b)",
        "pb(year, by=z) + g",
        "pb(year) + a",
        "pbc(x) + g",
        "a + b + factor(w) + g + x + a:z",
    ],
)
def test_stored_columns_multiply_as_the_array_does(right):
    stored, x, training = columns_of(right, weights="w")
    predictor, weight, rows = training.predictors["mu"], DATA["z"].to_numpy(), slice(5, 19_000)
    assert not isinstance(stored, Dense)
    free = x[: predictor.whitening.matrix.shape[1]]
    assert_allclose(free @ free.T / ROWS, np.eye(len(free)), atol=1e-8)
    natural = predictor.natural_columns(training.values(predictor))
    assert_allclose(predictor.means, np.average(natural, axis=1, weights=DATA["w"]), atol=1e-9)
    assert_allclose(predictor.stored_columns(training.values(predictor)).dense(rows), natural[:, rows], atol=1e-8)
    if stored.unit_gram is not None:
        assert_allclose(stored.unit_gram, x @ x.T, atol=1e-4)

    coefs, levels = np.cos(np.arange(len(x))), Coded(DATA["region"].to_numpy(np.intp), 13, DATA["x"].to_numpy())
    others = [stored, levels, Dense.of(x[:2]), Dense.of(x[:9]), columns_of("pb(z) + b")[0], columns_of("b + a")[0]]
    assert_allclose(stored.times(coefs, rows), coefs @ x[:, rows], atol=1e-8)
    assert_allclose(stored.transposed_times(weight[rows], rows), x[:, rows] @ weight[rows], atol=1e-6)
    for other in others:
        expected = (x[:, rows] * weight[rows]) @ other.dense(rows).T
        assert_allclose(cross(stored, other, weight[rows], rows), expected, atol=1e-6)
    some = np.array([7, 3, 3, 900])
    assert_allclose(training.linear["mu"].take(some).fixed_array(), x[:, some], atol=1e-8)

    # A loaded model has only the whitening's matrix, and may be applied to other rows.
    predictor.whitening.quick = None
    again = predictor.linear(training.values(predictor).take(rows))
    assert_allclose(again.fixed_array(slice(0, 50)), x[:, 5:55], atol=1e-8)


def test_later_columns_are_aliased_as_in_a_small_design():
    large = columns_of("factor(region) + g + x + I(2 * x)")[2].predictors["mu"]
    small = GAMLSS("y ~ factor(region) + g + x + I(2 * x)", DATA[:1500], family="PO").sample.predictors["mu"]
    assert large.aliased == small.aliased
    assert len(large.aliased) == 13


def test_nearly_collinear_columns_are_kept():
    predictor = columns_of("b * stamp")[2].predictors["mu"]
    assert predictor.whitening.kept[:13].all()
    assert not columns_of("g + year + I(year^2) + I(year^3)")[2].predictors["mu"].aliased


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + g"])
def test_a_large_factor_gives_statsmodels_fit(formula):
    data = DATA[:6000]
    model = GAMLSS(formula, data, family="PO")
    results, expected = model.fit(), sm.GLM(data["y"], model.exog, sm.families.Poisson()).fit()
    assert_allclose(results.params, expected.params, atol=1e-6)
    assert_allclose(results.bse, expected.bse, rtol=1e-5)
    assert_allclose(results.predict(data), expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("effects", ["1", "x"])
def test_a_sparse_border_solves_as_the_whole_matrix_does(effects):
    rng = np.random.default_rng(1)
    data = DATA[:900].assign(big=rng.integers(300, size=900))
    likelihood = GAMLSS(f"y ~ z + ({effects} | big) + (1 | g)", data, family="PO").sample.likelihood()
    layout = likelihood.layout
    hessian = likelihood.evaluate(np.zeros(layout.size), likelihood.free, "observed").hessian
    assert not isinstance(hessian.border, np.ndarray)
    x = np.concatenate([part.columns.dense() for part in sorted(layout.parts[0], key=lambda part: part.where.start)])
    whole = x @ x.T + np.eye(layout.size)
    factor, expected, vector = factorise(hessian, Penalty(np.ones(layout.size))), np.linalg.inv(whole), x @ data["z"]
    assert_allclose(factor.solve(vector), expected @ vector, atol=1e-9)
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(whole)[1])
    scale, places = 1 + rng.random(layout.size), layout.places(layout.factors[-1])
    inverse, expected = factor.inverse().rescaled(scale), expected * np.outer(scale, scale)
    assert_allclose(inverse.diagonal, expected.diagonal())
    small, big = (part for part in sorted(layout.parts[0], key=lambda part: part.where.start)[1:3])
    for across in (small.columns.codes, small.columns.codes[::-1]):
        found = inverse.at(big.where, small.where, big.columns.codes, across)
        assert_allclose(found, expected[big.where, small.where][big.columns.codes, across], atol=1e-12)
    assert_allclose(inverse.among(places), expected[places[:, :, None], places[:, None, :]], atol=1e-12)


@pytest.mark.parametrize("family", ["BCTo", families.truncated("GA", low=0.5)])
def test_parameters_with_few_values_give_the_same_derivatives(family):
    data = DATA[:9000].assign(y=lambda d: d["y"] + 1 + d["x"])
    model = GAMLSS("y ~ x", data, sigma_formula="~ a * b", family=family)
    likelihood = model.sample.likelihood()
    coefs = 0.1 * np.cos(np.arange(likelihood.layout.size))
    assert list(likelihood.cells.parts) == [1]
    with np.errstate(all="ignore"):
        point = likelihood.evaluate(coefs, likelihood.free, "observed")
        likelihood = model.sample.likelihood()
        likelihood.cells = None
        expected = likelihood.evaluate(coefs, likelihood.free, "observed")
    assert point.deviance == pytest.approx(expected.deviance, rel=1e-12)
    assert_allclose(point.gradient, expected.gradient, rtol=1e-7)
    assert_allclose(point.hessian.head, expected.hessian.head, atol=1e-3)


@pytest.mark.parametrize("shared", [0.0, 0.93])
def test_two_large_factors_are_fitted_as_statsmodels_fits_them(shared):
    """They are left nearly orthogonal if they cross freely, and made exactly so if one nearly follows the other."""
    rng = np.random.default_rng(1)
    first, second = rng.integers(110, size=(2, 9000))
    data = pd.DataFrame({"f": first, "h": np.where(rng.random(9000) < shared, first, second)})
    data = data.assign(x=rng.normal(size=9000), y=rng.poisson(20 + first / 50)).eval("twice = 2 * x")
    with pytest.warns(AliasedWarning):
        results = GAMLSS("y ~ x + twice + factor(f) + factor(h)", data, family="PO").fit()
    assert results.fitted_model.predictors["mu"].whitening.is_exact == bool(shared)
    theirs = sm.GLM.from_formula("y ~ C(f) + C(h) + x", data, family=sm.families.Poisson()).fit(tol=1e-12)
    assert_allclose(results.predict(data[:50]), theirs.predict(data[:50]), rtol=1e-6)
    assert_allclose(np.sort(results.bse.dropna()), np.sort(theirs.bse), rtol=1e-3)
    with pytest.warns(NotEstimableWarning):
        assert results.predict(data[:3].assign(twice=9.0)).isna().all()


@pytest.mark.parametrize(
    ("family", "theirs"),
    [
        ("PO", sm.families.Poisson()),
        ("BI", sm.families.Binomial()),
        (families.BI(mu_link="probit"), sm.families.Binomial(sm.families.links.Probit())),
        ("GA", sm.families.Gamma(sm.families.links.Log())),
        ("IG", sm.families.InverseGaussian(sm.families.links.Log())),
    ],
)
def test_a_tall_glm_ends_at_its_maximum(family, theirs):
    y = 1.0 * (DATA["y"] > 3) if isinstance(theirs, sm.families.Binomial) else DATA["y"] + 1
    results = GAMLSS("y ~ b + x", DATA.assign(y=y), family=family).fit()
    expected = sm.GLM.from_formula("y ~ b + x", DATA.assign(y=y), family=theirs).fit(method="newton", tol=1e-12)
    assert_allclose(results.params[:13], expected.params, atol=1e-7)
    ratios = results.bse[:13].to_numpy() / expected.bse.to_numpy()  # the estimates of a dispersion differ
    assert_allclose(ratios, 1.0 if len(results.params) == 13 else ratios[0], rtol=1e-4)


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_the_sandwich_of_stored_columns_is_that_of_least_squares(kind):
    ours = GAMLSS("y ~ g + x", DATA).fit(cov_type=kind)
    theirs = sm.OLS.from_formula("y ~ g + x", DATA).fit(cov_type=kind)
    assert_allclose(ours.bse[:-1], theirs.bse, rtol=1e-6)
