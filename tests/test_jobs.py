"""Model choice, resampling and many outcomes, in one process and in several."""

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from statsmodels.stats.multitest import multipletests

from gamlsspy import ConvergenceWarning, bootstrap, choose_family, compare, cross_validate, fit_many, gamlss, step_gaic

QUIET = {"progress": False}


@pytest.fixture(scope="module")
def fit(sites):
    data = sites.assign(clinic=sites.site + (sites.index % 5).astype(str))
    return gamlss("y ~ log(age) + sex", "~ age", family="GA", data=data)


@pytest.fixture(scope="module")
def genes():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"x": rng.random(150), "g": rng.choice(list("abc"), 150)})
    counts = {f"y{i}": 1.0 + rng.negative_binomial(3, 1 / (1 + np.exp(1.5 + (i % 2) * data.x))) for i in range(8)}
    data = data.assign(**counts)
    data.loc[:19, "y1"], data.loc[5, "x"] = np.nan, np.nan
    return data


def test_compare(fit, sites):
    other = fit.update(family="NO")
    table = compare({"gamma": fit, "normal": other}, k="sbc")
    assert list(table.index) == ["gamma", "normal"] and table.delta["normal"] == pytest.approx(other.sbc - fit.sbc)
    assert len(compare(fit, fit.update(data=sites[::-1]), fit.update(data=sites.set_axis(sites.index + 5)))) == 3
    for unlike in (fit.update(data=sites[1:]), fit.update("log(y) ~ ."), fit.update(weights=np.full(900, 2))):
        with pytest.raises(ValueError, match="different rows, responses or weights"):
            compare(fit, unlike)
    counts = sites.assign(y=sites.y.round())
    with pytest.raises(ValueError, match="density"):
        compare(gamlss("y ~ 1", data=counts), gamlss("y ~ 1", family="PO", data=counts))


def test_equal_responses_on_different_rows_do_not_compare():
    data = pd.DataFrame(
        {"y": [0, 0, 1, 0, 1, 1, 0, 1], "a": [np.nan, 1, 2, 3, 1, 3, 2, 2], "b": [1, np.nan, 2, 3, 1, 3, 2, 2]}
    )
    with pytest.raises(ValueError, match="different rows"):
        compare(gamlss("y ~ a", family="BI", data=data), gamlss("y ~ b", family="BI", data=data))


def test_choose_family(fit):
    table = choose_family(fit, ["PO", "NO", "GA", "EXP", "BE"], **QUIET)
    assert list(table.index[:3]) == ["GA", "NO", "EXP"]
    assert table.gaic["GA"] == pytest.approx(fit.aic) and table.df["EXP"] == 3
    assert table.gaic[3:].isna().all() and table.status[3:].str.contains("needs a response").all()


@pytest.mark.parametrize(
    ("draw", "best"), [(lambda g: g.poisson(3, 400), "PO"), (lambda g: g.exponential(3, 400), "EXP")]
)
def test_choose_family_for_a_sample(draw, best):
    table = choose_family(draw(np.random.default_rng(0)), k="sbc", **QUIET)
    assert table.index[0] == best and len(table) > 20 and table.gaic.notna().mean() > 0.9


def test_step_gaic(sites):
    rng, spread = np.random.default_rng(0), 0.05 * np.sqrt(sites.age)
    y = rng.gamma(spread**-2, sites.age * np.where(sites.sex == "m", 1.2, 1) * spread**2)
    data = sites.assign(y=y, z=sites.z.mask(sites.index < 30))
    start = gamlss("y ~ 1", family="GA", data=data)
    with pytest.warns(UserWarning, match="30 rows"):
        chosen = step_gaic(start, "~ log(age) + sex + z + log(z) + nowhere", "all", k="sbc", **QUIET)
    assert chosen.nobs == 870
    assert chosen.model.formulas == {"mu": "y ~ log(age) + sex", "sigma": "~ log(age)"}
    steps = chosen.steps
    assert steps[steps.chosen].gaic.is_monotonic_decreasing and steps.gaic.min() == pytest.approx(chosen.sbc)
    assert steps[steps.change.isin(["+ log(z)", "+ nowhere"])].status.str.startswith("failed").all()
    full = gamlss("y ~ log(age) * z + sex", family="GA", data=sites)
    assert step_gaic(full, k=10, lower="~ z", **QUIET).model.formula == "y ~ log(age) + z + sex"


@pytest.mark.parametrize(
    ("options", "cov"),
    [
        ({}, {"cov_type": "HC0"}),
        ({"strata": "sex"}, {"cov_type": "HC0"}),
        ({"kind": "parametric"}, {}),
        ({"clusters": "clinic"}, {"cov_type": "cluster", "cov_kwds": {"groups": "clinic"}}),
    ],
)
def test_bootstrap_agrees_with_theory(fit, sites, options, cov):
    replicates = bootstrap(fit, 400, rng=1, **options, **QUIET)
    assert_allclose(replicates.bse, fit.update(**cov).bse, rtol=0.15)
    if options.get("kind") == "parametric":
        drawn, delta = replicates.centile_bands(sites[:5], [10, 90]), fit.centile_bands(sites[:5], [10, 90])
        assert_allclose(drawn["upper"] - drawn["lower"], delta["upper"] - delta["lower"], rtol=0.2)


