"""Structured and tied random effects, against dense Gaussian algebra, direct integrals and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, signal, special, stats
from statsmodels.tools.numdiff import approx_hess

import gamlsspy as gl
from gamlsspy.priors import Kernel, Stationary

AR1 = "ar1(factor(t) + 0 | g)"


def series(rng, groups, steps, rho=0.7, sd=0.6):
    noise = rng.normal(size=(groups, steps)) * np.append(1, np.full(steps - 1, np.sqrt(1 - rho**2)))
    return sd * signal.lfilter([1], [1, -rho], noise).ravel()


def panel(groups=12, steps=10, seed=0):
    rng, n = np.random.default_rng(seed), groups * steps
    data = pd.DataFrame({"g": np.arange(n) // steps, "t": np.arange(n) % steps, "x": rng.normal(size=n)})
    data["u"], data["north"], data["h"] = series(rng, groups, steps), rng.uniform(0, 2, n), rng.integers(4, size=n)
    return data.assign(y=1 + 0.5 * data.x + data.u + rng.normal(0, 0.4, n), count=rng.poisson(np.exp(1 + data.u)))


@pytest.fixture(scope="module")
def data():
    """With gaps, and in no order."""
    return panel().sample(105, random_state=0)


@pytest.fixture(scope="module")
def fit(data):
    return gl.gamlss(f"y ~ x + (1 | h) + {AR1}", data=data.assign(y=data.y + 0.4 * data.h))


def correlations(kind, distance, shape):
    if kind == "ar1":
        return shape[0] ** distance
    x = np.maximum(distance / shape[0], 1e-30)
    if kind == "mat":
        return x ** shape[1] * special.kv(shape[1], x) / (2 ** (shape[1] - 1) * special.gamma(shape[1]))
    return np.exp(-(x**2) if kind == "gau" else -x)


def covariance(fit, rows):
    """That of the effects of the `fit` fixture."""
    (of_h, of_t), rho = fit.variance_components().sd ** 2, fit.cor_re().estimate.item()
    g, t, h = (rows[name].to_numpy() for name in "gth")
    return of_h * (h[:, None] == h) + of_t * (g[:, None] == g) * rho ** np.abs(t[:, None] - t)


def gls(rows, matrix, reml=False):
    """The deviance, the coefficients and their covariance."""
    x, inverse = np.column_stack([np.ones(len(rows)), rows.x]), np.linalg.inv(matrix)
    spread = np.linalg.inv(x.T @ inverse @ x)
    residuals = rows.y.to_numpy() - x @ (coefs := spread @ x.T @ inverse @ rows.y)
    deviance = residuals @ inverse @ residuals + np.linalg.slogdet(2 * np.pi * matrix)[1]
    return deviance - reml * np.linalg.slogdet(spread)[1], coefs, spread


@pytest.mark.parametrize(
    ("kind", "places", "reml"),
    [
        ("ar1", "t", True),
        ("ou", "t", False),
        ("exp", "t, north", True),
        ("gau", "t, north", False),
        ("mat", "t", False),
    ],
)
def test_a_normal_fit_is_the_maximum_of_the_dense_likelihood(data, kind, places, reml):
    term = AR1 if kind == "ar1" else f"{kind}(numFactor({places}) + 0 | g)"
    fit = gl.gamlss(f"y ~ x + {term}", "~ 0 + offset(0 * x - 1)" if kind == "mat" else "~ 1", data=data, reml=reml)
    at, g = data[places.split(", ")].to_numpy(), data.g.to_numpy()
    distance = np.linalg.norm(at[:, None] - at, axis=2)

    def dense(logs):
        sd, *shape, sigma = np.exp(np.append(logs, [-1.0] * (kind == "mat")))
        effects = sd**2 * (g[:, None] == g) * correlations(kind, distance, shape)
        return gls(data, effects + sigma**2 * np.eye(len(g)), reml)

    ours = np.append(np.log([*fit.variance_components().sd, *fit.cor_re().estimate]), fit.params.iloc[2:])
    deviance, coefs, _ = dense(ours)
    assert deviance - optimize.minimize(lambda logs: dense(logs)[0], ours, options={"maxiter": 5}).fun < 1e-3
    assert fit.converged and fit.marginal_df == 5
    assert fit.params.iloc[:2].to_numpy() == pytest.approx(coefs, abs=1e-3)
    assert reml or fit.marginal_deviance == pytest.approx(deviance, abs=1e-3)


def test_the_interval_for_rho_allows_for_sigma(data):
    fit = gl.gamlss(f"y ~ x + {AR1}", data=data)
    g, t, row = data.g.to_numpy(), data.t.to_numpy(), fit.cor_re().iloc[0]

    def half_deviance(values):
        effects = values[0] * (g[:, None] == g) * np.tanh(values[1]) ** np.abs(t[:, None] - t)
        return gls(data, effects + np.exp(2 * values[2]) * np.eye(len(g)), reml=True)[0] / 2

    top = np.array([fit.cov_re().squeeze(), np.arctanh(row.estimate), fit.params.iloc[2]])
    error = np.sqrt(np.linalg.inv(approx_hess(top, half_deviance))[1, 1])
    assert np.arctanh(row.conf_high) - top[1] == pytest.approx(1.96 * error, rel=0.03)


def test_counts_have_laplaces_approximation(data):
    fit = gl.gamlss(f"count ~ 1 + {AR1}", family="PO", data=data)
    g, t, y = (data[name].to_numpy() for name in ["g", "t", "count"])

    def deviance(values):
        intercept, sd, rho = values
        prior, u = sd**2 * (g[:, None] == g) * rho ** np.abs(t[:, None] - t), np.zeros(len(y))
        precision = np.linalg.inv(prior)
        for _ in range(12):
            mu = np.exp(intercept + u)
            u += np.linalg.solve(precision + np.diag(mu), y - mu - precision @ u)
        width = np.linalg.slogdet(np.eye(len(y)) + prior * mu)[1]
        return u @ precision @ u + width - 2 * stats.poisson.logpmf(y, mu).sum()

    ours = np.array([fit.params.item(), fit.variance_components().sd.item(), fit.cor_re().estimate.item()])
    assert fit.marginal_deviance == pytest.approx(deviance(ours), abs=1e-4)
    assert np.abs(optimize.approx_fprime(ours, deviance)).max() < 0.05


@pytest.mark.parametrize("family", ["BI", "LO"])
def test_propagation_is_near_the_exact_likelihood_of_a_filter(family):
    rng, data = np.random.default_rng(1), panel(40, 15)
    latent = 2.5 * data.u + rng.logistic(size=len(data))
    data["y"] = latent if family == "LO" else 1 * (latent > 0)
    fit, y = gl.gamlss(f"y ~ 1 + {AR1}", family=family, data=data), data.y.to_numpy().reshape(40, 15, 1)
    z = np.linspace(-6, 6, 121)

    def deviance(values):
        rho, eta = values[1], values[2] + values[0] * z
        step = stats.norm.pdf(z, rho * z[:, None], np.sqrt(1 - rho**2)) * 0.1
        rows = stats.logistic.pdf(y, eta, np.exp(values[3])) if family == "LO" else special.expit((2 * y - 1) * eta)
        mass = stats.norm.pdf(z) * 0.1
        for t in range(15):
            mass = (mass * rows[:, t]) @ step
        return -2 * np.log(mass.sum(axis=1)).sum()

    ours = np.array([fit.variance_components().sd.item(), fit.cor_re().estimate.item(), *fit.params])
    assert "expectation propagation" in str(fit.summary())
    assert fit.marginal_deviance == pytest.approx(deviance(ours), abs=0.5)
    assert deviance(ours) - optimize.minimize(deviance, ours, method="Nelder-Mead", tol=0.01).fun < 0.05
    assert fit.resid.std() == pytest.approx(1, abs=0.06)


def test_a_mean_and_a_spread_can_both_wander():
    rng, data = np.random.default_rng(1), panel(25, 16)
    data["y"] = rng.normal(data.u, 0.4 * np.exp(series(rng, 25, 16, 0.8, 0.5)))
    fit = gl.gamlss(f"y ~ {AR1}", f"~ {AR1}", data=data)
    sds, rhos = fit.variance_components(0.01), fit.cor_re(0.01)
    assert fit.converged and ((sds.sd_lower < [0.6, 0.5]) & (sds.sd_upper > [0.6, 0.5])).all()
    assert ((rhos.conf_low < [0.7, 0.8]) & (rhos.conf_high > [0.7, 0.8])).all()


NEW = pd.DataFrame({"g": [0, 0, 0, 1, 99, 99], "t": [10, 12, -2, 4, 0, 1], "h": [0, 0, 1, 2, 3, 3], "x": 0.5})


def kriged(fit, new):
    """The mean of the new rows' mu given the data; its covariance were the coefficients known; and what they add."""
    old = fit.fitted_model.training.data
    whole, n = covariance(fit, pd.concat([old, new])), len(old)
    total = whole[:n, :n] + np.diag(fit.predict(which="sigma") ** 2)
    coefs, spread = gls(old, total)[1], fit.cov_params().to_numpy()[:2, :2]
    weights, (x, x_new) = np.linalg.solve(total, whole[:n, n:]).T, (np.c_[np.ones(len(d)), d.x] for d in (old, new))
    left, own = x_new - weights @ x, whole[n:, n:] - weights @ whole[:n, n:]
    return left @ coefs + weights @ old.y, own, left @ spread @ left.T


