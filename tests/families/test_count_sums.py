"""Tails and quantiles of counts, whether stepped through or integrated, against plain sums of their probabilities."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from gamlsspy import families

SHAPES = {
    "PO": {},
    "NBI": {"sigma": 0.4},
    "PIG": {"sigma": 0.4},
    "SICHEL": {"sigma": 0.4, "nu": 0.8},
    "SI": {"sigma": 0.3, "nu": -3.0},
    "DEL": {"sigma": 0.6, "nu": 0.3},
    "BNB": {"sigma": 0.02, "nu": 0.3},
    "GPO": {"sigma": 0.002},
    "ZIPIG": {"sigma": 0.4, "nu": 0.2},
    "ZANBI": {"sigma": 0.4, "nu": 0.2},
}


@pytest.mark.parametrize("mu", [0.01, 4.0, 60.0, 900.0])
@pytest.mark.parametrize("name", SHAPES)
def test_tails_and_quantiles_of_many_rows_are_plain_sums(name, mu):
    family, params = families.get_family(name), SHAPES[name] | {"mu": mu}
    counts = np.arange(400 + 60 * mu)
    log_mass = family.logpdf(counts, **params)
    lower, upper = np.logaddexp.accumulate(log_mass), np.logaddexp.accumulate(log_mass[::-1])[-2::-1]

    p = np.linspace(0.0001, 0.9999, 1500)
    quantiles = np.searchsorted(lower, np.log(p))
    assert_array_equal(family.ppf(p, **params), quantiles)
    y = np.append(quantiles, [0, 1, int(mu / 5), int(30 + 12 * mu)])
    # The log-probabilities themselves have a rounding error that grows with the count.
    error = 1e-11 + 3e-14 * mu
    assert_allclose(family.logcdf(y, **params), lower[y], rtol=error, atol=error)
    assert_allclose(family.logsf(y, **params), upper[y], rtol=error, atol=error)


@pytest.mark.parametrize(("mu", "sigma", "y"), [(0.9, 0.086, 387), (0.9, 0.086, 300), (0.3, 2.0, 120), (0.6, 1.1, 270)])
def test_sums_near_both_ends_of_a_range(mu, sigma, y):
    with mp.workdps(30):
        a, b = mp.mpf(mu) / sigma, (1 - mp.mpf(mu)) / sigma
        upper = sum(mp.binomial(395, k) * mp.beta(k + a, 395 - k + b) for k in range(y + 1, 396)) / mp.beta(a, b)
    assert families.BB().sf(y, mu=mu, sigma=sigma, bd=395) == pytest.approx(float(upper), rel=2e-11)


@pytest.mark.parametrize("y", [3e3, 2e4, 1e5, 4e5])
def test_long_sum_of_a_heavy_tail(y):
    # BNB with nu = 1 is WARING, whose tail is a ratio of beta functions.
    mu, sigma = 2e4, 0.5
    expected = special.betaln(mu / sigma + y + 1, 1 + 1 / sigma) - special.betaln(mu / sigma, 1 + 1 / sigma)
    assert families.BNB().logsf(y, mu=mu, sigma=sigma, nu=1) == pytest.approx(expected, abs=2e-9)
    assert families.BNB().logsf(y, mu=mu, sigma=sigma, nu=1) == pytest.approx(
        families.WARING().logsf(y, mu=mu, sigma=sigma), abs=1e-12
    )
