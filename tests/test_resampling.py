"""The bootstrap of grouped data, statistics of replicates, given folds, and the models of many outcomes."""

import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit

from gamlsspy import bootstrap, cross_validate, fit_many, gamlss, load_many

QUIET = {"progress": False}


@pytest.fixture(scope="module")
def fit(sites):
    return gamlss("y ~ log(age) + sex", family="GA", data=sites[:300].assign(z=sites.z.mask(sites.index < 9)))


@pytest.mark.parametrize(("kind", "expected"), [(None, "clusters"), ("parametric", "parametric")])
def test_bootstrap_of_a_between_level_effect(kind, expected):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    data = pd.DataFrame({"g": g, "arm": g % 2, "y": rng.normal(size=30)[g] + rng.normal(size=300)})
    mixed = gamlss("y ~ arm + random(g)", data=data)
    replicates = bootstrap(mixed, 120, kind, rng=0, **QUIET)
    between = smf.ols("y ~ arm", data.groupby("g").mean()).fit().bse["arm"]
    assert replicates.kind == expected and replicates.bse["mu.arm"] == pytest.approx(between, rel=0.2)
    sd = replicates.summary_frame(statistic=lambda each: each.get_smooth().sd).iloc[0]
    # The spread of the sd of 30 level means: as they are, or drawn from a normal distribution.
    means = smf.ols("y ~ arm", data.groupby("g").mean()).fit().resid.to_numpy()
    drawn = rng.normal(0, means.std(), (2000, 30)) if kind else rng.choice(means, (2000, 30))
    assert sd.std_error == pytest.approx(np.sqrt(drawn.var(axis=1, ddof=1) - 0.1).std(), rel=0.25)


