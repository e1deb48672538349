"""Probabilities of intervals, their derivatives, and the quantities made from tails."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from gamlsspy import families
from gamlsspy.autodiff import Graph, Program, derivatives, differentiate
from tests.families import contract
from tests.families.cases import PARAMS, every_family


@every_family
def test_derivatives_of_intervals_match_differences(family):
    params = PARAMS[family.name][0]
    a, b, c = family.ppf([0.02, 0.62, 0.97], **params)
    step = family.kind == "discrete"
    low, high = np.array([-np.inf, a - step, family.just_below(c)]), np.array([b, b + step, np.inf])
    free = [p for p in family.parameters if p.fixed is None]
    value, gradient, hessian = derivatives(
        lambda a, b, **rest: family.log_probability(a, b, rest), [p.name for p in free], a=low, b=high, **params
    )
    assert_allclose(np.exp(value), family.cdf(high, **params) - family.cdf(low, **params), rtol=1e-9)
    for k, p in enumerate(free):
        x = params[p.name]
        unit = min(1 / np.max(np.abs(gradient[k]) + 1e-9), x - p.domain.low, p.domain.high - x, 1 + abs(x))
        f = family.log_between(low, high, **(params | {p.name: x + 0.01 * unit * np.arange(-2, 3)[:, None]}))
        assert_allclose(gradient[k] * unit, np.array([1, -8, 0, 8, -1]) @ f / 0.12, atol=2e-6)
        assert_allclose(hessian[k, k] * unit**2, np.array([-1, 16, -30, 16, -1]) @ f / 12e-4, atol=1e-4)


def t_beyond(mu, sigma, nu):
    z = (30 - mu) / sigma
    return mp.betainc(nu / 2, 0.5, 0, nu / (nu + z * z), regularized=True) / 2


def pig_first_two(mu, sigma):
    root = mp.sqrt(1 + 2 * mu * sigma)
    return mp.exp((1 - root) / sigma) * (1 + mu / root)


THIRD = {  # a family, an interval, parameters, and the probability in mpmath
    "exact, far out": ("NO", 40, np.inf, (0.5, 1.1), lambda m, s: mp.ncdf((m - 40) / s)),
    "at a corner": ("NO", -np.inf, 1, (1.0, 2.0), lambda m, s: mp.ncdf((1 - m) / s)),
    "narrow": ("NO", 1, 1 + 2.0**-30, (0.3, 2.0), lambda m, s: mp.ncdf(1 + 2.0**-30, m, s) - mp.ncdf(1, m, s)),
    "gamma": ("GA", 900, np.inf, (3, 0.5), lambda m, s: mp.gammainc(s**-2, 900 / (m * s * s), regularized=True)),
    "beta": ("TF", 30, np.inf, (1, 0.5, 6), t_beyond),
    "summed": ("PIG", -np.inf, 1, (3.5, 0.4), pig_first_two),
}


@pytest.mark.parametrize("case", THIRD)
def test_third_derivatives_match_mpmath(case):
    name, low, high, point, exact = THIRD[case]
    family, graph = families.get_family(name), Graph()
    inputs = {name: graph.input(name) for name in family.parameter_names}
    first, last = inputs["mu"], inputs[family.parameter_names[-1]]
    for count in range(4):
        node = family.log_probability(low, high, inputs)
        for variable in [first] * count + [last] * (3 - count):
            node = differentiate(node, variable)
        with np.errstate(all="ignore"), mp.workdps(30):
            (ours,) = Program([node], list(inputs.values())).run(list(map(np.float64, point)))
            theirs = mp.diff(lambda *p: mp.log(exact(*p)), point, (count, *[0] * (len(point) - 2), 3 - count))
        assert ours == pytest.approx(float(theirs), rel=1e-3, abs=1e-6)


@given(st.floats(-30, 30), st.floats(-14, 1))
def test_an_interval_keeps_its_digits_however_narrow(start, exponent):
    end = start + 10**exponent
    with mp.workdps(40):
        sign = -1 if start > 0 else 1
        exact = float(mp.log(abs(mp.ncdf(sign * end) - mp.ncdf(sign * start))))
    assert families.NO().log_between(start, end, mu=0, sigma=1) == pytest.approx(exact, rel=1e-9, abs=1e-9)


def test_hazards():
    assert families.WEI().hazard(3, mu=2, sigma=1.5) == pytest.approx(0.75 * 1.5**0.5)
    assert_allclose(families.GEOMo().hazard([0, 4, 2000], mu=0.3), 0.3)
    assert families.ZAGA().hazard(0, mu=1, sigma=1, nu=0.2) == pytest.approx(0.2)


def test_expected_shortfall_in_closed_form():
    level = np.array([0.025, 0.6, 0.999])
    density = stats.norm.pdf(special.ndtri(level))
    assert_allclose(families.NO().expected_shortfall(level, mu=5, sigma=2), 5 + 2 * density / (1 - level))
    assert_allclose(families.NO().expected_shortfall(level, "lower", mu=5, sigma=2), 5 - 2 * density / level)
    gpd = families.GPD()
    assert_allclose(gpd.expected_shortfall(level, mu=2, sigma=0.9), (gpd.ppf(level, mu=2, sigma=0.9) + 2) / 0.1)
    assert gpd.expected_shortfall(0.9, mu=2, sigma=1.1) == np.inf


@pytest.mark.parametrize(
    ("family", "params"),
    [
        *((families.get_family(name), PARAMS[name][0]) for name in ("NBI", "BB", "BEINF", "ZAGA", "TWEEDIE")),
        (families.mixture("PO", "LG"), {"mu1": 0.2, "mu2": 0.9, "share1": 0.6}),
        (families.truncated("PO", "a"), {"mu": 3, "low": 2}),
    ],
)
def test_the_two_shortfalls_make_up_the_mean(family, params):
    level = contract.LEVELS[1:]
    upper, lower = (family.expected_shortfall(level, tail, **params) for tail in ("upper", "lower"))
    assert_allclose(level * lower + (1 - level) * upper, family.mean(**params), rtol=1e-7)


@pytest.mark.parametrize("name", ["GA", "GG", "BE", "TWEEDIE"])
def test_many_rows_with_one_shape_get_the_values_and_derivatives_of_few(name):
    family, params = families.get_family(name), PARAMS[name][0]
    y = family.rvs(1000, rng=0, **params)

    def both(y, **rest):
        return family.log_density(y, **rest) if name == "TWEEDIE" else family.log_probability(y, np.inf, rest)

    many, few = (derivatives(both, family.parameter_names, y=rows, **params) for rows in (y, y[:100]))
    for ours, direct, tolerance in zip(many, few, (1e-11, 1e-8, 1e-4)):
        assert_allclose(ours[..., :100], direct, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("level", [0.01, 0.9, 1 - 1e-9])
def test_the_shortfalls_of_many_counts_are_their_sums(level):
    mu, k = np.linspace(0.2, 30, 300), np.arange(400.0)[:, None]
    y, mass = stats.poisson.ppf(level, mu), stats.poisson.pmf(k, mu)
    upper, lower = (families.PO().expected_shortfall(level, tail, mu=mu) for tail in ("upper", "lower"))
    assert_allclose(upper, y + ((k - y).clip(0) * mass).sum(axis=0) / (1 - level), rtol=1e-8)
    assert_allclose(lower, y - ((y - k).clip(0) * mass).sum(axis=0) / level, rtol=1e-8)


@pytest.mark.parametrize("y", [1e8, 1e14, 1e60])
def test_a_box_cox_tail_beside_its_cut(y):
    with mp.workdps(80):
        z = (1 - mp.mpf(y) ** -0.5) / 0.25
        expected = float(mp.log(1 - mp.ncdf(z) / mp.ncdf(4)))
    assert families.BCCG().logsf(y, mu=1, sigma=0.5, nu=-0.5) == pytest.approx(expected, abs=1e-10)
