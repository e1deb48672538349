"""A user's family, given as a log-density alone, and the families composed from it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from gamlsspy import families, gamlss
from gamlsspy.families import COUNTS, POSITIVE, REAL, UNIT, Interval, Parameter
from tests.families import contract

Q = np.array([1e-9, 0.01, 0.4, 0.8, 0.999])


class GEV(families.Family):
    parameters = (Parameter("mu"), Parameter("sigma", "log", POSITIVE), Parameter("nu", start=0.01))

    def log_density(self, y, mu, sigma, nu):
        w = nu * (y - mu) / sigma
        t = np.log1p(w) / nu
        return np.where(w > -1, -np.log(sigma) - (1 + nu) * t - np.exp(-t), -np.inf)


def from_scipy(make, where):
    class Wrapped(families.Family):
        support = where
        parameters = (Parameter("mu", "log", POSITIVE),)

        def log_density(self, y, mu):
            return make(mu).logpdf(y)

    return Wrapped()


def assert_same(ours, theirs, rtol=1e-7):
    assert_allclose(ours.cdf(theirs.ppf(Q)), Q, rtol=rtol)
    assert_allclose(ours.sf(theirs.isf(Q[1:])), Q[1:], rtol=rtol)
    assert_allclose(ours.ppf(Q), theirs.ppf(Q), rtol=rtol)
    assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()], rtol=rtol)


@pytest.mark.parametrize(("mu", "sigma", "nu"), [(10, 2, 0.2), (10, 2, -0.4), (1e9, 3e7, 0.45), (0, 1e-9, 0.01)])
def test_gev_from_its_density(mu, sigma, nu):
    ours = families.Distribution(GEV(), {"mu": mu, "sigma": sigma, "nu": nu})
    assert_same(ours, stats.genextreme(-nu, mu, sigma))
    beyond_the_end = mu - 2 * sigma / nu
    assert (ours.pdf(beyond_the_end), ours.cdf(beyond_the_end)) == (0, nu < 0)


def test_moments_of_a_heavy_tail_are_infinite():
    assert GEV().mean(mu=0, sigma=1, nu=1.2) == np.inf
    assert GEV().var(mu=0, sigma=1, nu=0.6) == np.inf


@pytest.mark.parametrize(
    ("make", "support", "mu"),
    [
        (lambda mu: stats.gamma(mu, scale=1e6), POSITIVE, 0.4),
        (lambda mu: stats.beta(mu, 2), UNIT, 0.7),
        (lambda mu: stats.norm(-5000, mu), REAL, 0.01),
        (lambda mu: stats.laplace(3, mu), REAL, 200),
        (lambda mu: stats.expon(2, mu), REAL, 1),
        (lambda mu: stats.weibull_max(mu), Interval(high=0), 2),
    ],
)
def test_the_mass_is_found_wherever_it_lies(make, support, mu):
    assert_same(families.Distribution(from_scipy(make, support), {"mu": mu}), make(mu), rtol=1e-6)


@pytest.mark.parametrize("mu", [0.3, 40, 1e5])
def test_a_count_family_from_its_probabilities(mu):
    class Poisson(families.Family):
        support = COUNTS
        parameters = (Parameter("mu", "log", POSITIVE),)

        def log_density(self, y, mu):
            return y * np.log(mu) - mu - special.gammaln(y + 1)

    ours, theirs = families.Distribution(Poisson(), {"mu": mu}), stats.poisson(mu)
    y = theirs.ppf(Q)
    assert ours.ppf(Q).tolist() == y.tolist()
    assert_allclose([ours.cdf(y), ours.sf(y)], [theirs.cdf(y), theirs.sf(y)], rtol=1e-8)
    assert_allclose([ours.mean(), ours.var()], mu, rtol=1e-8)


def test_default_start_values():
    y = np.array([1.0, 2.0, 6.0])
    assert GEV().start(y, np.ones(3)) == pytest.approx({"mu": 3, "sigma": y.std(ddof=1), "nu": 0.01})

    class Unstarted(GEV):
        parameters = (*GEV.parameters[:2], Parameter("nu"))

    with pytest.raises(ValueError, match="no start value for nu"):
        Unstarted().start(y, np.ones(3))


@pytest.mark.parametrize("names", [("y",), ("rate", "rate"), ("a rate",)])
def test_parameter_names_must_be_usable_as_keywords(names):
    class Misnamed(families.Family):
        parameters = tuple(map(Parameter, names))

    with pytest.raises(TypeError, match=f"cannot use the name '{names[0]}'"):
        Misnamed()


class ZALOGNO(families.ZeroAdjusted):
    base = families.LOGNO()


class ZIGPO(families.ZeroInflated):
    base = families.GPO()


@pytest.mark.parametrize(
    ("family", "values"),
    [
        (families.LogFamily("SN2"), (0.5, 0.3, 1.4)),
        (families.LogitFamily("TF"), (0.5, 0.3, 12)),
        (ZALOGNO(), (1, 0.5, 0.3)),
        (ZIGPO(), (4, 0.1, 0.3)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_composed_families_keep_the_contract(family, values):
    dist = families.Distribution(family, dict(zip(family.parameter_names, values)))
    contract.density_accumulates_to_cdf(dist)
    contract.tails_are_complementary(dist)
    contract.samples_follow_the_cdf(dist)
    contract.moments_match_the_density(dist)
    contract.derivatives_match_differences(dist)


def test_the_log_of_a_normal_is_the_log_normal():
    assert_same(families.Distribution("logNO", {"mu": 1, "sigma": 0.7}), stats.lognorm(0.7, scale=np.e), rtol=1e-10)
    with pytest.raises(ValueError, match="real line"):
        families.LogFamily("GA")


def test_compositions_are_stored_with_their_links():
    family = families.LogFamily(families.TF(sigma_link="identity"), nu_link="logshiftto2")
    assert [link.name for link in family.links.values()] == ["identity", "identity", "logshiftto2"]
    assert families.from_dict(family.to_dict()) == pickle.loads(pickle.dumps(family)) == family
    assert family != families.LogFamily("TF")


@pytest.mark.parametrize(
    "family",
    [
        GEV(),
        families.LogFamily(GEV()),
        ZALOGNO(),
        families.GA(mu_link=families.Link("log", np.log2, np.exp2, POSITIVE)),
    ],
    ids=repr,
)
def test_a_users_code_must_be_supplied_again(family):
    data = family.to_dict()
    with pytest.raises(ValueError, match="must be supplied"):
        families.from_dict(data)
    with pytest.raises(ValueError, match="not the stored one"):
        families.from_dict(data, supplied=families.NO())
    assert families.from_dict(data, supplied=family) is family
    assert pickle.loads(pickle.dumps(family)) == family


def test_constructor_state_counts_in_equality():
    class Shifted(GEV):
        def __init__(self, shift):
            super().__init__()
            self.shift = shift

    assert Shifted(1) == Shifted(1)
    assert Shifted(1) != Shifted(2)


@pytest.mark.parametrize(
    "values, density, total",
    [
        (families.NON_NEGATIVE, lambda y, mu: np.where(y == 0, np.log(0.4), np.log(0.6 / mu) - y / mu), "0.6"),
        (families.REAL, lambda y, mu: -((y - mu) ** 2) / 2, "2.507"),
        (families.COUNTS, lambda y, mu: y * np.log(mu) - special.gammaln(y + 1), "7.389"),
    ],
    ids=["an atom", "a constant", "a constant of counts"],
)
def test_a_density_that_has_lost_something_is_refused(values, density, total):
    class Own(families.Family):
        support = values
        parameters = (families.Parameter("mu", "log", families.POSITIVE, "mean"),)
        log_density = staticmethod(density)

    with pytest.raises(ValueError, match=f"add up to {total} "):
        gamlss("y ~ 1", data={"y": [0, 1, 2, 3, 4]}, family=Own())
