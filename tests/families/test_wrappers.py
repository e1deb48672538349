"""Clipped and inflated families, against independent values."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from gamlsspy import choose_family, families, gamlss, load
from gamlsspy.families import Distribution, clipped, inflated, mixture, truncated
from tests.families import contract

CASES = [
    (clipped("LO", low=0), {"mu": 0.4, "sigma": 1.5}),
    (clipped("GA", 1, 6), {"mu": 3, "sigma": 0.7}),
    (clipped("NBI", 1, 8), {"mu": 4, "sigma": 0.5}),
    (clipped("ZAGA", high=5), {"mu": 3, "sigma": 0.7, "nu": 0.2}),
    (inflated("LOGNO"), {"mu": 1, "sigma": 0.5, "xi0": 0.3}),
    (inflated("NO", [-0.5, 2]), {"mu": 1, "sigma": 2, "xim0_5": 0.3, "xi2": 0.2}),
    (inflated("PO", [0, 7]), {"mu": 4, "xi0": 0.3, "xi7": 0.2}),
    (inflated("NBI", 300), {"mu": 250, "sigma": 0.1, "xi300": 0.2}),
    (inflated(truncated("GA", low=2)), {"mu": 3, "sigma": 0.7, "xi0": 0.4}),
    (inflated(clipped("NO", low=0)), {"mu": 1, "sigma": 2, "xi0": 0.1}),
]
every_case = pytest.mark.parametrize(("family", "params"), CASES, ids=[family.name for family, _ in CASES])


@every_case
def test_the_contract(family, params):
    dist = Distribution(family, params)
    if "truncated" not in family.name:  # the contract's quadrature does not know of that jump
        contract.density_accumulates_to_cdf(dist)
        contract.moments_match_the_density(dist)
    contract.tails_are_complementary(dist)
    contract.quantiles_invert_the_tails(dist)
    contract.samples_follow_the_cdf(dist)
    contract.derivatives_match_differences(dist)
    assert families.from_dict(json.loads(json.dumps(family.to_dict()))) == family == pickle.loads(pickle.dumps(family))


@every_case
def test_scores_are_those_of_evenly_spread_quantiles(family, params):
    dist, p = Distribution(family, params), (np.arange(10_000) + 0.5) / 10_000
    draws, y = dist.ppf(p), dist.ppf([0.02, 0.6, 0.99])
    crps = 2 * np.mean(((y[:, None] < draws) - p) * (draws - y[:, None]), axis=1)
    assert_allclose(dist.crps(y), crps, rtol=1e-3)
    assert dist.expected_shortfall(0.5) == pytest.approx(draws[5000:].mean(), rel=1e-3)
    assert dist.expected_shortfall(0.5, "lower") == pytest.approx(draws[:5000].mean(), rel=1e-3, abs=1e-3)
    assert dist.mean() == pytest.approx(draws.mean(), rel=1e-3)


@given(st.floats(-6, 6), st.floats(0.1, 3))
def test_a_clipped_normal_has_tobins_mean(mu, sigma):
    mean = mu * stats.norm.cdf(mu / sigma) + sigma * stats.norm.pdf(mu / sigma)
    assert clipped("NO", low=0).mean(mu=mu, sigma=sigma) == pytest.approx(mean, rel=1e-7, abs=1e-300)


def test_clipping_fits_as_censoring_does_and_predicts_the_bound():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300)})
    data["y"] = np.maximum(0.8 * data.x + rng.logistic(size=300), 0)

    def deviance(b):
        logistic = stats.logistic(b[0] + b[1] * data.x, np.exp(b[2]))
        return -2 * np.where(data.y > 0, logistic.logpdf(data.y), logistic.logcdf(0)).sum()

    fit, best = gamlss("y ~ x", family=clipped("LO", low=0), data=data), optimize.minimize(deviance, np.zeros(3))
    assert fit.global_deviance == pytest.approx(best.fun, abs=1e-3)
    fit.save(file := io.StringIO())
    again = load(io.StringIO(file.getvalue()))
    assert (again.centiles(data, 5)[5] == 0).all()
    mu, sigma = best.x[0] + best.x[1] * data.x, np.exp(best.x[2])
    assert_allclose(again.predict(data, "mean"), sigma * np.logaddexp(0, mu / sigma), rtol=2e-3)
    table = choose_family(fit, ["NO", "LO", "ZAGA"], progress=False)
    assert table.deviance["clipped(LO(), low=0)"] == pytest.approx(best.fun, abs=1e-3)
    assert table.deviance.notna().all()


@pytest.mark.parametrize(
    ("named", "base", "at"), [("ZAGA", "GA", 0), ("ZINBI", "NBI", 0), ("BEINF", "BE", [0, 1])], ids=str
)
def test_inflation_gives_the_named_families(named, base, at):
    family, x = families.get_family(named), np.linspace(-1, 1, 300)
    values = {"mu": 0.6 if named == "BEINF" else 4, "sigma": 0.4, "nu": special.expit(x - 1), "tau": 0.3}
    data = {"x": x, "y": family.rvs(rng=1, **{name: values[name] for name in family.parameter_names})}
    ours = gamlss("y ~ x", formulas={"xi0": "~ x"}, family=inflated(base, at), data=data)
    theirs = gamlss("y ~ x", nu_formula="~ x", family=named, data=data)
    assert_allclose(ours.params, theirs.params, atol=2e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: clipped("GA", low=0), "inflated"),
        (lambda: clipped("NO", 2, 1), "low below high"),
        (lambda: clipped("NO", low="limit"), "Surv"),
        (lambda: clipped("PO", high=2.5), "whole"),
        (lambda: inflated("PO", 0.5), "whole"),
        (lambda: inflated("NO", []), "at must"),
        (lambda: inflated("BI", 3), "only at 0"),
        (lambda: families.get_family("logitSSTInf0to1"), r'inflated\("logitSST", at=\[0, 1\]\)'),
        (lambda: families.get_family("gamlssZadj(BCT)"), r'inflated\("BCT", at=0\)'),
        (lambda: gamlss("y ~ 1", family=inflated("GA", -1), data={"y": [-1, -0.5, 2, 3]}), "y is -0.5"),
    ],
)
def test_what_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_wrapped_mixture_is_still_fitted_as_a_mixture():
    rng = np.random.default_rng(0)
    data = {"y": np.maximum(rng.normal(rng.choice([0.5, 6], 300), 1), 0)}
    fit = gamlss("y ~ 1", family=clipped(mixture("NO", "NO"), low=0), data=data)
    assert_allclose(fit.predict_all().iloc[0], [0.5, 1, 6, 1, 0.5], atol=0.25)
    assert (fit.membership()[1][data["y"] == 0] > 0.999).all()
