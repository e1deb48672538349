"""Identities that hold for any model, on models drawn from the product of family, response, terms, effects and weights.

A feature joins by an entry in one of the tables, and a new identity by `@identity`. For a long run,

    GAMLSSPY_MODELS=2000 pytest tests/test_identities.py
"""

import io
import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal, special

import gamlsspy
from gamlsspy import families, fit_many, gamlss

MODELS, BATCH, ROWS, LEVELS = int(os.environ.get("GAMLSSPY_MODELS", 15)), 15, 180, 15
#: Two routes to one fit agree to this share of a standard error. Each stops within 0.001 of the least deviance, which
#: is 0.03 of one, and a smoothing parameter may stop anywhere on a plateau.
SAME_FIT = 0.1
#: A refit to simulated data is within this many standard errors of the model, but for about one in a million.
NOISE = 6

#: Each family, and its true parameters where the linear predictor is `eta`.
FAMILIES = {
    "NO": ("NO", lambda eta: {"mu": 5 + eta, "sigma": 0.6}),
    "TF": ("TF", lambda eta: {"mu": eta, "sigma": 0.5, "nu": 4}),
    "GA": ("GA", lambda eta: {"mu": np.exp(eta), "sigma": 0.4}),
    "IG": ("IG", lambda eta: {"mu": np.exp(eta), "sigma": 0.3}),
    "WEI": ("WEI", lambda eta: {"mu": np.exp(eta), "sigma": 2.5}),
    "LOGNO": ("LOGNO", lambda eta: {"mu": eta, "sigma": 0.5}),
    "BCCGo": ("BCCGo", lambda eta: {"mu": np.exp(eta), "sigma": 0.2, "nu": 1.5}),
    "BE": ("BE", lambda eta: {"mu": special.expit(eta), "sigma": 0.25}),
    "ZAGA": ("ZAGA", lambda eta: {"mu": np.exp(eta), "sigma": 0.4, "nu": 0.25}),
    "PO": ("PO", lambda eta: {"mu": np.exp(1.5 + eta)}),
    "NBI": ("NBI", lambda eta: {"mu": np.exp(2.5 + eta), "sigma": 0.25}),
    "ZIP": ("ZIP", lambda eta: {"mu": np.exp(2 + eta), "sigma": 0.2}),
    "BI": ("BI", lambda eta: {"mu": special.expit(eta)}),
    "OL": ("OL", lambda eta: {"mu": 1 + 2 * eta, "gap2": 2}),
    "truncated": (families.truncated("PO", low=1), lambda eta: {"mu": np.exp(1 + eta)}),
}
#: Each left side, and the families that can take it.
RESPONSES = {
    "y": lambda family: not family.binomial,
    "I(y / 4)": lambda family: family.kind != "discrete",
    "Surv(pmin(y, limit), y <= limit)": lambda family: not family.binomial and not family.categories,
    "cbind(y, n - y)": lambda family: family.binomial,
}
#: Terms in x, and the other numbers that they read. Every model also has the factor f.
TERMS = {
    "x": "",
    "x:f + n": "n",
    "poly(x, 2) + scale(z)": "z",
    "ns(x, 3)": "",
    "bs(x, df=4) + offset(z / 10)": "z",
    "x + I(z > median(z))": "z",
    "pb(x)": "",
    "s(x, k=6)": "",
    "s(x, bs='ad', k=12, m=3)": "",
    "s(x, bs='gp', k=6) + s(f, x, bs='sz', k=4)": "",
    "s(x, by=f, k=5, id=1)": "",
    "s(x, bs='cr', sp=20)": "",
    "t2(x, z, k=3)": "z",
    "cs(x, df=2)": "",
    "lo(x)": "",
    "ri(x, z, n)": "zn",
}
#: What mu's formula gains, and sigma's formula.
EFFECTS = [("", None), ("", "~ z"), (" + (1 | g)", None), (" + (1 | g) + (1 | h)", None), (" + (z | g)", "~ f")]
#: Each kind of weights, its column, and the families that can take it.
WEIGHTS = {
    None: (None, lambda family: True),
    "freq_weights": ("count", lambda family: True),
    "weights": ("count", lambda family: True),
    "sampling_weights": ("share", lambda family: True),
    "var_weights": ("count", lambda family: family.name in ("NO", "GA", "IG")),
}
#: Structures over the times t of each level of g. They suit a plain continuous response.
CORRELATIONS = ["corAR1(form = ~t | g)", None, "corARMA(form = ~t | g, p = 2)", "corExp(form = ~t | g, nugget = TRUE)"]


