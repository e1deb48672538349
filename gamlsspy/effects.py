"""What each term does: contributions, effect curves, and the smooth and random terms in detail."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from . import grid
from .cases import Cases
from .fitting import Likelihood, LinearPredictor
from .predictors import Curve, Predictor, Smooth
from .specification import check_parameter
from .terms import Term, bfp

if TYPE_CHECKING:
    from .results import GAMLSSResults


def predictor_of(results: GAMLSSResults, which: str) -> Predictor:
    check_parameter(results.family, which)
    if which not in results._estimates.predictors:
        raise ValueError(f"{which} is fixed, so it has no terms.")
    return results._estimates.predictors[which]


def contributions(
    results: GAMLSSResults, newdata: Any = None, which: str = "mu", *, center: bool = False
) -> pd.DataFrame:
    """Each term's share of a parameter's linear predictor: one column a term, rows summing to the predictor.

    With `center`, terms are measured from the average training row, whose predictor goes in ``Intercept``.
    """
    predictor, cases = predictor_of(results, which), Cases(results, newdata)
    rows = cases.rows([which])[which]
    parts = results._estimates.parts(which, rows)
    if center:
        means = {
            label: predictor.means[columns] @ results._estimates.natural(which)[columns]
            for label, columns in predictor.term_columns.items()
        }
        centred = {label: part - means.get(label, 0.0) for label, part in parts.items() if label != "Intercept"}
        parts = {"Intercept": np.full(len(rows.x), sum(means.values()))} | centred
    if rows.offset is not None:
        parts[" + ".join(predictor.design.offsets)] = rows.offset
    return pd.DataFrame({label: rows.spread(part) for label, part in parts.items()}, cases.index)


def term_test(results: GAMLSSResults, which: str, columns: np.ndarray) -> tuple[float, float]:
    """The Wald statistic b'V^-1 b of some natural columns, and its reference degrees of freedom.

    A penalised direction that keeps the share f of its estimate counts 2f - f^2, which allows for lambda's having
    been chosen from the same data.
    """
    estimates = results._estimates
    predictor, where = estimates.predictors[which], estimates.columns(which)
    lambdas = np.zeros(len(predictor.to_natural))
    for _, curve in predictor.penalised:
        if curve is not None:
            lambdas[curve.columns[len(curve.names) :]] = results._record.penalties[which][curve.label]["lambda"]
    lambdas /= results._record.dispersions[which]
    columns = columns[predictor.to_natural[columns].any(axis=1)]
    if not len(columns):
        return np.nan, 0
    mapping = predictor.to_natural[columns]
    if not lambdas[columns].any():  # the same hypothesis, in better-conditioned coordinates
        mapping = np.linalg.qr((mapping / np.linalg.norm(mapping, axis=1)[:, None]).T)[0].T
    covariance = mapping @ estimates.covariance.head[where, where] @ mapping.T
    sd = np.sqrt(np.abs(covariance.diagonal()))
    scaled = mapping @ estimates.coefs[where] / sd
    statistic = float(scaled @ np.linalg.pinv(covariance / np.outer(sd, sd), rcond=1e-14, hermitian=True) @ scaled)
    if not lambdas[columns].any():
        return statistic, len(columns)
    roots = np.sqrt(lambdas[columns])
    shrunk = np.clip(np.linalg.eigvalsh(covariance * np.outer(roots, roots)), 0, 1)
    return statistic, max(float(np.sum(1 - shrunk**2)), 1.0)


@dataclass
class SmoothFit:
    """One fitted curve or random term, as R's ``getSmo`` gives it.

    Attributes
    ----------
    coef : Series
        A random term's effect by level, or a curve's coefficients on ``term.basis``.
    edf : float
        Effective degrees of freedom. A curve's include its straight line, and not the model's intercept.
    lam : float
        The smoothing parameter; NaN without a penalty.
    sd, se
        For a random term: the standard deviation of the effects, and each effect's standard error.
    powers : list of float
        For a fractional polynomial.
    """

    label: str
    term: Term
    coef: pd.Series
    edf: float
    lam: float
    sd: float = np.nan
    se: pd.Series | None = None
    powers: list[float] | None = None


def _pieces(predictor: Predictor) -> dict[str, tuple[Smooth, Curve | None]]:
    return {(c or s).label: (s, c) for s in predictor.smooths for c in s.curves or [None]}  # type: ignore[list-item]


def get_smooth(results: GAMLSSResults, term: str | int = 0, which: str = "mu") -> SmoothFit:
    """A smooth or random term of a parameter, by position or label. With ``by=``, each level's curve is one."""
    predictor, estimates = predictor_of(results, which), results._estimates
    pieces = _pieces(predictor)
    keys: dict[Any, str] = dict(enumerate(pieces)) | {label.replace(" ", ""): label for label in pieces}  # type: ignore[operator]
    label = keys.get(term.replace(" ", "") if isinstance(term, str) else term)
    if label is None:
        raise ValueError(f"{which} has no smooth term {term!r}; it has {', '.join(pieces) or 'none'}.")
    smooth, curve = pieces[label]
    penalty = results._record.penalties[which].get(label, {"lambda": np.nan, "edf": 0.0})
    if curve is None:
        effects, levels = estimates.effects[which][label], smooth.levels
        where = slice(effects.start, effects.start + len(levels))
        index = pd.Index([*levels, *effects.added_levels])
        coef = pd.Series(np.append(estimates.coefs[where], effects.added), index)
        se = pd.Series(np.sqrt(np.append(estimates.covariance.diagonal[where], effects.added_variance)), index)
        sd = float(np.sqrt(results._record.dispersions[which] / penalty["lambda"])) if penalty["lambda"] else np.inf
        return SmoothFit(label, smooth.term, coef, penalty["edf"], penalty["lambda"], sd, se)
    coef = pd.Series(curve.matrix @ estimates.natural(which)[curve.columns])
    edf = float(
        predictor.whitening.kept[curve.columns[: len(curve.names)]].sum() + smooth.term.extra_df / len(smooth.curves)
    )
    powers = list(smooth.term.powers) if isinstance(smooth.term, bfp) else None
    return SmoothFit(label, smooth.term, coef, edf + penalty["edf"], penalty["lambda"], powers=powers)


