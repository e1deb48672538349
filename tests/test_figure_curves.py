"""Curves along a covariate: what they hold still, which points go with them, and their labels."""

import itertools
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

from gamlsspy import from_table, gamlss, load


def usual_height(age):
    return 175 - 80 * np.exp(-(((age - 3) / 8) ** 1.6))


@pytest.fixture(scope="module")
def lungs():
    rng, n = np.random.default_rng(5), 1500
    data = pd.DataFrame({"age": 3 + 77 * rng.random(n) ** 1.6, "sex": rng.choice(["f", "m"], n, p=[0.6, 0.4])})
    data["height"], data["noise"] = usual_height(data.age) * rng.lognormal(0, 0.04, n), rng.normal(size=n)
    data["stage"] = np.where(data.age < 18, "child", "adult")
    return data.assign(fev=data.height**2 / 8000 * rng.lognormal(0.1 * (data.sex == "m"), 0.1))


@pytest.fixture(scope="module")
def chart(lungs):
    return gamlss("fev ~ log(height) + age + sex + noise + stage", family="LOGNO", data=lungs)


def test_only_covariates_that_move_with_x_follow_it(chart, lungs):
    table = chart.centile_curves("age", [50])
    assert_allclose(table.height, usual_height(table.age), rtol=0.025)
    assert_allclose(table.estimate, usual_height(table.age) ** 2 / 8000, rtol=0.06)
    assert set(table.sex) == {"f"} and set(table.noise) == {lungs.noise.quantile(0.5, "lower")}
    assert set(table.stage[table.age < 17.5]) == {"child"} and set(table.stage[table.age > 18.5]) == {"adult"}
    assert set(chart.centile_curves("age", [50], at={"height": 150}).height) == {150}


def test_shares_are_those_of_the_points_and_curves_drawn(chart, lungs):
    ax = chart.plot_centiles("age", [3, 50], at={"sex": "m"}, xlim=(10, 60)).axes[0]
    x, y = ax.collections[0].get_offsets().T
    assert len(x) == len(lungs.query("sex == 'm' and 10 <= age <= 60"))
    shares = [np.mean(y <= np.interp(x, *line.get_data())) for line in ax.lines]
    assert [text.get_text() for text in ax.texts[:2]] == [f"3rd ({shares[0]:.1%})", f"50th ({shares[1]:.1%})"]


def test_sd_lines_without_points(engel):
    results = gamlss("foodexp ~ income", data=engel)
    ax = results.plot_centiles(sd=[2, -2, 0], points=False).axes[0]
    mu, sigma = results.predict_all({"income": ax.lines[0].get_xdata()}).to_numpy().T
    assert_allclose([line.get_ydata() for line in ax.lines], [mu - 2 * sigma, mu, mu + 2 * sigma], atol=1e-6)
    assert [text.get_text() for text in ax.texts] == ["\N{MINUS SIGN}2 SD", "median", "+2 SD"] and not ax.collections


@pytest.mark.parametrize("own_axes", [False, True])
def test_labels_stay_apart_and_in_view_on_any_scale(chart, own_axes):
    ax = plt.subplots()[1] if own_axes else None
    figure = chart.plot_centiles("age", [2, 3, 4, 50, 97], by="sex", overlay=True, ax=ax)
    figure = pickle.loads(pickle.dumps(figure))
    (ax,) = figure.axes
    ax.set_yscale("log")
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 10 and all(box.x1 <= figure.bbox.x1 for box in boxes)
    assert not any(a.shrunk(1, 0.9).overlaps(b.shrunk(1, 0.9)) for a, b in itertools.combinations(boxes, 2))
    assert abs(boxes[4].y0 + boxes[4].height / 2 - ax.transData.transform(ax.lines[4].get_xydata()[-1])[1]) < 3


def test_random_effects_go_with_the_points_shown():
    rng = np.random.default_rng(8)
    data = pd.DataFrame({"x": rng.random(1200), "child": np.arange(1200) % 120, "rater": rng.integers(30, size=1200)})
    data["y"] = data.x + rng.normal(0, 2, 120)[data.child] + rng.normal(0, 1, 30)[data.rater] + rng.normal(0, 0.3, 1200)
    results = gamlss("y ~ x + (1 | child) + (1 | rater)", data=data)

    def width(**options):
        return results.centile_curves(sd=[-1, 1], **options).groupby("sd").estimate.mean().diff().iloc[1] / 2

    assert_allclose(results.centile_curves(cent=[10, 90]).groupby("centile").share_under.first(), [10, 90], atol=3.5)
    assert width() == pytest.approx(data.y.std(), rel=0.1)
    assert width(at={"child": 7}) == pytest.approx(1.04, rel=0.25)
    assert width(at={"child": 7}) == pytest.approx(width(newdata=data[data.child == 7]))
    assert width(random=False) == pytest.approx(0.3, rel=0.1)
    assert len(results.plot_centiles(at={"child": 7}).axes[0].collections[0].get_offsets()) == 10


def test_frequency_weights_draw_as_repeated_rows(lungs):
    data = lungs[:300].assign(w=1 + 4 * (lungs.sex[:300] == "m"))
    weighted = gamlss("fev ~ age + sex + noise", data=data, freq_weights="w")
    repeated = gamlss("fev ~ age + sex + noise", data=data.loc[data.index.repeat(data.w)])
    for table in ("centile_curves", "frequencies", "calibration"):
        pd.testing.assert_frame_equal(getattr(weighted, table)(), getattr(repeated, table)(), rtol=1e-4, atol=1e-5)


