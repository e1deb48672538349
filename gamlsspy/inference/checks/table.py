"""The table of checks, and what to do about each that fails."""

from __future__ import annotations

import textwrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.stats.multitest import multipletests

from ...diagnostics.residuals import z_statistics
from ...families import FAMILIES, Family
from ...families.means import is_rate
from ...formula import quote
from ...linalg.linear_map import check_dense
from ...model import FittedModel
from ...prediction.censored import quantile_residuals
from ...prediction.random_effects import every_effect
from .counts import ScoreTests
from .patterns import FITTED, along_covariates, concurvity, smallest_of
from .sample import Sample, dense_width
from .serial import lag_one_test

#: The fewest values on which the tests of skewness and kurtosis hold their level (Anscombe and Glynn 1983).
_LEAST = 20
#: Concurvity is flagged above this share. There the smooths have doubled the variance of a term's estimate.
CONCURVITY = 0.5
#: A residual of exactly zero, as rounded data can give, counts as this large: the least of about a thousand.
_LEAST_SIZE = 1e-3
#: For the families that have no scale, those to try if the response varies more, and less.
_WIDER = {"PO": "NBI", "BI": "BB", "EXP": "GA", "GEOM": "NBI", "ZIP": "ZINBI", "ZAP": "ZANBI", "ZIBI": "ZIBB"}
_NARROWER = {"PO": "CMP", "BI": "DBI", "EXP": "GA", "GEOM": "NBI"}


class Check(NamedTuple):
    """One row of the table. The default is a check that does not apply."""

    statistic: float = np.nan
    p_value: float = np.nan
    advice: str = ""


class Checks(pd.DataFrame):
    """The table of `GAMLSSResults.check`. It prints its advice in full, under the figures."""

    def _parts(self) -> tuple[pd.DataFrame, list[str]]:
        advice = self["advice"].items() if "advice" in self else ()
        figures = pd.DataFrame(self).drop(columns="advice", errors="ignore")
        return figures, [f"{name}: {text}" for name, text in advice if text]

    def __repr__(self) -> str:
        figures, advice = self._parts()
        lines = [textwrap.fill(line, 100, subsequent_indent="    ") for line in advice]
        return "\n".join([figures.to_string(float_format="{:.3g}".format, na_rep="-"), *lines])

    def _repr_html_(self) -> str:
        return self.to_html(float_format="{:.3g}".format, na_rep="-")


@np.errstate(all="ignore")
def check(fitted: FittedModel, time: Any = None, groups: Any = None, alpha: float = 0.05, rng: Any = None) -> Checks:
    """See `GAMLSSResults.check`."""
    fitted.critical(alpha)
    sample = Sample.of(fitted, rng)
    check_dense(width := dense_width(sample.cases), width)
    if len(sample.z) < _LEAST:
        cause = ", once the rows are thinned by their sampling weights" * fitted.data_facts.sampling
        raise ValueError(f"check() needs {_LEAST} observations, and has {len(sample.z)}{cause}. Try plot_worm().")
    dispersion, zeros = _dispersion_and_zeros(sample)
    checks = {
        "linearity": _linearity(sample),
        "dispersion": dispersion,
        "zeros": zeros,
        "shape": _shape(sample),
        "outliers": _outliers(sample),
        "autocorrelation": _autocorrelation(sample, time, groups),
        "concurvity": _concurvity(sample),
    }
    if fitted.groups:
        checks["random effects"] = _random_effects(sample)
    table = pd.DataFrame(list(checks.values()), pd.Index(checks, name="check"))
    tested = table["p_value"].dropna()
    table.insert(2, "p_adjusted", pd.Series(multipletests(tested, method="holm-sidak")[1], tested.index))
    table.insert(3, "flagged", table["p_adjusted"] < alpha)
    table.loc["concurvity", "flagged"] = checks["concurvity"].statistic > CONCURVITY
    return Checks(table.assign(advice=table["advice"].where(table["flagged"], "")))


