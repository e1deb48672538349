"""Formulas, labels and tables as people really write them: each gives the right answer, or an error with the cause."""

import csv
import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from gamlsspy import GAMLSS, cross_validate, families, gamlss, load, lr_test, summary_col
from gamlsspy.formula import loose_spelling
from gamlsspy.sklearn import GAMLSSRegressor, crps_score, log_score


@pytest.fixture(scope="module")
def visits():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(1, 13), 10)
    data = pd.DataFrame({"g": g, "t": np.tile(np.arange(10), 12), "x": rng.normal(size=120), "z": rng.random(120)})
    return data.assign(y=rng.normal(size=13)[g] * (1 + data.t / 5) + rng.normal(size=120))


def reloaded(fit, **options):
    fit.save(file := io.StringIO(), **options)
    return load(io.StringIO(file.getvalue()))


def test_a_dot_repeats_the_part_before(visits):
    model = GAMLSS("y ~ x | z | . | . + t", visits, family="JSU")
    assert [model.formulas[name] for name in ("sigma", "nu", "tau")] == ["~ z", "~ z", "~ (z) + t"]


@pytest.mark.parametrize(
    "right, shown",
    [
        ("x + 1 | g", "(1 | g)"),
        ("x + 1|g + z", "(1 | g)"),
        ("x + x | g", "(x | g)"),
        ("x + 1 + x | g/t", "(1 + x | g / t)"),
        ("x + 0 + x | factor(g)", "(0 + x | factor(g))"),
        ("x | z + 1 | g", "(1 | g)"),
    ],
)
def test_forgotten_parentheses(visits, right, shown):
    with pytest.raises(ValueError) as error:
        GAMLSS(f"y ~ {right}", visits, family="TF")
    assert shown in str(error.value)


@pytest.mark.parametrize("right", ["1 | z", "1 + x | z", "x + 0 | z", "x - 1 | z"])
def test_plain_bars_still_separate_parameters(visits, right):
    assert GAMLSS(f"y ~ {right}", visits).formulas["sigma"] == "~ z"


def test_mgcv_random_effects(visits):
    for term in ("s(t, g, bs='re')", "s(g, t, bs='re')", "s(x, g, bs='re')"):
        with pytest.raises(ValueError, match=r"factor\("):
            GAMLSS(f"y ~ {term}", visits)
    for term, bar in [
        ("s(t, factor(g), bs='re')", "(0 + t | g)"),
        ("s(g, x, bs='re')", "(0 + x | g)"),
        ("s(g, bs='re', k=12, fx=FALSE)", "(1 | g)"),
    ]:
        assert_allclose(*(gamlss(f"y ~ {own}", data=visits).fitted() for own in (term, bar)), atol=1e-6)


@pytest.mark.parametrize(
    "a, b, sep", [([1, 1.1], [1.5, 5], "."), (["a", "a_b"], ["b_c", "c"], "_"), ([1, 11], [11, 1], "")]
)
def test_cells_of_an_interaction_stay_apart(a, b, sep):
    data = pd.DataFrame({"a": a * 3, "b": b * 3, "y": [0, 10, 1, 11, 2, 12]})
    fit = reloaded(gamlss(f"y ~ interaction(a, b, sep='{sep}')", data=data))
    assert_allclose([fit.predict(data[i : i + 1]).item() for i in (0, 1)], [1, 11])


@pytest.mark.parametrize("term", ["(1 | site)", "random(site)", "(1 | site:arm)"])
@pytest.mark.parametrize(
    "style, typed", [("Site{}", ["Site11 ", "site11", "Site 11"]), ("{:03}", ["11", "011 ", "11.0"])]
)
def test_a_level_that_is_nearly_known_is_refused(visits, term, style, typed):
    data = visits.assign(site=visits.g.map(style.format), arm="a")
    fit = reloaded(gamlss(f"y ~ x + {term}", data=data), levels=True)
    for label in typed:
        for call in (fit.zscores, fit.predict, fit.adapt):
            with pytest.raises(ValueError, match=f"nearly '{style.format(11)}"):
                call(data[:3].assign(site=label))
    new = data[:3].assign(site=style.format(111))
    assert_allclose(fit.zscores(new), fit.zscores(new.assign(site=typed[0]), random="marginal"))


def test_levels_that_the_data_tell_apart_can_be_held_out(visits):
    data = visits.assign(site=visits.g.map(dict(enumerate(["1", "01", *"abcdefghij"], 1))))
    scores = cross_validate(gamlss("y ~ (1 | site)", data=data), data.g.isin([1, 12]), progress=False)
    assert np.isfinite(scores.log_score).all()


@given(st.lists(st.integers(0, 2000), min_size=4, max_size=4), st.sampled_from([" ", ":", "-"]))
def test_different_numbers_are_never_near_matches(numbers, sep):
    a, b = (sep.join(map(str, pair)) for pair in (numbers[:2], numbers[2:]))
    assert (loose_spelling(a) == loose_spelling(b)) == (a == b)


