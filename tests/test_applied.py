"""Layers, return levels, lift, and many outcomes at once, against closed forms and plain sums."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from gamlsspy import ExtrapolationWarning, families, fit_many, from_coefficients, from_table, gamlss
from gamlsspy.families import Distribution, IntegratedDistribution


@given(st.floats(0.3, 2.5), st.floats(0, 50), st.floats(0.1, 1e3))
def test_a_layer_of_a_lognormal_is_a_difference_of_limited_means(sigma, low, width):
    def limited(u):
        z = np.log(u) / sigma if u else -np.inf
        return -np.exp(sigma**2 / 2) * special.ndtr(sigma - z) + u * special.ndtr(-z)

    dist = Distribution(families.inflated("LOGNO"), {"mu": 0, "sigma": sigma, "xi0": 0.9})
    assert dist.layer_mean(low, low + width) == pytest.approx(0.1 * (limited(low + width) - limited(low)), rel=1e-6)


def test_layers_of_heavy_tails_and_of_counts():
    shape = np.array([0.6, 1.5, np.nan])
    pareto = Distribution("GPD", {"mu": 1, "sigma": shape})
    assert_allclose(
        pareto.layer_mean(2, 50), np.diff((1 + np.outer([2, 50], shape)) ** (1 - 1 / shape), axis=0)[0] / (shape - 1)
    )
    assert_allclose(pareto.layer_mean(), [2.5, np.inf, np.nan], rtol=1e-6)
    for mean in (3, 3000):
        y, counts = np.arange(200_000), Distribution("NBI", {"mu": mean, "sigma": 0.5})
        mass = stats.nbinom.pmf(y, 2, 2 / (2 + mean))
        assert counts.layer_mean(1.5, 4 * mean) == pytest.approx(mass @ np.clip(y - 1.5, 0, 4 * mean - 1.5), rel=1e-5)
        assert counts.expect(np.sqrt, lb=2) == pytest.approx(mass[2:] @ np.sqrt(y[2:]), rel=1e-5)


def test_a_function_may_have_a_kink_or_a_step_of_its_own_in_each_row():
    dist, limit = Distribution("EXP", {"mu": [1, 2, 3]}), np.array([0.3, 5, 40])
    tail = np.exp(-limit / [1, 2, 3])
    assert_allclose(dist.expect(lambda y: np.minimum(y, limit)), (1 - tail) * [1, 2, 3], rtol=1e-6)
    assert_allclose(dist.expect(lambda y: y > limit), tail, rtol=1e-5)
    averaged = IntegratedDistribution("GA", {"mu": 2.0, "sigma": 0.5}, {"mu": 0.3})
    assert averaged.expect(np.square) == pytest.approx(4 * 1.25 * np.exp(0.6), rel=2e-3)


def test_a_remote_infinite_tail_beside_an_atom_is_left_out_of_the_mean():
    printed = {"mu": [3], "sigma": [-2.3], "nu": [-0.5]}
    plain = from_coefficients("y ~ 1", printed, family="BCCGo")
    with_zeros = from_coefficients("y ~ 1", printed | {"xi0": [0]}, family=families.inflated("BCCGo"))
    assert with_zeros.predict({"x": 0}, "mean").item() == pytest.approx(
        plain.predict({"x": 0}, "mean").item() / 2, 1e-4
    )


def test_return_levels_are_the_quantiles_of_one_event():
    flows = stats.genpareto.rvs(0.2, scale=50, size=120, random_state=0)
    fit = gamlss("flow ~ 1", family="GPD", data={"flow": flows})
    shape, _, scale = stats.genpareto.fit(flows, floc=0)
    table = fit.return_levels([10, 100], rate=3)
    assert_allclose(table.estimate[[10, 100]], scale / shape * (np.array([30, 300]) ** shape - 1), rtol=2e-3)
    assert_allclose(table.conf_high, fit.return_levels([10, 100], rate=3, method="profile").conf_high, rtol=0.1)
    points = fit.plot_return_levels(rate=3).axes[0].collections[-1].get_offsets()
    assert_allclose(points, np.column_stack([121 / np.arange(1, 121) / 3, np.sort(flows)[::-1]]))
    with pytest.raises(ValueError, match="above 1"):
        fit.return_levels(0.99)


def test_return_levels_with_a_trend_and_with_chronicles():
    paper = from_coefficients("y ~ t", {"mu": [400, 2], "sigma": [np.log(100)], "nu": [0.1]}, family="GEV")
    table = paper.return_levels([50], pd.DataFrame({"t": [0, 30]}, ["then", "now"]))
    assert table.estimate["now", 50] == pytest.approx(stats.genextreme(-0.1, 460, 100).isf(0.02))
    with pytest.raises(ValueError, match="depend on t"):
        paper.plot_return_levels()
    river = {"peak": [9, 1, 2, 3, 4, *[8] * 15], "known": [True] * 5 + [False] * 15}
    fit = gamlss("Surv(peak, known, type='left') ~ 1", family="RG", data=river)
    periods = fit.plot_return_levels().axes[0].collections[-1].get_offsets()[:2, 0]
    assert_allclose(periods, [21, 1 / (1 - 20 / 21 * 4 / 5)])


def test_lift_and_gini_are_those_of_the_rows_in_order():
    rng = np.random.default_rng(0)
    cars = pd.DataFrame({"band": rng.integers(4, size=300), "years": rng.uniform(0.1, 2, 300)})
    cars["claims"] = rng.poisson(cars.years * np.exp(0.5 * cars.band))
    fit = gamlss("claims ~ band + offset(log(years))", family="PO", data=cars)
    table, band = fit.lift(exposure="years", bins=20), cars.band.to_numpy()
    # The Gini index is the balance of pairs of a claim and a year that the order puts right and wrong.
    pairs = np.outer(cars.claims, cars.years)
    assert table.attrs["gini"] == pytest.approx((pairs * np.sign(band[:, None] - band)).sum() / pairs.sum())
    lowest = cars[band == 0].sum()
    assert_allclose(table.iloc[0], [cars.years.sum() / 20, np.exp(fit.params.iloc[0]), lowest.claims / lowest.years])
    assert_allclose(fit.lift(cars[::-1], "years", bins=20), table)
    rates = gamlss("I(claims / years) ~ band", family="PO", data=cars, var_weights="years")
    assert_allclose(rates.lift(bins=20), table, rtol=1e-4)
    layers = [
        own.get_distribution(cars[:3]).layer_mean(low) for own, low in ((fit, 1.5), (rates, 1.5 / cars.years[:3]))
    ]
    assert_allclose(layers[0], layers[1] * cars.years[:3], rtol=1e-4)
    assert f"{table.attrs['gini']:.3f}" in fit.plot_lift(cars, "years").axes[0].get_title()


def test_many_outcomes_are_harmonised_and_scored():
    rng = np.random.default_rng(0)
    scans = pd.DataFrame({"site": np.arange(60) % 3})
    regions = pd.DataFrame({name: rng.normal(k * scans.site) for k, name in enumerate(["left", "right"], 1)})
    regions.loc[0, "left"] = np.nan
    fits = fit_many("~ factor(site)", scans, regions, keep_models=True, progress=False)
    means = regions.groupby(scans.site).mean()
    within = regions - means.loc[scans.site].to_numpy()
    assert_allclose(fits.harmonise(scans, "site", regions), within + means.mean(), atol=1e-6)
    assert_allclose(fits.evaluate()["rmse"], within.std(ddof=0))
    assert fits.evaluate(scans, regions.assign(right=np.nan))["n"].to_dict() == {"left": 59, "right": 0}


def test_sd_lines_and_letters_that_do_not_depend_on_what_is_printed():
    y, one = families.BCCG().ppf(np.arange(0.5, 400) / 400, mu=10, sigma=0.3, nu=1), {"x": 0}
    fit = gamlss("y ~ 1", family="BCCG", data={"y": y})
    lines = fit.centiles(one, sd=[-3, -2.5])
    assert_allclose(fit.zscores({"y": lines.iloc[0].to_numpy()}), lines.columns)
    tables = [fit.lms_table(one, **lines) for lines in ({"cent": [50]}, {"cent": [1, 99.9]}, {"sd": [-2, 0, 1.5]})]
    assert all(table[["L", "M", "S"]].equals(tables[0][["L", "M", "S"]]) for table in tables)
    who = from_table({"x": [0, 1], "L": [-1] * 2, "M": [9] * 2, "S": [0.1] * 2}, "y", "x", who=True)
    row = who.lms_table(one, sd=[-2, 0, 4]).iloc[0]
    assert_allclose(row[["L", "M", "S", "SD2neg", "SD0", "SD4"]], [-1, 9, 0.1, 9 / 1.2, 9, 18 / 0.7 - 9 / 0.8])
    with pytest.raises(ValueError, match="cent or sd"):
        fit.centiles(one, [50], sd=[0])


def test_extrapolation_is_reported_in_the_columns_own_units():
    age = np.linspace(4, 25, 50)
    fit = gamlss("y ~ pb(age^0.5, df=1)", data={"age": age, "y": np.sin(age)})
    with pytest.warns(ExtrapolationWarning, match="range of age, 4 to 25"):
        fit.predict({"age": 30})
