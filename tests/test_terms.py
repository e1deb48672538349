import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import make_smoothing_spline

from gamlsspy import AliasedWarning, ExtrapolationWarning, gamlss, load
from gamlsspy.terms import Term

GRID = pd.DataFrame({"x": np.linspace(0.02, 0.98, 49)})


@pytest.fixture(scope="module")
def wave():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.random(600), "g": rng.choice(["a", "b"], 600), "z": rng.normal(size=600)})
    return data.assign(noise=0.2 * rng.normal(size=600), y=lambda d: np.sin(6 * d.x) + d.noise)


def test_fixed_lambda_is_ridge_regression(wave):
    results = gamlss("y ~ pb(x, lambda=7)", data=wave, fixed={"sigma": 0.2})
    smooth = results.get_smooth("pb(x,lambda=7)")
    basis, differences = smooth.term.basis(wave.x.to_numpy()), np.diff(np.eye(23), 2, axis=0)
    covariance = np.linalg.inv(basis.T @ basis / 0.04 + 7 * differences.T @ differences)
    hat = basis @ covariance @ basis.T
    assert_allclose(results.fitted(), hat @ wave.y / 0.04, atol=1e-8)
    assert_allclose(results.get_prediction(wave).se_mean, np.sqrt(hat.diagonal()))
    assert results.df_fit == pytest.approx(hat.trace() / 0.04) == smooth.edf + 1
    assert_allclose(basis @ smooth.coef + results.params["mu.Intercept"], results.fitted(), atol=1e-10)
    robust = results.update(cov_type="HC0").get_prediction(wave).se_mean
    meat = (
        basis.T @ (basis * ((wave.y - results.fitted()).to_numpy() / 0.04)[:, None] ** 2)
        + 7 * differences.T @ differences
    )
    assert_allclose(robust**2, (basis @ covariance @ meat @ covariance @ basis.T).diagonal())


def test_cs_is_the_smoothing_spline():
    x = np.linspace(0, 1, 26)
    y = np.sin(6 * x) + 0.2 * np.sin(70 * x)
    results = gamlss("y ~ cs(x, df=NULL, lambda=0.001)", data={"x": x, "y": y}, fixed={"sigma": 1})
    assert_allclose(results.fitted(), make_smoothing_spline(x, y, lam=0.001)(x), atol=1e-8)


@pytest.mark.parametrize(
    "term", ["pb(x, quantiles=TRUE)", "pb(x, control=pb.control(inter=40))", "pb(sqrt(x), order=3)"]
)
def test_recovers_a_known_curve(wave, term):
    assert_allclose(gamlss(f"y ~ {term}", data=wave).predict(GRID), np.sin(6 * GRID.x), atol=0.12)


def test_df_options(wave):
    assert gamlss("y ~ pb(x, df=3)", "~ cs(x, 2)", data=wave).df_by_parameter == pytest.approx(
        {"mu": 5, "sigma": 4}, abs=0.01
    )
    assert gamlss("y ~ pb(x, df=0)", data=wave).aic == pytest.approx(gamlss("y ~ x", data=wave).aic, abs=0.1)
    assert gamlss("y ~ x + pb(x)", data=wave).aic == pytest.approx(gamlss("y ~ pb(x)", data=wave).aic, abs=1e-3)


@pytest.mark.parametrize("formula", ["pb(x, by=g)", "g + pvc(x, by=g)", "pb(x) + pb(x, by=g)"])
def test_a_curve_for_each_level(wave, formula):
    data = wave.assign(y=np.where(wave.g == "a", wave.y, 2 + wave.x + wave.noise))
    results = gamlss(f"y ~ {formula}", data=data)
    assert results.converged
    assert_allclose(results.predict(GRID.assign(g="a")), np.sin(6 * GRID.x), atol=0.15)
    assert_allclose(results.predict(GRID.assign(g="b")), 2 + GRID.x, atol=0.15)
    with pytest.raises(ValueError, match="'c'"):
        results.predict(GRID.assign(g="c"))


def test_varying_coefficient(wave):
    results = gamlss("y ~ pb(x, by=z)", data=wave.assign(y=wave.z * (1 + np.sin(6 * wave.x)) + wave.noise))
    curve = results.term_effects()["pb(x, by=z)"]
    assert_allclose(curve.effect, 1 + np.sin(6 * curve.x), atol=0.2)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from(["up", "down"]), st.sampled_from(["", "x + "]))