@pytest.mark.parametrize(
    "labels",
    [
        [f"Week {week}" for week in range(5, 15)],
        [f"{2020 + quarter // 4}Q{quarter % 4 + 1}" for quarter in range(10)],
        pd.Categorical(months := [9, 10, 11, 12, 1, 2, 3, 4, 5, 6], months),
        pd.Categorical(range(10), [3, 1, 4, 0, 5, 9, 2, 6, 8, 7]),
    ],
)
def test_labelled_times_keep_their_order(data, labels):
    labelled = data.assign(t=pd.Series(labels).iloc[data.t].array)
    assert gl.gamlss(f"y ~ {AR1}", data=labelled).llf == pytest.approx(gl.gamlss(f"y ~ {AR1}", data=data).llf)


@pytest.mark.parametrize("frequency", ["MS", "ME"])
def test_monthly_dates_are_a_regular_grid(data, frequency):
    dates, rows, new = pd.date_range("2020-01-01", periods=15, freq=frequency), data.query("t != 4"), [4, 10, 14]
    with pytest.warns(UserWarning, match="1 of the regular times"):
        numbered, dated = (gl.gamlss(f"y ~ {AR1}", data=own) for own in (rows, rows.assign(t=dates[rows.t])))
    expected = numbered.predict(pd.DataFrame({"g": 0, "t": new})).to_numpy()
    assert dated.predict(pd.DataFrame({"g": 0, "t": dates[new]})).to_numpy() == pytest.approx(expected)


