"""Charts from tables, and models from printed coefficients."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from gamlsspy import ExtrapolationWarning, families, from_coefficients, from_table, gamlss, load

FILE = """Sex,Age,L,M,S,P50
1,2,-2.0,16.5,0.08,16.5
1,10,-2.8,16.6,0.12,16.6
1,20,-1.8,23.0,0.135,23.0
Sex,Age,L,M,S,P50
2,2,-1.0,16.4,0.085,16.4
2,10,-2.2,16.8,0.137,16.8
2,20,-2.3,21.7,0.153,21.7
"""


@pytest.fixture(scope="module")
def table():
    return pd.read_csv(io.StringIO(FILE))


def reloaded(results):
    results.save(file := io.StringIO())
    return load(io.StringIO(file.getvalue()))


def test_a_chart_gives_coles_zscores(table):
    new = pd.DataFrame({"age": [6, 20, 15, 5], "sex": [1.0, 2, 2, np.nan], "bmi": [19, 45, 15, 16]}, list("abcd"))
    power, median, spread = np.array([[-2.4, 16.55, 0.1], [-2.3, 21.7, 0.153], [-2.25, 19.25, 0.145], [np.nan] * 3]).T
    chart = from_table(table, "bmi", "age", "sex")
    for own in (chart, reloaded(chart)):
        assert_allclose(own.zscores(new), special.boxcox(new.bmi / median, power) / spread)
        assert_allclose(own.centiles(new, 97)[97], median * special.inv_boxcox(spread * stats.norm.ppf(0.97), power))
        assert_allclose(own.lms_table(new)[["L", "M", "S"]].T, [power, median, spread])
    assert chart.centiles(new, 99.99).loc["b"].item() == np.inf and "published" in chart.summary().as_text().lower()


@given(st.floats(-3, 2), st.floats(0.05, 0.11), st.floats(0.6, 3))
def test_the_whos_rule(power, spread, ratio):
    chart = from_table({"x": [0, 1], "L": [power] * 2, "M": [9.0] * 2, "S": [spread] * 2}, "y", "x", who=True)
    y, z = 9 * ratio, special.boxcox(ratio, power) / spread
    if abs(z) > 3:
        second, third = 9 * special.inv_boxcox(np.sign(z) * spread * np.array([2, 3]), power)
        z = 3 * np.sign(z) + (y - third) / abs(third - second)
    distribution = reloaded(chart).get_distribution({"x": 0.5})
    assert distribution.zscore(y).item() == pytest.approx(z, abs=1e-9)
    assert abs(z) > 5 or distribution.ppf(stats.norm.cdf(z)).item() == pytest.approx(y)


def test_what_a_chart_does_not_cover(table):
    chart = from_table(table, "bmi", "age", "sex")
    with pytest.warns(ExtrapolationWarning, match="age is 120"):
        assert chart.zscores({"age": [120, 10], "sex": 1, "bmi": 17}).isna().tolist() == [True, False]
    with pytest.warns(ExtrapolationWarning, match="bmi is 0.0017"):
        chart.zscores({"age": 10, "sex": 1, "bmi": 0.0017})
    with pytest.raises(ValueError, match="'F'"):
        chart.zscores({"age": 10, "sex": "F", "bmi": 17})
    with pytest.raises(ValueError, match="no bands"):
        chart.centile_bands({"age": 10, "sex": 1})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"by": None}, "by="),
        (lambda t: t.drop(columns="S"), {}, "column S"),
        (lambda t: t.replace("16.6", "16,6"), {}, "row 1 .*'16,6'.*decimal=','"),
        (lambda t: pd.read_csv(io.StringIO(t.to_csv(sep=";", index=False))), {}, "sep=';'"),
        (lambda t: t.assign(**{"L.1": 1, "M.1": 2, "S.1": 3}), {}, r"both 'M' and 'M\.1'"),
        (lambda t: t.assign(s=1), {}, "both 'S' and 's'"),
        (lambda t: t.replace({"Sex": {"2": "0"}}), {"extended": True}, "1 for boys"),
        (lambda t: t.replace("0.12", "-0.12"), {}, "sigma"),
        (lambda t: t.assign(T=2), {}, "BCPE"),
        (lambda t: t.rename(columns={"Age": "Month"}), {}, "no column 'age'"),
    ],
)
def test_bad_tables(table, change, options, message):
    with pytest.raises(ValueError, match=message):
        from_table(change(table), "bmi", "age", **{"by": "sex"} | options)


def test_a_chart_is_checked_drawn_and_recalibrated_on_ones_own_data(table):
    rng, chart = np.random.default_rng(0), from_table(table.assign(L=0.5), "bmi", "age", "sex")
    data = pd.DataFrame({"age": rng.uniform(2, 20, 1500), "sex": rng.integers(1, 3, 1500)})
    data["bmi"] = chart.simulate(data, rng=1)[0]
    assert_allclose(chart.centile_shares(data, [10, 50, 90]).iloc[0], [10, 50, 90], atol=3)
    assert chart.evaluate(data)["coverage_90"] == pytest.approx(0.9, abs=0.02)
    assert chart.q_stats("age", newdata=data).iloc[-1, :4].min() > 0.001
    assert chart.curve("age", "median", {"sex": 1}, derivative=1).estimate.iloc[-1] == pytest.approx(0.64)
    assert len(chart.plot_centiles(by="sex").axes) and len(chart.plot_worm(newdata=data).axes)
    shifted = chart.update(data=data.assign(bmi=data.bmi + 1))
    assert (shifted.fitted() - chart.predict(data)).mean() == pytest.approx(1, abs=0.2)


def test_a_table_of_any_familys_parameters(sites):
    results, grid = gamlss("y ~ age", family="BCTo", data=sites), pd.DataFrame({"age": np.linspace(1, 20, 500)})
    for columns in (results.predict_all(grid), results.lms_table(grid).drop(columns="age")):
        chart = from_table(pd.concat([grid, columns], axis=1), "y", "age", family="BCTo")
        assert_allclose(chart.zscores(sites), results.resid, atol=2e-3)


def test_a_model_from_printed_coefficients():
    printed = {"mu": {"(Intercept)": -9.0, "log(height)": 2.0, "sexM": 0.1}, "sigma": [-2.0, 0.01], "nu.Intercept": 1.2}
    options = {"sigma_formula": "~ age", "family": "BCCGo", "levels": {"sex": ["F", "M"]}}
    model = reloaded(from_coefficients("fev ~ log(height) + sex", printed, **options))
    truth = families.BCCGo().zscore(3.0, mu=np.exp(-8.9) * 170**2, sigma=np.exp(-1.7), nu=1.2)
    assert model.zscores({"height": 170, "sex": "M", "age": 30, "fev": 3}).item() == pytest.approx(truth)
    for formula, message in [
        ("fev ~ log(height)", "levels names"),
        ("fev ~ scale(height) + sex", "depend on the data"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_coefficients(formula, printed, **options)
    with pytest.raises(ValueError, match=r"mu\.age is missing"):
        from_coefficients("fev ~ log(height) + sex + age", printed, **options)


def test_coefficients_with_a_covariance_have_errors(sites):
    results = gamlss("y ~ poly(age, 2) + sex", family="GA", data=sites)
    backwards = {"coefficients": results.params[::-1], "covariance": results.cov_params().iloc[::-1, ::-1]}
    model = from_coefficients("y ~ poly(age, 2) + sex", family="GA", data=sites.drop(columns="y"), **backwards)
    assert_allclose(model.get_prediction(sites, "mean").se, results.get_prediction(sites, "mean").se, rtol=1e-5)
    assert_allclose(model.marginal_effects(newdata=sites).std_error, results.marginal_effects().std_error, rtol=1e-4)
    assert model.centile_bands(sites[:3]).notna().all(axis=None)


@pytest.mark.parametrize("per_year", [1, 12])
def test_the_cdcs_extended_rule(table, per_year):
    table = table.drop(index=3).astype(float).assign(Age=lambda t: t.Age * per_year)
    chart, girl = reloaded(from_table(table, "bmi", "age", "sex", extended=True)), {"age": 10 * per_year, "sex": 2}
    p95, sigma = 16.8 * special.inv_boxcox(0.137 * stats.norm.ppf(0.95), -2.2), 0.8334 + 3.712 - 0.11
    bmi = np.array([18, 25, 40, 70])
    expected = stats.norm.isf(0.1 * stats.norm.sf((bmi - p95) / sigma))
    expected[0] = special.boxcox(18 / 16.8, -2.2) / 0.137
    dist = chart.get_distribution(girl)
    assert_allclose(dist.zscore(bmi), expected)
    assert_allclose(dist.isf(stats.norm.sf(expected)), bmi)
    assert integrate.quad(lambda y: dist.pdf(y).item(), p95, 80)[0] == pytest.approx(0.05)
    assert dist.mean() == pytest.approx(dist.ppf((np.arange(10**5) + 0.5) / 10**5).mean(), rel=1e-5)
    given = from_table(table.assign(sigma=sigma), "bmi", "age", "sex", extended=True)
    assert given.zscores(girl | {"bmi": 40}).item() == pytest.approx(expected[2])


def test_recalibration_gives_each_coded_group_its_own_shift():
    rng, codes = np.random.default_rng(0), np.repeat([1, 2, 3, 4, 5], 2)
    chart = from_table({"eth": codes, "x": [0, 1] * 5, "mu": codes, "sigma": [1.0] * 10}, "y", "x", "eth", "NO")
    data = pd.DataFrame({"eth": rng.integers(1, 6, 500), "x": rng.random(500)})
    data["y"] = rng.normal(data.eth + 2.0 * (data.eth == 3))
    assert_allclose(reloaded(chart).update(data=data).resid.groupby(data.eth).mean(), 0, atol=1e-3)
    assert chart.update(data=data[data.eth == 3]).params["mu.Intercept"] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(("x", "per_year"), [("age", 1), ("age / 12", 12)])
def test_equations_with_a_table_of_spline_values(x, per_year):
    ages = pd.Series(np.linspace(3, 90, 30))
    options = {"family": families.LMS(mu_link="log"), "scope": {"ages": ages, "spline": np.sin(ages / 20)}}
    printed = {"mu": [-10.3, 2.2], "sigma": [-1.0], "nu": [1.2]}
    model = from_coefficients(f"fev ~ log(height) + offset(lookup({x}, ages, spline))", printed, **options)
    median = np.exp(-10.3 + 2.2 * np.log(172) + np.interp(88, ages, np.sin(ages / 20)))
    z = reloaded(model).zscores({"fev": 0.4, "height": 172, "age": 88 * per_year}).item()
    assert z == pytest.approx(special.boxcox(0.4 / median, 1.2) / np.exp(-1))


def test_recalibration_keeps_a_papers_curves():
    options = {"sigma_formula": "~ age", "levels": {"sex": ["F", "M"]}, "scope": {"root": np.sqrt}}
    printed = {"mu": [1, 2, 5, -0.01], "sigma": [-1, 0.01]}
    paper = from_coefficients("y ~ sex + log(age - 2) + I(root(age)^4)", printed, **options)
    rng = np.random.default_rng(0)
    adults = pd.DataFrame({"age": rng.uniform(30, 40, 85), "sex": "M"})
    shifted = paper.update(data=adults.assign(y=paper.simulate(adults, rng=1)[0] + 3))
    shifted.save(file := io.StringIO())
    child, again = {"age": 5, "sex": "F"}, load(io.StringIO(file.getvalue()), functions=options["scope"])
    assert shifted.params["mu.Intercept"] == pytest.approx(3, abs=0.2)
    assert again.predict(child).item() == pytest.approx(1 + 5 * np.log(3) - 0.25 + shifted.params["mu.Intercept"])


@pytest.mark.parametrize("term", ["random(study)", "(1 | study)"])
def test_a_published_chart_with_random_effects_adapts_to_a_new_scanner(term):
    curve = "bfp(A, c(-2, -2), shift=1, scale=10)"
    printed = {"mu": {"(Intercept)": 4, f"{curve}1": -0.5, f"{curve}2": 0.2}, "sigma": [-1]}
    sds = {"mu": {"study": 0.3}, "sigma": {"study": 0.14}}
    chart = reloaded(from_coefficients(f"v ~ {curve} + {term}", printed, sigma_formula=f"~ {term}", random_sd=sds))
    rng = np.random.default_rng(0)
    scans = pd.DataFrame({"A": rng.uniform(5, 30, 20), "study": 7})
    x = (scans.A + 1) / 10
    mean = 4 - 0.5 / x**2 + 0.2 * np.log(x) / x**2
    scans["v"] = rng.normal(mean + 0.5, 0.5)
    assert_allclose(chart.predict(scans), mean)
    assert_allclose(chart.predict(scans, "variance"), 0.3**2 + np.exp(-2 + 2 * 0.14**2), rtol=1e-3)

    def minus_log_posterior(u):
        return -stats.norm.logpdf(scans.v, mean + u[0], np.exp(u[1] - 1)).sum() + np.sum((u / [0.3, 0.14]) ** 2) / 2

    mode, adapted = optimize.minimize(minus_log_posterior, [0, 0]).x, chart.adapt(scans)
    assert_allclose(adapted.predict(scans), mean + mode[0], atol=1e-3)
    assert_allclose(adapted.predict(scans, "sigma"), np.exp(mode[1] - 1), rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "random_sd", "message"),
    [
        ("y ~ x + random(g)", None, "needs a positive sd"),
        ("y ~ x", {"mu": {"g": 1}}, r"no random\(g\)"),
        ("y ~ x + (x | g)", {"mu": {"g": 1}}, "intercepts only"),
        ("y ~ bfp(x, 2)", None, "shift and scale"),
        ("y ~ x + offset(lookup(x, xs, ys))", None, "scope="),
    ],
)
def test_what_a_paper_must_state(formula, random_sd, message):
    with pytest.raises(ValueError, match=message):
        from_coefficients(formula, {"mu": [1, 2], "sigma": [0]}, random_sd=random_sd)
