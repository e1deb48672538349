"""Marginal effects and means, curves, peaks and harmonising."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

from gamlsspy import NotEstimableWarning, families, gamlss


@pytest.fixture(scope="module")
def counts():
    i = np.arange(90)
    data = pd.DataFrame({"a": np.array(list("pqrr"))[i % 4], "b": np.array(list("uuv"))[i % 3], "x": 1 + i % 11 / 5})
    return data.assign(d=i % 5 // 3, count=i * 7 % 5 + i % 4 + i % 11 // 3 + 2 * (i % 12 == 5))


@pytest.fixture(scope="module")
def gamma(sites):
    return gamlss("y ~ log(age) + sex", "~ age", family="GA", data=sites)


@pytest.mark.parametrize(
    "options", [{}, {"at": "mean"}, {"at": "zero"}, {"method": "eyex"}, {"method": "eydx"}, {"dummy": True}]
)
def test_get_margeff_is_statsmodels(counts, options):
    data = counts.assign(y=(counts["count"] > 4) * 1, d=counts.d + (options.get("method") == "eyex"))
    ours = gamlss("y ~ x + d", family="BI", data=data, c_crit=1e-10).get_margeff(**options)
    theirs = smf.logit("y ~ x + d", data).fit(disp=0).get_margeff(**options)
    assert_allclose(ours.summary_frame().iloc[:, :3], theirs.summary_frame().iloc[:, :3], rtol=1e-4)
    assert list(ours.summary_frame()) == list(theirs.summary_frame()) and "Marginal" in ours.summary().as_text()


def test_marginal_means_are_those_of_emmeans(counts):
    """The values are from emmeans(regrid(ref_grid(glm(count ~ a * b + x, poisson))), "a") and its pairs()."""
    results = gamlss("count ~ a * b + x", family="PO", data=counts, c_crit=1e-10)
    results.use_t = False
    means = results.marginal_means("a", weights="equal")
    assert list(means.a) == list("pqr") and list(means.contrasts.contrast) == ["q - p", "r - p", "r - q"]
    assert_allclose(means.estimate, [3.069500359, 5.161775787, 5.799965338], rtol=1e-6)
    assert_allclose(means.std_error, [0.3880653801, 0.5054505168, 0.3859376737], rtol=1e-4)
    assert_allclose(means.contrasts.std_error, [0.6339675820, 0.5450578394, 0.6308822580], rtol=1e-4)
    assert_allclose(means.contrasts.p_adjusted, [0.0019, 0, 0.3117], atol=5e-5)


def test_means_average_over_the_weighted_rows(counts):
    data = counts.assign(w=1 + counts.index % 3)
    results = gamlss("count ~ a + b + x", family="PO", data=data, weights="w", c_crit=1e-10)
    rows = data.loc[data.index.repeat(data.w)].reset_index(drop=True)
    theirs = smf.poisson("count ~ a + b + x", rows).fit(disp=0)
    for row in results.marginal_means("a", at={"x": [1.5, 2.5]}).itertuples():
        expected = theirs.get_prediction(rows.assign(a=row.a, x=row.x), average=True)
        assert_allclose([row.estimate, row.std_error], np.ravel([expected.predicted, expected.se]), rtol=1e-5)


def test_means_over_many_levels_are_statsmodels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(50, 1, 6000), "a": pd.Categorical(rng.integers(60, size=6000))})
    data["count"] = rng.poisson(np.exp(0.3 * data.x - 14))
    results = gamlss("count ~ a + x", family="PO", data=data, c_crit=1e-10)
    theirs = smf.poisson("count ~ a + x", data).fit(disp=0)
    for row in results.marginal_means("a")[::20].itertuples():
        expected = theirs.get_prediction(data.assign(a=row.a), average=True)
        assert_allclose([row.estimate, row.std_error], np.ravel([expected.predicted, expected.se]), rtol=1e-5)


def by_differences(results, function):
    """A function of `params`, and its standard error."""
    params, steps = results.params.to_numpy(), np.diag(1e-4 * results.bse)
    slopes = np.array([function(params + step) - function(params - step) for step in steps]) / (2 * steps.diagonal())
    return function(params), np.sqrt(slopes @ results.cov_params() @ slopes)


@pytest.mark.parametrize(
    ("which", "of"),
    [
        ("sd", lambda d: d.std()),
        (90, lambda d: d.ppf(0.9)),
        ("median", lambda d: d.median()),
        ("sigma", lambda d: d.std() / d.mean()),
        (lambda d: d.sf(30), lambda d: d.sf(30)),
    ],
)
def test_effects_on_any_quantity(gamma, sites, which, of):
    own = sites[sites.z > 1]

    def mean(b, age, male):
        mu, sigma = np.exp(b[0] + b[1] * np.log(age) + b[2] * male), np.exp(b[3] + b[4] * age)
        return of(stats.gamma(sigma**-2, scale=mu * sigma**2)).mean()

    male = own.sex == "m"
    slope = by_differences(gamma, lambda b: (mean(b, own.age + 1e-3, male) - mean(b, own.age - 1e-3, male)) / 2e-3)
    contrast = by_differences(gamma, lambda b: mean(b, own.age, 1) - mean(b, own.age, 0))
    table = gamma.marginal_effects(["age", "sex"], which, newdata=own)
    assert list(table.contrast) == ["dy/dx", "m - f"]
    assert_allclose(table[["estimate", "std_error"]], [slope, contrast], rtol=1e-3, atol=1e-8)


def test_by_at_and_chosen_contrasts(sites):
    data = sites.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(sites.z * 50, unit="D"), k=sites.index % 3)
    results = gamlss("y ~ sex * age + I(age^2) + day + relevel(factor(k), '2') + I(z > 0)", data=data)
    b = results.coef()
    table = results.marginal_effects("age", by="sex", at={"age": [5, 10]})
    assert table[["age", "sex"]].to_numpy().tolist() == [[5, "f"], [5, "m"], [10, "f"], [10, "m"]]
    assert_allclose(
        table.estimate, b["age"] + 2 * b["I(age^2)"] * table.age + b.iloc[-1] * (table.sex == "m"), rtol=1e-6
    )
    table = results.marginal_effects(["day", "k", "z"])
    assert list(table.contrast[:3]) == ["dy/dx", "0 - 2", "1 - 2"]
    assert_allclose(table[["estimate", "p_value"]], results.tidy().iloc[4:8][["estimate", "p_value"]], rtol=1e-5)
    change = results.marginal_effects({"age": [5, 10]}, at={"sex": "f"}).estimate.item()
    assert change == pytest.approx(5 * b["age"] + 75 * b["I(age^2)"])


def test_effects_are_on_the_population_of_levels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(600) // 10, "x": rng.normal(size=600)})
    data["y"] = rng.poisson(np.exp(0.3 * data.x + rng.normal(0, 0.7, 60)[data.g]))
    results = gamlss("y ~ x + random(g)", family="PO", data=data)
    at_zero = results.coef()["x"] * results.predict(random=False).mean()
    assert results.marginal_effects(random=False).estimate.item() == pytest.approx(at_zero, rel=1e-6)
    lift = np.exp(results.get_smooth().sd ** 2 / 2)
    assert results.marginal_effects().estimate.item() == pytest.approx(at_zero * lift, rel=2e-3)
    own = results.marginal_means("g", "mu", {"g": [3, 4], "x": 1}, random=True)
    assert_allclose(own.std_error, results.get_prediction({"g": [3, 4], "x": 1}, "mu").se, rtol=1e-5)
    with pytest.raises(ValueError, match="random=True"):
        results.marginal_means("g")


def test_an_average_over_an_empty_cell_is_nan(counts):
    with pytest.warns(match="collinear|aliased|NaN"):
        results = gamlss("count ~ a * b", data=counts[counts.a + counts.b != "qv"])
    with pytest.warns(NotEstimableWarning):
        means, effects = results.marginal_means("a"), results.marginal_effects("a")
    assert means.estimate.isna().tolist() == [False, True, False] and effects.estimate.isna().tolist() == [True, False]
    assert means.contrasts.p_adjusted.isna().tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.marginal_effects("height"), "no covariate 'height'"),
        (lambda r: r.marginal_effects(which="nu"), "which must be"),
        (lambda r: r.marginal_effects(which=0.9), "P90"),
        (lambda r: r.marginal_effects(at={"age": []}), "one or more"),
        (lambda r: r.marginal_effects(by="town"), "town"),
        (lambda r: r.marginal_means("age"), "curve"),
        (lambda r: r.curve("sex"), "factor"),
        (lambda r: r.curve("age", derivative=3), "derivative"),
        (lambda r: r.harmonise(None, "site"), "no term in 'site'"),
    ],
)
def test_bad_questions(gamma, call, message):
    with pytest.raises(ValueError, match=message):
        call(gamma)


def test_derivatives_and_averaged_curves(gamma, sites):
    b = gamma.coef().to_numpy()
    for order, factor in enumerate([1, b[1], b[1] * (b[1] - 1)]):
        table = gamma.curve("age", derivative=order, over="sex", points=9)[1:-1]
        level = np.exp(b[0] + b[2] * (sites.sex == "m")).mean()
        assert_allclose(table.estimate, factor * level * table.age ** (b[1] - order), rtol=1e-4)
    table = gamma.curve("age", "mu", {"age": [2, 9], "sex": ["f", "m"]})
    assert_allclose(table[["conf_low", "conf_high"]], gamma.get_prediction(table).conf_int(), rtol=1e-7)


def test_a_simultaneous_band_round_a_whole_line_is_scheffes(sites):
    results = gamlss("y ~ z", data=sites)
    results.use_t = False
    with pytest.warns(match="far outside"):
        table = results.curve("z", at={"z": np.tan(np.linspace(-1.55, 1.55, 200))}, simultaneous=True)
    assert_allclose((table.conf_high - table.estimate) / table.std_error, stats.chi2.ppf(0.95, 2) ** 0.5, rtol=0.01)


def test_peaks():
    rng = np.random.default_rng(3)
    age = rng.uniform(8, 18, 1500)
    data = {"age": age, "y": 130 + 2 * age + 20 * special.expit(age - 13) + rng.normal(size=1500)}
    found = gamlss("y ~ pb(age)", data=data).peak("age", derivative=1).iloc[0]
    assert 12.3 < found.conf_low < 13 < found.conf_high < 13.7 and found.height == pytest.approx(7, abs=0.4)
    results = gamlss("y ~ age + I(age^2)", data={"age": age, "y": (age - 12) ** 2 + 5 * rng.normal(size=1500)})
    found = results.peak("age", lowest=True).iloc[0]
    assert_allclose([found.estimate, found.std_error], by_differences(results, lambda b: -b[1] / (2 * b[2])), rtol=0.03)
    with pytest.warns(match="no peak"):
        results.peak("age")


def test_the_centile_of_a_count_has_a_slope(counts):
    results = gamlss("y ~ x", family="PO", data=counts.assign(y=10 * counts["count"]))
    mu = results.fitted()
    expected = results.coef()["x"] * (mu + stats.norm.ppf(0.9) * np.sqrt(mu) / 2).mean()
    assert results.marginal_effects(which=90).estimate.item() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("family", "link", "cent"), [("PO", "log", 90), ("PO", "identity", 90), ("ZAGA", "log", 40)])
def test_the_error_of_a_kinked_centiles_slope_is_its_spread_between_samples(family, link, cent):
    rng, found = np.random.default_rng(0), []
    x = rng.uniform(-2, 2, 400)
    for _ in range(40):
        mu, formula = np.exp(1.5 + 0.3 * x) if link == "log" else 4.6 + 2 * x, "y ~ x" + " | 1 | x" * (family == "ZAGA")
        y = rng.poisson(mu) if family == "PO" else rng.gamma(3, mu / 3) * (rng.logistic(size=400) < 0.7 + x / 2)
        results = gamlss(formula, family=getattr(families, family)(mu_link=link), data={"x": x, "y": y})
        found.append(results.marginal_effects(which=cent).iloc[0][["estimate", "std_error"]])
    estimates, errors = np.array(found, float).T
    assert_allclose(errors, estimates.std(), rtol=0.45)


def test_effects_on_a_censored_mixed_or_remote_mean():
    rng = np.random.default_rng(0)
    x = rng.random(400)
    y = families.BCCGo().rvs(rng=rng, mu=np.exp(3 + 0.2 * x), sigma=0.1, nu=-0.6)
    data = pd.DataFrame({"x": x, "y": y, "t": np.minimum(y, 25), "seen": y < 25})
    for formula, family in [("y", "BCCGo"), ("Surv(t, seen)", "GA"), ("y", families.truncated("LOGNO", low=10))]:
        results = gamlss(f"{formula} ~ x", family=family, data=data)
        for which, truth in (("mean", 4.5), ("sd", 0.46)):
            row = results.marginal_effects(which=which, newdata=data[:40]).iloc[0]
            assert row.conf_low < truth < row.conf_high < 1.4 * truth


@pytest.mark.parametrize("term", ["site", "random(site)"])
def test_harmonising_removes_the_sites_from_location_and_spread(sites, term):
    results = gamlss(f"y ~ log(age) + sex + {term}", f"~ age + {term}", family="GA", data=sites)
    moved = results.harmonise(sites, "site")
    z = gamlss("y ~ log(age) + sex", "~ age", family="GA", data=sites.assign(y=moved)).resid.groupby(sites.site)
    assert z.mean().abs().max() < 0.15 and z.std().between(0.85, 1.15).all()
    assert_allclose(moved, results.harmonise(None, "site"))
    there = sites.assign(y=results.harmonise(sites, "site", reference="s03"), site="s03")
    assert_allclose(results.zscores(there), results.zscores(sites), atol=2e-3)
    with pytest.raises(ValueError, match="elsewhere"):
        results.harmonise(sites.assign(site="elsewhere"), "site")


def test_harmonising_a_normal_response_is_a_shift_and_a_scaling(sites):
    results, groups = gamlss("y ~ site", "~ site", data=sites, c_crit=1e-10), sites.groupby("site").y
    z = (sites.y - groups.transform("mean")) / groups.transform("std", ddof=0)
    assert_allclose(results.harmonise(sites, "site"), groups.mean().mean() + stats.gmean(groups.std(ddof=0)) * z)


def test_new_rows_as_users_have_them(sites):
    data = sites.rename(columns={"sex": "the sex"}).assign(z=sites.z.mask(sites.age < 3))
    results = gamlss("y ~ age + `the sex` + ifelse(is.na(z), 0, z)", data=data)
    assert_allclose(results.marginal_effects().estimate, results.coef()[1:] * [1, 1, data.z.notna().mean()], rtol=1e-6)
    expected, new = results.marginal_effects(["age", "the sex"]).estimate, data[:50].astype({"age": str})
    results.remove_data()
    assert_allclose(results.marginal_effects(["age", "the sex"], newdata=new).estimate, expected, rtol=1e-6)
    assert results.marginal_means("the sex", at={"age": 5, "z": 0}).contrasts.estimate.item() == pytest.approx(
        expected[1]
    )
    with pytest.raises(ValueError, match="without its training rows"):
        results.marginal_effects()


def test_the_interval_of_a_probability_stays_inside_its_range():
    data = {"g": np.repeat(["a", "b"], 20), "y": [1] + [0] * 20 + [1] * 19}
    means = gamlss("y ~ g", family="BI", data=data).marginal_means("g")
    reach = stats.t.ppf(0.975, 38) * np.sqrt(1 + 1 / 19) * np.array([-1, 1])
    assert_allclose(means[["conf_low", "conf_high"]], special.expit(np.log([[1 / 19], [19]]) + reach), rtol=1e-4)
