"""Flexible models on data that cannot support them, and fits that could wander off."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

import gamlsspy
from gamlsspy import families, gamlss

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")

SHAPES = {
    "BCPE": {"sigma": 0.12, "nu": -0.5, "tau": 1.7},
    "BCTo": {"sigma": 0.12, "nu": -0.5, "tau": 6},
    "JSU": {"sigma": 2, "nu": 0.7, "tau": 2},
    "ST3": {"sigma": 2, "nu": 1.3, "tau": 8},
}


def warned(results):
    return {type(warning).__name__ for warning in results.warnings}


def sample(name, n, rng, low=0.0, high=1.0):
    """Rows with a curve in mu alone, and their true log-densities."""
    family, x = getattr(families, name)(), rng.uniform(low, high, n)
    truth = {"mu": 20 * np.exp(0.3 * np.sin(5 * x)), **SHAPES[name]}
    y = family.rvs(rng=rng, **truth)
    return pd.DataFrame({"x": x, "y": y, "truth": family.logpdf(y, **truth)})


def curves_everywhere(name, data, x="x", **options):
    others = [f"~ pb({x})"] * (len(getattr(families, name)().parameter_names) - 1)
    return gamlss(f"y ~ pb({x})", *others, family=name, data=data, **options)


@pytest.mark.parametrize("name", SHAPES)
def test_sixty_rows_predict_soberly(name):
    losses, restrained = [], 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        data = sample(name, 60, rng)
        results, new = curves_everywhere(name, data), sample(name, 500, rng, data.x.min(), data.x.max())
        assert results.converged
        losses.append((new.truth - results.get_distribution(new).logpdf(new.y)).mean())
        restrained += "WeakDataWarning" in warned(results)
    assert max(losses) < 0.5 and np.mean(losses) < 0.25 and restrained


def test_restraint_is_reported_saved_and_can_be_turned_off(tmp_path):
    data = sample("ST3", 60, np.random.default_rng(1))
    with pytest.warns(gamlsspy.WeakDataWarning, match="nu.*restrain=False"):
        results = curves_everywhere("ST3", data)
    assert results.global_deviance == pytest.approx(-2 * results.get_distribution().logpdf(data.y).sum())
    results.save(tmp_path / "model.json")
    assert "WeakDataWarning" in warned(gamlsspy.load(tmp_path / "model.json"))
    free = curves_everywhere("ST3", data, restrain=False)
    assert free.global_deviance < results.global_deviance
    assert "WeakDataWarning" not in warned(free) | warned(free.update())


def test_smoothing_may_give_up_much_deviance_for_few_df():
    """Newborns differ sharply from the rest. The expected values are from R's gamlss."""
    rng = np.random.default_rng(5)
    age = np.r_[rng.uniform(0, 14, 150), rng.uniform(14, 365, 150), rng.uniform(365, 6900, 900)]
    noise = rng.normal(size=1200) * np.where(age < 365, 1.6, 1) / 15**0.5
    data = pd.DataFrame({"age": age, "y": (20 + 50 * (age < 14) + 15 * np.exp(-age / 2500)) * np.exp(noise)})
    fit = gamlss("y ~ pb(age)", "~ pb(age)", data=data, method="rs")
    default = fit.update(method="auto")  # R's AIC has no allowance for the chosen smoothing
    assert default.global_deviance + 2 * default.df_fit < fit.aic + 2
    assert fit.df_by_parameter["mu"] == pytest.approx(19.558, abs=0.05)
    assert fit.global_deviance == pytest.approx(8831.68, abs=0.2)


def test_well_determined_fits_are_left_alone():
    rng = np.random.default_rng(0)
    x = rng.random(150)
    plain_spread = pd.DataFrame({"x": x, "y": np.sin(6 * x) + np.exp(2 * np.sin(7 * x) - 2) * rng.normal(size=150)})
    for name, data in (("NO", plain_spread), ("BCTo", sample("BCTo", 1500, rng))):
        results = curves_everywhere(name, data)
        assert "WeakDataWarning" not in warned(results)
        assert (results.resid - curves_everywhere(name, data, restrain=False).resid).std() < 0.1


@settings(max_examples=4)
@given(st.sampled_from(["BCTo", "ST3"]), st.integers(-5, 5), st.integers(0, 3))
def test_restraint_does_not_depend_on_units(name, power, seed):
    data = sample(name, 60, np.random.default_rng(seed))
    other = data.assign(x=1990 + 30 * data.x, y=data.y * 10.0**power)
    assert_allclose(curves_everywhere(name, other).resid, curves_everywhere(name, data).resid, atol=0.03)


def newborn_peak(rng, n=900):
    """A laboratory value that is fifty times higher in the first weeks, far too briefly for a curve in age."""
    age = np.where(rng.random(n) < 0.15, rng.uniform(0, 30, n), rng.uniform(30, 6900, n))
    median = 3 + age / 2000 + 150 * np.exp(-age / 10)
    return pd.DataFrame({"age": age, "y": median * np.exp((0.4 + 0.6 * np.exp(-age / 40)) * rng.normal(size=n))})