def _with_role(sample: Sample, role: str) -> str | None:
    """The first estimated parameter that has this role."""
    parameters = sample.fitted.family.parameters
    return next((p.name for p in parameters if p.role == role and p.name in sample.estimated), None)


def _adding(fitted: FittedModel, name: str, covariate: str) -> str:
    """Advice on a parameter that does not follow a covariate closely enough."""
    if covariate == FITTED:
        return "Try an interaction, another link or another family; plot_calibration() shows the pattern."
    shown = f"plot_worm({covariate!r}) shows the pattern."
    for call in fitted.predictors[name].design.specials:
        if covariate in call.variables and call.label in fitted.predictors[name].term_columns:
            return f"Give {call.label} more freedom, with a larger k, inter or df; {shown}"
    column = fitted.training.data[covariate]
    term = f"pb({quote(covariate)})" if column.dtype.kind in "iufMm" and column.nunique() > 5 else quote(covariate)
    return f"Try update(formulas={ {name: f'~ . + {term}'} }); {shown}"


def _linearity(sample: Sample) -> Check:
    name = _with_role(sample, "location") or next(iter(sample.fitted.predictors))
    statistic, p, covariate = along_covariates(sample, sample.z, name, has_detail=True)
    if not covariate:
        return Check()
    return Check(statistic, p, f"The residuals bend along {covariate}. {_adding(sample.fitted, name, covariate)}")


def _dispersion_and_zeros(sample: Sample) -> tuple[Check, Check]:
    """A family with a scale is asked if it follows the covariates, and one without if its variance is right."""
    family, observations = sample.fitted.family, sample.cases.observations
    if family.categories or (family.binomial and observations.row_data["bd"].max() == 1) or not sample.estimated:
        return Check(), Check()  # the probabilities of categories leave no variance to be wrong
    scale, can_be_zero = _with_role(sample, "scale"), family.kind == "discrete" and family.support.contains(0.0)
    has_zeros = (can_be_zero or 0 in family.atoms) and not observations.censoring
    if scale and not has_zeros:
        return _spread(sample, scale), Check()
    tests = ScoreTests(sample)
    return _spread(sample, scale) if scale else _overdispersion(tests), _zeros(tests) if has_zeros else Check()


def _spread(sample: Sample, scale: str) -> Check:
    """The sizes of the residuals, made normal again, along each covariate."""
    sizes = -special.ndtri_exp(np.log(2) + special.log_ndtr(-np.abs(sample.z).clip(_LEAST_SIZE)))
    statistic, p, covariate = along_covariates(sample, sizes, scale, has_detail=False)
    if not covariate:
        return Check()
    return Check(statistic, p, f"The spread changes along {covariate}. {_adding(sample.fitted, scale, covariate)}")


def _trying(family: Family, other: str | None) -> str:
    if other is None:
        return "Try choose_family()"
    if is_rate(family):
        return f"Model the counts, with an offset and family={other!r}"
    return f"Try update(family={other!r})"


def _overdispersion(tests: ScoreTests) -> Check:
    family, (z, p) = tests.sample.fitted.family, tests.dispersion()
    step = _trying(family, (_WIDER if z > 0 else _NARROWER).get(family.name))
    if held := [parameter.name for parameter in family.parameters if parameter.role == "scale"]:
        step = f"Give {held[0]} an intercept to estimate, with update()"
    return Check(z, p, f"The response varies {'more' if z > 0 else 'less'} than {family.name} allows. {step}.")


def _zeros(tests: ScoreTests) -> Check:
    family, (ratio, p) = tests.sample.fitted.family, tests.zeros()
    other = f"{'ZI' if ratio > 1 else 'ZA'}{'P' if family.name == 'PO' else family.name}"
    step = _trying(family, other if other in FAMILIES else None)
    return Check(ratio, p, f"There are {ratio:.3g} times as many zeros as expected. {step}; see plot_rootogram().")


