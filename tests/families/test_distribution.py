import numpy as np
import pytest
from scipy import stats

from gamlsspy.families import Distribution


@pytest.mark.parametrize("rows", [[2, 0], slice(1, None), np.array([True, False, True]), 1, []])
def test_take_gives_the_distribution_of_those_rows(rows):
    mu = np.array([1.0, np.nan, 3.0])
    taken = Distribution("NO", {"mu": mu, "sigma": 2.0}).take(rows)
    np.testing.assert_allclose(taken.cdf(0.5), stats.norm.cdf(0.5, mu[rows], 2.0))
