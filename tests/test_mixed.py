"""Random effects by marginal likelihood, against statsmodels, direct integration and simulated truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from gamlsspy import GAMLSS, LimitWarning, families, gamlss
from gamlsspy.fitting.marginal import first_point
from gamlsspy.fitting.marginal.integral import Restriction
from gamlsspy.fitting.rs.tuner import Tuner
from gamlsspy.model import working_problem


def grouped(levels, rows, seed=0):
    """A frame with the level g, a covariate x within levels and b between them, the effects u and v, and noise e."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(levels), rows)
    b, u, v = rng.normal(size=(3, levels))[:, g]
    x, e = rng.normal(size=(2, len(g)))
    return pd.DataFrame({"g": g, "x": x, "b": b, "u": u, "v": v, "e": e, "y": u + e}), rng


@pytest.fixture(scope="module")
def visits():
    data, _ = grouped(40, 6)
    return data.assign(t=np.tile(np.arange(6), 40)).eval("y = 1 + 0.5 * t + u + 0.3 * (u + v) * t + e")


def test_slopes_are_those_of_reml(visits):
    ours, model = gamlss("y ~ t + b + (t | g)", data=visits), smf.mixedlm("y ~ t + b", visits, "~ t", groups="g")
    reml = model.fit()
    assert_allclose(ours.coef(), reml.fe_params, atol=1e-4)
    assert_allclose(ours.bse[:3], reml.bse_fe, rtol=0.02)
    assert_allclose(ours.cov_re("g"), reml.cov_re, rtol=2e-3)
    assert_allclose(ours.ranef("g"), pd.DataFrame(reml.random_effects).T, atol=2e-3)
    assert ours.fitted("sigma").iloc[0] ** 2 == pytest.approx(reml.scale, rel=1e-3)
    assert ours.marginal_deviance == pytest.approx(-2 * model.fit(reml=False, method="powell").llf, abs=1e-3)
    assert ours.marginal_df == 7 and "Correlation" in str(ours.summary())
    assert_allclose(gamlss("y ~ re(fixed = ~t + b, random = ~t | g)", data=visits).params, ours.params)


@settings(max_examples=8)
@given(st.sampled_from([0, 2000]), st.sampled_from([1e-6, 1, 1e6]), st.integers(100))
def test_origin_units_and_row_order_do_not_matter(visits, origin, unit, seed):
    plain = gamlss("y ~ t + (t | g)", data=visits)
    moved = visits.assign(t=visits.t + origin, y=unit * visits.y).sample(frac=1, random_state=seed % 2**32)
    other = gamlss("y ~ t + (t | g)", data=moved)
    assert other.marginal_deviance - 480 * np.log(unit) == pytest.approx(plain.marginal_deviance, abs=1e-3)
    assert_allclose(other.zscores().sort_index(), plain.zscores(), atol=2e-3)