def test_a_file_omits_places_that_are_labels(data, tmp_path):
    rows, path = data.assign(pos=[f"({t},7654)" for t in data.t]), tmp_path / "model.json"
    (fit := gl.gamlss("y ~ exp(factor(pos) + 0 | g)", data=rows)).save(path)
    assert ",7654)" not in path.read_text()
    new, old = rows.query("g == 0 and t > 6"), rows.query("g == 0 and t <= 6")
    pd.testing.assert_series_equal(gl.load(path).zscores(new, given=old), fit.zscores(new, given=old))


def test_given_rows_alone_speak_for_a_groups_level_and_its_series(data):
    rows = data.assign(y=data.y + data.g % 3)
    fit = gl.gamlss(f"y ~ (1 | g) + {AR1}", data=rows)
    new, old = rows.query("g == 0 and t > 6"), rows.query("g == 0 and t <= 3")
    pd.testing.assert_series_equal(fit.zscores(new, given=old), fit.zscores(new.assign(g=99), given=old.assign(g=99)))


def test_an_intercept_beside_each_visits_effect_has_the_nested_models_interval():
    rng, (g, f, _) = np.random.default_rng(0), np.indices((20, 3, 3)).reshape(3, -1)
    y = rng.normal(size=20)[g] + rng.normal(size=(20, 3))[g, f] + rng.normal(size=180)
    rows = pd.DataFrame({"g": g, "f": f, "y": y})
    found, nested = (
        gl.gamlss(f"y ~ (1 | g) + {term}", data=rows).variance_components().filter(like="sd").to_numpy()
        for term in ("homdiag(0 + factor(f) | g)", "(1 | g:f)")
    )
    assert found[0] == pytest.approx(nested[0], abs=0.02)
    assert found[1, 1] <= nested[1, 0] <= found[1, 2]


def test_correlated_slopes_keep_a_balanced_designs_df_at_a_variance_of_zero():
    rng, (g, t) = np.random.default_rng(6), np.indices((6, 6)).reshape(2, -1)
    rows = pd.DataFrame({"g": g, "t": t - 2.5, "a": g % 2, "y": rng.normal(size=12)[g] + rng.normal(size=36)})
    fit = gl.gamlss("y ~ a * t + (t | g)", data=rows)
    assert fit.variance_components().sd.min() < 0.05
    assert fit.anova().df_denom.to_numpy() == pytest.approx([4, 4, 4], rel=0.01)


