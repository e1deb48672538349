"""Likelihood-ratio tests.

The statistic is a fall in deviance. Its reference distribution is chi-square, with an allowance for each thing that
makes the plain test reject too often or too seldom: sampling weights, smooth terms, variances, and few rows or levels.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from ..families.derived.mixtures import mixture_of
from ..linalg import block_diagonal
from ..model import FittedModel
from ..model.random_curves import distinct_variances
from .covariances import fit
from .design_effects import design_effects, standardising
from .evidence import Basis, require_comparable
from .term_tests import noise_gains

#: The plain test stands, as in other packages, while few levels raise its 5% level to less than the first of these.
#: From the second on, an F test takes its place. Between them the p-value moves smoothly from one to the other.
_LEVELS = (0.065, 0.075)


class _Triple(NamedTuple):
    statistic: float
    pvalue: float
    df: float


class LikelihoodRatio(_Triple):
    """The `statistic`, `pvalue` and `df`, which unpack in the order of statsmodels' ``compare_lr_test``.

    `likelihood` says what was compared: "ordinary", or "marginal" or "conditional" on random effects, and
    "design-adjusted" under sampling weights.
    """

    likelihood = "ordinary"

    def __str__(self) -> str:
        kind = "" if self.likelihood == "ordinary" else f" ({self.likelihood} likelihood)"
        return f"Likelihood-ratio test{kind}: {self.statistic:.5g} on {self.df:.4g} df, p = {self.pvalue:.4g}"

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, likelihood={self.likelihood!r})"


def on_basis(fitted: FittedModel, basis: Basis) -> FittedModel:
    """The fit itself, or the same model by marginal likelihood if it was made by R's estimator and that will not do."""
    if not basis.lacks(fitted):
        return fitted
    if fitted.rows is None:
        raise ValueError(
            "One fit's random effects are integrated out, and another's are not, because it used method='rs'. "
            "Their likelihoods do not compare: fit it again by the default method."
        )
    choice = fitted.covariance_choice
    return fit(
        fitted.rows, replace(fitted.facts.control, method="auto"), choice if choice.model_based is not None else None
    )


def lr_test(small: FittedModel, large: FittedModel) -> LikelihoodRatio:
    """The likelihood-ratio test of a model against a larger one that contains it, on the same observations."""
    require_comparable(small, large)
    if _components(small) != _components(large):
        raise ValueError(
            "The likelihood ratio between two numbers of a mixture's components is not chi-square, and the test "
            "would reject far too often. Choose the number with compare(..., k='sbc') or cross_validate."
        )
    basis = Basis.of([small, large])
    small, large = on_basis(small, basis), on_basis(large, basis)
    test = ratio_test(small, large, basis)
    if test.df <= 0 and _unpenalised_df(large) <= _unpenalised_df(small) and not _new_curves(small, large):
        raise ValueError(
            f"lr_test(small, large) needs the second fit to have more degrees of freedom, "
            f"but they have {basis.unadjusted(small)[1]:g} and {basis.unadjusted(large)[1]:g}."
        )
    return test


def ratio_test(small: FittedModel, large: FittedModel, basis: Basis) -> LikelihoodRatio:
    """The same for fits that are known to compare on this basis."""
    (small_deviance, small_df), (large_deviance, large_df) = basis.unadjusted(small), basis.unadjusted(large)
    statistic, df = small_deviance - large_deviance, large_df - small_df
    reference, marginal = _reference_df(small, large, df), basis.random == "marginal"
    bounded = _bounded_count(small, large) if marginal else 0
    tested, tested_df = _tested(small, large)

    spread, denominator = 1.0, np.inf
    if basis.design:
        mean, spread = _design_moments(large, tested, tested_df)
        statistic, denominator = statistic / mean, large.df_inference
    scaled = max(statistic, 0.0)
    if _new_curves(small, large):  # Bartlett's factor for a normal regression
        scaled *= max(1 - (large_df - df / 2) / basis.nobs(large), 0.0)
    p = _mixture_p(scaled, reference, bounded, spread, denominator)
    if not bounded and len(tested) and (marginal or not (basis.design or _new_curves(small, large))):
        p = _on_few(p, scaled, reference, large, tested)

    test = LikelihoodRatio(float(statistic), float(p), df)
    test.likelihood = str(basis)
    return test


def _components(fitted: FittedModel) -> int:
    mixture = mixture_of(fitted.family)
    return len(mixture.components) if mixture else 1


def _unpenalised_df(fitted: FittedModel) -> int:
    return sum(predictor.unpenalised_df for predictor in fitted.predictors.values())


def _curves(fitted: FittedModel) -> dict[tuple[str, str], float]:
    """Each penalised curve's degrees of freedom, by parameter and label."""
    return {
        (name, curve.label): fitted.facts.penalties[name][curve.label].edf
        for name, predictor in fitted.predictors.items()
        for _, curve in predictor.penalised_curves
    }


def _new_curves(small: FittedModel, large: FittedModel) -> set[tuple[str, str]]:
    return _curves(large).keys() - _curves(small).keys()


def _reference_df(small: FittedModel, large: FittedModel, df: float) -> float:
    """The degrees of freedom of the reference distribution.

    They are at least 1, and at least the number of coefficients gained. Otherwise a curve that takes up the slack
    of a dropped term could leave a sliver, on which any gain would be significant.
    """
    before, after = noise_gains(small), noise_gains(large)
    df += sum(gain for gain, _ in after.values()) - sum(gain for gain, _ in before.values())
    df += sum(after[key][1] for key in after.keys() - before.keys())
    gained = _unpenalised_df(large) - _unpenalised_df(small)
    return max(df, 1 if before.keys() - after.keys() else gained, 1)


