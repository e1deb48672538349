"""Truncated families and mixtures keep the contract, and agree with SciPy."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from gamlsspy import families
from gamlsspy.families import Distribution, Parameter, mixture, truncated
from tests.families import contract


class Spiked(families.Family):
    """Zero with probability `spike`, and otherwise normal: an atom inside the support, and names of its own."""

    parameters = (
        Parameter("centre", role="location"),
        Parameter("width", "log", families.POSITIVE, role="scale"),
        Parameter("spike", "logit", families.UNIT, start=0.2),
    )
    atoms = (0.0,)

    def log_density(self, y, centre, width, spike):
        normal = -0.5 * ((y - centre) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))
        return np.where(y == 0, np.log(spike), np.log1p(-spike) + normal)


TWO = {"mu1": 2, "sigma1": 0.3, "mu2": 9, "sigma2": 0.5, "share1": 0.3}
CASES = [
    (truncated("NO", -2, 4), {"mu": 1, "sigma": 2}),
    (truncated("NO", low=50), {"mu": 1, "sigma": 1}),
    (truncated("TF", high=0), {"mu": 0, "sigma": 2, "nu": 9}),
    (truncated("GA", low="deductible"), {"mu": 10, "sigma": 0.7, "low": 4}),
    (truncated("ZAGA", high=5), {"mu": 3, "sigma": 0.7, "nu": 0.2}),
    (truncated("BEINF0", high=0.8), {"mu": 0.4, "sigma": 0.4, "nu": 0.2}),
    (truncated("NBI", low=1), {"mu": 0.8, "sigma": 0.7}),
    (truncated("PO", "a", "b"), {"mu": 6, "low": 2.5, "high": 14}),
    (truncated("BB", low=1), {"mu": 0.3, "sigma": 0.2, "bd": 12}),
    (truncated(mixture("NO", "NO"), low=1), TWO | {"sigma1": 1, "sigma2": 3}),
    (mixture("GA", "GA"), TWO),
    (mixture("NO", "ZAGA"), TWO | {"sigma1": 2, "nu2": 0.2}),
    (mixture("PO", "NBI", "ZAP"), {"mu1": 1, "mu2": 9, "sigma2": 0.2, "mu3": 4, "sigma3": 0.1, "odds1": 2, "odds2": 1}),
    (Spiked(), {"centre": 1, "width": 2, "spike": 0.3}),
    (truncated(Spiked(), low=0), {"centre": 1, "width": 2, "spike": 0.3}),
    (families.OL(6), {"mu": 1, "gap2": 0.5, "gap3": 1, "gap4": 0.2, "gap5": 2}),
]
every_case = pytest.mark.parametrize(("family", "params"), CASES, ids=[family.name for family, _ in CASES])


@every_case
def test_the_contract(family, params):
    dist = Distribution(family, params)
    contract.density_accumulates_to_cdf(dist)
    contract.tails_are_complementary(dist)
    contract.quantiles_invert_the_tails(dist)
    contract.samples_follow_the_cdf(dist)
    contract.moments_match_the_density(dist)
    contract.derivatives_match_differences(dist)


@every_case
def test_pickle_and_plain_data(family, params):
    supplied = family if "Spiked" in family.name else None
    stored = json.loads(json.dumps(family.to_dict()))
    for copy in (pickle.loads(pickle.dumps(family)), families.from_dict(stored, supplied)):
        assert copy == family
        assert hash(copy) == hash(family)
    assert sum(family == other for other, _ in CASES) == 1


def test_truncated_normal_is_scipys_with_bounds_by_row():
    low, high = np.array([-np.inf, -1, 0, 8, 45, -np.inf]), np.array([-3, 2, np.inf, 8.001, np.inf, np.inf])
    ours = Distribution(truncated("NO", "a", "b"), {"mu": 0, "sigma": 1, "low": low, "high": high})
    theirs = stats.truncnorm(low, high)
    y = theirs.ppf(0.3)
    assert_allclose(ours.ppf(0.3), y, rtol=1e-10)
    assert_allclose([ours.logpdf(y), ours.cdf(y)], [theirs.logpdf(y), theirs.cdf(y)], rtol=1e-8)
    assert_allclose(ours.mean(), theirs.mean(), rtol=1e-8)
    assert_allclose(ours.var()[:3], theirs.var()[:3], rtol=1e-8)
    assert_allclose(ours.ppf([[0], [1]]), [low, high])
    assert (ours.pdf(low - 1) == 0).all()


def test_a_mixture_keeps_modes_that_are_far_apart():
    dist = Distribution(mixture("NO", "NO"), {"mu1": 0, "sigma1": 1, "mu2": 1e4, "sigma2": 2, "share1": 0.25})
    assert_allclose(dist.ppf([0.125, 0.625, 0.9]), [0, 1e4, 1e4 + 2 * special.ndtri(0.65 / 0.75)], atol=1e-9)
    assert dist.logsf(1.1e4) == pytest.approx(np.log(0.75) + special.log_ndtr(-500))


def test_a_users_atom_has_its_probability():
    dist = Distribution(Spiked(), {"centre": 1, "width": 2, "spike": 0.3})
    before = 0.7 * special.ndtr(-0.5)
    assert_allclose(dist.cdf([-1e-12, 0]), [before, before + 0.3])
    assert_allclose(special.ndtr(dist.zscore(0, [0.1, 0.9])), before + 0.3 * np.array([0.1, 0.9]))
    assert dist.mean() == pytest.approx(0.7)


def test_extreme_value_families_with_an_upper_limit():
    q = np.array([0, 0.01, 0.6, 1])
    for ours, theirs in (
        (Distribution("GEV", {"mu": 1, "sigma": 2, "nu": -0.4}), stats.genextreme(0.4, 1, 2)),
        (Distribution("GEV", {"mu": 1, "sigma": 2, "nu": 0}), stats.gumbel_r(1, 2)),
        (Distribution("GPD", {"mu": 2, "sigma": -0.4}), stats.genpareto(-0.4, 0, 2)),
    ):
        y = np.array([-3, 0, 2, 4.9, 7])
        assert_allclose([ours.logpdf(y), ours.logcdf(y)], [theirs.logpdf(y), theirs.logcdf(y)], atol=1e-15)
        assert_allclose([*ours.ppf(q), ours.mean(), ours.var()], [*theirs.ppf(q), *theirs.stats()])


@pytest.mark.parametrize(("mu", "sigma", "nu"), [(2, 1, 1.5), (100, 300, 1.6), (5, 0.01, 1.9), (3, 1, 1.02)])
def test_tweedie_is_a_poisson_sum_of_gammas(mu, sigma, nu):
    y, count = mu * np.array([0.5, 1, 1.3, 3]), np.arange(1, 6000)[:, None]
    amounts = stats.gamma(count * (2 - nu) / (nu - 1), scale=sigma * (nu - 1) * mu ** (nu - 1))
    weights = stats.poisson.logpmf(count, mu ** (2 - nu) / (sigma * (2 - nu)))
    dist = Distribution("TWEEDIE", {"mu": mu, "sigma": sigma, "nu": nu})
    assert_allclose(dist.logpdf(y), special.logsumexp(weights + amounts.logpdf(y), axis=0), rtol=1e-9)
    assert_allclose(dist.logsf(y), special.logsumexp(weights + amounts.logsf(y), axis=0), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: truncated("NO"), "needs a bound"),
        (lambda: truncated("NO", 2, 1), "low must be below high"),
        (lambda: truncated("GA", high=-1), "GA takes numbers above 0"),
        (lambda: truncated("NO", np.zeros(3)), "name of a column"),
        (lambda: truncated(truncated("NO", 0), high=1), "one call"),
        (lambda: truncated("NO", "a", 1).cdf(0, mu=0, sigma=1, low=[0, 3]), "from 3 to 1"),
        (lambda: mixture("NO"), "from 2 to 10"),
        (lambda: mixture("NO", "PO"), "cannot be mixed"),
        (lambda: families.OL(1), "from 2 to 30"),
        (lambda: families.get_family("NOtr"), r'families.truncated\("NO"'),
        (lambda: families.get_family("WEIrc"), r'family="WEI", with Surv\(y, event\)'),
        (lambda: families.get_family("WEI3ic"), "interval2"),
        (lambda: families.get_family("cens(WEI)"), 'family="WEI", with Surv'),
        (lambda: families.get_family("gamlssMX"), "families.mixture"),
    ],
)
def test_mistakes_are_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()
