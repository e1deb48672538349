"""Pairs of features, each of which is right alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gamlsspy
from gamlsspy import choose_family, cross_validate, families, fit_many, gamlss

# Frequencies


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 80))
    count = 1 + rng.poisson(25 * np.exp(-x / 2))
    return pd.DataFrame({"x": x, "z": rng.normal(size=80), "y": rng.normal(np.sin(x), 0.4), "count": count})


@pytest.mark.parametrize(
    "terms",
    [
        "pb(x)",
        "pb(x, quantiles=TRUE, inter=6)",
        "pbc(x)",
        "lo(x)",
        "cs(x, spar=0.5)",
        "ns(x, 4) + scale(z)",
        "bs(x, df=6) + standardize(z)",
        "poly(x, 3) + I(z / sd(z)) + I(z^2 / length(z))",
        "I(x > median(x)) + pmax(z, mean(z)) + I(z^2 / mad(x))",
        "cut(x, quantile(x, c(0, 0.3, 0.8, 1)), include.lowest=TRUE)",
        "cr(x, df=3, constraints='center')",
    ],
)
def test_bases_are_learned_from_the_expanded_rows(table, terms):
    counted = gamlss(f"y ~ {terms}", data=table, freq_weights="count")
    expanded = gamlss(f"y ~ {terms}", data=table.loc[table.index.repeat(table["count"])])
    assert_allclose(counted.predict(table), expanded.predict(table), atol=1e-4)
    assert_allclose(counted.params, expanded.params, rtol=1e-3, atol=1e-4)


def test_rs_weights_learn_from_the_rows_as_they_stand(table):
    weighted, plain = (gamlss("y ~ ns(x, 4)", data=table, weights=weights).model for weights in ("count", None))
    assert_allclose(weighted.exog, plain.exog)


def test_frequencies_too_many_to_expand(table):
    fit = gamlss("y ~ scale(z) + pb(x, quantiles=TRUE, df=3)", data=table, freq_weights=table["count"] * 10**9)
    assert np.average(fit.model.exog[:, 1] ** 2, weights=table["count"]) == pytest.approx(1)


# Ordered categories


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(1)
    x = rng.normal(size=300)
    latent = x + rng.logistic(size=300)
    cuts = {"five": [-2, -0.5, 0.5, 2], "two": [0], "rare": [-1, 1, np.sort(latent)[-1]]}
    data = pd.DataFrame({"x": x} | {name: 1 + np.digitize(latent, own) for name, own in cuts.items()})
    return data.assign(high=data.five.clip(lower=2))


@pytest.mark.parametrize("empty", [1, 3, 5])
@pytest.mark.parametrize("stated", ["levels", "dtype", "family"])
def test_a_category_that_nobody_chose_keeps_its_number(ratings, empty, stated, tmp_path):
    data = ratings[ratings.five != empty]
    data = data.assign(typed=pd.Categorical(data.five, range(1, 6), ordered=True))
    left = {"levels": "factor(five, levels=1:5)", "dtype": "typed", "family": "five"}[stated]
    fit = gamlss(f"{left} ~ x", data=data, family=families.OL(5) if stated == "family" else "OL")
    fit.save(tmp_path / "m.json")
    chances = gamlsspy.load(tmp_path / "m.json").get_distribution(data).pdf(np.arange(1, 6)[:, None])
    reference = OrderedModel(data.five, data[["x"]], distr="logit").fit(method="newton", disp=False).predict()
    assert fit.converged
    assert_allclose(chances, np.insert(reference.T, empty - 1, 0, axis=0), atol=2e-3)
    assert_allclose(fit.get_distribution().cdf(np.arange(1, 6)[:, None]), chances.cumsum(axis=0))
    assert empty not in fit.simulate(rng=0).to_numpy()
    assert fit.predict(which="mean").mean() == pytest.approx(data.five.mean(), abs=0.02)


def test_every_refit_learns_its_categories(ratings):
    own = {name: gamlss(f"{name} ~ x", data=ratings, family="OL") for name in ("five", "two", "high")}
    many = fit_many("~ x", ratings, responses=list(own), family="OL", progress=False)
    for name, fit in own.items():
        assert_allclose(many.query("outcome == @name").estimate, fit.params)
        assert_allclose(own["two"].update(f"{name} ~ .").params, fit.params)
        assert_allclose(own["five"].update(data=ratings.assign(five=ratings[name])).params, fit.params)
    ranked = choose_family(gamlss("five ~ x", data=ratings, family="PO"), ["PO", "OL"], progress=False)
    assert ranked.deviance["OL"] == pytest.approx(own["five"].global_deviance)


@pytest.mark.parametrize(("left", "family"), [("rare", "OL"), ("factor(rare)", "OL"), ("rare", "MN4")])
def test_cross_validation_fits_the_only_row_of_a_category(ratings, left, family):
    scores = cross_validate(gamlsspy.GAMLSS(f"{left} ~ x", ratings, family=family), 3, progress=False)
    assert scores.n.sum() == 299
    assert scores.log_score.between(0.7, 1.3).all()


# Refits on some of the rows


@pytest.mark.parametrize("power", [1, 2])
def test_cross_validation_with_a_rare_dummy(table, power):
    data = table.assign(rare=np.arange(80) == 7).astype(float)
    scores = cross_validate(gamlss(f"y ~ ri(x, z, rare, Lp={power})", data=data), 4, progress=False)
    assert scores.n.sum() == 80
    assert scores.rmse.between(0.4, 1.2).all()


@pytest.mark.parametrize("terms", ["bs(x, df=6)", "poly(x, 3) + scale(z)", "pb(x)"])
def test_an_outcome_with_missing_values_has_its_own_basis(table, terms):
    data = table.assign(late=table.y.where(table.x > 4))
    many = fit_many(f"~ {terms}", data, responses=["y", "late"], weights="count", progress=False)
    own = gamlss(f"late ~ {terms}", data=data, weights="count")
    found = many.query("outcome == 'late'")[: len(own.params)]
    assert_allclose(found[["estimate", "std_error"]].T, [own.params, own.bse], rtol=1e-6)
