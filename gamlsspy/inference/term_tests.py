"""Tests of whole terms, and the table of smooth terms."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from ..linalg import LinearMap, Penalty
from ..linalg.forms import NO_VARIANCE, inverse_form
from ..linalg.linear_map import in_basis
from ..model import FittedModel, SmoothTerm
from ..prediction.terms.smooths import get_smooth, pieces
from ..terms.base import CONSTANT

#: What each smoothing parameter that the data chose adds to a test's degrees of freedom. Under the hypothesis its
#: variance is on the edge of its range, where a maximum of the likelihood gains nothing or a chi-square on 1 df, half
#: the time each (Self and Liang 1987). R's other rules wander further; validation/smoothing.py has the levels of all.
CHOSEN_LAMBDA = {"ML": 0.5, "REML": 0.5, "GAIC": 1.0, "GCV": 1.0}
#: If a scale spends q df on varying, the log weights of n rows have errors of variance 2q / n and a bias of q / n. The
#: location's variance grows by the first (Kackar and Harville 1984), and its estimate falls by half the first plus the
#: second. So a statistic is too large by this many parts q / n.
ESTIMATED_WEIGHTS = 4.0
#: A term that keeps less than this share of every direction has been shrunk away, and what is left is rounding.
SHRUNK_AWAY = 0.02


def term_test(fitted: FittedModel, which: str, columns: np.ndarray) -> tuple[float, float]:
    """A Wald statistic for some natural columns, and the degrees of freedom of the chi-square it is referred to.

    For penalised columns, b'V^-1 b is a sum of chi-squares under the hypothesis, each weighted by the share of its
    direction that the penalty keeps. It is rescaled to the chi-square with the same first three moments. Choices
    that were made on the same data, of lambda or of a term's form, add degrees of freedom.
    """
    plain, fitted = fitted, fitted.corrected if fitted.marginal else fitted  # few rows are allowed for below
    predictor, where = fitted.predictors[which], fitted.columns[which]
    lambdas, chosen, searched = _smoothing(fitted, which, columns)
    columns = columns[predictor.to_natural[columns].any(axis=1)]
    if not len(columns):
        return np.nan, 0
    mapping, roots = predictor.to_natural[columns], np.sqrt(lambdas[columns])
    if not (roots.any() or isinstance(mapping, LinearMap)):  # the same hypothesis, in better-conditioned coordinates
        mapping = np.linalg.qr((mapping / np.linalg.norm(mapping, axis=1)[:, None]).T)[0].T
    # A curve's reference distribution allows for the choice of smoothing, so its covariance must not do so again.
    covariance = (fitted.given_smoothing if roots.any() else fitted.covariance)[where, where]
    statistic = inverse_form(in_basis(mapping, covariance, mapping), mapping @ fitted.coefs[where])[0]
    own = [smooth for smooth, curve in predictor.curves if np.isin(curve.columns, columns).any()]
    if roots.any() or any(smooth.term.search_space() or smooth.term.lasso() is not None for smooth in own):
        statistic /= _small_sample_factor(fitted, which)
    if not roots.any():
        return statistic, max(len(columns), searched)
    shares = _kept_shares(plain, which, mapping, roots)
    mean, second, third = (np.sum(shares**p) + chosen * max(shares.max(), SHRUNK_AWAY) ** p for p in (1, 2, 3))
    if not third > 0:
        return np.nan, 0
    df = second**3 / third**2
    return float(max((statistic - mean) * np.sqrt(df / second) + df, 0.0)), float(df)


def _kept_shares(fitted: FittedModel, which: str, mapping: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The share of each direction that some combinations keep, under penalties with these square `roots`."""
    covariance = mapping @ fitted.model_covariance[fitted.columns[which], fitted.columns[which]] @ mapping.T
    return 1 - np.clip(np.linalg.eigvalsh(covariance * np.outer(roots, roots)), 0, 1)


def noise_gains(fitted: FittedModel) -> dict[tuple[str, str], tuple[float, float]]:
    """By parameter and label, how much more than its df each penalised curve takes from the deviance of noise.

    A direction of which it keeps the share f costs f degrees of freedom, and takes 2f - f^2. The second figure is for
    the choice of its smoothing.
    """
    found = {}
    for which, predictor in fitted.predictors.items():
        for _, curve in predictor.penalised_curves:
            columns = curve.columns[len(curve.names) :]
            lambdas, chosen, _ = _smoothing(fitted, which, columns)
            shares = _kept_shares(fitted, which, predictor.to_natural[columns], np.sqrt(lambdas[columns]))
            found[which, curve.label] = float(shares @ (1 - shares)), chosen
    return found