def _bounded_count(small: FittedModel, large: FittedModel) -> int:
    """How many of the added parameters are on the edge of their range when the small model is true.

    Those are the variances of new effects, and the correlations among them; not those with the old effects.
    """
    old = {
        (name, term.group, effect)
        for name, predictor in small.predictors.items()
        for term in predictor.randoms
        for effect in term.names
    }
    count = 0
    for name, predictor in large.predictors.items():
        for term in (term for term in predictor.randoms if term.variance_count):
            effects = compress(term.names, distinct_variances(term))
            new = sum((name, term.group, effect) not in old for effect in effects)
            count += new * (new + 1) // 2 if term.correlated and not term.structure else min(new, term.variance_count)
    return count


def _mixture_p(statistic: float, df: float, bounded: int, spread: float, denominator: float) -> float:
    """The tail of a mixture of chi-squares (Self and Liang 1987): each bounded parameter counts half of the time.

    `spread` is the variance relative to chi-square's. A finite `denominator` makes each an F distribution.
    """
    if statistic == 0:
        return 1.0
    lost = np.arange(bounded + 1)
    lost = lost[lost < df]
    shares, dfs = special.comb(bounded, lost) / 2**bounded, (df - lost) / spread
    statistic /= spread
    finite = np.isfinite(denominator)
    return float(
        shares @ (special.fdtrc(dfs, denominator, statistic / dfs) if finite else special.chdtrc(dfs, statistic))
    )


def _tested(small: FittedModel, large: FittedModel) -> tuple[np.ndarray, float]:
    """The combinations of the large model's `coefs` whose columns the small one lacks, and their df."""
    is_tested, df, shared = [], 0.0, _curves(small)
    for name, predictor in large.predictors.items():
        known = small.predictors[name].reported if name in small.predictors else {}
        is_estimated = np.asarray(predictor.to_natural.any(axis=1))
        columns = [i for label, i in predictor.reported.items() if label not in known and is_estimated[i]]
        df += len(columns)
        for _, curve in predictor.penalised_curves:
            if (name, curve.label) not in shared:
                columns += list(curve.columns[len(curve.names) :])
                df += large.facts.penalties[name][curve.label].edf
        is_tested.append(np.isin(np.arange(len(is_estimated)), columns))
    natural = block_diagonal([predictor.to_natural for predictor in large.predictors.values()])
    return natural[np.flatnonzero(np.concatenate(is_tested))], df


def _design_moments(large: FittedModel, tested: np.ndarray, df: float) -> tuple[float, float]:
    """Rao and Scott's corrections: the mean design effect of the tested directions, and their relative mean square.

    If the models differ in no fixed coefficient, all of them stand in. A penalised direction's design effect differs
    from 1 only by the share of it that is fitted, so the sums are taken over the `df`.
    """
    if df < 1:
        tested, df = np.eye(len(large.coefs)), _unpenalised_df(large) + sum(_curves(large).values())
    excess = design_effects(large, np.asarray(tested)) - 1
    mean = max(1 + excess.sum() / df, 1 + excess.min())
    variance = max(excess @ excess / df - (mean - 1) ** 2, 0.0)
    return mean * large.training.observations.weight_unit, 1 + variance / mean**2


def _on_few(p: float, statistic: float, df: float, large: FittedModel, tested: np.ndarray) -> float:
    """The p-value under the small-sample rule, if the tested coefficients rest on few rows or levels.

    With N rows, or N levels of equal size, and a normal response, the statistic is exactly N log(1 + df F / residual),
    where F has `residual` denominator degrees of freedom. In general those are Satterthwaite's, and residual / N is the
    share of the corrected variance that maximum likelihood sees.
    """
    if (correction := large.correction) is None:
        return p
    if not large.marginal:
        roles = {parameter.name: parameter.role for parameter in large.family.parameters}
        location = next(name for name, df in large.df_by_parameter.items() if df and roles[name] == "location")
        left = 1 - large.df_by_parameter[location] / large.nobs
        if not len(correction.slopes):  # a large model, whose leverages are taken as equal
            return _f_test(statistic, df, left * large.nobs, large.nobs)
    own = standardising(tested @ correction.covariance @ tested.T) @ tested
    if not (noise := float(((own @ correction.slopes @ own.T) ** 2).sum())) > 0:
        return p
    residual = max(2 * len(own) / noise, 1.0)
    if not large.marginal:  # a covariance that is REML's already shows less of the shortfall than there is
        seen = np.vecdot(own @ _seen_covariance(large, large.columns[location]), own).mean()
        return _f_test(statistic, df, residual, residual / min(seen, left))
    # The fit's covariance may be REML's, so count the coefficients whose variances move with the tested ones.
    every = standardising(correction.covariance)
    moves_own, moves_every = (((basis @ correction.slopes) * basis).sum(axis=(1, 2)) for basis in (own, every))
    count = residual + max(residual * float(moves_own @ moves_every) / (2 * len(own)), df)
    share = float(np.interp(_f_test(special.chdtri(df, 0.05), df, residual, count), _LEVELS, (0, 1)))
    return p ** (1 - share) * max(_f_test(statistic, df, residual, count), p) ** share


def _f_test(statistic: float, df: float, residual: float, count: float) -> float:
    return float(special.fdtrc(df, residual, np.expm1(min(statistic / count, 700)) * residual / df))


def _seen_covariance(fitted: FittedModel, where: slice) -> np.ndarray:
    """The fit's covariance, but that the other parameters take the location, which is `where`, as known."""
    covariance = fitted.model_covariance
    explained = standardising(covariance[where, where]) @ covariance[where]
    seen = covariance - explained.T @ explained
    seen[where, where] = covariance[where, where]
    return seen
