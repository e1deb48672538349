"""The three kinds of weights, and the sandwich covariances."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from gamlsspy import bootstrap, choose_family, compare, cross_validate, fit_many, gamlss, load, lr_test, step_gaic

QUIET = {"progress": False}


@pytest.fixture(scope="module")
def survey():
    rng, n = np.random.default_rng(3), 300
    data = pd.DataFrame({"x": rng.normal(size=n), "t": rng.random(n), "w": rng.uniform(500, 3000, n)})
    return data.assign(y=10 + np.sin(6 * data.t) + rng.normal(size=n), psu=np.arange(n) % 30, whole=data.w.round())


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds"),
    [
        ("HC0", None),
        ("HC2", None),
        ("HC3", None),
        ("HAC", {"maxlags": 4}),
        ("HAC", {"maxlags": 2, "kernel": "uniform"}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_sandwiches_are_statsmodels(survey, cov_type, cov_kwds, weighted):
    weights = survey.w if weighted else None
    ours = gamlss("y ~ x + t", data=survey, sampling_weights=weights, cov_type=cov_type, cov_kwds=cov_kwds)
    theirs = smf.wls("y ~ x + t", survey, weights=survey.w**weighted).fit(cov_type=cov_type, cov_kwds=cov_kwds)
    assert_allclose(ours.bse[:3], theirs.bse, rtol=1e-6)


def test_hac_of_counts(survey):
    data, options = survey.assign(y=survey.y.round() - 6), {"maxlags": 3, "use_correction": True}
    theirs = smf.poisson("y ~ t", data).fit(disp=0, cov_type="HAC", cov_kwds=options)
    assert_allclose(
        gamlss("y ~ t", family="PO", data=data, cov_type="HAC", cov_kwds=options).bse, theirs.bse, rtol=1e-4
    )
    for bad in ({"maxlags": -1}, {"maxlags": 300}, {"maxlags": 1.5}, {"kernel": "box"}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            gamlss("y ~ t", data=data, cov_type="HAC", cov_kwds=bad)


@pytest.mark.parametrize("cov_type", ["HC3", "HAC"])
def test_frequencies_in_a_sandwich_are_repeated_rows(survey, cov_type):
    counts = 1 + survey.psu % 3
    repeated = gamlss("y ~ t", "~ x", data=survey.loc[survey.index.repeat(counts)], cov_type=cov_type)
    assert_allclose(gamlss("y ~ t", "~ x", data=survey, freq_weights=counts, cov_type=cov_type).bse, repeated.bse, 1e-4)


def test_whole_weights_that_could_be_either(survey):
    with pytest.raises(ValueError, match=r"freq_weights=.*sampling_weights="):
        gamlss("y ~ x", data=survey, weights="whole")
    assert gamlss("y ~ x", data=survey, freq_weights="whole").nobs == survey.whole.sum()
    assert gamlss("y ~ x", data=survey[:100], weights="whole").nobs == survey.whole[:100].sum()
    assert gamlss("y ~ x", data=survey, weights=np.full(300, 10)).nobs == 3000
    with pytest.raises(ValueError, match="whole numbers"):
        gamlss("y ~ x", data=survey, freq_weights="w")


def test_fractions_keep_the_deviance_and_get_the_sandwich(survey):
    ours, declared = (gamlss("y ~ x", data=survey, **{keyword: "w"}) for keyword in ("weights", "sampling_weights"))
    loglik = stats.norm.logpdf(survey.y, ours.fitted("mu"), ours.fitted("sigma"))
    assert ours.global_deviance == pytest.approx(-2 * survey.w @ loglik)
    assert_frame_equal(ours.tidy(), declared.tidy(), rtol=1e-6)
    assert_frame_equal(ours.drop1(), declared.drop1(), rtol=1e-5)
    as_in_r = ours.update(cov_type="nonrobust")
    expected = ours.fitted("sigma").iloc[0] ** 2 / (survey.w.sum() * np.cov(survey.x, aweights=survey.w, ddof=0))
    assert as_in_r.bse["mu.x"] ** 2 == as_in_r.update().bse["mu.x"] ** 2 == pytest.approx(expected, rel=1e-6)
    assert as_in_r.drop1().likelihood.eq("ordinary").all()


def everything(data, weights):
    fit = gamlss("y ~ pb(t) + x", "~ x", data=data, sampling_weights=weights)
    return [
        fit.tidy(),
        pd.DataFrame([[fit.global_deviance, fit.df_fit, fit.aic, fit.sbc, fit.generalised_r2()]]),
        fit.drop1(k="sbc"),
        fit.q_stats("t", 4),
        choose_family(fit, ["NO", "GA"], k="sbc", **QUIET),
        cross_validate(fit, 2, **QUIET),
        bootstrap(fit, 3, rng=0, **QUIET).params,
        fit_many("~ pb(t) + x", data, ["y"], sampling_weights=weights, **QUIET),
    ]


@settings(max_examples=3)
@given(st.floats(-9, 9))
def test_nothing_depends_on_the_scale_of_sampling_weights(survey, power):
    for one, other in zip(everything(survey, "whole"), everything(survey, survey.whole * 10**power)):
        assert_frame_equal(one, other, rtol=1e-5)


def test_the_default_covariance_follows_the_weights(survey, tmp_path):
    plain = gamlss("y ~ x", data=survey)
    weighted = plain.update(sampling_weights="w")
    assert (weighted.cov_type, weighted.update(sampling_weights=None).cov_type) == ("HC3", "nonrobust")
    weighted.save(tmp_path / "m.json", remove_data=False)
    assert_frame_equal(load(tmp_path / "m.json").drop1(), weighted.drop1(), rtol=1e-6)


def test_update_keeps_cov_kwds(survey):
    options = {"groups": "psu", "use_correction": False, "df_correction": False}
    first = gamlss("y ~ x", data=survey, cov_type="cluster", cov_kwds=options)
    expected = gamlss("y ~ x + t", data=survey, cov_type="cluster", cov_kwds=options)
    assert_frame_equal(first.update(". ~ . + t").tidy(), expected.tidy())
    lagged = gamlss("y ~ x", data=survey, cov_type="HAC", cov_kwds={"maxlags": 20})
    assert_allclose(lagged.update().bse, lagged.bse)


def test_clusters_give_the_design_based_error_of_a_mean(survey):
    fit = gamlss("y ~ 1", data=survey, sampling_weights="w", cov_type="cluster", cov_kwds={"groups": "psu"})
    totals = (survey.w * (survey.y - np.average(survey.y, weights=survey.w))).groupby(survey.psu).sum()
    assert fit.bse.iloc[0] == pytest.approx(np.sqrt(30 / 29 * (totals**2).sum()) / survey.w.sum(), rel=2e-3)
    assert bootstrap(fit, 300, rng=0, **QUIET).bse.iloc[0] == pytest.approx(fit.bse.iloc[0], rel=0.15)


def test_copies_in_one_cluster_add_no_evidence(survey):
    def test(data):
        options = {"sampling_weights": "w", "cov_type": "cluster", "cov_kwds": {"groups": "psu"}}
        return lr_test(*(gamlss(formula, data=data, **options) for formula in ("y ~ 1", "y ~ x")))

    once, thrice = test(survey), test(pd.concat([survey] * 3, ignore_index=True))
    assert thrice.statistic == pytest.approx(once.statistic, rel=0.01) and once.likelihood == "design-adjusted"


def test_tests_and_criteria_hold_under_unequal_weights():
    """Unadjusted, the test would reject about 23% of these, and AIC would take the noise about 39% of the time."""
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        data = {"x": rng.normal(size=400), "y": rng.normal(size=400), "w": rng.lognormal(size=400)}
        small, large = (gamlss(formula, data=data, sampling_weights="w") for formula in ("y ~ 1", "y ~ x"))
        found.append(
            [lr_test(small, large).pvalue < 0.05, large.pvalues["mu.x"] < 0.05, compare(small, large).index[0]]
        )
    ratio, wald, chosen = np.mean(found, axis=0)
    assert 0.01 < ratio < 0.09 and 0.01 < wald < 0.09 and 0.07 < chosen < 0.24


def test_a_search_is_not_misled_by_the_scale(survey):
    chosen = step_gaic(gamlss("y ~ 1", data=survey, weights="w"), "~ x + pb(t)", k="sbc", **QUIET)
    assert chosen.model.formula == "y ~ pb(t)" and chosen.steps.likelihood.eq("design-adjusted").all()


def test_unequal_weights_do_not_undersmooth():
    rng, edf = np.random.default_rng(1), []
    for _ in range(15):
        data = {"x": rng.random(400), "y": rng.normal(size=400), "w": rng.lognormal(0, 1.2, 400)}
        edf.append(gamlss("y ~ pb(x)", data=data, sampling_weights="w").get_smooth().edf)
    assert np.mean(edf) < 3


def test_diagnostics_undo_an_informative_sample():
    rng = np.random.default_rng(2)
    y = rng.normal(size=20_000)
    chance = np.where(y > 0.5, 0.3, 0.1)
    taken = rng.random(len(y)) < chance
    fit = gamlss("y ~ 1", data=(data := {"y": y[taken], "w": 1 / chance[taken]}), sampling_weights="w")
    assert_allclose(fit.residual_summary(data), fit.residual_summary(), atol=1e-9)
    assert_allclose(fit.residual_summary(), [0, 1, 0, 3, 1], atol=0.15)
    worm = fit.worm()
    assert (worm.deviation.abs() < worm.bound).mean() > 0.9
    assert fit.q_stats().loc["p_value"].min() > 0.005


def test_sampling_weights_beside_random_effects(sites):
    data = sites.assign(w=np.random.default_rng(0).uniform(1, 2, len(sites)))
    plain = gamlss("log(y) ~ log(age) + sex + random(site)", "~ age", data=data)
    one, other = (plain.update(sampling_weights=w) for w in (data.w, 1e4 * data.w))
    assert_frame_equal(one.tidy(), other.tidy(), rtol=1e-4)
    assert_allclose(one.bse[:3], plain.bse[:3], rtol=0.2)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + (1 | g)", "PO", {"nodes": 15}),
        ("y ~ x + (1 | g)", "PO", {"nodes": 1}),
        ("y ~ x + (x | g)", "NO", {"reml": False}),
    ],
)
def test_a_levels_sampling_weight_counts_copies_of_it(formula, family, options):
    rng, g = np.random.default_rng(0), np.arange(160) % 40
    data = pd.DataFrame({"g": g, "x": rng.normal(size=160), "w": 1 + g % 3})
    data["y"] = rng.poisson(np.exp(0.5 * data.x + rng.normal(size=40)[g]))
    copies = pd.concat([data[data.w > copy].assign(g=data.g + 100 * copy) for copy in range(3)])
    weighted = gamlss(formula, family=family, data=data, sampling_weights="w", **options)
    copied = gamlss(formula, family=family, data=copies, **options)
    assert_allclose((weighted.params - copied.params) / copied.bse, 0, atol=0.03)
    assert_allclose(weighted.cov_re(), copied.cov_re(), rtol=0.01)
    assert weighted.marginal_deviance * data.w.mean() == pytest.approx(copied.marginal_deviance, abs=0.01)


@pytest.mark.parametrize("by_level", [True, False])
def test_weights_that_are_noise_leave_the_variances_alone(by_level):
    rng, g = np.random.default_rng(1), np.arange(6000) % 2000
    w = rng.lognormal(size=6000)[g if by_level else slice(None)]
    fit = gamlss("y ~ 1 + (1 | g)", data={"g": g, "y": rng.normal(rng.normal(size=2000)[g])}, sampling_weights=w)
    assert_allclose([np.sqrt(fit.cov_re().iloc[0, 0]), fit.fitted("sigma").iloc[0]], 1, atol=0.1)
    if by_level:  # the intercept is a weighted mean of the levels' means, each of variance 1 + 1 / 3
        assert fit.bse.iloc[0] == pytest.approx(np.sqrt(4 / 3 * 3 * (w @ w)) / w.sum(), rel=0.1)