def _normality(values: np.ndarray) -> tuple[float, float, str]:
    """The larger of the z statistics for skewness and kurtosis, a p-value that allows for both, and its meaning."""
    _, _, skew, tails, _ = z_statistics(values, np.ones(len(values)))
    z, words = (skew, ("skewed to the left", "skewed to the right"))
    if abs(tails) > abs(skew):
        z, words = tails, ("light-tailed", "heavy-tailed")
    return z, smallest_of(2 * special.ndtr(-abs(z)), 2), words[int(z > 0)]


def _shape(sample: Sample) -> Check:
    z, p, words = _normality(sample.z)
    return Check(z, p, f"The residuals are {words}. Look at plot_worm(), and rank other families by choose_family().")


def _outliers(sample: Sample) -> Check:
    """The furthest residual, against the furthest of as many normal ones.

    That of a count or a censored row is taken at the nearer end of its range, so that no row is blamed for a draw.
    """
    cases, z = sample.cases, sample.row_z
    if cases.family.kind != "continuous" or cases.observations.censoring:
        distribution = cases.distribution_at(sample.etas, {})
        low, high = (quantile_residuals(distribution, cases.observations, u) for u in (0.0, 1.0))
        z = np.where(np.isinf(low) & (low == high), z, np.clip(0.0, low, high))
    rows = sample.rows if cases.observations.sampling else np.arange(len(z))
    worst, count = rows[np.nanargmax(np.abs(z[rows]))], len(rows) if cases.observations.sampling else sample.fitted.nobs
    label = cases.index[[worst]].tolist()[0]
    advice = f"Row {label!r} is too far out. Check its values and get_influence(), or try a family with heavier tails."
    return Check(z[worst], smallest_of(2 * special.ndtr(-abs(z[worst])), count), advice)


def _autocorrelation(sample: Sample, time: Any, groups: Any) -> Check:
    frequencies = sample.cases.observations.frequencies
    if frequencies is not None and frequencies.max() > 1:
        return Check()  # a table of frequencies has lost the order of its observations
    advice = (
        "Neighbouring residuals are related, so the standard errors are wrong; see plot_acf(). Add a term for time or "
        "for groups, model the dependence with correlation= or ar1(), or update(cov_type='HAC') or 'cluster'."
    )
    if sample.fitted.correlation:
        advice = (
            f"{sample.fitted.spec.correlation} leaves neighbouring residuals related; see plot_acf(). Try another "
            "structure, such as corARMA or corExp with a nugget, or a random intercept beside it."
        )
        return Check(*lag_one_test(sample, time, groups), advice)
    order = " If the rows are not in time order, pass time=." * (time is None)
    return Check(*lag_one_test(sample, time, groups), advice + order)


def _concurvity(sample: Sample) -> Check:
    share, name, term = concurvity(sample)
    advice = (
        f"In {name}, smooths of other variables can mimic {share:.0%} of {term}, so its test cannot be trusted. "
        "Drop one of them with update(), or give the smooths a fixed df."
    )
    return Check(share, np.nan, advice)


def _random_effects(sample: Sample) -> Check:
    """Whether the drawn effects are normal, in each factor that has enough levels."""
    drawn, tests = {id(group): values for group, values in zip(sample.fitted.groups, sample.effects)}, []
    for own in (own for own in every_effect(sample.fitted) if not own.terms[0].kernel):
        values = drawn[id(own.group)] @ own.mapping.T
        for column, variance in zip(values.T, own.covariance.diagonal()):
            if len(column) >= _LEAST and 0 < variance < np.inf:
                z, p, words = _normality(column)
                advice = (
                    f"The effects of {own.label} in {own.parameter} are {words}. Look in ranef({own.label!r}, "
                    f"{own.parameter!r}) for odd levels, or for a covariate that is missing."
                )
                tests.append(Check(z, p, advice))
    clearest = min(tests, key=lambda test: test.p_value, default=Check())
    return clearest._replace(p_value=smallest_of(clearest.p_value, len(tests))) if tests else clearest