@dataclass
class Model:
    family: str
    response: str
    terms: str
    effects: tuple
    weights: str | None
    seed: int
    correlation: str | None = None

    @cached_property
    def data(self):
        rng, (family, truth) = np.random.default_rng(self.seed), FAMILIES[self.family]
        rows = np.arange(ROWS)
        data = pd.DataFrame({"x": rng.random(ROWS), "z": rng.normal(size=ROWS), "f": rng.choice(["a", "b"], ROWS)})
        data = data.assign(g=rows % LEVELS, t=rows // LEVELS, h=rng.integers(8, size=ROWS), n=rng.integers(4, 12, ROWS))
        data = data.assign(count=1 + rng.poisson(data.x), share=rng.uniform(1, 3, ROWS))
        eta = 0.8 * np.sin(2.5 * data.x) + 0.3 * (data.f == "b") - 0.6
        for text, levels, column in (("| g", data.g, 1), ("| h", data.h, 1), ("z |", data.g, data.z / 2)):
            eta += (text in self.effects[0]) * rng.normal(0, 0.4, LEVELS)[levels] * column
        params = truth(eta.to_numpy()) | ({"bd": data.n} if families.get_family(family).binomial else {})
        y = families.Distribution(family, params).rvs(rng=rng)
        if self.correlation:
            z = signal.lfilter([0.8], [1, -0.6], rng.normal(size=(2 * ROWS // LEVELS, LEVELS)), axis=0).ravel()[ROWS:]
            y = families.Distribution(family, params).ppf(special.ndtr(z))
        limits = rng.choice(np.quantile(y, [0.7, 0.95], method="lower"), ROWS)
        return data.assign(y=y, limit=limits).set_axis(rows[::-1])

    @property
    def right(self):
        return f"~ f + {self.terms}{self.effects[0]}"

    @property
    def options(self):
        family, column = families.get_family(FAMILIES[self.family][0]), WEIGHTS[self.weights][0]
        spread = {"sigma_formula": self.effects[1]} if "sigma" in family.parameter_names else {}
        return {"family": family, "correlation": self.correlation} | spread | ({self.weights: column} if column else {})

    def fit(self, data=None, response=None, **options):
        data = self.data if data is None else data
        return gamlss(f"{response or self.response} {self.right}", data=data, **self.options | options)

    def average(self, fit, **values):
        """The mean response over the rows, with these columns set."""
        weights = self.data[WEIGHTS[self.weights][0]] if self.weights not in (None, "var_weights") else None
        return np.average(fit.predict(self.data.assign(**values), "mean", random="marginal"), weights=weights)


@st.composite
def models(draw):
    name = draw(st.sampled_from(list(FAMILIES)))
    family = families.get_family(FAMILIES[name][0])
    response = draw(st.sampled_from([left for left, takes in RESPONSES.items() if takes(family)]))
    weights = draw(st.sampled_from([kind for kind, (_, takes) in WEIGHTS.items() if takes(family)]))
    terms, effects = draw(st.sampled_from(list(TERMS))), draw(st.sampled_from(EFFECTS))
    model = Model(name, response, terms, effects, weights, draw(st.integers(0, 2**32)))
    is_plain = "Surv" not in response and weights in (None, "var_weights") and "| h" not in effects[0]
    if is_plain and family.kind == "continuous":
        model.correlation = CORRELATIONS[model.seed % len(CORRELATIONS)]
    return model


IDENTITIES = []
identity = IDENTITIES.append


def assert_close_fits(found, expected, rows, within=SAME_FIT, same_errors=True):
    """Mu's predictor on these rows, in standard errors."""
    found, expected = (fit.get_prediction(rows, type="link", random=False) for fit in (found, expected))
    assert_allclose((found.predicted - expected.predicted) / np.maximum(found.se, expected.se), 0, atol=within)
    if same_errors:
        assert_allclose(found.se, expected.se, rtol=within)


@identity
def frequencies_equal_the_expanded_rows(model, fit):
    if model.weights == "freq_weights":
        expanded = model.fit(model.data.loc[model.data.index.repeat(model.data["count"])], freq_weights=None)
        assert_close_fits(fit, expanded, model.data)
        assert fit.nobs == expanded.nobs


@identity
def effects_equal_sums_of_predictions(model, fit):
    if np.isinf(model.average(fit)):  # effects then leave out a remote tail, and `predict` does not
        return
    x, has_n = model.data.x.clip(model.data.x.min() + 1e-5, model.data.x.max() - 1e-5), "n" in TERMS[model.terms]
    effects = fit.marginal_effects({"f": None, "x": None} | ({"n": [4, 9]} if has_n else {}))
    expected = [model.average(fit, f="b") - model.average(fit, f="a")]
    expected += [(model.average(fit, x=x + 1e-5) - model.average(fit, x=x - 1e-5)) / 2e-5]
    expected += [model.average(fit, n=9) - model.average(fit, n=4)] if has_n else []
    assert_allclose((effects.estimate - expected) / effects.std_error, 0, atol=0.01)
    if has_n or not fit.family.binomial:  # a curve otherwise holds the trials at their median
        others = ["f", *["z"] * ("z" in fit.model.sample.data), *["n"] * has_n]
        curve = fit.curve("x", at={"x": [0.3, 0.6]}, over=others)
        assert_allclose(curve.estimate, [model.average(fit, x=0.3), model.average(fit, x=0.6)], rtol=1e-6)


@identity
def a_loaded_model_equals_the_original(model, fit):
    rows = model.data[:3].assign(g=[0, 1, 99])
    for remove_data, random in ((True, "marginal"), (False, True)):  # a default file has no levels
        fit.save(file := io.StringIO(), remove_data)
        loaded = gamlsspy.load(io.StringIO(file.getvalue()))
        for method, options in (
            ("centiles", {"cent": [5, 95], "uncertainty": True}),
            ("centile_bands", {"cent": [50], "method": "delta", "n_sim": 20}),
            ("zscores", {}),
            ("simulate", {"rng": 0, "uncertainty": True}),
        ):
            found, expected = (getattr(each, method)(rows, random=random, **options) for each in (loaded, fit))
            assert_allclose(found, expected, rtol=1e-8, equal_nan=False)


@identity
def a_residual_is_the_zscore_given_the_earlier_rows(model, fit):
    if model.correlation and (model.family == "NO" or not model.effects[0]):  # other effects enter to first order
        earlier, later = model.data[model.data.t < 5], model.data[model.data.t == 5]
        assert_allclose(fit.zscores(later, given=earlier), fit.resid[later.index], atol=0.01)


@identity
def refits_equal_a_fresh_fit(model, fit):
    fresh = model.fit(part := model.data[model.data.x > 0.15])
    assert_close_fits(fit.update(data=part), fresh, part)
    gappy = model.data.assign(y=model.data.y.where(model.data.x > 0.15))
    response, trials = ("y", {"bd": "n"}) if "cbind" in model.response else (model.response, {})
    if response == "I(y / 4)":
        gappy, response = gappy.assign(y=gappy.y / 4), "y"
    table = fit_many(model.right, gappy, [response], **model.options, **trials, progress=False)[: len(fresh.params)]
    assert_allclose((table.estimate.to_numpy() - fresh.params) / fresh.bse, 0, atol=SAME_FIT)
    assert_allclose(table.std_error, fresh.bse, rtol=SAME_FIT)


@identity
def simulated_data_refit_to_the_model(model, fit):
    counted = model.weights in ("freq_weights", "weights")
    data = model.data.loc[model.data.index.repeat(model.data["count"] if counted else 1)]
    data = data.assign(y=fit.simulate(data, rng=model.seed + 1)[0].to_numpy())
    again = model.fit(data, model.response if fit.family.binomial else "y", **{model.weights: None} if counted else {})
    if not fit.fitted_model.predictors["mu"].smooths:  # a smooth would be shrunk a second time
        assert_close_fits(again, fit, model.data, NOISE, same_errors=False)
    if model.effects[0] and not model.correlation:  # which could stand in for the effects
        # An sd's error is its level means' sd over root(2 levels). f's coefficient tells how noisy those means are.
        before, after = (np.sqrt(each.cov_re("g").iloc[0, 0]) for each in (fit, again))
        noise = again.bse["mu.f[T.b]"] * np.sqrt(LEVELS) / 2
        assert abs(after - before) < NOISE * np.hypot(before, noise) / np.sqrt(2 * LEVELS)


@pytest.mark.filterwarnings("ignore::UserWarning")  # as of limits, which small samples reach; NumPy's are errors
@pytest.mark.parametrize("batch", range(-(-MODELS // BATCH)))
def test_identities(batch):
    @seed(batch)
    @settings(max_examples=BATCH, phases=[Phase.generate], derandomize=False, suppress_health_check=list(HealthCheck))
    @given(models())
    def check(model):
        fit = model.fit()
        assume(fit.converged and fit.bse["mu.Intercept"] < 10)  # at a limit of mu, its errors mean nothing
        for holds in IDENTITIES:
            holds(model, fit)

    check()