@pytest.mark.parametrize("family, advice", [("PO", "low=1"), ("BI", "low=1"), ("ZAGA", "adds them to")])
def test_truncation_at_zero_as_r_writes_it(family, advice):
    with pytest.raises(ValueError, match=advice):
        families.truncated(family, low=0)


@pytest.mark.parametrize("side, weights", [("low", None), ("high", None), ("low", "w")])
def test_responses_on_a_bound(side, weights):
    y = np.random.default_rng(0).normal(size=2000)
    data = pd.DataFrame({"y": (y[y > -0.5] * (1 if side == "low" else -1)).round(2), "w": 2})
    fit = gamlss(
        "y ~ 1", family=families.truncated("NO", **{side: -0.5 if side == "low" else 0.5}), data=data, weights=weights
    )
    assert (data.y.abs() == 0.5).sum() > 3 and np.isfinite(fit.resid).all()
    for newdata in (None, data):
        assert_allclose(fit.residual_summary(newdata), [0, 1, 0, 3, 1], atol=0.3)
    with pytest.warns(UserWarning, match="exactly on a bound") as caught:
        fit.zscores(data)
    assert len(caught) == 1


def test_scorers_use_sample_weight(visits):
    X, y, w, folds = visits[["x"]], visits.y, 1 + visits.t.to_numpy() % 3, KFold(2)
    model, expected = GAMLSSRegressor("~ x"), []
    for train, test in folds.split(X):
        fit = gamlss("y ~ x", data=visits.iloc[train], weights=w[train])
        expected.append(-fit.evaluate(visits.iloc[test], weights=w[test])[["log_score", "crps"]])
    expected, scoring = np.mean(expected, axis=0), {"log": log_score, "crps": pickle.loads(pickle.dumps(crps_score))}

    def searched(model):
        search = GridSearchCV(model, {"family": ["NO"]}, scoring=scoring, cv=folds, refit=False)
        return [search.fit(X, y, sample_weight=w).cv_results_[f"mean_test_{name}"].item() for name in scoring]

    assert_allclose(searched(model), expected, rtol=1e-6)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(searched(model.set_fit_request(sample_weight=True)), expected, rtol=1e-6)
        found = [
            cross_val_score(model, X, y, scoring=scorer, cv=folds, params={"sample_weight": w}).mean()
            for scorer in (log_score.set_score_request(sample_weight=False), log_score)
        ]
    assert found[1] == pytest.approx(expected[0]) and found[0] != pytest.approx(expected[0])


def test_many_pairs_and_ranges():
    data = pd.DataFrame({"g": np.repeat(np.arange(120), 3), "y": np.random.default_rng(0).normal(size=360)})
    fit = gamlss("y ~ factor(g)", data=data)
    tracemalloc.start()
    table = fit.t_test_pairwise("factor(g)").result_frame
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(table) ** 2 / 5  # the pairs' whole covariance is never formed
    assert_allclose(table["std err"], stats.tstd(fit.resid_response, ddof=0) * np.sqrt(2 / 3), rtol=1e-4)
    for call in (fit.worm, fit.q_stats, fit.plot_worm):
        with pytest.raises(ValueError, match="at most 1,000"):
            call("g", 10**8)


@pytest.mark.parametrize("name", ["=1+1", "+SUM(A1)", "-2+3", "@A1", "\t=A1"])
def test_names_stay_text_in_csv(visits, name):
    fit = gamlss("y ~ x", data=visits.assign(y=visits.y - 50))
    for table in (summary_col({name: fit}), fit.summary(title=name, xname=["a", name, "c"])):
        cells = [cell for row in csv.reader(io.StringIO(table.as_csv())) for cell in row]
        assert f"'{name}" in cells and name not in cells
        assert any(cell.startswith(("-49.", "-50.")) for cell in cells)


CALENDARS = {
    "months": (np.arange(1, 13), 12),
    "hours": (np.arange(24), 24),
    "half hours": (np.arange(48) / 2, 24),
    "weekdays": (np.arange(7), 7),
    "weeks": (np.arange(1, 53), 52),
    "most days": (np.arange(3, 362), 365),
    "closed hours": (np.arange(25), 24),
    "closed degrees": (np.arange(0, 361, 5), 360),
    "no calendar": (np.arange(1, 20), 18),
}


@pytest.mark.parametrize("term", ["pbc(t)", "cy(t)", "s(t, bs='cc')", "te(t, z, bs=c('cc', 'cr'), k=c(7, 3))"])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_calendar_has_its_whole_period(term, calendar):
    (steps, period), rng = CALENDARS[calendar], np.random.default_rng(0)
    data = pd.DataFrame({"t": np.resize(steps, 400), "z": rng.random(400)})
    truth = np.sin(2 * np.pi * data.t / period)
    fit = gamlss(f"y ~ {term}", data=data.assign(y=rng.normal(truth, 0.02)))
    assert_allclose(fit.fitted(), truth, atol=0.03)
    assert_allclose(fit.predict(data.assign(t=data.t + period)), fit.fitted(), atol=1e-9)
    assert f"period {period}" in str(fit.summary())