def smooth_table(results: GAMLSSResults) -> pd.DataFrame:
    """Every smooth and random term: edf, lambda, an approximate F test that a curve is flat, and sd or powers."""
    rows = {}
    for which, predictor in results._estimates.predictors.items():
        for label, (smooth, curve) in _pieces(predictor).items():
            fit, statistic, df = get_smooth(results, label, which), np.nan, np.nan
            if curve is not None:
                level = smooth.by is None or smooth.by_levels is not None
                flat = [i for i, name in enumerate(curve.names) if level and name.endswith(".constant")]
                statistic, df = term_test(results, which, np.delete(curve.columns, flat))
                statistic = statistic / df if df else np.nan
            p = special.fdtrc(df, results.df_resid_inference, statistic)
            rows[f"{which}.{label}"] = which, label, fit.edf, fit.lam, statistic, df, p, fit.sd, fit.powers
    columns = ["parameter", "term", "edf", "lambda", "statistic", "ref_df", "p_value", "sd", "powers"]
    return pd.DataFrame(list(rows.values()), list(rows), columns)


def term_effects(
    results: GAMLSSResults, which: str = "mu", newdata: Any = None, *, alpha: float = 0.05
) -> dict[str, pd.DataFrame]:
    """Each term's effect on the link scale, measured from its training average, with a pointwise band.

    A table has the term's variables, the first being the one to plot along, then ``effect``, ``se``, ``lower`` and
    ``upper``. The ranges come from `newdata`, by default the training rows. For a numeric ``by=`` the effect is
    the varying coefficient.
    """
    predictor, data = predictor_of(results, which), Cases(results, newdata).data
    tables = {
        t.label: _effect(results, which, t.label, t.variables, data) for t in predictor.design.terms if t.variables
    }
    for call, smooth in zip(predictor.design.specials, predictor.smooths):
        if smooth.is_random:
            fit = get_smooth(results, smooth.label, which)
            table = pd.DataFrame({call.inputs[smooth.keys[0]]: fit.coef.index.astype(object)})
            tables[smooth.label] = table.assign(effect=fit.coef.to_numpy(), se=np.asarray(fit.se))
        else:
            tables[smooth.label] = _effect(results, which, smooth.label, call.variables, data, smooth)
    critical = results._critical(alpha)
    return {k: t.assign(lower=t.effect - critical * t.se, upper=t.effect + critical * t.se) for k, t in tables.items()}