def test_crossed_factors_draw_new_effects_and_nested_ones_resample_the_outer():
    rng, rows = np.random.default_rng(0), np.arange(240)
    data = pd.DataFrame({"a": rows % 12, "b": rows // 12, "inner": rows % 48})
    data["y"] = rng.normal(size=12)[data.a] + rng.normal(size=20)[data.b] + rng.normal(size=240)
    crossed = gamlss("y ~ (1 | a) + (1 | b)", data=data)
    replicates = bootstrap(crossed, 60, rng=0, **QUIET)
    assert replicates.kind == "parametric" and replicates.bse.iloc[0] == pytest.approx(crossed.bse.iloc[0], rel=0.25)
    nested = gamlss("y ~ (1 | inner) + (1 | a)", data=data)
    assert_frame_equal(*(bootstrap(nested, 3, rng=0, clusters=by, **QUIET).params for by in (None, "a")))


def test_any_statistic_of_the_replicates(fit, sites):
    replicates = bootstrap(fit, 20, rng=np.random.RandomState(0), **QUIET)
    assert_frame_equal(replicates.apply(lambda each: each.params), replicates.params)
    ratio = replicates.apply(lambda each: np.exp(each.params["mu.sex[T.m]"]))
    assert_allclose(ratio.iloc[:, 0], np.exp(replicates.params.iloc[:, 2]))
    table = replicates.summary_frame(statistic=lambda each: each.centiles(sites[:2], [10, 90]))
    assert_allclose(table.conf_low.unstack(), replicates.centile_bands(sites[:2], [10, 90])["lower"])
    with pytest.raises(ValueError, match="must return numbers"):
        replicates.apply(lambda each: "words")


def test_strata_of_several_columns(fit, sites):
    joined = (sites.site + sites.sex)[:300]
    one, other = (bootstrap(fit, 5, strata=by, rng=1, **QUIET).params for by in (["site", "sex"], joined))
    assert_frame_equal(one, other)


def test_the_default_kind_beside_random_effects(sites):
    data = sites[:300].assign(region=sites.site < "s09")
    mixed = gamlss("log(y) ~ log(age) + random(site)", data=data)
    kinds = [bootstrap(mixed, 2, strata=by, **QUIET).kind for by in (["site", "sex"], "site", "region", None)]
    assert kinds == ["strata", "strata", "clusters", "clusters"]
    assert bootstrap(mixed.update(subset="region"), 2, **QUIET).kind == "parametric"


def test_two_clusters_a_stratum():
    rng, rows = np.random.default_rng(0), np.arange(400)
    data = pd.DataFrame({"stratum": rows // 20, "psu": rows % 2, "w": rng.uniform(1, 3, 400)})
    data["y"] = data.stratum + rng.normal(size=400)
    mean = gamlss("y ~ 1", data=data, sampling_weights="w")
    totals = (data.w * (data.y - mean.params.iloc[0])).groupby([data.stratum, data.psu]).sum().unstack()
    expected = np.sqrt(((totals[0] - totals[1]) ** 2).sum()) / data.w.sum()
    replicates = bootstrap(mean, 300, strata="stratum", clusters="psu", rng=0, **QUIET)
    assert replicates.bse.iloc[0] == pytest.approx(expected, rel=0.15)


def test_too_many_replicates_are_refused(fit):
    with pytest.raises(ValueError, match="limit of 100,000"):
        bootstrap(fit, 10**9)


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_other_backends(fit, backend):
    def jobs():
        return cross_validate(fit, 3, **QUIET), bootstrap(fit, 12, rng=0, **QUIET).params

    alone, filters = jobs(), list(warnings.filters)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        for one, other in zip(alone, jobs()):
            assert_frame_equal(one, other)
    assert warnings.filters == filters


def test_given_folds(fit, sites):
    data = sites[:300]
    table = cross_validate(fit, TimeSeriesSplit(2), **QUIET)
    assert_allclose(table.iloc[0], fit.update(data=data[:100]).evaluate(data[100:200]))
    assert cross_validate(fit, GroupKFold(3), groups="site", **QUIET).n.sum() == 300

    gappy, labels = fit.update(". ~ . + z"), np.arange(300) % 2
    table = cross_validate(gappy, labels, **QUIET)
    assert_allclose(table.loc[1], gappy.update(data=data[10::2]).evaluate(data[9::2]))
    for same in (PredefinedSplit(labels), PredefinedSplit(labels).split()):
        assert_allclose(cross_validate(gappy, same, **QUIET), table)
    assert list(cross_validate(fit.update(". ~ . - sex"), "sex", **QUIET).index) == ["f", "m"]
    for bad in (2.5, np.zeros(300), [([0, 1], [999])], "nowhere", 10**12):
        with pytest.raises(ValueError, match=r"fold"):
            cross_validate(fit, bad, **QUIET)


def null_outcomes(rows, count):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame({"x": rng.normal(size=rows), "f": np.where(np.arange(rows) % 2, "a", "b")})
    return data, rng.normal(size=(rows, count))


@pytest.mark.parametrize("rows", [10, 20])
def test_no_discoveries_among_null_outcomes_on_few_rows(rows):
    table = fit_many("~ x + f", *null_outcomes(rows, 1000), sigma_formula="~ x + f", **QUIET)
    table = table[table.term != "Intercept"]
    assert not (table.p_fdr < 0.05).any() and (table.p_value < 0.05).mean() < 0.06
    assert not table.status[table.p_value.isna()].eq("ok").any()


def test_few_rows_and_constant_sigma_give_the_exact_t_test():
    data, values = null_outcomes(10, 2)
    values[:2, 1] = np.nan
    table = fit_many("~ x + f", data, values, **QUIET).query("parameter == 'mu' and term == 'f[T.b]'")
    exact = [smf.ols("y ~ x + f", data.assign(y=y)).fit().pvalues["f[T.b]"] for y in values.T]
    assert table.few_rows.all()
    assert_allclose(table.p_value, exact, rtol=0.05)


def test_kept_models(sites, tmp_path):
    data = sites[:400].assign(other=sites.y * np.exp(0.1 * sites.z), flat=1.0).rename(columns={"other": "left lobe"})
    data.loc[:9, "y"] = np.nan
    options = {"family": "LOGNO", "sigma_formula": "~ age"}
    fits = fit_many("~ log(age) + random(site)", data, ["y", "left lobe", "flat"], keep_models=True, **options, **QUIET)
    single, new = gamlss("y ~ log(age) + random(site)", data=data, **options), sites[400:420]
    assert list(fits) == ["y", "left lobe"] and fits.zscores().shape == (400, 2)
    assert fits.table.marginal_aic[0] == pytest.approx(single.marginal_deviance + 2 * 5, abs=1e-3)
    assert_allclose(fits.zscores(new)["y"], single.zscores(new), atol=1e-3)
    assert_allclose(fits.centiles(new, [5, 95])["y"], single.centiles(new, [5, 95]), rtol=1e-3)
    assert fits["y"].update(family="GA").aic == pytest.approx(single.update(family="GA").aic, abs=1e-2)
    moved = new.assign(site="new")
    assert_allclose(fits.adapt(moved).predict(moved)["y"], single.adapt(moved).predict(moved), rtol=1e-3)

    fits.save(path := tmp_path / "regions.jsonl")
    assert "s07" not in path.read_text()
    fits.save(path, levels=True)
    loaded, outcomes = load_many(path), pd.DataFrame({"left lobe": new.y, "y": new.y})
    assert_frame_equal(loaded.table, fits.table)
    assert_frame_equal(loaded.zscores(new[["age", "site"]], outcomes), fits.zscores(new.join(outcomes["left lobe"])))
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))
    with pytest.raises(ValueError, match="damaged"):
        load_many(path)


def test_fit_many_with_clusters_trials_and_censoring(sites):
    data = sites[:200].assign(w=sites.age, n=60, k=sites.y.round().clip(upper=60), seen=sites.y < 30)
    design = {"sampling_weights": "w", "cov_type": "cluster", "cov_kwds": {"groups": "site"}}
    table = fit_many("~ age", data, ["y", "Surv(y, seen)"], family="GA", **design, **QUIET)
    for outcome, rows in table.groupby("outcome"):
        assert_allclose(rows.std_error, gamlss(f"{outcome} ~ age", family="GA", data=data, **design).bse, rtol=1e-5)
    fits = fit_many("~ age", data, ["k"], family="BB", bd="n", keep_models=True, **QUIET)
    single = gamlss("cbind(k, n - k) ~ age", family="BB", data=data)
    assert_allclose(fits.zscores(data[:5])["k"], single.zscores(data[:5]), atol=1e-4)
