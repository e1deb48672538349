import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from gamlsspy import families, gamlss, load

PLOTS = ["fit", "contributions", "predictions", "diagnostics", "worm", "terms", "centiles"]
PLOTS += ["histogram", "rootogram", "calibration"]
MODELS = ["chart", "counts", "trials", "dates", "names", "zeros", "censored", "entered", "truncated", "mixture"]
MODELS += ["ordered", "surveyed"]
NAME = r"_cost $\frac$ <b>"


@pytest.fixture(scope="module")
def fits(sites):
    data = sites.assign(
        count=(sites.y / 8).round(),
        n=12 + sites.index % 3,
        high=sites.y > 25,
        day=pd.Timestamp("2020") + pd.to_timedelta(sites.age, "D"),
    )
    data[NAME], data["level"] = data.age, np.where(data.sex == "m", NAME, "other")
    return {
        "chart": gamlss("y ~ pb(age, by=sex) + poly(z, 2) + random(site)", "~ age", family="BCCGo", data=data),
        "counts": gamlss("count ~ age * z + factor(n)", family="PO", data=data),
        "trials": gamlss("cbind(count, n - count) ~ age + sex:z", family="BI", data=data),
        "dates": gamlss("high ~ day + cut(z, 3)", family="BI", data=data),
        "zeros": gamlss("I(y * high) ~ age", nu_formula="~ age", family="ZAGA", data=data),
        "censored": gamlss("Surv(pmin(y, 30), y < 30) ~ log(age)", family="GA", data=data),
        "entered": gamlss("Surv(age, y, y < 30) ~ z", family="WEI", data=data[data.y > data.age]),
        "truncated": gamlss("y ~ z", family=families.truncated("NO", low="age"), data=data[data.y > data.age]),
        "mixture": gamlss("I(y + 60 * (n == 12)) ~ age", family=families.mixture("NO", "NO"), data=data[:300]),
        "ordered": gamlss("cut(y, 4) ~ age", family="OL", data=data),
        "surveyed": gamlss("y ~ log(age) + z", family="GA", sampling_weights=np.exp(data.z), data=data),
        "names": gamlss(f"y ~ `{NAME.replace(chr(92), 2 * chr(92))}` * level", data=data),
    }


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("model", MODELS)
def test_draws_on_a_given_figure(fits, model, plot):
    before, figure = dict(plt.rcParams), Figure()
    options = {"terms": {"partial_residuals": True}, "centiles": {"by": "sex", "cent": [10, 50, 90]}}
    options["centiles"]["bands"], options["contributions"] = model in ("chart", "trials"), {"max_rows": 10}
    options["terms"]["which"] = fits[model].family.parameter_names[0]
    assert getattr(fits[model], f"plot_{plot}")(fig=figure, **options.get(plot, {})) is figure
    if model in ("names", "dates"):  # text and ticks fail only when they are drawn
        figure.draw_without_rendering()
    assert all(ax.has_data() and ax.get_xlabel() for ax in figure.axes)
    assert not plt.get_fignums() and dict(plt.rcParams) == before


def test_the_fit_has_lines_one_sigma_either_side(engel):
    data = pd.concat([engel, engel[:1], engel[:1]])
    results, (_, ax) = gamlss("foodexp ~ income", "~ income", data=data), plt.subplots()
    assert results.plot_fit(ax=ax) is ax.figure
    mu, sigma = results.predict_all({"income": ax.lines[0].get_xdata()}).to_numpy().T
    assert_allclose([line.get_ydata() for line in ax.lines], [mu, mu - sigma, mu + sigma], atol=1e-6)
    sizes = ax.collections[0].get_sizes()
    assert sizes.max() == pytest.approx(3 * sizes.min())


@pytest.mark.parametrize("center", [False, True])
def test_bars_stack_to_the_prediction(sites, center):
    results = gamlss("y ~ log(age) + sex + z", family="GA", data=sites[:50])
    ax = results.plot_contributions(center=center).axes[0]
    eta = results.predict(type="link").sort_values()
    assert_allclose(np.sum([bars.datavalues for bars in ax.containers], axis=0) + center * eta.mean(), eta)
    assert_allclose(ax.collections[0].get_offsets()[:, 1], np.log(sites.y[eta.index]))
    assert ax.get_ylabel() == "log(mu)"


def test_contributions_stay_readable(sites):
    ax = gamlss("y ~ year", data=sites.assign(year=2000 + sites.age)).plot_contributions().axes[0]
    assert np.ptp(ax.get_ylim()) < 2 * np.ptp(sites.y) and len(ax.containers[0]) == 200
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 30))).add_prefix("x")
    assert len(gamlss("x0 ~ .", data=wide).plot_contributions().axes[0].containers) == 9


@pytest.mark.parametrize(
    ("family", "which", "dots"),
    [("NO", "mu", True), ("WEI", "mu", True), ("NO", "sigma", False), ("LOGNO", "mu", False), ("WEI2", "mu", False)],
)
def test_dots_only_where_comparable(sites, family, which, dots):
    results = gamlss("y ~ age", "~ age", family=families.get_family(family), data=sites[:60])
    assert bool(results.plot_contributions(which=which).axes[0].collections) == dots


def test_a_loaded_model_plots_on_new_data(fits, sites, tmp_path):
    fits["chart"].save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    ax = loaded.plot_centiles(cent=[50], newdata=sites, at={"sex": "m", "z": 0}).axes[0]
    age, curve = ax.lines[0].get_data()
    assert_allclose(curve, loaded.centiles(pd.DataFrame({"age": age, "sex": "m", "z": 0}), [50], random="marginal")[50])
    assert len(loaded.plot_terms(newdata=sites).axes) == 3


def test_a_single_axes_is_divided_into_panels(fits):
    figure, (left, right) = plt.subplots(1, 2)
    assert fits["chart"].plot_diagnostics(ax=right) is figure
    assert len(figure.axes) == 5 and all(ax.get_position().x0 > left.get_position().x1 for ax in figure.axes[1:])
