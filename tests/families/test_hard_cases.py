"""Ordinary calls that are easy to get wrong: far tails, limits and moments that do not exist."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from gamlsspy import families


@pytest.mark.parametrize(
    ("name", "method", "args", "params", "expected"),
    [
        ("BCCG", "sf", [2], {"mu": 1, "sigma": 0.1, "nu": 1}, 7.6199e-24),
        ("NBI", "logpdf", [101000], {"mu": 1e5, "sigma": 9e-5}, -8.33301),
        ("GG", "mean", [], {"mu": 1, "sigma": 0.5, "nu": 0.1}, 1.118088),
        ("GG", "cdf", [2], {"mu": 1, "sigma": 0.5, "nu": 0}, 0.91717),
        ("PARETO1o", "mean", [], {"mu": 2.3, "sigma": 5}, 2.875),
        ("DBURR12", "ppf", [0.52], {"mu": 2.3, "sigma": 2.2, "nu": 2.6}, 1),
        ("SN1", "cdf", [50], {"mu": 0, "sigma": 1, "nu": 2}, 1),
    ],
)
def test_values_that_r_gets_wrong(name, method, args, params, expected):
    assert getattr(families.get_family(name), method)(*args, **params) == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("name", "params", "mean", "variance"),
    [
        ("TF", (0, 1, 1), np.nan, np.nan),
        ("TF", (3, 1, 2), 3, np.inf),
        ("GT", (0, 1, 0.4, 2), np.nan, np.nan),
        ("NET", (0, 1, 1.2, 1.5), np.nan, np.nan),
        ("ST1", (0, 1, 2, 0.9), np.nan, np.nan),
        ("ST2", (0, 1, 2, 1), np.nan, np.nan),
        ("ST3", (0, 1, 2, 1), np.nan, np.nan),
        ("ST4", (0, 1, 0.8, 5), -np.inf, np.inf),
        ("ST5", (0, 1, 5, 1), np.inf, np.inf),
        ("PARETO", (0.9,), np.inf, np.inf),
        ("PARETO2", (1, 0.5), 1, np.inf),
        ("IGAMMA", (1, 1.2), np.inf, np.inf),
        ("GG", (1, 1, -2), np.inf, np.inf),
        ("GB2", (1, 1, 2, 0.5), np.inf, np.inf),
        ("BCCG", (1, 0.1, -0.5), np.inf, np.inf),
        ("BCT", (1, 0.1, 0, 10), np.inf, np.inf),
        ("BCPE", (1, 0.1, 0, 0.9), np.inf, np.inf),
        ("ZIPF", (0.9,), np.inf, np.inf),
        ("ZAZIPF", (0.9, 0.3), np.inf, np.inf),
        ("YULE", (1.5,), 1.5, np.inf),
        ("ZIBNB", (2, 1.5, 1, 0.5), 1, np.inf),
        ("DBURR12", (2, 1, 0.9), np.inf, np.inf),
        ("logTF", (0, 0.1, 50), np.inf, np.inf),
        ("logLO", (0, 0.75), np.pi * 0.75 / np.sin(np.pi * 0.75), np.inf),
    ],
)
def test_moments_that_do_not_exist(name, params, mean, variance):
    family = families.get_family(name)
    params = dict(zip(family.parameter_names, params))
    np.testing.assert_allclose([family.mean(**params), family.var(**params)], [mean, variance], rtol=1e-9)


def test_a_moment_that_barely_exists():
    # With sigma = 1, P(Y > y) = (mu / (mu + y + 1))^nu, whose sum is a Hurwitz zeta function.
    assert families.DBURR12().mean(mu=2, sigma=1, nu=1.05) == pytest.approx(2**1.05 * special.zeta(1.05, 3), rel=1e-7)
    assert families.ST1().mean(mu=3, sigma=1, nu=0, tau=1.1) == pytest.approx(3)


@pytest.mark.parametrize(
    ("name", "method", "y", "params", "exact"),
    [
        ("GA", "logsf", 5000, (2, 0.5), lambda: mp.gammainc(4, 10000, regularized=True)),
        ("GA", "logcdf", 1e-200, (2, 0.5), lambda: mp.gammainc(4, 0, 2e-200, regularized=True)),
        ("PO", "logsf", 500, (3,), lambda: mp.gammainc(501, 0, 3, regularized=True)),
        ("PO", "logcdf", 4, (2000,), lambda: mp.gammainc(5, 2000, regularized=True)),
        ("NBI", "logsf", 5000, (2, 0.5), lambda: mp.betainc(5001, 2, 0, 0.5, regularized=True)),
        ("BEo", "logcdf", 1e-5, (100, 3), lambda: mp.betainc(100, 3, 0, 1e-5, regularized=True)),
        ("TF", "logcdf", -1e9, (0, 1, 80), lambda: mp.betainc(40, 0.5, 0, 80 / (80 + 1e18), regularized=True) / 2),
        ("PE2", "logsf", 30, (0, 1, 3), lambda: mp.gammainc(mp.mpf(1) / 3, 27000, regularized=True) / 2),
        ("SN1", "logcdf", -40, (0, 1, 1), lambda: mp.ncdf(-40) ** 2),
        ("BCCG", "logcdf", 1e-12, (1, 0.5, 1), lambda: mp.npdf(2) * 2e-12 * (1 + mp.mpf(2e-12)) / mp.ncdf(2)),
        ("ZIPF", "logsf", 1e6, (60,), lambda: mp.zeta(61, 1000001) / mp.zeta(61)),
    ],
)
def test_far_tails_match_mpmath(name, method, y, params, exact):
    family = families.get_family(name)
    with mp.workdps(400 if name == "ZIPF" else 40):
        expected = float(mp.log(exact()))
    assert getattr(family, method)(y, **dict(zip(family.parameter_names, params))) == pytest.approx(expected, rel=1e-11)


def test_zscores_are_finite_and_accurate_for_far_outliers():
    assert families.NO().zscore([-1e6, 1e6], mu=0, sigma=2).tolist() == [-5e5, 5e5]
    assert families.PE().zscore([-300, 300], mu=0, sigma=1, nu=2) == pytest.approx([-300, 300], rel=1e-10)
    for u in (0, 0.5, 1):
        low, high = families.PO().zscore([0, 5000], u, mu=900)
        assert -44 < low < -42
        assert 94 < high < 95
    assert families.ZAGA().zscore(0, 0.25, mu=1, sigma=1, nu=0.4) == pytest.approx(special.ndtri(0.1))


@pytest.mark.parametrize("nu", [0, 1e-12, -1e-7, 1e-3, -0.0059, 0.0061])
def test_gg_is_continuous_through_the_log_normal(nu):
    dist = families.Distribution("GG", {"mu": 1, "sigma": 0.5, "nu": nu})
    y = np.array([0.1, 0.9, 1.0, 4.0])

    def density_of_log(w):
        if nu == 0:
            return mp.npdf(w, 0, 0.5)
        shape = 1 / mp.mpf(0.5 * nu) ** 2
        return abs(nu) * mp.exp(shape * (mp.log(shape) + nu * w - mp.exp(nu * w)) - mp.loggamma(shape))

    with mp.workdps(50):
        expected = [float(mp.quad(density_of_log, [-7, mp.log(x)])) for x in y]
    np.testing.assert_allclose(dist.cdf(y), expected, rtol=2e-9)
    np.testing.assert_allclose(dist.ppf(dist.cdf(y)), y, rtol=1e-9)
    assert dist.mean() == pytest.approx(np.exp(0.125), abs=0.2 * abs(nu) + 1e-14)


def test_sums_over_huge_counts_match_closed_forms():
    """BNB at nu = 1 is WARING, and DEL and BB reach NBI and BI; the former of each pair is summed."""
    y = np.array([3, 400, 1e5, 1e9])
    waring = {"mu": 500, "sigma": 0.8}
    np.testing.assert_allclose(families.BNB().logsf(y, nu=1, **waring), families.WARING().logsf(y, **waring), rtol=1e-8)
    y = np.array([2e4, 1e5, 4e5])
    np.testing.assert_allclose(
        families.DEL().cdf(y, mu=1e5, sigma=0.3, nu=1e-12), stats.nbinom.cdf(y, 1 / 0.3, 1 / 30001), rtol=1e-8
    )
    y = np.array([299000, 300100, 301500])
    np.testing.assert_allclose(families.BB().sf(y, mu=0.3, sigma=1e-18, bd=1e6), stats.binom.sf(y, 1e6, 0.3), rtol=1e-7)