DAYS = pd.date_range("2021-01-01", periods=200)


@pytest.mark.parametrize(
    ("x", "label", "tick"),
    [
        (DAYS, "x", "Mar"),
        (DAYS.tz_localize("Asia/Tokyo"), "x", "Mar"),
        (DAYS.date, "x", "Mar"),
        (DAYS.to_period("D"), "x", "Mar"),
        (DAYS - DAYS[0], "x (days)", "100"),
        ((DAYS - DAYS[0]) / 144, "x (hours)", "20"),
        (pd.cut(np.arange(200), 3, labels=["low", "$mid$", "high"]), "x", "$mid$"),
        (np.arange(200) > 99, "x", "True"),
    ],
)
def test_kinds_of_x(x, label, tick):
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(np.arange(200) / 20)})
    results = gamlss("y ~ x", data=data)
    table = results.centile_curves(cent=[50])
    assert_allclose(table.estimate, results.fitted().groupby(data.x, observed=True).first())
    for ax in (
        results.plot_centiles().axes[0],
        results.plot_diagnostics("x").axes[1],
        results.plot_calibration("x").axes[0],
    ):
        assert ax.get_xlabel() == label and tick in [text.get_text() for text in ax.get_xticklabels()]


@pytest.mark.parametrize("x", [DAYS.date, DAYS.to_period("D"), DAYS - DAYS[0], DAYS[0] + (DAYS - DAYS[0]) / 1440])
def test_worms_by_ranges_of_time(x):
    results = gamlss("y ~ 1", data={"x": x, "y": np.random.default_rng(0).normal(size=200)})
    assert [len(ax.collections[0].get_offsets()) for ax in results.plot_worm("x").axes] == [50] * 4


def test_dates_may_be_text():
    data = pd.DataFrame({"day": DAYS.strftime("%Y-%m-%d"), "y": np.random.default_rng(0).normal(np.arange(200))})
    results = gamlss("y ~ as.Date(day)", data=data)
    assert_allclose(results.centile_curves(cent=[50]).estimate, results.fitted())
    assert "Mar" in [text.get_text() for text in results.plot_fit().axes[0].get_xticklabels()]


def test_censored_points_are_marked_at_their_limits():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.random(2000)})
    y = rng.normal(data.x)
    data["low"], data["high"] = np.where(y < 0, np.nan, y.clip(max=1.5)), np.where(y > 1.5, np.nan, y.clip(min=0))
    results = gamlss("Surv(low, high, type='interval2') ~ x", data=data)
    ax = results.plot_centiles().axes[0]
    _, left, right = (points.get_offsets()[:, 1] for points in ax.collections)
    assert_allclose(left, np.zeros((y < 0).sum()))
    assert_allclose(right, np.full((y > 1.5).sum(), 1.5))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["left-censored", "right-censored"]
    assert_allclose(results.centile_curves(cent=[10, 95]).groupby("centile").share_under.first(), [10, 95], atol=1)


def test_a_model_without_rows_draws_over_its_own_range(sites, tmp_path):
    results = gamlss("y ~ pb(age) + sex", data=sites)
    results.save(tmp_path / "chart.json")
    loaded = load(tmp_path / "chart.json")
    table = loaded.centile_curves(cent=[90], by="sex")
    assert set(table.sex) == {"f", "m"} and table.age.max() == pytest.approx(sites.age.max(), rel=0.02)
    assert_allclose(table.estimate, stats.norm.ppf(0.9, *results.predict_all(table).to_numpy().T))
    assert loaded.plot_centiles(xlim=(5, 10)).axes[0].lines[0].get_xdata()[[0, -1]].tolist() == [5, 10]


def test_a_published_chart_draws_alone_or_under_a_child():
    table = pd.DataFrame({"sex": [1, 1, 2, 2], "month": [0, 24] * 2, "L": 0.5, "M": [3.4, 12, 3.2, 11.5], "S": 0.1})
    chart = from_table(table, "kg", "month", by="sex")
    curves = chart.centile_curves(sd=[2], by="sex").query("month in (0, 24)")
    assert_allclose(curves.estimate, table.M * (1 + 0.5 * 0.1 * 2) ** 2)
    ax = chart.plot_centiles(sd=[0], newdata={"sex": 2, "month": 6, "kg": 7.0}).axes[0]
    assert_allclose(ax.lines[0].get_xydata()[[0, -1]], [[0, 3.2], [24, 11.5]])
    assert ax.collections[0].get_offsets().tolist() == [[6, 7]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "weight"}, "weight"),
        ({"at": {"weight": 1}}, "weight"),
        ({"at": {"sex": ["f", "m"]}}, "use by="),
        ({"by": "noise"}, "limit for by"),
        ({"cent": [50], "sd": True}, "not both"),
        ({"sd": [3, 97]}, "z-scores"),
        ({"overlay": True}, "needs by="),
        ({"x": "sex", "xlim": (0, 1)}, "is a factor"),
        ({"xlim": (9, 1)}, "in that order"),
        ({"color": "no colour"}, "Matplotlib colour"),
    ],
)
def test_bad_input_leaves_no_figure(chart, options, message):
    with pytest.raises(ValueError, match=message):
        chart.plot_centiles(**options)
    assert not plt.get_fignums()