def _smoothing(fitted: FittedModel, which: str, columns: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The penalty on each natural column; then the df that chosen lambdas and chosen forms bring to these ones."""
    predictor = fitted.predictors[which]
    penalty, chosen, searched = Penalty(np.zeros(len(predictor.to_natural))), 0.0, 0.0
    for smooth, curve in predictor.curves:
        if not np.isin(curve.columns, columns).any():
            continue
        searched += smooth.term.searched_df() or 0.0
        if len(own := curve.columns[len(curve.names) :]):
            precision, theta = smooth.precision(curve), fitted.facts.penalties[which][curve.label].theta
            precision.add_to(penalty, slice(own[0], own[-1] + 1), theta / fitted.facts.dispersions[which])
            if precision.rule.lam is None and precision.rule.df is None:
                chosen += CHOSEN_LAMBDA[precision.rule.method] * len(theta)
    return penalty.diagonal, chosen, searched


def _small_sample_factor(fitted: FittedModel, which: str) -> float:
    """How much too small the information's covariance is, because other things were estimated from the same rows.

    A maximum-likelihood variance of the response is too small by (n - df) / n, unless the fit allowed for that.
    And where the scale or shape varies, the rows' weights in the location are themselves estimates.
    """
    if fitted.covariance_choice.kind != "nonrobust":
        return 1.0
    roles, rows = {parameter.name: parameter.role for parameter in fitted.family.parameters}, fitted.nobs
    spent = sum(df for name, df in fitted.df_by_parameter.items() if roles[name] == "location")
    # Merging levels has used their differences, although it leaves no df for them.
    spent += sum(len(c.columns) - len(c.names) for s, c in fitted.predictors[which].curves if s.term.lam == np.inf)
    varying = sum(df - 1 for name, df in fitted.df_by_parameter.items() if roles[name] in ("scale", "shape"))
    factor = 1 + ESTIMATED_WEIGHTS * (roles[which] == "location") * max(varying, 0) / rows
    allowed_for = fitted.facts.dispersions[which] != 1 or (fitted.marginal and fitted.marginal.method)
    has_scale = fitted.family.kind != "discrete" and "scale" in (roles[name] for name in fitted.predictors)
    return factor * rows / max(rows - spent, 1.0) if has_scale and not allowed_for else factor


def on_coefs(fitted: FittedModel, which: str, columns: np.ndarray) -> Any:
    """The coefficients of some of a parameter's natural columns, as combinations of all `coefs`."""
    rows, where = fitted.predictors[which].to_natural[columns], fitted.columns[which]
    if isinstance(rows, LinearMap):
        return rows @ LinearMap(sparse.eye_array(rows.shape[1], len(fitted.coefs), k=where.start, format="csr"))
    found = np.zeros((len(rows), len(fitted.coefs)))
    found[:, where] = rows
    return found


def joint_df(fitted: FittedModel, working: Any) -> float:
    """The denominator degrees of freedom for an F test of several combinations of `coefs`.

    Those of uncorrelated combinations are pooled so that the statistic has the right mean, as lmerTest pools them.
    """
    if not np.ndim(df := fitted.df_of(working)) or len(working) == 1:
        return float(np.ravel(df)[0])
    values, vectors = np.linalg.eigh(working @ fitted.covariance @ working.T)
    df = fitted.df_of(vectors.T[values > NO_VARIANCE * values.max(initial=0.0)] @ working)
    if not len(df) or df.min() <= 2:
        return float(df.min(initial=fitted.df_inference))
    return 2 + 1 / float(np.mean(1 / (df - 2)))


def smooth_table(fitted: FittedModel) -> pd.DataFrame:
    """Every smooth and random term: edf, lambda, an approximate F test that a curve is flat, and what it chose."""
    rows = {}
    for which, predictor in fitted.predictors.items():
        for label, (smooth, curve) in pieces(predictor).items():
            fit, statistic, df = get_smooth(fitted, label, which), np.nan, np.nan
            denominator = fitted.df_inference
            if isinstance(smooth, SmoothTerm) and curve is not None:
                flat = [i for i, name in enumerate(curve.names) if name.endswith(CONSTANT) and not smooth.is_varying]
                statistic, df = term_test(fitted, which, tested := np.delete(curve.columns, flat))
                if fitted.marginal and df:
                    denominator = joint_df(fitted, on_coefs(fitted, which, tested))
                statistic = statistic / df if df else np.nan
            p = special.fdtrc(df, denominator, statistic)
            chosen = fit.sd, fit.powers, fit.periods, bool(fit.grown)
            rows[f"{which}.{label}"] = which, label, fit.edf, fit.lam, statistic, df, p, *chosen
    columns = ["parameter", "term", "edf", "lambda", "statistic", "ref_df", "p_value", "sd", "powers", "periods"]
    return pd.DataFrame(list(rows.values()), list(rows), [*columns, "grown"])
