"""The tables and words of a paper, each against an independent value."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

import gamlsspy
from gamlsspy import AliasedWarning, families, gamlss, load, summary_col
from gamlsspy.families.catalogue import foreign
from gamlsspy.inference.tukey import tukey_critical, tukey_p


@pytest.fixture(scope="module")
def trial():
    rng, n = np.random.default_rng(3), 240
    data = pd.DataFrame({"a": rng.choice(list("pqr"), n, p=[0.5, 0.3, 0.2]), "b": rng.choice(list("uvw"), n)})
    data = data.assign(x=rng.normal(2, 1, n), z=rng.random(n), g=np.arange(n) // 8)
    eta = 0.3 * data.x + 0.4 * (data.a == "q") * (1 + (data.b == "v")) + rng.normal(0, 0.5, 30)[data.g]
    return data.assign(
        y=rng.normal(eta), count=rng.poisson(np.exp(eta)), yes=rng.binomial(1, stats.logistic.cdf(eta - 1))
    )


def reloaded(fit):
    fit.save(file := io.StringIO())
    return load(io.StringIO(file.getvalue()))


@pytest.mark.parametrize("right", ["{a} * {b}", "{a} * {b} * x", "{a} * x + {b} * x + z", "{a} / {b}", "{a} + {a}:x"])
@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("coded", ["{}", "C({}, Helmert)"])
def test_anova_is_that_of_least_squares_with_sum_contrasts(trial, right, kind, coded):
    fit = gamlss("y ~ " + right.format(a=coded.format("a"), b=coded.format("b")), data=trial, cov_type="HC0")
    ols = smf.ols("y ~ " + right.format(a="C(a, Sum)", b="C(b, Sum)"), trial).fit()
    expected = sm.stats.anova_lm(ols, typ=kind, robust="hc0").drop(["Intercept", "Residual"], errors="ignore")
    found = reloaded(fit).anova(kind)
    assert_allclose(
        found.sort_values("statistic")[["statistic", "df"]], expected.sort_values("F")[["F", "df"]], rtol=1e-5
    )


@pytest.mark.parametrize("kind", [2, 3])
def test_anova_with_an_empty_cell(trial, kind):
    data = trial[(trial.a != "p") | (trial.b != "v")]
    with pytest.warns(AliasedWarning):
        fits = [gamlss(f"y ~ {a} * b", data=data) for a in ("a", "relevel(a, ref='r')")]
    one, other = (fit.anova(kind).set_axis(["a", "b", "a:b"]) for fit in fits)
    assert_allclose(one.statistic, other.statistic)
    assert one.df.tolist() == ([2, 2, 3] if kind == 2 else [1, 1, 3])
    b_alone, additive, full = (
        smf.ols(f"y ~ {right}", data).fit(method="pinv").ssr for right in ("b", "a + b", "C(a + b)")
    )
    gains = {"a:b": additive - full} | ({"a": b_alone - additive} if kind == 2 else {})
    ratios = (one.statistic * one.df)[list(gains)] / list(gains.values()) * full
    assert ratios.between(len(data) - 8.01, len(data) + 0.01).all()  # the variance is divided by n, or n - 8


def test_anova_of_a_split_plot_has_the_classical_statistics():
    rng = np.random.default_rng(0)
    plots = pd.MultiIndex.from_product([range(6), list("abc"), range(4)], names=["block", "kind", "dose"]).to_frame(
        False
    )
    y = rng.normal(0, 3, (6, 1, 1)) + rng.normal(0, 2, (6, 3, 1)) + rng.normal(np.arange(4), 1, (6, 3, 4))
    fit = gamlss("y ~ factor(dose) * kind + (1 | block/kind)", data=plots.assign(y=y.ravel()))
    whole, within = y.mean(axis=2), y - y.mean(axis=2, keepdims=True)
    errors = [whole - whole.mean(axis=0) - whole.mean(axis=1)[:, None] + y.mean(), within - within.mean(axis=0)]
    dose = 18 * y.mean(axis=(0, 1)).var(ddof=1) / ((errors[1] ** 2).sum() / 45)
    kind = 6 * whole.mean(axis=0).var(ddof=1) / ((errors[0] ** 2).sum() / 10)
    table, test = fit.anova(3), fit.wald_test(np.eye(len(fit.params))[6:12])
    assert_allclose(table.statistic[:2], [dose, kind], rtol=2e-3)
    assert table.df_denom["mu.kind"] == pytest.approx(10, abs=0.05)
    assert_allclose(table.iloc[2][["df_denom", "p_value"]].astype(float), [test.df_denom, test.pvalue])


def test_anova_covers_smooths_and_every_parameter(trial):
    fit = gamlss("y ~ a + pb(x, by=a) + (1 | g)", "~ b", data=trial)
    table, terms = fit.anova("II"), fit.wald_test_terms().table
    assert table.index.tolist() == ["mu.a", "mu.pb(x, by=a)", "sigma.b"]
    assert_allclose(table.p_value[1:], terms.pvalue[table.index[1:]])
    shifted = fit.update(data=trial.assign(x=trial.x + 100)).anova()
    assert shifted.statistic["mu.a"] == pytest.approx(table.statistic["mu.a"], rel=0.01)
    with pytest.raises(ValueError, match="2 or 3"):
        fit.anova(1)


def test_icc_and_r2_against_mixedlm(trial):
    fit, mixed = gamlss("y ~ x + (1 | g)", data=trial), smf.mixedlm("y ~ x", trial, groups="g").fit(method="nm")
    fixed, random = mixed.predict().var(ddof=1), mixed.cov_re.iloc[0, 0]
    assert fit.icc().to_dict() == {"g": pytest.approx(random / (random + mixed.scale), abs=2e-3)}
    assert_allclose(fit.r2(), np.array([fixed, fixed + random]) / (fixed + random + mixed.scale), atol=2e-3)
    assert_allclose(reloaded(fit).r2(trial.reindex(range(250))), fit.r2())
    assert_allclose(gamlss("exp(y) ~ x + (1 | g)", family="LOGNO", data=trial).r2(), fit.r2(), atol=1e-3)
    with pytest.raises(ValueError, match="no random effects"):
        gamlss("y ~ x", data=trial).icc()


@pytest.mark.parametrize("left, family", [("yes", "BI"), ("count", "PO"), ("exp(y)", "GA")])
def test_icc_on_a_link_scale(trial, left, family):
    fit = gamlss(f"{left} ~ x + (x || g)", family=family, data=trial)
    random = np.diag(fit.cov_re()) @ [1, (trial.x**2).mean()]
    if family == "GA":
        residual = np.log1p(fit.fitted("sigma")[0] ** 2)
    else:
        residual = np.pi**2 / 3 if family == "BI" else np.log1p(1 / fit.predict(which="mean", random="marginal").mean())
    assert fit.icc().item() == pytest.approx(random / (random + residual), rel=1e-3)


def test_ratios_are_those_of_a_glm(trial):
    fit = gamlss("count ~ a + x", family="PO", data=trial)
    fit.use_t, glm = False, smf.poisson("count ~ a + x", trial).fit(disp=0)
    table = fit.tidy(exponentiate=True)
    expected = np.c_[np.exp(glm.params), np.exp(glm.conf_int()), np.exp(glm.params) * glm.bse, glm.pvalues]
    assert_allclose(table[["estimate", "conf_low", "conf_high", "std_error", "p_value"]], expected, rtol=1e-3)
    pairs = fit.marginal_means("a", contrast="ratio", adjust="none").contrasts
    assert pairs.contrast.tolist() == ["q / p", "r / p", "r / q"]
    assert_allclose(
        pairs[["estimate", "conf_low", "conf_high", "std_error", "p_adjusted"]][:2], expected[1:3], rtol=1e-3
    )
    effects = fit.term_effects(exponentiate=True)["a"].effect
    assert_allclose(effects[1:] / effects[0], expected[1:3, 0], rtol=1e-4)
    assert_allclose(fit.plot_terms(terms="a", exponentiate=True).axes[0].lines[0].get_ydata(), effects)

    odds = gamlss("yes ~ a", family="BI", data=trial).marginal_means("a", contrast="odds_ratio").contrasts
    assert_allclose(odds.estimate[:2], np.exp(smf.logit("yes ~ a", trial).fit(disp=0).params[1:]), rtol=1e-4)


def test_only_logs_and_logits_are_exponentiated(trial):
    fit = gamlss("y ~ a", "~ x", data=trial.assign(y=trial.y - 5))
    table = fit.tidy(exponentiate=True)
    assert_allclose(table.estimate, np.where(table.parameter == "sigma", np.exp(fit.params), fit.params))
    assert table.exponentiated.tolist() == [False] * 3 + [True] * 2
    with pytest.raises(ValueError, match="identity"):
        fit.plot_terms(exponentiate=True)
    with pytest.raises(ValueError, match="positive"):
        fit.marginal_means("a", contrast="ratio").compare()


@settings(max_examples=10)
@given(st.floats(0.1, 4), st.integers(2, 40), st.floats(1, 500))
def test_the_studentised_range_is_scipys(t, count, df):
    assert tukey_p(t, count, df) == pytest.approx(stats.studentized_range.sf(t * np.sqrt(2), count, df), rel=1e-5)
    assert tukey_p(tukey_critical(0.05, count, np.array([df])), count, df) == pytest.approx(0.05)


def test_tukey_contrasts_are_scipys(trial):
    found = gamlss("y ~ a", data=trial).marginal_means("a", adjust="tukey").contrasts
    hsd, pairs = stats.tukey_hsd(*(own for _, own in trial.y.groupby(trial.a))), ([1, 2, 2], [0, 0, 1])
    assert_allclose(
        found.conf_high - found.estimate, (hsd.confidence_interval().high - hsd.statistic)[pairs], rtol=0.01
    )
    assert_allclose(np.log(found.p_adjusted), np.log(hsd.pvalue[pairs]), rtol=0.02)  # its variance has n - 3, not n


def test_labels_and_intervals_side_by_side(trial):
    fit = gamlss("count ~ x", "~ x", family="NBI", data=trial)
    labels = {"x": "Dose <mg>", "sigma.x": "Dose, on the spread", "mu": "Mean"}
    table, row = (
        summary_col([fit], labels=labels, conf_int=True, alpha=0.1, exponentiate=True),
        np.exp(fit.conf_int(0.1)),
    )
    for text in (*labels.values(), "[{:.3f}, {:.3f}]".format(*row.loc["mu.x"]), "90% confidence"):
        assert text in table.as_text()
    assert "Dose &lt;mg&gt;" in table.as_html()
    with pytest.raises(ValueError, match="Did you mean 'Intercept'"):
        summary_col([fit], labels={"intercept": "Constant"})


def test_plots_show_no_backticks(trial):
    data = trial.rename(columns={"y": "my y", "x": "my x", "a": "my a", "z": "my z", "g": "my g"})
    fit = gamlss("`my y` ~ `my a` + Q('my z') + pb(`my x`) + (1 | `my g`)", data=data)
    for figure in (fit.plot_terms(), fit.plot_centiles(), fit.plot_contributions(), fit.plot_histogram()):
        texts = " ".join(text.get_text() for text in figure.findobj(Text))
        assert "my " in texts and "`" not in texts and "Q(" not in texts


def test_describe(trial):
    data = trial.assign(x=trial.x.where(trial.index > 2))
    fit = gamlss(
        "count ~ pb(x) + a + offset(z) + (1 | g)", family="NBI", data=data, fixed={"sigma": 0.1}, cov_type="HC1"
    )
    wanted = "NBI|pb(x)|offset(z)|log link|by g (30 levels)|fixed at 0.1|237 obs|3 rows|HC1|Rigby|Eilers".split("|")  # noqa: SIM905
    assert [text for text in [*wanted, f"gamlsspy {gamlsspy.__version__}"] if text not in fit.describe()] == []
    assert reloaded(fit).describe() == fit.describe().replace(" (30 levels)", "")
    assert "as published" in gamlsspy.from_coefficients("y ~ x", {"mu": [0, 1], "sigma": [0]}).describe()
    assert f"\nversion: {gamlsspy.__version__}\n" in (Path(__file__).parents[1] / "CITATION.cff").read_text()


@pytest.mark.parametrize(
    "arguments, hint",
    [
        ({"family": "gaussian"}, '"NO"'),
        ({"family": "nbinom1"}, '"NBII"'),
        ({"family": "glmmTMB::nbinom2()"}, '"NBI"'),
        ({"family": "Gamma(link = 'identity')"}, "mu_link"),
        ({"family": "zero_inflated_poisson"}, '"ZIP", whose sigma'),
        ({"family": sm.families.InverseGaussian()}, '"IG"'),
        ({"family": sm.families.Poisson}, '"PO"'),
        ({"ziformula": "~ x"}, "nu_formula= for ZINBI"),
        ({"dispformula": "~ x"}, "sigma_formula="),
        ({"formula": "count | trials(g) ~ x"}, "cbind"),
    ],
)
def test_hints_for_people_from_other_packages(trial, arguments, hint):
    with pytest.raises((ValueError, TypeError), match=hint):
        gamlss(**{"formula": "count ~ x", "data": trial} | arguments)


def test_every_hint_names_a_family_and_its_zeros():
    for hint in vars(foreign)["_OURS"].values():
        family = families.get_family(re.search(r'"(?!probit)(\w+)"|families\.(BI)', hint).expand(r"\1\2"))
        for name in re.findall(r"whose (\w+) is the probability", hint):
            assert re.search("zero|of 0", family.parameters[family.parameter_names.index(name)].meaning)


def test_a_surface_of_ratios(trial):
    figure = gamlss("count ~ te(x, z)", family="PO", data=trial).plot_terms(exponentiate=True)
    bar = figure.axes[0].child_axes[0]
    assert len(bar.get_yticks()) > 2
    assert_allclose(np.exp(bar.get_yticks()), [float(text.get_text()) for text in bar.get_yticklabels()])


def test_r2_is_of_the_response_before_truncation(trial):
    whole = gamlss("y ~ x + (1 | g)", data=trial)
    assert_allclose(whole.update(family=families.truncated("NO", low=-50)).r2(), whole.r2(), atol=0.02)