def test_new_times_are_kriged(fit):
    mean, own, of_coefs = kriged(fit, NEW)
    assert fit.predict(NEW).to_numpy() == pytest.approx(mean, abs=1e-4)
    errors = fit.get_prediction(NEW, which="mu").summary_frame().iloc[:4, 1]
    assert errors.to_numpy() == pytest.approx(np.sqrt((own + of_coefs).diagonal()[:4]), rel=0.01)


def test_new_places_are_kriged():
    data = panel(1, 60).assign(y=lambda d: d.y + np.sin(d.t / 6))
    fit = gl.gamlss("y ~ x + exp(numFactor(t, north) + 0 | g)", "~ 0 + offset(0 * x - 1)", data=data)
    new = pd.DataFrame({"g": 0, "t": [3.5, 70], "north": 1.0, "x": 0.0})
    at = pd.concat([data, new])[["t", "north"]].to_numpy()
    whole = fit.cov_re().squeeze() * np.exp(-np.linalg.norm(at[:, None] - at, axis=2) / fit.cor_re().estimate.item())
    weights = np.linalg.solve(whole[:60, :60] + np.exp(-2) * np.eye(60), whole[:60, 60:]).T
    expected = fit.params.iloc[0] + weights @ (data.y - fit.predict(random=False))
    assert fit.predict(new).to_numpy() == pytest.approx(expected, abs=1e-4)
    variances = (whole[60:, 60:] - weights @ whole[:60, 60:]).diagonal() + np.exp(-2)
    assert fit.get_distribution(new).var() == pytest.approx(variances, rel=1e-3)


@pytest.mark.parametrize("random", [True, "marginal"])
def test_simulations_keep_the_dependence(fit, random):
    expected = kriged(fit, NEW)[1] if random is True else covariance(fit, NEW)
    drawn = np.cov(fit.simulate(NEW, 20_000, rng=0, random=random))
    assert drawn == pytest.approx(expected + np.exp(2 * fit.params.iloc[2]) * np.eye(6), abs=0.03)


def test_the_error_of_an_average_allows_for_the_correlation(fit):
    fit = fit.update(sigma_formula="~ 0 + offset(0 * x - 1)")  # or the effects would also follow sigma's error
    rows = fit.fitted_model.training.data.query("g < 2").assign(x=0.5)
    _, own, of_coefs = kriged(fit, rows)
    found = fit.marginal_means("x", newdata=rows, random=True)
    assert found.std_error.item() == pytest.approx(np.sqrt((own + of_coefs).mean()), rel=1e-4)


def test_files_and_adapting(data, tmp_path):
    fit, path = gl.gamlss(f"y ~ x + {AR1}", data=data), tmp_path / "model.json"
    for options in [{"remove_data": False}, {"levels": True}]:
        fit.save(path, **options)
        pd.testing.assert_frame_equal(gl.load(path).centiles(NEW), fit.centiles(NEW))
    fit.save(path)
    assert '"levels": [0, 1]' in json.dumps(json.loads(path.read_text()))  # the grid's step, and no more
    loaded, own = gl.load(path), NEW.query("g == 0")
    pd.testing.assert_frame_equal(loaded.cor_re(), fit.cor_re())
    pd.testing.assert_frame_equal(loaded.adapt(data.query("g == 0")).centiles(own), fit.centiles(own), atol=1e-4)


@pytest.mark.parametrize("kind", ["clusters", "parametric"])
def test_the_bootstrap_keeps_the_dependence(kind):
    fit = gl.gamlss(f"count ~ x + {AR1}", family="PO", data=panel(25, 12))
    found = gl.bootstrap(fit, 8, kind=kind, rng=0, progress=False).apply(lambda m: m.cor_re().estimate.item())
    assert np.mean(found.to_numpy()) == pytest.approx(fit.cor_re().estimate.item(), abs=0.12)
    assert np.std(found.to_numpy()) > 0.01


def test_the_ends_of_the_correlation_are_ordinary_answers():
    data = panel(20, 8)
    u = np.random.default_rng(3).normal(0, 0.6, 20)[data.g]
    data["count"] = np.random.default_rng(4).poisson(np.exp(1 + u))
    fit, plain = (gl.gamlss(f"count ~ {term}", family="PO", data=data, nodes=1) for term in (AR1, "(1 | g)"))
    assert fit.converged and 0 <= plain.marginal_deviance + 1e-3 - fit.marginal_deviance < 3
    data["count"] = np.random.default_rng(4).poisson(np.exp(1 + series(np.random.default_rng(3), 20, 8, -0.7)))
    assert gl.gamlss(f"count ~ {AR1}", family="PO", data=data).cor_re().conf_high.item() < -0.3


