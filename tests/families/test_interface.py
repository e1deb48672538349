import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gamlsspy import families
from gamlsspy.autodiff import derivatives
from tests.families.cases import PARAMS


@pytest.mark.parametrize("link", families.LINKS.values(), ids=families.LINKS)
def test_links_invert_differentiate_and_pickle(link):
    eta = np.array([0.2, 0.9, 1.7])
    assert_allclose(link.link(link.inverse(eta)), eta, rtol=1e-12)
    assert link.range.contains(link.inverse(eta)).all()
    slope = derivatives(lambda eta: link.inverse(eta), wrt=["eta"], eta=eta)[1][0]
    assert_allclose(slope, (link.inverse(eta + 1e-6) - link.inverse(eta - 1e-6)) / 2e-6, rtol=1e-7)
    assert pickle.loads(pickle.dumps(link)) is link


def test_links_by_keyword():
    family = families.BCT(mu_link="log")
    assert repr(family) == "BCT(mu_link='log')"
    assert family == families.BCT(mu_link=families.LINKS["log"])
    assert family not in (families.BCT(), families.BCTo())
    assert families.from_dict(family.to_dict()) == family
    with pytest.raises(TypeError, match="nu_link"):
        families.NO(nu_link="log")
    with pytest.raises(ValueError, match="cloglog"):
        families.BI(mu_link="loglog")


def test_get_family():
    assert families.get_family("GA") == families.get_family(families.GA) == families.GA()
    assert families.get_family("logitTF") == families.LogitFamily(families.TF())
    for name, hint in (("nbi", "NBI"), ("gamma", "GA"), ("BCTO", "BCTo"), ("zzzzzzzzzz", "FAMILIES"), (3, "name")):
        with pytest.raises(ValueError, match=hint):
            families.get_family(name)


@pytest.mark.parametrize(
    ("y", "like", "first"),
    [
        ([0, 1.5], "GA", "ZAGA"),
        ([0, 0.5], "BE", "BEINF0"),
        ([0, 1, 0.5], "BE", "BEINF"),
        ([-1, 2], "PO", "NO"),
        ([0, 3], "LG", "ZALG"),
    ],
)
def test_accepting(y, like, first):
    names = families.accepting(y, like=families.get_family(like))
    assert names[0] == first
    assert all(families.FAMILIES[name].support.contains(y).all() for name in names)


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"name": "os.system", "built_in": True, "links": {}},
        [],
        {"name": "NO", "built_in": True, "links": {"nu": {"name": "log", "built_in": True}}},
    ],
)
def test_from_dict_rejects_what_it_does_not_know(data):
    with pytest.raises(ValueError, match="known family"):
        families.from_dict(data)


def test_shapes_broadcast():
    family = families.NBI()
    assert isinstance(family.cdf(1, mu=2, sigma=1), float)
    assert family.ppf([[0.1], [0.9]], mu=[1, 2, 3], sigma=1).shape == (2, 3)
    assert family.cdf([], mu=2, sigma=1).shape == (0,)
    assert family.rvs(mu=[1, 2, 3], sigma=1).shape == (3,)
    assert family.rvs((5, 3), mu=[1, 2, 3], sigma=1).shape == (5, 3)
    with pytest.raises(ValueError, match="broadcast"):
        family.cdf([1, 2], mu=[1, 2, 3], sigma=1)


def test_long_arrays_with_gaps():
    y = np.linspace(-3, 3, 40000)
    y[::7] = np.nan
    assert_allclose(families.NO().cdf(y, mu=0, sigma=1), stats.norm.cdf(y))


def test_pandas_arguments_are_taken_by_position():
    y, mu = pd.Series([1, pd.NA, 3], dtype="Int64", index=[7, 8, 9]), pd.Series([1.0, 2.0, 3.0])
    assert_allclose(families.PO().pdf(y, mu=mu), stats.poisson.pmf([1, np.nan, 3], [1, 2, 3]))