def test_monotone(seed, direction, extra):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, 150)
    data = {"x": x, "y": np.sin(9 * x * rng.random()) + x + 0.2 * rng.normal(size=150)}
    with warnings.catch_warnings(action="ignore", category=AliasedWarning):  # x, which the monotone curve takes over
        results = gamlss(f"y ~ {extra}pbm(x, mono='{direction}')", data=data)
    assert results.converged and results.df_fit > 1.99
    assert (np.diff(results.fitted()) * (1 if direction == "up" else -1) > -1e-9).all()


def test_cyclic(wave):
    results = gamlss("y ~ pbc(x, limits=c(0, 1))", data=wave.assign(y=np.exp(np.cos(2 * np.pi * wave.x)) + wave.noise))
    assert_allclose(results.predict(GRID), np.exp(np.cos(2 * np.pi * GRID.x)), atol=0.12)
    assert_allclose(results.predict(GRID + 3), results.predict(GRID))


def test_fp_finds_the_best_powers_in_any_parameter(wave):
    x = 0.2 + 3 * wave.x
    data = wave.assign(x=x, y=1 / x + x**2 + wave.noise * np.exp(-0.6 / x))
    results = gamlss("y ~ fp(x)", "~ fp(x, npoly=1)", data=data)
    assert results.get_smooth().powers == [-1, 2] and results.df_fit == 8
    rivals = {
        p: gamlss("y ~ bfp(x, c(-1, 2))", f"~ bfp(x, {p})", data=data).llf for p in (-2, -1, -0.5, 0, 0.5, 1, 2, 3)
    }
    assert results.get_smooth(which="sigma").powers == [max(rivals, key=rivals.get)]
    assert results.llf == pytest.approx(max(rivals.values()), abs=1e-3)


def test_linear_outside_the_range(wave):
    results = gamlss("y ~ pb(x)", data=wave)
    with pytest.warns(ExtrapolationWarning, match=r"pb\(x\)"):
        outside = results.predict({"x": wave.x.max() + np.array([-1e-6, 0, 1, 2])}).to_numpy()
    assert_allclose(np.diff(outside) / [1e-6, 1, 1], outside[3] - outside[2], rtol=1e-4)


@pytest.mark.parametrize("size", [4, 30])
def test_random_intercepts_are_the_mixed_models(size):
    rng = np.random.default_rng(size)
    g = np.repeat(np.arange(60), size)
    data = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "between": rng.normal(size=60)[g]})
    data["y"] = data.x + data.between + 1.5 * rng.normal(size=60)[g] + rng.normal(size=len(g))
    results, mixed = (
        gamlss("y ~ x + between + random(g)", data=data),
        smf.mixedlm("y ~ x + between", data, groups="g").fit(),
    )
    assert_allclose(results.coef(), mixed.fe_params, atol=2e-3)
    assert_allclose(results.bse[:3], mixed.bse_fe, rtol=0.02)
    assert results.get_smooth().sd == pytest.approx(np.sqrt(mixed.cov_re.iloc[0, 0]), rel=0.01)
    assert_allclose(results.get_smooth().coef, [effect.iloc[0] for effect in mixed.random_effects.values()], atol=0.01)
    clustered = results.update(cov_type="cluster", cov_kwds={"groups": "g"})
    assert_allclose(clustered.bse[:3], results.bse[:3], rtol=0.25)