@pytest.mark.parametrize("term", ["pbc(g{})", "s(g, bs='cc'{})"])
def test_r_has_its_own_period(visits, term):
    model = GAMLSS(f"y ~ {term.format('')}", visits, sigma_formula="~ z")
    by_r = model.fit(method="rs")
    assert_allclose(by_r.fitted(), by_r.update(f"y ~ {term.format(', calendar=FALSE')}").fitted())
    fits = [by_r, reloaded(by_r), model.fit(), reloaded(model.fit()), by_r.update(method="auto")]
    assert [fit.get_smooth().periods for fit in fits] == [[11], [11], [12], [12], [12]]


def test_no_ratio_test_of_the_number_of_components():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal([0, 5] * 50)})
    with pytest.raises(ValueError, match="sbc"):
        lr_test(gamlss("y ~ 1", data=data), gamlss("y ~ 1", family=families.mixture("NO", "NO"), data=data))


@pytest.mark.parametrize(
    "left, weights", [("sick / size", "size"), ("I(sick / size)", "size"), ("share", "size"), ("share", None)]
)
def test_a_proportion_with_its_trials_as_weights(left, weights):
    rng = np.random.default_rng(0)
    herds = pd.DataFrame({"x": rng.normal(size=150), "size": [0, *rng.integers(5, 40, 149)]})
    herds["sick"] = rng.binomial(herds["size"], stats.logistic.cdf(herds.x))
    herds["share"] = (herds.sick / herds["size"]).round(2)
    herds = herds[1:] if left.startswith("I") else herds
    fit = gamlss(f"{left} ~ x", family="BI", data=herds, weights=weights or herds["size"].to_numpy())
    used = herds[herds["size"] > 0]
    glm = sm.GLM(np.c_[used.sick, used["size"] - used.sick], sm.add_constant(used.x), sm.families.Binomial()).fit()
    assert_allclose([*fit.params, *fit.bse, fit.aic], [*glm.params, *glm.bse, glm.aic], rtol=1e-4)
    assert_allclose(reloaded(fit).predict({"x": [0, 1]}), glm.predict([[1, 0], [1, 1]]), rtol=1e-4)
    with pytest.raises(ValueError, match="no whole number of successes"):
        gamlss("share ~ x", family="BI", data=herds.assign(share=0.25), weights="size")


def odd_frames(plain):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    count, sites = len(plain["x"]), pa.array(plain["site"], pa.string_view())
    ids = pl.Series([2**100 + int(site) for site in plain["site"]], dtype=pl.Int128)
    yield pl.DataFrame(plain | {"id": ids, "lists": pl.Series([[1]] * count, dtype=pl.List(pl.Int128))})
    runs, lists = pa.RunEndEncodedArray.from_arrays([count], [1]), pa.array([["a"]] * count, pa.list_(sites.type))
    table = pa.table(plain | {"site": sites, "id": sites, "runs": runs, "lists": lists})
    yield table.append_column("far", pa.array([10**8] * count, pa.int32()).cast(pa.date32()))
    yield table.to_pandas(types_mapper=pd.ArrowDtype)


def test_columns_of_any_type(visits):
    plain = {"x": visits.x.where(visits.t != 3).to_numpy(), "y": visits.y.to_numpy(), "site": list(map(str, visits.g))}
    expected = gamlss("y ~ x + (1 | site)", data=plain)
    for data in odd_frames(plain):
        fit = gamlss("y ~ x + (1 | site)", data=data)
        assert_allclose(fit.zscores(data), expected.zscores(plain))
        assert_allclose(fit.update(". ~ x + (1 | id)").params, expected.params, rtol=1e-5)
        with pytest.raises(ValueError, match="containers"):
            fit.update(". ~ lists")


def test_a_file_may_hold_a_truncation_that_is_now_refused():
    family = families.Truncated(families.PO(), 0.0, 9.0)
    assert reloaded(gamlss("y ~ 1", family=family, data={"y": [0, 1, 4]})).family.name == family.name


def test_an_unseen_cell_does_not_take_the_label_of_another():
    fit = gamlss("y ~ interaction(a, b)", data={"a": [1, 1, 2, 2], "b": [1.5, 1.5, 2, 2], "y": [0, 1, 5, 6]})
    assert fit.coef().index[1] == "interaction(a, b)[T.2.2]"
    assert_allclose(reloaded(fit).predict({"a": [1, 2, np.nan], "b": [1.5, 2, 2]}), [0.5, 5.5, np.nan])
    with pytest.raises(ValueError, match="unseen level"):
        reloaded(fit).predict({"a": 1.1, "b": 5})