def test_reports(fit):
    assert "mu.ar1(t), rho" in str(fit.summary()) and "structure ar1(" in fit.describe()
    assert fit.ranef("g").index.names == ["g", "t"] and len(fit.ranef("g")) == fit.nobs
    variances = fit.variance_components().sd.to_numpy() ** 2
    assert fit.icc().to_numpy() == pytest.approx(variances / (variances.sum() + np.exp(2 * fit.params.iloc[2])))
    assert list(fit.term_effects()["ar1(0 + factor(t) | g)"].columns[:2]) == ["t", "g"]


def test_a_full_set_of_visits_gives_the_t_test_of_each():
    data = panel(24, 4).assign(arm=lambda d: d.g % 2)
    fit = gl.gamlss("y ~ 0 + factor(t) + factor(t):arm + us(0 + factor(t) | g)", data=data)
    wide, arm = data.y.to_numpy().reshape(24, 4), np.arange(24) % 2 == 1
    assert fit.pvalues.iloc[4:8].to_numpy() == pytest.approx(stats.ttest_ind(wide[arm], wide[~arm]).pvalue, rel=0.005)
    assert fit.cov_re().to_numpy() == pytest.approx((np.cov(wide[arm].T) + np.cov(wide[~arm].T)) / 2, abs=1e-3)
    assert fit.converged and not fit.warnings and fit.marginal_df == 8 + 10


@pytest.mark.parametrize("name", ["cs", "toep", "homcs", "homtoep", "diag", "homdiag"])
def test_patterns_beside_a_known_sigma(name):
    data = panel(40, 4)
    fit = gl.gamlss(f"y ~ x + {name}(0 + factor(t) | g)", "~ 0 + offset(0 * x - 2)", data=data, reml=False)
    sds, lags = 1 if "hom" in name else 4, 3 if "toep" in name else int("cs" in name)

    def deviance(values):
        sd, by_lag = np.resize(values[:sds], 4), np.resize(values[sds:], 3)
        own = np.outer(sd, sd) * linalg.toeplitz(np.append(1, by_lag)) + np.exp(-4) * np.eye(4)
        return gls(data, np.kron(np.eye(40), own))[0]

    ours = np.append(fit.variance_components().sd[:sds], fit.cor_re().estimate).astype(float)
    assert len(ours) == sds + lags == fit.marginal_df - 2
    assert fit.marginal_deviance == pytest.approx(deviance(ours), abs=1e-3)
    assert np.abs(optimize.approx_fprime(ours, deviance)).max() < 0.1


@pytest.fixture(scope="module")
def tied():
    rng, g = np.random.default_rng(0), np.arange(800) // 8
    effects = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 0.25]], 100)[g]
    data = pd.DataFrame({"g": g, "y": rng.normal(effects[:, 0], np.exp(effects[:, 1]))})
    return gl.gamlss("y ~ (1 | p | g)", "~ (1 | p | g)", data=data, reml=False)


def tied_grid(fit):
    """Mu and sigma at many effects, and their weights."""
    z = np.stack(np.meshgrid(*[np.linspace(-5, 5, 61)] * 2)).reshape(2, -1)
    mu, log_sigma = fit.params.to_numpy()[:, None] + np.linalg.cholesky(fit.cov_re("g", which="all")) @ z
    return mu, np.exp(log_sigma), special.softmax(-(z * z).sum(axis=0) / 2)


def test_tied_effects_have_the_integrals_likelihood(tied):
    mu, sigma, weights = tied_grid(tied)
    y = tied.fitted_model.training.data.y.to_numpy().reshape(100, 8, 1)
    integrals = (np.exp(-(((y - mu) / sigma) ** 2).sum(axis=1) / 2) / (2 * np.pi * sigma**2) ** 4) @ weights
    assert tied.marginal_deviance == pytest.approx(-2 * np.log(integrals).sum(), abs=0.05)
    row = tied.cor_re().iloc[0]
    assert tied.marginal_df == 5 and 0.5 < row.conf_low < 0.8 < row.conf_high < 1


