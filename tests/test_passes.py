"""The work that a fit saves, against the same sums done afresh or by SciPy."""

import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gamlsspy import GAMLSS, gamlss, terms
from gamlsspy.autodiff import Graph, Program
from gamlsspy.model import working_problem
from gamlsspy.terms.thin_plate import ThinPlate
from gamlsspy.threads import dots

seeds = st.integers(0, 2**32 - 1)


def sample(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(rows), "z": rng.normal(size=rows), "g": rng.choice(list("abc"), rows)})
    mean, sigma = np.exp(np.sin(5 * data["x"])), np.exp(-1 + 0.5 * np.cos(4 * data["x"]))
    return data.assign(y=rng.gamma(sigma**-2, mean * sigma**2))


@given(seeds)
def test_a_program_that_reuses_memory_gives_numpys_values_and_spares_its_inputs(seed):
    rng, graph = np.random.default_rng(seed), Graph()
    arrays = [rng.normal(size=shape) for shape in [(4,), (3, 1), (3, 4), ()]]
    nodes, values = [graph.input(name) for name in "abcd"], [array.copy() for array in arrays]
    steps = [operator.add, operator.sub, operator.mul, lambda a, b: 2 - np.tanh(a), lambda a, b: np.where(a < b, a, b)]
    for _ in range(12):
        step, (i, j) = steps[rng.integers(len(steps))], rng.integers(len(nodes), size=2)
        nodes.append(step(nodes[i], nodes[j]))
        values.append(step(values[i], values[j]))
    for found, expected in zip(Program(nodes[-3:], nodes[:4]).run(arrays), values[-3:]):
        assert_allclose(np.broadcast_to(found, (3, 4)), np.broadcast_to(expected, (3, 4)), rtol=1e-9, atol=1e-12)
    for array, original in zip(arrays, values):
        assert_array_equal(array, original)


@given(seeds, st.sampled_from([(), (1,), (5,)]), st.integers(0, 40_000))
def test_a_product_in_parts_is_the_product(seed, shape, count):
    rng = np.random.default_rng(seed)
    array, vector = rng.random((*shape, count + 7))[..., 7:], rng.random(count)
    assert_allclose(dots(array, vector), array @ vector, rtol=1e-12)


MODELS = [
    GAMLSS("y ~ pb(x) + g", sample(300), sigma_formula="~ z", family="BCCGo").sample,
    GAMLSS("y ~ x + z", sample(9000), sigma_formula="~ g", family="GA").sample,
    GAMLSS("y ~ x + (1 | g)", sample(300), family="GA").sample,
]


@given(seeds, st.sampled_from(range(len(MODELS))))
@np.errstate(all="ignore")
def test_a_pass_does_not_depend_on_those_before_it(seed, which):
    rng, used = np.random.default_rng(seed), MODELS[which].likelihood()
    coefs = np.zeros(used.layout.size)
    for _ in range(5):
        moved = used.layout.owner == rng.integers(4)
        coefs[moved] = 0.01 * rng.normal(size=moved.sum())  # in place, as a careless caller would
        active, kind = [((0,), "scoring"), ((1,), "scoring"), (used.free, "observed")][rng.integers(3)]
        found, expected = (own.evaluate(coefs, active, kind) for own in (used, MODELS[which].likelihood()))
        assert found.deviance == expected.deviance
        assert_array_equal(found.gradient, expected.gradient)
        assert_array_equal(found.hessian.head, expected.hessian.head)


@pytest.mark.parametrize("rows", [200, 3000, 60_000])
def test_a_smooth_fit_reports_the_deviance_and_errors_of_its_own_estimates(rows):
    data = sample(rows)
    data.loc[:1, "g"] = "rare"  # a step can move these two rows far, and hardly show in the deviance
    results = gamlss("y ~ pb(x) + g", "~ pb(x)", family="GA", data=data, restrain=False)
    mu, sigma = results.fitted("mu"), results.fitted("sigma")
    deviance = -2 * stats.gamma.logpdf(data["y"], sigma**-2, scale=mu * sigma**2).sum()
    assert results.global_deviance == pytest.approx(deviance, abs=1e-9 * rows)
    assert ((data["y"] / mu - 1) / sigma**2)[:2].sum() == pytest.approx(0, abs=1e-3)

    likelihood, coefs, thetas = working_problem(results.fitted_model)
    information = likelihood.evaluate(coefs, likelihood.free, "exact").hessian.plus(likelihood.layout.penalty(thetas))
    errors = np.sqrt(np.linalg.inv(information.head).diagonal())
    assert_allclose(np.sqrt(results.fitted_model.given_smoothing.diagonal()), errors, rtol=3e-3)


@pytest.mark.parametrize("noise", [1.0, 1e-3, 1e-8])
def test_a_scale_far_from_its_start_is_reached_in_two_cycles(noise):
    data = sample(100).assign(y=lambda d: d["x"] + noise * d["z"])
    results = gamlss("y ~ x", data=data)
    residuals = data["y"] - np.polyval(np.polyfit(data["x"], data["y"], 1), data["x"])
    assert results.fitted("sigma").iloc[0] == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=1e-6)
    assert results.n_cycles == 2


@pytest.mark.parametrize("x", [np.arange(9000.0), np.arange(9000.0)[::-1] // 1000, np.r_[np.zeros(8000), 1:900]])
def test_a_spline_covers_all_rows_whatever_their_order(x):
    assert_array_equal(terms.pb(x).knots, terms.pb(np.unique(x).repeat(10)[::-1], inter=20).knots)
    assert terms.pb(x).limits == [x.min(), x.max()]


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ pb(x) + g + z"])
def test_threads_do_not_change_a_fit(formula, monkeypatch):
    data, found = sample(260_000), []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results = gamlss(formula, family="GA", data=data)
        found.append([*results.params, *results.bse])
    assert_array_equal(*found)


@pytest.mark.parametrize("rare", [0, 2])
def test_a_fit_that_starts_from_a_sample_of_the_rows_ends_at_the_same_maximum(rare):
    data = sample(60_000).assign(y=lambda d: np.random.default_rng(1).negative_binomial(2, 1 / (1 + d["y"])))
    data.loc[data.index[data["y"] > 0][:rare], "g"] = "rare"  # a level that the sample lacks
    results, whole = (gamlss("y ~ x + g", "~ z", family="NBI", data=data, start_from=s) for s in (None, {"sigma": 1}))
    assert results.converged
    assert_allclose(results.params, whole.params, atol=1e-6)
    assert_allclose(results.bse, whole.bse, rtol=1e-5)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("rows", [300, 1500])
def test_a_thin_plate_of_one_variable_is_the_sum_that_defines_it(rows, order):
    x = np.random.default_rng(order).gamma(2, size=rows)
    term, new = ThinPlate(x, order=order), np.linspace(-1, 12, 200)
    points = (new[:, None] - term.ranges.mean()) / term.units
    radial, powers = (-1) ** order * np.abs(points - term.knots.T) ** (2 * order - 1), points ** np.arange(order)
    assert_allclose(term.basis(new)[:, order:], np.hstack([radial, powers]) @ term.mixing, rtol=1e-7, atol=1e-7)


def test_a_smooth_in_two_formulas_is_fitted_as_if_each_had_its_own():
    data = sample(2000).eval("copy = x")
    shared, apart = (gamlss("y ~ s(x) + g", f"~ s({name})", family="GA", data=data) for name in ("x", "copy"))
    assert_allclose(shared.predict_all(data[:20]), apart.predict_all(data[:20]), rtol=1e-10)