def test_bootstrap_of_sites_and_frequencies(sites):
    mixed = gamlss("y ~ pb(age) + random(site)", family="GA", data=sites)
    replicates = bootstrap(mixed, 100, clusters="site", rng=0, **QUIET)
    assert replicates.bse["mu.Intercept"] == pytest.approx(mixed.bse["mu.Intercept"], rel=0.25)
    assert replicates.centile_bands(sites[:3], random=False).notna().all(axis=None)
    table = gamlss("y ~ 1", family="PO", data={"y": [0, 1, 2, 3], "n": [370, 370, 180, 80]}, weights="n")
    for kind in ("cases", "parametric"):
        assert bootstrap(table, 300, kind, rng=0, **QUIET).bse.item() == pytest.approx(table.bse.item(), rel=0.15)


def test_bootstrap_reports_a_vanished_level(sites):
    rare = gamlss("y ~ g", data=sites[:60].assign(g=["b"] + ["a"] * 59))
    with pytest.warns(ConvergenceWarning, match="left out"):
        replicates = bootstrap(rare, 40, rng=0, **QUIET)
    assert replicates.params.isna().any(axis=1).equals(replicates.status != "ok")


def test_cross_validate(fit, sites):
    table = cross_validate(fit, 2, groups=sites.index < 400, **QUIET).sort_values("n")
    assert_allclose(table.iloc[0], fit.update(data=sites[400:]).evaluate(sites[:400]))
    table = cross_validate(fit, 5, **QUIET)
    assert table.n.sum() == 900 and table.log_score.mean() > fit.evaluate()["log_score"]


@pytest.mark.parametrize(
    ("family", "formula"),
    [
        ("NO", "~ x + g"),
        ("GA", "~ poly(x, 2, raw=TRUE)"),
        ("NBI", "~ x + offset(x)"),
        ("GG", "~ x"),
        ("GA", "~ x + random(g)"),
    ],
)
def test_fit_many_is_a_loop(genes, family, formula):
    names = [f"y{i}" for i in range(8)]
    table = fit_many(formula, genes, names, sigma_formula="~ x", family=family, **QUIET)
    for name in names:
        single = gamlss(f"{name} {formula}", "~ x", family=family, data=genes)
        rows = table[(table.outcome == name) & table.estimate.notna()]
        assert list(rows.parameter + "." + rows.term) == list(single.params.index)
        assert_allclose((rows.estimate.to_numpy() - single.params) / single.bse, 0, atol=2e-4)
        assert_allclose(rows[["std_error", "p_value"]], np.column_stack([single.bse, single.pvalues]), rtol=2e-3)
        assert_allclose(rows[["nobs", "aic", "sbc"]].iloc[0], [single.nobs, single.aic, single.sbc])
    first = table[(table.parameter == "sigma") & (table.term == "x")]
    assert_allclose(first.p_fdr, multipletests(first.p_value, method="fdr_bh")[1])


def test_one_bad_outcome_stops_nothing(genes):
    data = genes.assign(
        flat=1.0, empty=np.nan, negative=-genes.y0, words="a", huge=np.inf, part=genes.y0.where(genes.g != "c")
    )
    table = fit_many(
        "~ x + g", data, ["flat", "y0", "empty", "negative", "words", "huge", "part"], family="GA", **QUIET
    )
    status = table.groupby("outcome", sort=False).status.first()
    causes = ["constant", "ok", "no values", "needs a response", "text", "not finite", "collinear"]
    assert all(cause in text for cause, text in zip(causes, status, strict=True))
    assert table[table.outcome == "part"].estimate.isna().tolist() == [False, False, False, True, False]


def test_fit_many_binomial_and_smooth(genes):
    data = genes.assign(n=200)
    table = fit_many("~ x", data, data[["y0", "y1"]], family="BB", bd="n", **QUIET)
    assert table.aic.iloc[-1] == pytest.approx(gamlss("cbind(y1, n - y1) ~ x", family="BB", data=data).aic)
    table = fit_many("~ pb(x)", data, "y0", **QUIET)
    assert table.edf.dropna().item() == pytest.approx(gamlss("y0 ~ pb(x)", data=data).get_smooth().edf)


def jobs(fit, genes, **options):
    wide = pd.concat([genes.filter(like="y").add_suffix(f"_{i}") for i in range(3)], axis=1)
    return [
        bootstrap(fit, 30, rng=3, **options).params,
        cross_validate(fit, 3, **options),
        choose_family(fit, ["GA", "LOGNO", "BCCGo"], **options),
        step_gaic(fit, "~ . + z + np.abs(z)", **options).steps,
        fit_many("~ pb(x)", genes, wide, family="GA", **options),
    ]


def test_same_answer_on_any_workers(fit, genes):
    alone = jobs(fit, genes, n_jobs=1, **QUIET)
    for one, other in zip(alone, jobs(fit, genes, n_jobs=2, **QUIET)):
        assert_frame_equal(one, other, rtol=1e-9)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        for one, other in zip(alone, jobs(fit, genes, **QUIET)):
            assert_frame_equal(one, other, rtol=1e-9)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 5


def test_progress_bar_can_be_switched_off(fit, capsys):
    bootstrap(fit, 10, progress=False)
    assert capsys.readouterr().err == ""
    bootstrap(fit, 10)
    assert "bootstrap" in capsys.readouterr().err


def test_fit_many_never_changes_the_reference_level(genes):
    table = fit_many("~ x + g", genes, genes[["y0"]].where(genes.g != "a"), **QUIET).set_index(["parameter", "term"])
    assert list(table.estimate.dropna().index) == [("mu", "x"), ("sigma", "Intercept")]
