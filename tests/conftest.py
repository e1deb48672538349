import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """The tests' own workers fill the cores, and BLAS's idle threads would spin against them."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def engel():
    return sm.datasets.engel.load_pandas().data


@pytest.fixture(scope="session")
def sites():
    """A positive response that depends on age, sex and site, in both location and spread."""
    rng, n = np.random.default_rng(11), 900
    data = pd.DataFrame({"age": rng.uniform(1, 20, n), "sex": rng.choice(["f", "m"], n), "z": rng.normal(size=n)})
    site = rng.integers(18, size=n)
    mu = np.exp(2 + 0.5 * np.log(data.age) + 0.1 * (data.sex == "m") + rng.normal(0, 0.15, 18)[site])
    sigma = np.exp(-2.3 + 0.03 * data.age + rng.normal(0, 0.25, 18)[site])
    return data.assign(site=[f"s{i:02}" for i in site], y=rng.gamma(1 / sigma**2, mu * sigma**2))
