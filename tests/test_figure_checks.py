"""Frequencies, calibration and worms, against SciPy and simulation; and what a notebook shows."""

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from gamlsspy import gamlss


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.random(800), "ward": rng.choice(["a", "b", "c"], 800)})
    return data.assign(y=rng.poisson(np.exp(1.5 * data.x)))


@pytest.fixture(scope="module")
def poisson(visits):
    return gamlss("y ~ x", family="PO", data=visits)


def test_a_rootogram_hangs_observed_counts_from_expected_ones(poisson, visits):
    observed = np.bincount(visits.y)
    expected = stats.poisson.pmf(np.arange(len(observed))[:, None], poisson.fitted()).sum(axis=1)
    assert_allclose(poisson.frequencies()[["observed", "expected"]][:-1].T, [observed, expected])
    bars = poisson.plot_rootogram().axes[0].containers[0]
    assert_allclose([bar.get_y() for bar in bars], np.sqrt(expected) - np.sqrt(observed))


def test_the_density_is_averaged_over_the_rows(engel):
    results = gamlss("foodexp ~ income", data=engel)
    mu, sigma = results.predict_all().to_numpy().T
    edges = [200, 400, 500, 900, 2100]
    ax = results.plot_histogram(bins=edges).axes[0]
    y, density = ax.lines[0].get_data()
    assert_allclose(density, stats.norm.pdf(y[:, None], mu, sigma).mean(axis=1))
    assert_allclose(ax.containers[0].datavalues, np.histogram(engel.foodexp, edges, density=True)[0])


def test_an_atom_has_its_own_row(visits):
    y = np.where(visits.y < 2, 0, visits.x + 0.1)
    table = gamlss("y ~ 1", family="ZAGA", data={"y": y}).frequencies()
    assert_allclose(table[table.lower == table.upper], [[0, 0, (y == 0).sum(), (y == 0).sum()]], rtol=1e-4)
    assert_allclose(table[["observed", "expected"]].sum(), len(y))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 2, 9]), st.sampled_from([None, 1, 7]), st.sampled_from([1, 30]))
def test_bins_hold_every_response_once(seed, digits, bins, df):
    y = np.random.default_rng(seed).standard_t(df, 60).round(digits)
    table = gamlss("y ~ 1", data={"y": y}).frequencies(bins=bins)
    assert_allclose(table[["observed", "expected"]].sum(), 60)
    assert (table.lower[1:].to_numpy() == table.upper[:-1].to_numpy()).all() and len(table) <= 64
    assert_allclose(table.observed.cumsum()[1:], [(y <= upper).sum() for upper in table.upper[1:]])


def test_censoring_and_late_entry_leave_a_right_model_calibrated():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.random(4000), "entry": rng.random(4000), "end": rng.uniform(1, 5, 4000)})
    data["time"] = np.exp(data.x) * rng.weibull(2, 4000)
    results = gamlss("Surv(entry, pmin(time, end), time < end) ~ x", family="WEI", data=data[data.time > data.entry])
    table = results.frequencies()
    assert np.abs(np.sqrt(table.observed) - np.sqrt(table.expected)).max() < 1.5
    table = results.calibration()
    assert table.observed.between(table.lower, table.upper).all()
    assert np.average(table.observed, weights=table.n) == pytest.approx(
        data.time[data.time > data.entry].mean(), rel=0.01
    )


def test_calibration_by_level(poisson, visits):
    table = poisson.calibration("ward", threshold=0).set_index("x")
    assert_allclose(table.observed, (visits.y == 0).groupby(visits.ward).mean())
    assert_allclose(table.predicted, np.exp(-poisson.fitted()).groupby(visits.ward).mean())


@pytest.mark.parametrize("threshold", [None, 1])
def test_calibration_ranges_hold_95_percent(poisson, threshold):
    rng = np.random.default_rng(6)
    new = pd.DataFrame({"x": rng.random(4000)})
    draws = (new.assign(y=rng.poisson(poisson.predict(new))) for _ in range(10))
    table = pd.concat([poisson.calibration(bins=100, threshold=threshold, newdata=data) for data in draws])
    assert table.observed.between(table.lower, table.upper).mean() == pytest.approx(0.95, abs=0.02)


def test_repeated_worms_differ_and_panels_share_a_scale(poisson):
    table = poisson.repeated_worms("ward", repeats=5)
    worms = table[table.group == "a"].pivot(index="quantile", columns="repeat", values="deviation")
    assert worms.shape[1] == 5 and (worms.std(axis=1) > 0).all()
    axes = poisson.plot_worm("ward", repeats=5).axes
    assert_allclose(axes[0].collections[0].get_offsets()[:, 1], worms.mean(axis=1))
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes}) == 1


def test_a_notebook_shows_each_plot_once():
    cells = {
        "import gamlsspy, matplotlib.pyplot as plt": 0,
        "fit = gamlsspy.gamlss('y ~ x', data={'x': range(5), 'y': [1, 3, 2, 6, 5]})": 0,
        "fit.plot_fit()": 1,
        "figure = fit.plot_fit()": 1,
        "fit.plot_fit(); plt.show()": 1,
        "fit.plot_fit(ax=plt.subplots()[1])": 1,
        "fit.plot_worm(); fit.plot_fit()": 2,
    }
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook)
    pictures = [sum("image/png" in output.get("data", ()) for output in cell.outputs) for cell in notebook.cells]
    assert pictures == list(cells.values())
