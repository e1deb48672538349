"""Pairs of features, each of which is right alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gamlsspy
from gamlsspy import choose_family, cross_validate, families, fit_many, gamlss
from gamlsspy.exceptions import AliasedWarning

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


# Made-up rows


@pytest.fixture(scope="module")
def litters():
    rng, size = np.random.default_rng(2), 400
    data = pd.DataFrame({"n": rng.integers(2, 14, size), "diet": rng.choice(["a", "b"], size)})
    data = data.assign(
        age=rng.uniform(20, 80, size), t=1 * (rng.random(size) < 0.15), year=rng.integers(2000, 2020, size)
    )
    data["y"] = rng.normal(2 * data.t + (data.age > 50) + 0.1 * data.year + rng.normal(size=20)[data.year - 2000])
    return data.assign(alive=rng.binomial(data.n, 0.85 - 0.02 * data.n - 0.1 * (data.diet == "b")))


@pytest.mark.parametrize("bd", [None, "n"])
def test_trials_follow_the_covariate_that_holds_them(litters, bd):
    fit = gamlss("cbind(alive, n - alive) ~ n + diet", data=litters, family="BI")

    def mean(**values):
        return fit.predict(litters.assign(**values), "mean").mean()

    for weights in (None, "equal"):
        means = fit.marginal_means("diet", at={"n": [2]}, weights=weights, bd=bd)
        assert_allclose(means.estimate, [mean(n=2, diet="a"), mean(n=2, diet="b")])
    assert_allclose(fit.marginal_effects({"n": [2, 9]}, bd=bd).estimate, mean(n=9) - mean(n=2))
    curve = fit.curve("n", over="diet", bd=bd)
    assert_allclose(curve.estimate, [mean(n=n) for n in range(2, 14)])
    assert_allclose(fit.curve("n", over="diet", derivative=1, bd=bd).estimate[1:-1], np.gradient(curve.estimate)[1:-1])
    slope = (mean(n=litters.n + 1) - mean(n=litters.n - 1)) / 2
    assert fit.marginal_effects("n", bd=bd).estimate[0] == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize(
    ("term", "name", "values"),
    [
        ("I(t == 1)", "t", [0, 1]),
        ("sign(t)", "t", [0, 1]),
        ("as.numeric(t %in% c(1, 2)):n", "t", [0, 1]),
        ("ifelse(age > 50, 1, 0)", "age", [30, 60]),
        ("I(age > 78)", "age", [30, 79]),
        ("floor(age / 20)", "age", [30, 50, 70]),
        ("cut(age, c(0, 25, 75, 100))", "age", [22, 50, 77]),
        ("interaction(t, diet)", "t", [0, 1]),
    ],
)
def test_a_step_has_contrasts_between_its_classes(litters, term, name, values):
    fit = gamlss(f"y ~ {term}", data=litters)
    means = np.array([fit.predict(litters.assign(**{name: value})).mean() for value in values])
    found = fit.marginal_effects(name)
    assert_allclose(found.estimate, means[1:] - means[0])
    assert (found.std_error > 0).all()


@pytest.mark.parametrize("term", ["I((age - 50) * (age > 50))", "pmax(n, 12) + log(age)", "bs(age, df=8)"])
def test_a_bend_still_has_a_slope(litters, term):
    assert set(gamlss(f"y ~ {term}", data=litters).marginal_effects().contrast) == {"dy/dx"}


@pytest.mark.parametrize("term", ["(1 | year)", "random(factor(year))"])
def test_a_trend_beside_its_own_random_levels(litters, term):
    fit = gamlss(f"y ~ year + {term}", data=litters)
    assert_allclose(fit.marginal_effects().estimate, [fit.params["mu.year"]], rtol=1e-5)
    curve = fit.curve("year")
    assert_allclose(curve.estimate, fit.predict(curve, random=False))
    with pytest.raises(ValueError, match="also labels random levels"):
        fit.marginal_effects("year", random=True)


@pytest.mark.parametrize("terms", ["kind / drug", "kind + drug"])
def test_equal_weights_average_over_the_cells_that_exist(litters, terms):
    drug = litters.n % 5
    data = litters.assign(drug=drug.map("d{}".format), kind=np.where(drug < 2, "old", "new"))
    with pytest.warns(AliasedWarning):
        fit = gamlss(f"y ~ diet + {terms}", data=data)
    cells = data[["diet", "kind", "drug"]].drop_duplicates()
    for by in ("diet", "kind", "drug"):
        assert_allclose(fit.marginal_means(by, weights="equal").estimate, fit.predict(cells).groupby(cells[by]).mean())


# Defaults and empty input


def test_a_mixture_has_the_default_parameter_of_predict(litters):
    fit = gamlss("I(age + 200 * t) ~ n", data=litters, family=families.mixture("NO", "NO"))
    assert_allclose(fit.contributions().sum(axis=1), fit.predict(type="link"))
    assert list(fit.term_effects()) == list(fit.partial_residuals()) == ["n"]


@pytest.mark.parametrize("question", ["predict", "zscores", "centiles", "centile_bands", "partial_residuals"])
def test_no_rows_give_no_results(litters, question):
    fit = gamlss("Surv(age, t == 0) ~ n", data=litters, family="WEI")
    assert len(getattr(fit, question)(newdata=litters[:0])) == 0