def test_wrong_arguments():
    with pytest.raises(TypeError, match="sigma"):
        families.NO().cdf(0, mu=0)
    with pytest.raises(TypeError, match="'sd'"):
        families.NO().cdf(0, mu=0, sd=1)
    with pytest.raises(ValueError, match="q takes numbers from 0 to 1, but got 97"):
        families.NO().ppf(97, mu=0, sigma=1)
    with pytest.raises(ValueError, match="bd of BI"):
        families.BI().cdf(1, mu=0.5, bd=2.5)
    with pytest.raises(ValueError, match="tau of NET"):
        families.NET().cdf(1, mu=0, sigma=1, tau=1)
    with pytest.raises(ValueError, match="y must be numeric"):
        families.NO().cdf("a", mu=0, sigma=1)


def test_probabilities_of_zero_and_one():
    assert_array_equal(families.BI().pdf([0, 1, 5], mu=[[0], [1]], bd=5), [[1, 0, 0], [0, 0, 1]])
    assert_array_equal(families.BI().ppf(0.5, mu=[0, 1], bd=5), [0, 5])
    assert_allclose(families.ZIP().cdf(1, mu=2, sigma=[0, 1]), [stats.poisson.cdf(1, 2), 1])
    assert_array_equal(families.PO().ppf([0, 1], mu=2), [0, np.inf])
    assert families.BI().ppf(0.5, mu=0.5, bd=1) == 0


def test_distribution_binds_a_copy_of_its_parameters():
    mu = np.array([1.0, 5.0])
    dist, theirs = families.Distribution("GA", {"mu": mu, "sigma": 0.5}), stats.gamma(4, scale=mu / 4)
    mu[:] = 9
    assert_allclose(
        [dist.std(), dist.median(), *dist.interval(0.9)], [theirs.std(), theirs.median(), *theirs.interval(0.9)]
    )
    assert_array_equal(dist.rvs(rng=3), dist.rvs(random_state=np.random.default_rng(3)))
    assert dist.rvs(random_state=np.random.RandomState(3)).shape == (2,)


def test_the_normal_starts_at_the_sample_mean_and_sd():
    y = np.sin(np.arange(9.0))
    assert families.NO().start(y, np.ones(9)) == pytest.approx({"mu": y.mean(), "sigma": y.std(ddof=1)})
    assert families.NO().start(y, np.full(9, 0.01)) == pytest.approx({"mu": y.mean(), "sigma": y.std(ddof=1)})


#: Families that cannot follow a change of units: their support, variance function or shape is tied to 1.
TIED_TO_UNITS = {"LQNO", "PARETO", "PARETO1"}


@pytest.mark.parametrize(
    "name",
    [
        n
        for n, cls in families.FAMILIES.items()
        if not cls.support.integer and cls.support.high > 1 and n not in TIED_TO_UNITS
    ],
)
def test_start_values_follow_the_units_of_the_response(name):
    family = families.get_family(name)
    y, weights = family.rvs(30, rng=2, **PARAMS[name][0]), np.ones(30)
    expected = family.zscore(y, **family.start(y, weights))
    for k in (1e-9, 1e9):
        assert_allclose(
            family.zscore(k * y, **family.start(k * y, weights)), expected, atol=1e-2 if name == "PARETO1o" else 1e-8
        )


@given(
    st.sampled_from(["PO", "GEOM", "NBI", "PIG", "ZIP2", "WARING"]), st.floats(0.01, 2000), st.floats(1e-6, 1 - 1e-6)
)
def test_a_discrete_quantile_is_the_least_count_that_reaches_q(name, mu, q):
    dist = families.Distribution(name, PARAMS[name][0] | {"mu": mu})
    k = dist.ppf(q)
    assert dist.cdf(k - 1) < q <= dist.cdf(k) * (1 + 1e-12)
    assert dist.ppf(dist.cdf(k)) == k


@given(st.sampled_from(["BCCG", "BCT", "BCPE"]), st.floats(0.02, 0.6), st.floats(-3, 3), st.floats(-5, 5))
def test_box_cox_centiles_and_zscores_are_inverses(name, sigma, nu, z):
    dist = families.Distribution(name, PARAMS[name][0] | {"sigma": sigma, "nu": nu})
    assert dist.zscore(dist.ppf(stats.norm.cdf(z))) == pytest.approx(z, abs=1e-7)
