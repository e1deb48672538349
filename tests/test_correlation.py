"""Correlated errors, against nlme, statsmodels' ARIMA and dense matrices."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, signal, special, stats

import gamlsspy as gl
from gamlsspy import gamlss
from gamlsspy.formula.correlation import parse_correlation
from gamlsspy.likelihood.copula.series import Series
from gamlsspy.likelihood.copula.structures import structure_of

AR1 = "corAR1(form = ~t | g)"
FIRMS = sm.datasets.grunfeld.load_pandas().data.query("index % 7 != 3")
FIRMS = FIRMS.assign(t=FIRMS.year - 1934, u=(FIRMS.year - 1934) ** 0.8, y=np.log(FIRMS.invest), x=np.log(FIRMS.value))
#: From validation/fits/correlation.R: the least deviance, and under REML the slope, its error and the parameters.
NLME = [
    ("", "corAR1(form = ~t | firm)", [64.35377, 0.7170953, 0.07480109, 0.9525323]),
    ("+ (1 | firm)", "corAR1()", [79.41445, 0.7282273, 0.0793232, 0.8290915]),
    ("+ re(random = ~1 | firm, correlation = corAR1())", None, [79.41445, 0.7282273, 0.0793232, 0.8290915]),
    ("", "corAR1(0.5, form = ~t | firm, fixed = TRUE)", [237.0344, 0.9857179, 0.04198946, 0.5]),
    ("+ (1 | firm)", "corCAR1(form = ~u | firm)", [61.76555, 0.7298254, 0.0786655, 0.7698734]),
    ("", "corARMA(form = ~t | firm, p = 1, q = 1)", [64.32492, 0.7151924, 0.07466948, 0.9512403, 0.01632719]),
    ("", "corCompSymm(form = ~1 | firm)", [201.1624, 0.9421067, 0.08404863, 0.776959]),
    ("", "corSymm(form = ~t | firm)", [12.30546, 0.8541827, 0.06359709, 0.9433392, 0.9708245, 0.9764762]),
    ("", "corExp(form = ~u + x | firm)", [66.21092, 0.7600042, 0.08629663, 10.36981]),
    ("", "corGaus(form = ~u | firm, nugget = TRUE)", [97.69934, 0.7617359, 0.07665728, 9.871505, 0.0860317]),
]


def panel(series=40, rows=6, sd=0.0, seed=0):
    """Gamma responses `y` and normal ones `w`, with AR(1) scores, missed visits and shuffled rows."""
    rng = np.random.default_rng(seed)
    z = signal.lfilter([0.8], [1, -0.6], rng.normal(size=(series, rows + 20)))[:, 20:].ravel()
    g, t = np.divmod(np.arange(z.size), rows)
    eta = 0.5 * (x := rng.random(z.size)) + rng.normal(0, sd, series)[g]
    y = stats.gamma.ppf(special.ndtr(z), 9, scale=np.exp(eta) / 9)
    return pd.DataFrame({"g": g, "t": t, "x": x, "y": y, "w": eta + z / 3}).sample(frac=0.9, random_state=rng)


def ar1_matrix(rows, phi):
    return np.equal.outer(*[rows.g.to_numpy()] * 2) * phi ** np.abs(np.subtract.outer(*[rows.t.to_numpy()] * 2))


def gamma(mu, sigma):
    return stats.gamma(sigma**-2, scale=np.asarray(mu) * sigma**2)


def copula_loglik(rows, mu, sigma, phi):
    """For each row of `mu`."""
    z, matrix = special.ndtri(gamma(mu, sigma).cdf(rows.y.to_numpy())), ar1_matrix(rows, phi)
    quadratic = np.vecdot(z @ (np.linalg.inv(matrix) - np.eye(len(rows))), z)
    return gamma(mu, sigma).logpdf(rows.y.to_numpy()).sum(axis=-1) - (np.linalg.slogdet(matrix)[1] + quadratic) / 2


def reloaded(fit, **options):
    fit.save(file := io.StringIO(), **options)
    return gl.load(io.StringIO(file.getvalue()))


def phi_of(fit):
    return fit.correlation_params.loc["Phi", "estimate"]


@pytest.fixture(scope="module")
def visits():
    return panel()


@pytest.fixture(scope="module")
def fit(visits):
    return gamlss("y ~ x", family="GA", data=visits, correlation=AR1)


@pytest.fixture(scope="module")
def mixed():
    data = panel(sd=0.5).eval("site = g % 5").eval("w = w + site / 2")
    return data, gamlss("w ~ x + (1 | g) + (1 | site)", data=data, correlation=AR1)


@pytest.mark.parametrize(("terms", "correlation", "expected"), NLME)
def test_a_normal_response_is_nlmes_model(terms, correlation, expected):
    found = gamlss(
        f"y ~ x {terms}", data=FIRMS[FIRMS.t <= (3 if "corSymm" in str(correlation) else 20)], correlation=correlation
    )
    assert found.converged
    assert_allclose(found.marginal_deviance, expected[0], atol=1e-3)
    figures = [found.params["mu.x"], found.bse["mu.x"], *found.correlation_params.estimate]
    assert_allclose(figures, expected[1:], rtol=2e-3, atol=1e-4)


def test_a_gamma_fit_is_the_maximum_of_the_dense_likelihood(visits, fit):
    rows = visits[visits.g < 15]

    def deviance(p):
        return -2 * copula_loglik(rows, np.exp(p[0] + p[1] * rows.x), np.exp(p[2]), p[3])

    found = fit.update(data=rows, reml=False)
    best = optimize.minimize(deviance, [0, 0.5, -1, 0.5], bounds=[(-0.3, 0.3), (0.2, 0.8), (-1.3, -0.8), (0.2, 0.8)])
    assert_allclose([*found.params, phi_of(found)], best.x, atol=1e-3)
    assert_allclose([found.aic, fit.update(data=rows).aic], best.fun + 2 * 4, atol=1e-3)
    errors = np.sqrt(np.diag(np.linalg.inv(sm.tools.numdiff.approx_hess(best.x, deviance) / 2)))
    assert_allclose([found.bse.iloc[2], found.correlation_params.std_error.item()], errors[2:], rtol=0.02)


def test_random_effects_in_a_gamma_series_match_direct_integration():
    data = panel(15, 8, sd=0.4)
    found = gamlss("y ~ x + (1 | g)", family="GA", data=data, correlation=AR1, reml=False)
    (a, b, log_sigma), sd, v = found.params, found.variance_components().sd.item(), np.linspace(-3.5, 3.5, 71)[:, None]
    with np.errstate(all="ignore"):
        parts = [
            copula_loglik(rows, np.exp(a + b * rows.x.to_numpy() + sd * v), np.exp(log_sigma), phi_of(found))
            for _, rows in data.groupby("g")
        ]
    total = np.log(np.nansum(np.exp(parts) * stats.norm.pdf(v.T) * 0.1, axis=1)).sum()
    assert_allclose(found.marginal_deviance, -2 * total, atol=0.2)  # the error of Laplace's approximation


def test_a_correlation_of_zero_leaves_the_mixed_model():
    data = panel(30, 8, sd=0.5).eval("w = w * (1 + g % 3)")
    plain = gamlss("w ~ x + (1 | p | g)", "~ (1 | p | g)", data=data, reml=False, nodes=1)
    found = plain.update(correlation="corAR1(0, ~t | g, fixed = TRUE)")
    assert_allclose([found.llf, *found.params, *found.bse], [plain.llf, *plain.params, *plain.bse], atol=2e-3)


@pytest.mark.parametrize("reml", [True, False])
def test_a_comparison_between_few_balanced_series_is_the_t_test(reml):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(8), 5)
    data = pd.DataFrame({"g": g, "arm": g % 2, "y": rng.normal(size=8)[g] + rng.normal(size=40)})
    found, means = (
        gamlss("y ~ arm", data=data, correlation="corCompSymm(~1 | g)", reml=reml),
        data.groupby("g").y.mean(),
    )
    assert_allclose(
        found.conf_int().loc["mu.arm"], stats.ttest_ind(means[1::2], means[::2]).confidence_interval(), rtol=0.01
    )


def test_a_long_series_and_its_forecasts_match_arima():
    y = 3 + signal.lfilter([1, 0.4], [1, -0.7], np.random.default_rng(1).normal(size=700))
    data, ahead = pd.DataFrame({"t": np.arange(700), "y": y}), {"t": [700, 701, 705]}
    found = gamlss("y ~ 1", data=data[::-1], correlation="corARMA(form = ~t, p = 1, q = 1)", reml=False)
    mean, log_sigma, (phi, theta) = *found.params, found.correlation_params.estimate
    innovation = np.exp(2 * log_sigma) * (1 - phi**2) / (1 + 2 * phi * theta + theta**2)
    arima = sm.tsa.ARIMA(y, order=(1, 0, 1)).filter([mean, phi, theta, innovation])
    assert_allclose(found.llf, arima.llf, atol=1e-5)
    assert_allclose(found.resid[::-1], arima.standardized_forecasts_error[0], atol=1e-6)
    forecast = arima.get_forecast(6)
    assert_allclose(found.predict(ahead, given=data), forecast.predicted_mean[[0, 1, 5]], rtol=1e-5)
    assert_allclose(found.centiles(ahead, [2.5, 97.5], given=data), forecast.conf_int()[[0, 1, 5]], rtol=1e-5)


@settings(max_examples=25)
@given(
    st.sampled_from(["corAR1()", "corCAR1()", "corARMA(p=2, q=1)", "corCompSymm()", "corSymm()", "corExp(nugget=T)"]),
    st.integers(0, 2**32),
)
def test_whitening_inverts_the_dense_matrix_for_rows_in_any_order(text, seed):
    rng, correlation = np.random.default_rng(seed), parse_correlation(text)
    assert parse_correlation(str(correlation)) == correlation
    groups, times = np.divmod(rng.permutation(30)[:20], 6)
    series = Series(correlation, structure := structure_of(correlation, np.arange(6.0)), groups, 1.0 * times[:, None])
    values = structure.values(rng.normal(0, 0.7, len(structure.bounds)), series.scale)
    dense, whitening = structure.matrix(values, series.places) * (groups[:, None] == groups), series.whitening(values)
    assert_allclose(whitening.transposed_times(whitening.times(dense)), np.eye(20), atol=1e-7)
    assert_allclose(whitening.solve(whitening.times(dense)), dense, atol=1e-7)
    assert_allclose(-2 * whitening.logdet, np.linalg.slogdet(dense)[1], atol=1e-7)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_continuous_time_may_have_any_unit(visits, fit, unit):
    found = fit.update(data=visits.assign(t=visits.t * unit), correlation="corCAR1(form = ~t | g)")
    assert_allclose([found.aic, *found.bse], [fit.aic, *fit.bse], rtol=1e-3)


@pytest.mark.parametrize("step", [2, 86_400])
def test_whole_times_may_be_far_apart(visits, fit, step):
    found = fit.update(data=visits.assign(t=visits.t * step))
    assert_allclose(phi_of(found), phi_of(fit) ** (1 / step), rtol=1e-3 / step)


@pytest.mark.parametrize(("kind", "is_ordered"), [("corAR1", True), ("corSymm", False)])
def test_a_factors_levels_keep_their_times_in_new_data(visits, kind, is_ordered):
    data, labels = visits[visits.t < 3], np.array(["pre", "mid", "end"])
    coded = data.assign(t=pd.Categorical(labels[data.t], labels, is_ordered))
    found, expected = (gamlss("w ~ x", data=d, correlation=f"{kind}(~as.integer(t) | g)") for d in (coded, data))
    later, earlier = data[data.t == 2], data[data.t == 0]
    z = reloaded(found).zscores(later.assign(t="end"), given=earlier.assign(t="pre"))
    assert_allclose(z, expected.zscores(later, given=earlier))
    assert found.correlation_params.index[0] == ("Phi" if is_ordered else "cor(pre, mid)")


def test_a_saved_model_conditions_on_earlier_visits(fit):
    earlier = pd.DataFrame({"g": ["a", "a", "b"], "t": [0, 2, 1], "x": 0.5, "y": [1.0, 2.0, np.nan]})
    later = pd.DataFrame({"g": ["a", "a", "b"], "t": [3, 5, 3], "x": 0.5, "y": 1.1})
    loaded, own = reloaded(fit), gamma(*fit.predict_all(later).iloc[0])
    r = np.array([phi_of(fit), phi_of(fit) ** 3, 0])
    centre, spread = r * special.ndtri(own.cdf(2.0)), np.sqrt(1 - r**2)
    assert_allclose(loaded.zscores(later), special.ndtri(own.cdf(later.y)))
    assert_allclose(loaded.zscores(later, given=earlier), (special.ndtri(own.cdf(1.1)) - centre) / spread)
    assert_allclose(loaded.centiles(later, sd=[2], given=earlier)[2], own.ppf(special.ndtr(centre + 2 * spread)))
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    mean = weights @ own.ppf(special.ndtr(centre + spread * nodes[:, None])) / weights.sum()
    assert_allclose(loaded.predict(later, given=earlier), mean, rtol=1e-5)
    distribution, y = loaded.get_distribution(later, given=earlier), np.array([[1.1 - 1e-5], [1.1 + 1e-5]])
    assert_allclose(distribution.pdf(1.1), np.diff(distribution.cdf(y), axis=0)[0] / 2e-5, rtol=1e-6)
    assert str(loaded.summary()) == str(fit.summary()) and AR1 in loaded.describe()


def normal_covariance(found, rows, factors):
    shared = sum(found.cov_re(name).iloc[0, 0] * np.equal.outer(*[rows[name].to_numpy()] * 2) for name in factors)
    return shared + np.exp(2 * found.params["sigma.Intercept"]) * ar1_matrix(rows, phi_of(found))


def test_given_rows_and_controls_also_tell_of_the_random_effects(mixed):
    data, found = mixed
    rows = data[data.g == 1].sort_values("t").assign(g=-1, site=-1)
    covariance, errors = normal_covariance(found, rows, ["g", "site"]), rows.w - found.predict(rows, random=False)
    innovations = np.linalg.solve(np.linalg.cholesky(covariance), errors)
    assert_allclose(found.zscores(rows[-1:], given=rows[:-1]), innovations[-1], atol=2e-3)

    controls = data[data.site == 0].eval("g = g + 100").assign(site=9)
    pulls = np.linalg.solve(
        normal_covariance(found, controls, ["g", "site"]), controls.w - found.predict(controls, random=False)
    )
    assert_allclose(found.adapt(controls).ranef("site").loc[9], found.cov_re("site").iloc[0, 0] * pulls.sum())


def test_without_a_correlation_the_given_rows_alone_speak_for_their_levels(mixed):
    data = mixed[0]
    found, earlier, later = gamlss("w ~ x + (1 | g)", data=data), data.query("g == 1 and t < 3"), data.query("g == 1")
    ratio, errors = (
        np.exp(2 * found.params.iloc[-1]) / found.cov_re().iloc[0, 0],
        earlier.w - found.predict(earlier, random=False),
    )
    expected = found.predict(later, random=False) + errors.sum() / (len(errors) + ratio)
    for model in (found, reloaded(found)):
        assert_allclose(model.predict(later, given=earlier), expected)


def test_residuals_are_decorrelated_and_checks_see_a_wrong_structure(visits, fit):
    rows = visits.sort_values(["g", "t"])
    expected = np.linalg.solve(np.linalg.cholesky(ar1_matrix(rows, phi_of(fit))), fit.zscores(rows))
    assert_allclose(fit.resid[rows.index], expected)
    assert_allclose(fit.residual_summary()["variance"], expected.var(ddof=1))
    assert not fit.check().flagged.any()
    assert fit.update(correlation="corAR1(0.1, ~t | g, fixed = TRUE)").check().flagged["autocorrelation"]


def test_simulations_keep_the_dependence(visits, fit):
    rows = visits[visits.g < 2]
    z = special.ndtri(
        gamma(fit.predict(rows), fit.predict(rows, "sigma").iloc[0]).cdf(fit.simulate(rows, 4000, rng=0).T)
    )
    assert_allclose(np.cov(z.T), ar1_matrix(rows, phi_of(fit)), atol=0.08)


@pytest.mark.parametrize("kind", [None, "parametric"])
def test_the_bootstrap_keeps_the_dependence(visits, kind):
    found = gamlss("w ~ 1", data=visits, correlation=AR1)
    phis = gl.bootstrap(found, 20, kind, n_jobs=1, rng=0, progress=False).apply(phi_of).to_numpy()
    error = found.correlation_params.std_error.item()
    assert abs(phis.mean() - phi_of(found)) < error and 0.5 < phis.std() / error < 1.6


def test_refits_keep_the_structure_unless_told_otherwise(visits):
    found, plain = gamlss("w ~ x", data=visits, correlation=AR1), gamlss("w ~ x", data=visits)
    assert found.update(correlation=None).aic == plain.aic
    assert_allclose(plain.update(correlation=AR1).aic, found.aic)
    assert_allclose(gl.lr_test(plain, found)[::2], [plain.global_deviance - found.marginal_deviance, 1])
    null = gamlss("w ~ 1", data=visits, correlation=AR1)
    assert_allclose(found.drop1().loc["mu.x", "lrt"], null.marginal_deviance - found.marginal_deviance, atol=1e-4)
    ends = found.conf_int(method="profile").loc["mu.x"]
    held = [null.update(data=visits.assign(w=visits.w - end * visits.x)).marginal_deviance for end in ends]
    assert_allclose(np.array(held) - found.marginal_deviance, stats.chi2.ppf(0.95, 1), atol=0.02)
    by_default, by_series = (gl.cross_validate(found, 3, groups=g, n_jobs=1, progress=False) for g in (None, "g"))
    assert_allclose(by_default, by_series)


def test_a_flat_trend_in_correlated_noise_stays_flat():
    data = panel(1, 300, seed=3)
    found, plain = (gamlss("w ~ x + pb(t)", data=data, correlation=own).smooth_table().iloc[0] for own in (AR1, None))
    assert found.p_value > 0.05 and found.edf < 2.5 and plain.p_value < 0.01


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("round(y) ~ x", {"family": "PO"}, r"continuous family.*ar1\("),
        ("y ~ x", {"family": "ZAGA"}, "point masses"),
        ("Surv(y, y < 2) ~ x", {}, "censored"),
        ("y ~ x", {"freq_weights": np.arange(216) % 2 + 1}, "weights"),
        ("y ~ x", {"method": "rs"}, "rs"),
        ("y ~ x", {"cov_type": "HC1"}, "HC1"),
        ("y ~ x + (1 | g)", {"family": "PE"}, "cusp"),
        ("y ~ x + (1 | t)", {}, "changes within a series"),
        ("y ~ x", {"correlation": "corAR1(form = ~t)"}, "t is repeated in rows"),
        ("y ~ x", {"correlation": "corAR1(form = ~x | g)"}, "corCAR1"),
        ("y ~ x", {"correlation": "corSymm(form = ~x | g)"}, "limit is 15"),
        ("y ~ x", {"correlation": "corAR1(form = ~1 | x)"}, "single row"),
        ("y ~ x", {"correlation": "corAR1(1.5, ~t | g, fixed = TRUE)"}, "valid correlation"),
        ("y ~ x", {"correlation": "corAR2(form = ~t | g)"}, "one of corAR1"),
        ("y ~ x", {"correlation": "corAR1(form = ~time | g)"}, "time"),
        ("y ~ x", {"correlation": "corARMA(form = ~day | g, q = 1)"}, "under 7 apart"),
        ("y ~ re(random = ~1 | g, correlation = corCAR1())", {}, "one correlation structure"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(visits, formula, options, message):
    with pytest.raises(ValueError, match=message):
        gamlss(formula, data=visits.assign(day=7 * visits.t), **{"correlation": AR1} | options)


def test_questions_that_have_no_answer_are_refused_by_name(visits, fit):
    later = visits.eval("t = t + 10")
    for message, call in {
        "get_influence": fit.get_influence,
        "break up the series": lambda: gl.bootstrap(fit, 10, "cases"),
        "same time as a given row": lambda: fit.zscores(visits, given=visits),
        "need the response": lambda: fit.centiles(later, given=visits.drop(columns="y")),
        "needs the column t": lambda: fit.centiles(later.drop(columns="t"), given=visits),
        "no longer GA": lambda: fit.predict(later, "sigma", given=visits),
        "needs newdata": lambda: fit.predict(given=visits),
        "rows are independent": lambda: gamlss("y ~ x", data=visits).predict(later, given=visits),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