def test_a_new_levels_centiles_and_draws_allow_for_the_tie(tied, tmp_path):
    mu, sigma, weights = tied_grid(tied)
    tied.save(tmp_path / "model.json")
    new = pd.DataFrame({"g": [-1]})
    ends = gl.load(tmp_path / "model.json").centiles(new, cent=[2.5, 97.5], random="marginal").to_numpy().ravel()
    assert special.ndtr((ends[:, None] - mu) / sigma) @ weights == pytest.approx([0.025, 0.975], abs=3e-4)
    assert (tied.simulate(new, 40_000, rng=0).to_numpy() > ends[1]).mean() == pytest.approx(0.025, abs=0.003)
    assert tied.get_distribution(new).spread_out(1024).sf(ends[1]).mean() == pytest.approx(0.025, abs=0.003)


def test_adapting_to_a_known_levels_rows_finds_its_tied_effects(tied):
    rows = tied.fitted_model.training.data.query("g == 0").assign(g=-1)
    found = tied.adapt(rows).ranef("g", which="all").loc[-1].to_numpy()
    precision, (mu, log_sigma) = np.linalg.inv(tied.cov_re("g", which="all")), tied.params

    def cost(b):
        return b @ precision @ b / 2 - stats.norm.logpdf(rows.y, mu + b[0], np.exp(log_sigma + b[1])).sum()

    assert found == pytest.approx(optimize.minimize(cost, [0, 0]).x, abs=2e-3)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        (f"y ~ {AR1}", {"method": "rs"}, "R's algorithm has no rule"),
        (f"y ~ {AR1}", {"sampling_weights": "north"}, "sampling weights"),
        (f"y ~ {AR1}", {"correlation": "corAR1(form = ~t | g)"}, "beside correlation="),
        (f"y ~ {AR1}", {"family": "TF", "reml": True}, "nodes=1"),
        (f"y ~ {AR1}", {"family": gl.families.mixture("NO", "NO")}, "in a mixture"),
        ("y ~ ar1(t + 0 | g)", {}, "needs a factor"),
        ("y ~ ar1(factor(t) | g)", {}, "no intercept"),
        ("y ~ ou(numFactor(g) + 0 | g)", {}, "one time or place in each group"),
        ("y ~ us(0 + factor(t) | g)", {"sigma_formula": "~ factor(t)"}, "keep the spread constant"),
        ("y ~ (1 | g) + (0 + factor(h) | g)", {}, "same effect, Intercept"),
        ("y ~ ar1(ifelse(t < 3, 'pre', ifelse(t < 6, 'mid', 'post')) + 0 | g)", {}, "order of its times"),
        ("y ~ homtoep(0 + paste('Week', t + 1) | g)", {}, "order of its times"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(ValueError, match=words):
        gl.gamlss(formula, data=panel(), **options)


def test_refusals_after_the_fit_and_past_the_limit(fit):
    with pytest.raises(ValueError, match="how many steps"):
        fit.predict(NEW.assign(t=2.5))
    with pytest.raises(ValueError, match="would repeat the times"):
        gl.bootstrap(fit, 2, kind="cases", progress=False)
    with pytest.raises(ValueError, match="limit is 3,000"):
        gl.gamlss("y ~ exp(numFactor(t, north) + 0 | g)", data=panel(1, 3001))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=8), st.floats(-2, 2), st.sampled_from(["ar1", "ou", "gau"]))
def test_a_kernels_precision_is_the_inverse_of_its_correlations(gaps, shape, kind):
    times, groups = np.cumsum(gaps).astype(float), np.arange(len(gaps)) // 4
    own = Kernel(kind, groups, times[:, None]).at(np.array([shape]))
    value = np.tanh(shape) if kind == "ar1" else np.exp(shape)
    dense = (groups[:, None] == groups) * correlations(kind, np.abs(times[:, None] - times), [value])
    assert np.linalg.inv(own.precision.times(np.eye(len(gaps)))) == pytest.approx(dense, abs=1e-5)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(2, 7), st.booleans(), st.booleans(), st.integers(0, 99))
def test_every_stationary_matrix_is_a_covariance(effects, is_exchangeable, is_homogeneous, seed):
    structure = Stationary(effects, is_exchangeable, is_homogeneous)
    matrix = structure.covariance(np.random.default_rng(seed).normal(size=structure.count), np.ones(effects))
    correlation = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    assert correlation == pytest.approx(linalg.toeplitz(correlation[0])) and np.linalg.eigvalsh(correlation)[0] > -1e-9
