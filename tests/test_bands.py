"""Profile intervals, centile bands and LMS tables."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from gamlsspy import families, gamlss, load

CUT = stats.chi2.ppf(0.95, 1)
ONE = {"row": [0]}


def ends_of(rise, low, centre, high):
    return [optimize.brentq(lambda v: rise(v) - CUT, centre, end, xtol=1e-7) for end in (low, high)]


def test_profile_of_a_normal_regression_has_a_closed_form(sites):
    results = gamlss("y ~ age + z", data=sites[:15])
    found, reach = results.conf_int(method="profile"), np.sqrt(15 * np.expm1(CUT / 15)) * results.bse
    assert_allclose(found[:3], np.transpose([results.params - reach, results.params + reach])[:3], rtol=1e-4)
    expected = ends_of(lambda d: 15 * (2 * d + np.exp(-2 * d) - 1), -2, 0, 2)
    assert_allclose(found.iloc[3] - results.params.iloc[3], expected, rtol=1e-4)
    assert_allclose(results.conf_int(cols=["mu.z"], method="profile"), found.iloc[[2]])


def test_profile_with_weights(sites):
    data = sites[:200].assign(w=1 + sites.index[:200] % 3)
    options = {"family": "GA", "data": data}
    repeated = gamlss("y ~ age", family="GA", data=data.loc[data.index.repeat(data.w)]).conf_int(method="profile")
    assert_allclose(gamlss("y ~ age", freq_weights="w", **options).conf_int(method="profile"), repeated, rtol=1e-5)
    survey = gamlss("y ~ age", sampling_weights=1000 * data.w, **options)
    assert (survey.conf_int(method="profile") - survey.conf_int()).abs().div(survey.bse, axis=0).max(axis=None) < 0.15


@pytest.mark.filterwarnings("ignore::gamlsspy.ConvergenceWarning")
def test_an_end_that_the_data_do_not_bound_is_infinite():
    data = {"g": np.repeat([0, 1], 10), "y": [1, 0] * 5 + [1] * 10}
    low, high = gamlss("y ~ g", family="BI", data=data).conf_int(cols="mu.g", method="profile").iloc[0]

    def deviance(b):
        return optimize.minimize_scalar(lambda a: 10 * np.logaddexp(0, [a, -a, -a - b, -a - b]).sum()).fun

    assert high == np.inf and deviance(low) - deviance(40) == pytest.approx(CUT, abs=0.01)
    y = stats.t.ppf(np.arange(0.5, 60) / 60, 8)
    assert gamlss("y ~ 1", family="TF", data={"y": y}).conf_int(method="profile").iloc[2, 1] == np.inf


def test_bands_for_a_return_level_follow_the_profile():
    y = stats.genextreme.rvs(-0.1, 30, 15, size=40, random_state=1)
    results = gamlss("y ~ 1", family="GEV", data={"y": y}, method="rs")  # the profile has no correction for few rows

    def rise(level):
        def deviance(t):
            location = level - stats.genextreme.ppf(0.99, -t[1], 0, np.exp(t[0]))
            u = 1 + t[1] * (y - location) / np.exp(t[0])
            return 2 * (t[0] + (1 + 1 / t[1]) * np.log(u) + u ** (-1 / t[1])).sum() if u.min() > 0 else 1e9

        return optimize.minimize(deviance, [2.8, 0.1], method="Nelder-Mead").fun - results.global_deviance

    expected = ends_of(rise, 70, 97, 220)
    assert_allclose(results.centile_bands(ONE, 99, method="profile").iloc[0, 1:], expected, rtol=1e-3)
    results.save(file := io.StringIO())
    bands = load(io.StringIO(file.getvalue())).centile_bands(ONE, [50, 90, 99, 99.9, 99.99])
    assert_allclose(bands, results.centile_bands(ONE, [50, 90, 99, 99.9, 99.99]))
    assert_allclose([bands["lower", 99].item(), bands["upper", 99].item()], expected, rtol=0.06)
    assert (np.diff(bands["lower"]) > 0).all() and (np.diff(bands["upper"]) > 0).all()


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ pb(age)", "BCCGo"), ("y ~ pbm(age)", "GA"), ("round(y) ~ age", "NBI")]
)
def test_default_bands_are_near_the_profile(sites, formula, family):
    results, new = gamlss(formula, "~ age", family=family, data=sites[:150]), {"age": [3, np.nan, 15]}
    quick, exact = (results.centile_bands(new, [3, 97], method=method).dropna() for method in ("region", "profile"))
    width = (exact["upper"] - exact["lower"]).to_numpy()
    assert len(exact) == 2 and ((quick - exact).abs() <= np.tile(0.2 * width, 3) + (family == "NBI")).all(axis=None)


@pytest.mark.filterwarnings("ignore::gamlsspy.LimitWarning")
def test_bands_stay_sober_when_a_shape_is_undetermined():
    for seed in range(4):
        y = families.BCTo().rvs(size=60, rng=seed, mu=10, sigma=0.1, nu=0.5, tau=30)
        bands = gamlss("y ~ 1", family="BCTo", data={"y": y}).centile_bands(ONE, [1, 50, 99])
        assert (bands["lower"] < bands["estimate"]).all(axis=None) and bands["upper"].max(axis=None) < 20


@pytest.mark.filterwarnings("ignore::gamlsspy.LimitWarning")
@pytest.mark.parametrize("method", ["region", "delta"])
def test_bands_of_counts_at_a_limit_are_the_limits(method):
    data = {"y": np.random.default_rng(0).binomial(100, 0.3, 200)}
    limit, plain = (gamlss("y ~ 1", family=f, data=data).centile_bands(ONE, method=method) for f in ("NBI", "PO"))
    assert_allclose(limit, plain, atol=1)


def test_the_band_of_a_centile_on_an_atom_can_leave_it():
    y = np.append(np.zeros(22), stats.gamma.ppf(np.arange(0.5, 78) / 78, 3))
    for method in ("region", "profile"):
        bands = gamlss("y ~ 1", family="ZAGA", data={"y": y}).centile_bands(ONE, [5, 20], method=method).iloc[0]
        assert bands["upper", 5] == bands["estimate", 20] == 0 and 0.7 < bands["upper", 20] < 1.3


def test_simultaneous_bands_hold_everywhere_at_once(sites):
    results, grid = gamlss("y ~ age", data=sites), pd.DataFrame({"age": np.linspace(1, 20, 30)})
    wide, narrow = (results.centile_bands(grid, 50, simultaneous=flag) for flag in (True, False))
    ratio = (wide["upper"] - wide["lower"]) / (narrow["upper"] - narrow["lower"])
    errors = np.random.default_rng(5).multivariate_normal([0, 0], results.cov_params().iloc[:2, :2], 20_000)
    inside = np.abs(errors @ [np.ones(30), grid.age]) < (wide["upper"] - wide["estimate"]).T.to_numpy()
    assert inside.all(axis=1).mean() == pytest.approx(0.95, abs=0.007) and ratio.min(axis=None) > 1.2


def test_an_lms_table_gives_its_own_centiles_or_refuses():
    def table(sigma):
        y = families.BCCG().ppf(np.arange(0.5, 400) / 400, mu=10, sigma=sigma, nu=1)
        return gamlss("y ~ 1", family="BCCG", data={"y": y}).lms_table(ONE, [3, 25, 50, 97]).iloc[0]

    with pytest.warns(match="L, M and S are not nu"):
        row = table(0.37)
    assert_allclose(
        special.boxcox(row[["P3", "P25", "P50", "P97"]] / row.M, row.L) / row.S,
        stats.norm.ppf([0.03, 0.25, 0.5, 0.97]),
        atol=1e-9,
    )
    with pytest.raises(ValueError, match="truncation"):
        table(2.0)


@pytest.mark.parametrize("n_sim", [10**9, 0, 2.5])
def test_impossible_simulations_are_refused(sites, n_sim):
    with pytest.raises(ValueError, match="n_sim"):
        gamlss("y ~ 1", data=sites).simulate(n_sim=n_sim)


def test_profile_of_a_mixed_model_integrates_the_effects_out():
    """With equal groups, a between-level coefficient has the profile of a regression of the groups' means."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(60) // 5}).assign(x=lambda d: d.g % 2)
    data["y"] = data.x + 2 * rng.normal(size=12)[data.g] + rng.normal(size=60)
    means = gamlss("y ~ x", data=data.groupby("g").mean())
    reach = np.sqrt(12 * np.expm1(CUT / 12)) * means.bse["mu.x"]
    found = gamlss("y ~ x + (1 | g)", data=data).conf_int(cols="mu.x", method="profile")
    assert_allclose(found.iloc[0], means.params["mu.x"] + reach * np.array([-1, 1]), rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "amounts", "method"),
    [("ZAGA", stats.gamma(2500, scale=1 / 2500), "region"), ("ZIP", stats.poisson(20), "delta")],
)
def test_a_band_reaches_an_atom_that_its_slope_does_not_show(family, amounts, method):
    """The amounts are narrow, so the centile hardly falls as zeros grow commoner, until it drops to 0."""
    y = np.append(np.zeros(25), amounts.ppf(np.arange(0.5, 75) / 75))
    bands = gamlss("y ~ 1", family=family, data={"y": y}).centile_bands(ONE, [14, 20, 30, 38], method=method).iloc[0]
    zeros = stats.binomtest(25, 100).proportion_ci(method="wilson")  # 0.175 to 0.343
    assert [end == 0 for end in bands["lower"]] == [p < zeros.high for p in (0.14, 0.2, 0.3, 0.38)]
    assert [end == 0 for end in bands["upper"]] == [p < zeros.low for p in (0.14, 0.2, 0.3, 0.38)]


def test_the_delta_band_of_a_large_count_is_that_of_its_mean():
    y = stats.poisson.ppf(np.arange(0.5, 20) / 20, 10_000)
    bands = gamlss("y ~ 1", family="PO", data={"y": y}).centile_bands(ONE, 90, method="delta").iloc[0]
    means = y.mean() * np.exp(stats.t.ppf([0.5, 0.025, 0.975], 19) / np.sqrt(y.sum()))
    assert_allclose(bands, stats.poisson.ppf(0.9, means), atol=1)