def test_crossed_terms_match_dense_algebra():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.integers(12, size=300), "b": rng.integers(5, size=300), "x": rng.normal(size=300)})
    data["y"] = np.sin(data.a) + np.cos(data.b) + rng.normal(size=300)
    results = gamlss(
        "y ~ x + random(a, lambda=2) + random(b, lambda=3)", "~ random(a, lambda=9) + random(b, lambda=5)", data=data
    )
    a, b, one = np.eye(12)[data.a], np.eye(5)[data.b], np.ones((300, 1))
    x, z = np.hstack([one, data[["x"]], a, b]), np.hstack([one, a, b])
    sigma, r = results.fitted("sigma").to_numpy()[:, None], results.resid.to_numpy()[:, None]
    cross = x.T @ (z * 2 * r / sigma)
    hessian = np.block([[x.T @ (x / sigma**2), cross], [cross.T, z.T @ (z * 2 * r**2)]])
    covariance = np.linalg.inv(hessian + np.diag(np.repeat([0, 2, 3, 0, 9, 5], [2, 12, 5, 1, 12, 5])))
    blocks = [(x.T @ (x / sigma**2), np.repeat([0, 2, 3], [2, 12, 5])), (2 * z.T @ z, np.repeat([0, 9, 5], [1, 12, 5]))]
    assert results.df_fit == pytest.approx(sum(np.linalg.solve(h + np.diag(s), h).trace() for h, s in blocks))
    assert_allclose(results.get_prediction(data).se_mean ** 2, (x @ covariance[:19, :19] @ x.T).diagonal())
    both = np.hstack([x, z * sigma])  # the gradient of mu + sigma
    bands = results.centile_bands(data, [84.1344746], method="delta")
    assert_allclose(
        (bands["upper"] - bands["estimate"]).squeeze() / stats.t.ppf(0.975, results.df_resid),
        np.sqrt((both @ covariance @ both.T).diagonal()),
        rtol=1e-4,
    )
    assert_allclose(results.get_smooth("random(b, lambda=3)").se ** 2, covariance.diagonal()[14:19])


def test_new_random_level_has_no_effect(sites):
    results = gamlss("y ~ age + random(site)", "~ random(site)", family="GA", data=sites)
    population = results.predict_all(sites[["age"]], random=False)
    assert_allclose(results.predict_all(sites.assign(site="elsewhere")), population)
    assert_allclose(np.log(population.mu), results.coef().iloc[0] + results.coef().iloc[1] * sites.age)
    assert results.predict(sites[:2].assign(site=["s01", None])).isna().tolist() == [False, True]
    assert "Random effects" in str(results.summary())


def test_many_levels_stay_sparse():
    rng = np.random.default_rng(0)
    g = rng.integers(20_000, size=100_000)
    data = {"g": g, "x": rng.random(100_000), "y": 0.7 * rng.normal(size=20_000)[g] + rng.normal(size=100_000)}
    tracemalloc.start()
    results = gamlss("y ~ x + random(g)", data=data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results.converged and peak < 2**27
    assert results.get_smooth().sd == pytest.approx(0.7, abs=0.02)


def test_contributions_sum_to_the_predictor(sites):
    results = gamlss("y ~ pb(age) + sex + poly(z, 2) + random(site) + offset(z / 50)", family="GA", data=sites)
    for center in (False, True):
        table = results.contributions(center=center)
        assert table.shape == (900, 6)
        assert_allclose(table.sum(axis=1), results.predict(type="link"))
    assert_allclose(table[["sex", "pb(age)"]].mean(), 0, atol=1e-12)
    effect = results.term_effects()["sex"].effect
    assert effect[1] - effect[0] == pytest.approx(results.params["mu.sex[T.m]"])


def test_a_users_term(wave, tmp_path):
    class fourier(Term):
        def __init__(self, x, waves=6):
            self.frequencies = np.arange(waves + 1) * np.pi / x.max()

        def basis(self, x):
            return np.cos(np.outer(x, self.frequencies))

        def penalty(self):
            return np.diag(self.frequencies**4)

    results = gamlss("y ~ fourier(x, waves=15)", data=wave)
    assert_allclose(results.predict(GRID), np.sin(6 * GRID.x), atol=0.15)
    results.save(tmp_path / "m.json")
    with pytest.raises(ValueError, match="fourier"):
        load(tmp_path / "m.json")
    assert load(tmp_path / "m.json", functions={"fourier": fourier}).predict(GRID).equals(results.predict(GRID))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("pb(g)", "text"),
        ("cs(sign(z))", "distinct"),
        ("pb(x, df=40)", "df"),
        ("pb(x, df=-1)", "df"),
        ("pb(x, lambda=-1)", "lambda"),
        ("pb(x, inter=1000000000)", "inter"),
        ("pb(x, method='REML')", "method"),
        ("pb(x, smoothness=2)", "smoothness"),
        ("pb(x, z)", "column"),
        ("fp(x, npoly=4)", "npoly"),
        ("random(g, df=5)", "df"),
    ],
)
def test_bad_terms_are_named(wave, term, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        gamlss(f"y ~ {term}", data=wave)
    assert term[:4] in str(caught.value)