@pytest.mark.parametrize("seed", range(3))
def test_never_far_worse_than_a_nested_model(seed):
    data = newborn_peak(np.random.default_rng(seed))
    results = curves_everywhere("BCPE", data, "age")
    assert results.converged
    assert results.aic < gamlss("y ~ pb(age)", "~ pb(age)", family="BCCG", fixed={"nu": 0}, data=data).aic + 25
    assert results.aic < curves_everywhere("BCCG", data, "age").aic + 25
    assert 95 < results.centile_shares(cent=[97.5]).to_numpy().item() < 99.5


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("response", ["y", "Surv(pmax(y, 0.8), y > 0.8, type='left')"])
def test_a_wavy_shape_does_not_spill_beyond_the_data(response, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 80, 600)
    data = pd.DataFrame(
        {"x": x, "y": np.where(np.sin(x / 5) > 0, rng.uniform(0.2, 10, 600), rng.lognormal(0, 0.8, 600))}
    )
    results = gamlss(f"{response} ~ pb(x)", "~ pb(x)", "~ pb(x)", family="BCCGo", data=data)
    assert results.converged
    assert results.centiles(data, cent=[97.5]).max().item() < 2.5 * 10


@pytest.mark.parametrize(("share", "name"), [(0.15, "BCCGo"), (0.15, "BCTo"), (0.95, "BCCGo")])
def test_ties_at_a_detection_limit(share, name):
    data = sample("BCTo", 300, np.random.default_rng(0))
    data["y"] = data.y.clip(lower=data.y.quantile(share))
    with pytest.warns(gamlsspy.TiesWarning, match=f"{share:.0%} of the responses are tied.*Surv.*left"):
        curves_everywhere(name, data)


def test_zeros_and_coarse_scores_are_not_detection_limits():
    rng = np.random.default_rng(0)
    assert not gamlss("y ~ 1", family="ZAGA", data={"y": rng.gamma(3, size=200) * (rng.random(200) < 0.6)}).warnings
    assert not gamlss("y ~ 1", data={"y": rng.integers(1, 6, 200)}).warnings


@pytest.mark.parametrize("seed", range(2))
def test_short_rounded_series_with_effects_in_mu_and_sigma(seed):
    rng = np.random.default_rng(seed)
    child, age = np.repeat(np.arange(27), 4), np.tile([8, 10, 12, 14], 27)
    y = np.round(2 * (17 + 0.66 * age + 2 * rng.normal(size=27)[child] + 0.9 * rng.standard_t(3, 108))) / 2
    data = pd.DataFrame({"child": child, "age": age, "y": y}).sample(90, random_state=seed)
    terms = "~ pb(age) + random(child)"
    results = gamlss(f"y {terms}", terms, family="ST3", data=data)
    assert results.converged
    assert results.fitted("sigma").between(0.2, 4).all()
    assert results.marginal_deviance < gamlss("y ~ age + random(child)", data=data).marginal_deviance + 1


@pytest.mark.parametrize("seed", range(3))
def test_the_box_cox_ridge_is_not_followed(seed):
    rng = np.random.default_rng(seed)
    x, site = rng.random(400), np.arange(400) % 20
    mu = 3 * np.exp(0.3 * np.sin(5 * x) + 0.1 * rng.normal(size=20)[site])
    data = {"x": x, "site": site, "y": families.BCCG().rvs(rng=rng, mu=mu, sigma=0.65, nu=1)}
    results = gamlss("y ~ pb(x) + random(site)", family="BCCG", data=data)
    assert results.converged
    assert 0.4 < results.fitted("sigma").iloc[0] < 1.5


def test_a_higher_maximum_beyond_a_limit():
    rng = np.random.default_rng(0)
    x = rng.random(100)
    y = families.ZINBI().rvs(rng=rng, mu=np.exp(2 + x), sigma=0.3, nu=0.1)

    def deviance(b):
        mu, sigma, nu = np.exp(b[0] + b[1] * x), np.exp(b[2]), np.exp(b[3])
        k, n, m = 1 / nu, mu * nu / sigma, 1 + 1 / sigma
        return (
            -2 * (special.betaln(y + n, m + k) - special.betaln(n, m) - special.betaln(k, y + 1) - np.log(y + k)).sum()
        )

    bounds = [(0, 4), (-2, 3), (-9, 2), (-9, 2)]
    best = min(optimize.minimize(deviance, [2, 1, s, v], bounds=bounds).fun for s in (-4, -1) for v in (-5, -1))
    assert best < gamlss("y ~ x", family="NBI", data={"x": x, "y": y}).global_deviance - 0.5
    assert gamlss("y ~ x", family="BNB", data={"x": x, "y": y}).global_deviance < best + 0.01


@pytest.mark.parametrize("empty", ["a", "c"])
@pytest.mark.parametrize("name", ["BEZI", "ZAGA", "ZAIG", "ZANBI"])
def test_a_level_of_zeros_in_a_hurdle_model(name, empty):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": list("abc") * 50, "x": rng.random(150)})
    mu, sigma = (0.3, 5) if name == "BEZI" else (3, 0.5)
    data["y"] = getattr(families, name)().rvs(150, rng, mu=mu, sigma=sigma, nu=0.2) * (data.g != empty)
    with pytest.warns(gamlsspy.LimitWarning, match="do not determine mu through the term g"):
        results = gamlss("y ~ g + x", family=name, data=data)
    rest = gamlss("y ~ g + x", family=name, data=data[data.g != empty])
    assert results.converged
    assert results.params["mu.x"] == pytest.approx(rest.params["mu.x"], abs=1e-3)
    assert results.bse["mu.x"] == pytest.approx(rest.bse["mu.x"], rel=1e-2)