def _effect(
    results: GAMLSSResults, which: str, label: str, variables: Any, data: pd.DataFrame, smooth: Smooth | None = None
) -> pd.DataFrame:
    estimates = results._estimates
    predictor = estimates.predictors[which]
    varying = smooth is not None and smooth.by is not None and smooth.by_levels is None
    variables = list(variables[:1] if varying else variables)
    x = variables[0] if smooth else max(variables, key=lambda v: (grid.is_quantity(data[v]), data[v].nunique()))
    others = [name for name in variables if name != x]
    settings = [
        data[name].dropna().quantile([0.1, 0.5, 0.9], interpolation="lower").unique()
        if grid.is_quantity(data[name]) and data[name].nunique() > 12
        else grid.values_along(data[name])
        for name in others
    ]
    as_factor = any(label == t.label and t.factors & set(predictor.design.levels) for t in predictor.design.terms)
    values = grid.distinct(data[x]) if as_factor else grid.values_along(data[x])
    values = values.iloc[np.unique(np.linspace(0, len(values) - 1, 2 * grid.POINTS).astype(int))]
    base = grid.along(data, list(predictor.design.variables), x, values)
    points = pd.concat([base.assign(**dict(zip(others, at))) for at in itertools.product(*settings)], ignore_index=True)

    rows = predictor.rows(points, random=False, caution=False)
    columns = predictor.term_columns[label]
    if smooth is not None and varying:
        j = [other.label for other in predictor.smooths].index(label)
        unit = rows.specials[j] | {smooth.by: np.full(len(rows.x), smooth.by_centre + 1)}
        rows = replace(rows, specials=[*rows.specials[:j], unit, *rows.specials[j + 1 :]])
    centred = predictor.natural_columns(rows)[columns].T - (0.0 if varying else predictor.means[columns])
    loadings, where = centred @ predictor.to_natural[columns], estimates.columns(which)
    variance = ((loadings @ estimates.covariance.head[where, where]) * loadings).sum(axis=1)
    table = points[[x, *others]].rename(columns=lambda n: f"{n} " if n in ("effect", "se", "lower", "upper") else n)
    if as_factor and len(values) <= 12 and data[x].dtype.kind in "iuf" and not others:
        table = table.astype(object)
    return table.assign(
        effect=rows.spread(loadings @ estimates.coefs[where]), se=rows.spread(np.sqrt(np.abs(variance)))
    )


def partial_residuals(results: GAMLSSResults, which: str = "mu", newdata: Any = None) -> pd.DataFrame:
    """Each term's centred effect plus the parameter's working residual, score over information, on the link scale."""
    predictor, cases, family = predictor_of(results, which), Cases(results, newdata), results.family
    k, empty = family.parameter_names.index(which), np.empty((0, len(cases.index)))
    offsets = [
        LinearPredictor(empty, offset=np.array(cases.column(eta)))
        for eta in cases.etas(family.parameter_names).values()
    ]
    with np.errstate(all="ignore"):
        likelihood = Likelihood(family, cases.outcome.y, offsets, bd=cases.outcome.bd)
        _, score, weight = likelihood.by_row(np.zeros(0), (k,), "scoring")
    weight = weight if likelihood.derivation.stated[k] else np.nanmean(weight)  # one squared score is too noisy
    varying = [smooth.label for smooth in predictor.smooths if smooth.by and smooth.by_levels is None]
    table = contributions(results, newdata, which, center=True).drop(columns=["Intercept", *varying])
    return table + (score / weight)[:, None]