@pytest.mark.parametrize("terms", ["(1 | g) + (1 | h)", "(1 | a/g)", "(x || g)"])
def test_several_variances_maximise_the_dense_restricted_likelihood(terms):
    data, rng = grouped(24, 5)
    data = data.assign(h=rng.integers(8, size=120), a=data.g // 3)
    data["y"] += rng.normal(size=8)[data.h] + 1.5 * rng.normal(size=8)[data.a] + data.v * data.x
    same = {name: 1.0 * np.equal.outer(*[data[name].to_numpy()] * 2) for name in "gha"}
    kernels = {
        "h": [same["g"], same["h"]],
        "/": [same["a"], same["g"]],
        "||": [same["g"], same["g"] * np.outer(data.x, data.x)],
    }
    kernels, x = next(own for mark, own in kernels.items() if mark in terms), np.c_[np.ones(120), data.x]

    def deviance(logs):
        precision = np.linalg.inv(sum(np.exp(2 * s) * k for s, k in zip(logs, [*kernels, np.eye(120)])))
        residual = data.y - x @ np.linalg.solve(x.T @ precision @ x, x.T @ precision @ data.y)
        return (
            residual @ precision @ residual
            - np.linalg.slogdet(precision)[1]
            + np.linalg.slogdet(x.T @ precision @ x)[1]
        )

    fit = gamlss(f"y ~ x + {terms}", data=data)
    found = [*fit.variance_components().sd, fit.fitted("sigma").iloc[0]]
    assert_allclose(found, np.exp(optimize.minimize(deviance, np.zeros(3), method="Nelder-Mead").x), rtol=3e-3)


@pytest.mark.parametrize(("name", "rows"), [("BI", 2), ("NBI", 3), ("BE", 4), ("TF", 3)])
def test_estimates_and_errors_are_those_of_direct_integration(name, rows):
    (data, rng), family = grouped(150, rows), families.get_family(name)
    rest = {"BI": {"bd": 1}, "NBI": {"sigma": 0.5}, "BE": {"sigma": 0.3}, "TF": {"sigma": 1, "nu": 5}}[name]
    data["y"] = family.rvs(rng=rng, mu=family.links["mu"].inverse(0.5 + 0.7 * data.x + 0.9 * data.u), **rest)
    fit, z = gamlss("y ~ x + (1 | g)", family=family, data=data), np.linspace(-6, 6, 61)[:, None]

    def loglik(values):
        others = {key: np.exp(value) for key, value in zip(family.parameter_names[1:], values[2:-1])}
        others |= {"sigma": special.expit(values[2])} if name == "BE" else {}
        mu = family.links["mu"].inverse(values[0] + values[1] * data.x.to_numpy() + values[-1] * z)
        by_level = family.logpdf(data.y, mu=mu, **(rest | others)).reshape(len(z), -1, rows).sum(axis=2)
        return special.logsumexp(by_level + stats.norm.logpdf(z) + np.log(0.2), axis=0).sum()

    at = np.append(fit.params, fit.variance_components().sd)
    covariance = np.linalg.inv(-sm.tools.numdiff.approx_hess(at, loglik))
    errors = np.sqrt(covariance.diagonal())
    assert fit.converged and fit.marginal_deviance == pytest.approx(-2 * loglik(at), abs=0.1)
    assert np.abs(covariance @ sm.tools.numdiff.approx_fprime(at, loglik, centered=True) / errors).max() < 0.05
    assert_allclose(fit.bse, errors[:-1], rtol=0.03)


@pytest.mark.parametrize(
    ("name", "mu", "sigma"),
    [("GA", "x + (x | g)", "x"), ("NO", "(1 | g)", "(1 | g)"), ("WEI", "pb(x) + (1 | g) + (1 | h)", "(1 | h)")],
)
def test_the_gradient_is_that_of_the_marginal_deviance(name, mu, sigma):
    data, rng = grouped(20, 6)
    data = data.assign(
        h=rng.integers(5, size=120), w=rng.integers(1, 3, 120), y=np.exp(0.3 * (data.y + data.v * data.x))
    )
    fit = gamlss(f"y ~ {mu}", f"~ {sigma}", family=name, data=data, freq_weights="w", restrain=False)
    likelihood, coefs, thetas = working_problem(fit.fitted_model)
    with np.errstate(all="ignore"):
        surface = (top := first_point(Tuner(likelihood, thetas), coefs)).surface
        at, direction = top.coefs + 0.05 * rng.normal(size=(2, len(top.coefs))) / np.sqrt(surface.mass)
        direction -= top.coefs
        ahead, behind = (surface.evaluate(at + side * 0.003 * direction).deviance for side in (1, -1))
        assert -2 * surface.evaluate(at).gradient @ direction == pytest.approx((ahead - behind) / 0.006, rel=1e-3)


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "x + (x | g)",
        "pb(x) + (x | a) + (1 | g)",
        "(x || g) + (1 | h)",
        "(x | g) + (1 | k)",
        "(1 | g) + (x | pair) + (1 | a)",
    ],
)
def test_the_closed_form_is_the_slope_of_the_gradient_for_a_normal_response(terms, restricted):
    data, rng = grouped(150, 4)
    data = data.assign(a=data.g // 12, pair=data.g // 3, h=rng.integers(6, size=600), k=rng.integers(120, size=600))
    data["y"] += data.v * data.x + np.sin(2 * data.x) + np.cos(data.a) + np.cos(data.h) + np.cos(data.k)
    likelihood, coefs, thetas = working_problem(gamlss(f"y ~ {terms}", data=data).fitted_model)
    surface = (top := first_point(Tuner(likelihood, thetas), coefs)).surface
    if restricted:
        surface.restriction = Restriction(0, surface.layout.penalty(thetas).diagonal)
    at = top.coefs + 0.1 * rng.normal(size=len(top.coefs))
    direction, known = rng.normal(size=len(at)), surface.evaluate(at).closed_form
    ahead, behind = (surface.evaluate(at + side * 1e-4 * direction).gradient for side in (1, -1))
    assert_allclose(known @ direction, (behind - ahead) / 2e-4, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("is_nested", [False, True])
def test_large_factors_predict_as_the_mixed_model_equations_do(is_nested):
    data, rng = grouped(200, 4)
    data["h"] = (data.g if is_nested else rng.permutation(800)) % 130
    fit = gamlss("I(y + cos(h)) ~ x + (1 | g) + (1 | h)", data=data)
    columns, sigma = np.c_[np.ones(800), data.x, np.eye(200)[data.g], np.eye(130)[data.h]], fit.fitted("sigma").iloc[0]
    prior = np.repeat([0, *fit.variance_components().sd ** -2.0], [2, 200, 130])
    hat = columns @ np.linalg.solve(columns.T @ columns + np.diag(prior) * sigma**2, columns.T)
    predicted = fit.get_prediction()
    assert_allclose(predicted.predicted, hat @ (data.y + np.cos(data.h)), atol=2e-3)
    assert_allclose(predicted.se, sigma * np.sqrt(hat.diagonal()), rtol=5e-3)
    assert fit.df_fit == pytest.approx(hat.trace() + 1, rel=1e-6)


@pytest.mark.parametrize(("sd", "nodes"), [(0.1, 3), (1.0, 9)])
def test_few_nodes_are_used_only_where_they_give_the_integral(sd, nodes):
    data, rng = grouped(200, 3)
    fit = gamlss("y ~ (1 | g)", family="GA", data=(data := data.assign(y=rng.gamma(8, np.exp(sd * data.u)))))
    z = np.linspace(-7, 7, 281)[:, None]
    mu, sigma = np.exp(fit.params.iloc[0] + fit.variance_components().sd.item() * z), np.exp(fit.params.iloc[1])
    by_level = stats.gamma.logpdf(data.y, sigma**-2, scale=mu * sigma**2).reshape(len(z), -1, 3).sum(axis=2)
    exact = -2 * special.logsumexp(by_level + stats.norm.logpdf(z) + np.log(0.05), axis=0).sum()
    assert f"{nodes}-point" in fit.fitted_model.marginal.method.split(", ")[1].split()
    assert fit.marginal_deviance == pytest.approx(exact, abs=1e-3)


def test_a_balanced_between_level_test_is_the_t_test_of_the_means():
    data, _ = grouped(6, 20)
    exact = smf.ols("y ~ b", data.groupby("g").mean()).fit()
    assert_allclose(gamlss("y ~ b + (1 | g)", data=data).conf_int()[:2], exact.conf_int(), rtol=0.01)
    nearly_normal = gamlss("I(y + 1000) ~ b + (1 | g)", data=data, family=families.GA(mu_link="identity"))
    assert_allclose(nearly_normal.conf_int().loc["mu.b"], exact.conf_int().loc["b"], rtol=0.03)


def test_sigma_and_new_rows_of_known_levels_on_pairs():
    data, rng = grouped(3000, 2)
    fit = gamlss("y ~ random(g)", data=data)
    assert fit.fitted("sigma").iloc[0] == pytest.approx(1, abs=0.04)
    later = data.assign(y=data.u + rng.normal(size=6000))
    for z in (
        fit.resid,
        fit.zscores(later),
        fit.zscores(data.assign(g=-1)),
        fit.zscores(data[["y"]], random="marginal"),
    ):
        assert (z.abs() > 1.96).mean() == pytest.approx(0.05, abs=0.01)
    assert fit.zscores(data, random=False).std() == pytest.approx(np.sqrt(2), rel=0.04)


def test_intervals_for_sigma_and_the_effects_cover():
    hits = []
    for seed in range(60):
        fit = gamlss("y ~ (1 | g)", data=grouped(100, 3, seed)[0])
        sigma, sd = fit.conf_int().iloc[1], fit.variance_components().iloc[0]
        hits.append([sigma[0] < 0 < sigma[1], sd.sd_lower < 1 < sd.sd_upper])
    assert (np.mean(hits, axis=0) > 0.86).all()  # 95% less three standard errors


def test_a_new_level_is_integrated_over(visits):
    fit, new = gamlss("y ~ t + (t | g)", data=visits), pd.DataFrame({"t": [0, 5], "g": "new"})
    z = np.c_[np.ones(2), new.t]
    sd = np.sqrt(fit.fitted("sigma").iloc[0] ** 2 + np.diag(z @ fit.cov_re().to_numpy() @ z.T))
    assert_allclose(fit.centiles(new, [97])[97], fit.predict(new) + stats.norm.ppf(0.97) * sd)
    assert_allclose(fit.centiles(new[["t"]], [97], random="marginal"), fit.centiles(new, [97]))
    counts = gamlss(
        "n ~ (1 | g)", family="PO", data=visits.assign(n=np.random.default_rng(0).poisson(np.exp(visits.u)))
    )
    mean = np.exp(counts.params.iloc[0] + counts.cov_re().iloc[0, 0] / 2)
    assert counts.predict(new, "mean").iloc[0] == pytest.approx(mean, rel=1e-3)
    with pytest.raises(ValueError, match="'marginal'"):
        fit.predict(new, random="population")


def test_earlier_visits_give_the_conditional_distribution_of_the_next(visits):
    fit, child = gamlss("y ~ t + (t | g)", data=visits), pd.DataFrame({"g": "new", "t": [0, 1, 4], "y": [3.0, 4.5, 0]})
    z, centre = np.c_[np.ones(3), child.t], fit.predict(child).to_numpy()
    joint = z @ fit.cov_re().to_numpy() @ z.T + fit.fitted("sigma").iloc[0] ** 2 * np.eye(3)
    slopes = np.linalg.solve(joint[:2, :2], joint[:2, 2])
    following = fit.adapt(child[:2]).get_distribution(child[2:])
    assert following.mean().item() == pytest.approx(centre[2] + slopes @ (child.y[:2] - centre[:2]))
    assert following.var().item() == pytest.approx(joint[2, 2] - slopes @ joint[:2, 2])


def test_nested_and_crossed_levels_score_new_rows_well():
    data, rng = grouped(600, 3)
    data = data.assign(a=data.g // 4, h=rng.integers(8, size=1800))
    signal = 2 * data.u + 2 * rng.normal(size=150)[data.a] + 3 * rng.normal(size=8)[data.h]
    fit = gamlss("y ~ (1 | a/g) + (1 | h)", data=data.assign(y=signal + data.e))
    assert fit.resid.std() == pytest.approx(1, abs=0.03)
    assert fit.zscores(data.assign(y=signal + rng.normal(size=1800))).std() == pytest.approx(1, abs=0.06)


def test_effects_in_sigma():
    data, rng = grouped(400, 5)
    fit = gamlss("y ~ (1 | g)", "~ (1 | g)", data=data.eval("y = u + exp(0.5 * v) * e"))
    assert_allclose(fit.variance_components().sd, [1, 0.5], atol=0.1)
    later = data.assign(e=rng.normal(size=2000)).eval("y = u + exp(0.5 * v) * e")
    assert fit.zscores(later).std() == pytest.approx(1, abs=0.06) and fit.resid.std() == pytest.approx(1, abs=0.06)
    for seed in range(3):
        sd = gamlss("y ~ random(g)", "~ random(g)", data=grouped(100, 2, seed)[0]).variance_components().sd
        assert 0.7 < sd[0] < 1.3 and sd[1] < 0.4


@pytest.mark.parametrize(("family", "rows"), [("BCCGo", 2), ("BCPEo", 5)])
def test_shapes_stay_sober_on_small_levels(family, rows):
    fit = gamlss("exp(0.2 * y) ~ (1 | g)", family=family, data=grouped(100, rows)[0])
    shapes = fit.predict_all().iloc[0]
    assert fit.converged and abs(shapes["nu"]) < 1 and 1.4 < shapes.get("tau", 2) < 3


def test_a_variance_of_zero_and_a_correlation_of_one_are_ordinary_answers():
    data, _ = grouped(40, 6)
    data["e"] -= data.groupby("g").e.transform("mean")
    data["p"] = special.expit(0.3 * data.e + 0.2 * data.b)
    fit, plain = gamlss("p ~ b + random(g)", family="BE", data=data), gamlss("p ~ b", family="BE", data=data)
    assert fit.converged and not fit.warnings and fit.variance_components()[["sd", "sd_lower"]].eq(0).all(axis=None)
    assert_allclose([*fit.params, *fit.bse], [*plain.params, *plain.bse], rtol=1e-3, atol=1e-5)
    data["t"] = np.tile([-1, 1], 120)
    data["e"] -= data.groupby(["g", "t"]).e.transform("mean")
    tied = gamlss("I(u * (2 + t) + e) ~ (t | g)", data=data)
    assert tied.converged and np.linalg.det(tied.cov_re()) < 1e-4 * np.prod(np.diag(tied.cov_re()))


def test_frequencies_are_repeated_rows():
    data, rng = grouped(30, 4)
    data = data.assign(n=rng.poisson(np.exp(1 + data.u)), w=rng.integers(1, 4, 120))
    weighted = gamlss("n ~ x + (1 | g)", family="PO", data=data, freq_weights="w")
    repeated = gamlss("n ~ x + (1 | g)", family="PO", data=data.loc[data.index.repeat(data.w)])
    assert_allclose([*weighted.bse, weighted.marginal_deviance], [*repeated.bse, repeated.marginal_deviance], rtol=1e-4)


def test_rs_solves_the_equations_that_r_solves():
    data, rng = grouped(60, 4)
    data["k"] = 1.0 * (rng.random(240) < special.expit(data.x + 1.5 * data.u))
    fit = gamlss("k ~ x + random(g)", family="BI", data=data, method="rs", c_crit=1e-6)
    p, smooth = fit.fitted(), fit.get_smooth()
    information = (p * (1 - p)).groupby(data.g).sum()
    df = (information / (information + smooth.lam)).sum()
    assert smooth.sd**2 == pytest.approx((smooth.coef**2).sum() / df, rel=1e-2)
    assert smooth.sd**2 * smooth.lam == pytest.approx(((data.k - p) ** 2 / (p * (1 - p))).sum() / (240 - df), rel=1e-3)
    assert_allclose(fit.predict(which="mean"), p)  # a known level's effect is plugged in


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ (1 | row)", r"\(1 \| row\) has 60 effects"),
        ("y ~ (x | g)", r"\(1 \+ x \| g\) has 60 effects"),
        ("y ~ random(g) + (1 | g)", "cannot be told apart"),
        ("b ~ (1 | g)", "same on all rows of each level of g"),
        ("y ~ (x + I(2 * x) | row %% 3)", "combination of its other effects"),
    ],
)
def test_too_many_effects_are_refused_by_name(formula, message):
    with pytest.raises(ValueError, match=message):
        GAMLSS(formula, grouped(30, 2)[0].assign(row=np.arange(60))).fit()


def test_a_term_that_the_fixed_ones_repeat_is_named():
    with pytest.warns(LimitWarning, match=r"variance of \(1 \| g\)"):
        gamlss("y ~ factor(g) + (1 | g)", data=grouped(8, 5)[0])


@pytest.mark.parametrize("rows", [3, 50])
def test_a_model_with_no_fixed_coefficient(rows):
    data, rng = grouped(20, rows)
    data["y"] = rng.poisson(np.exp(0.7 * data.u))
    fit = gamlss("y ~ 0 + (1 | g)", family="PO", data=data)
    effects = np.linspace(-6, 6, 2401)
    by_level = pd.DataFrame(stats.poisson.logpmf(data.y.to_numpy()[:, None], np.exp(effects))).groupby(data.g).sum()

    def deviance(sd):
        prior = stats.norm.logpdf(effects, scale=sd) + np.log(effects[1] - effects[0])
        return -2 * special.logsumexp(by_level + prior, axis=1).sum()

    best = optimize.minimize_scalar(deviance, bounds=(0.1, 2))
    assert fit.variance_components().sd.item() == pytest.approx(best.x, rel=0.01)


def test_a_smooth_shape_beside_random_effects():
    """The warm-up leaves the shape alone, so its curve has no lambda when the marginal climb begins."""
    data, rng = grouped(20, 40)
    data["y"] = data["u"] + families.SN2().rvs(rng=rng, mu=0, sigma=1, nu=np.exp(0.5 * np.sin(2 * data["x"])))
    results = gamlss("y ~ (1 | g)", nu_formula="~ pb(x)", family="SN2", data=data)
    assert results.converged
    assert_allclose(np.log(results.predict({"x": [-0.8, 0.8]}, which="nu", random=False)), [-0.5, 0.5], atol=0.2)


@pytest.mark.parametrize("seed", [8, 28])
def test_a_correlation_of_one_is_certified_under_a_cusp(seed):
    """The true slopes do not vary, and in these samples their estimates line up with the intercepts."""
    rng = np.random.default_rng(seed)
    rows = rng.choice([400, 1500])
    x, g = rng.random(rows), rng.integers(30, size=rows)
    y = x + rng.normal(0, 0.5, 30)[g] + rng.standard_t(rng.choice([6, 30]), rows)
    results = gamlss("y ~ x + (x | g)", family="PE", data={"x": x, "g": g, "y": y}, nodes=1)
    covariance = results.cov_re("g").to_numpy()
    assert results.converged and covariance[0, 1] ** 2 == pytest.approx(covariance.diagonal().prod(), rel=0.01)


@pytest.mark.filterwarnings("ignore::gamlsspy.LimitWarning")  # the effects in sigma can stand in for the tails
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["JSU", "ST3"])
def test_effects_in_mu_and_sigma_of_levels_that_mostly_have_one_row(family, seed):
    """Such a level's effect in mu leaves no residual, so the joint likelihood grows without end as its sigma falls."""
    rng = np.random.default_rng(seed)
    g, x, (u, v) = rng.integers(150, size=200), rng.normal(size=200), rng.normal(size=(2, 150))
    data = {"g": g, "x": x, "y": 0.3 * x + 0.4 * u[g] + 0.25 * np.exp(0.3 * v[g]) * rng.standard_t(4, 200)}
    whole = gamlss("y ~ x + (1 | g)", sigma_formula="~ (1 | g)", family=family, data=data)
    assert whole.converged
    assert whole.coef()["x"] == pytest.approx(0.3, abs=0.1)
    assert whole.bse.iloc[1] == pytest.approx(0.03, rel=0.4)
    assert whole.variance_components().sd.iloc[0] == pytest.approx(0.4, rel=0.25)
