"""One smooth or random term in detail."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...model import Curve, FittedModel, Predictor, RandomTerm, SmoothTerm
from ..random_effects import effects_of
from .smooth_effects import picture_of


@dataclass
class SmoothFit:
    """One fitted curve or random term, as R's ``getSmo`` gives it.

    Attributes
    ----------
    coef : Series
        The effects by level or region, if the term's input is labels. Otherwise its coefficients on ``term.basis``.
    edf : float
        Effective degrees of freedom. A curve's include its straight line, and not the model's intercept.
    lam : float
        The smoothing parameter; NaN without a penalty, or with several.
    lambdas : list of float
        A curve's smoothing parameters, one for each penalty.
    sd, se
        For a random term: the standard deviation of the effects, and each effect's standard error.
    powers : list of float
        For a fractional polynomial.
    periods : list of float
        For a cyclic term: the period of each cyclic variable.
    groups : list of list
        For ``pcat``: the levels that share each effect.
    grown : str
        If the fit enlarged a basis of default size: the options that give the new one, as in a formula.
    """

    label: str
    term: Any
    coef: pd.Series
    edf: float
    lam: float
    sd: float = np.nan
    se: pd.Series | None = None
    powers: list[float] | None = None
    groups: list[list[Any]] | None = None
    lambdas: list[float] | None = None
    periods: list[float] | None = None
    grown: str = ""


def pieces(predictor: Predictor) -> dict[str, tuple[SmoothTerm | RandomTerm, Curve | None]]:
    """Each curve and each random term, by label."""
    found: dict[str, tuple[SmoothTerm | RandomTerm, Curve | None]] = {}
    for term in predictor.terms:
        found |= (
            {c.label: (term, c) for c in term.curves} if isinstance(term, SmoothTerm) else {term.label: (term, None)}
        )
    return found


def get_smooth(fitted: FittedModel, term: str | int = 0, which: str = "mu") -> SmoothFit:
    """A smooth or random term of a parameter, by position or label. With ``by=``, each level's curve is one."""
    predictor = fitted.predictor(which)
    found = pieces(predictor)
    keys: dict[Any, str] = {**dict(enumerate(found)), **{label.replace(" ", ""): label for label in found}}
    label = keys.get(term.replace(" ", "") if isinstance(term, str) else term)
    if label is None:
        raise ValueError(f"{which} has no smooth term {term!r}; it has {', '.join(found) or 'none'}.")
    smooth, curve = found[label]
    penalty = fitted.facts.penalties[which].get(label)
    edf, lam = (0.0, np.nan) if penalty is None else (penalty.edf, penalty.lam)
    if isinstance(smooth, RandomTerm):
        return _random_fit(fitted, which, smooth, edf, lam)
    assert curve is not None
    coef = pd.Series(curve.matrix @ fitted.natural(which)[curve.columns])
    edf += predictor.whitening.kept[curve.columns[: len(curve.names)]].sum() + smooth.term.extra_df / len(smooth.curves)
    if picture_of(smooth) == "coefficients" and len(coef) == len(smooth.keys):
        coef.index = smooth.input_names
    elif len(levels := smooth.term.training_levels()) == 1 and levels[0] is not None:
        coef = pd.Series(smooth.term.basis(pd.Categorical(levels[0])) @ coef.to_numpy(), levels[0])
    chosen: dict[str, Any] = {key: smooth.term.details().get(key) for key in ("powers", "groups", "periods")}
    lambdas = [] if penalty is None or smooth.term.lam == np.inf else penalty.theta.tolist()
    lam = lam if lambdas else np.nan
    return SmoothFit(label, smooth.term, coef, float(edf), lam, lambdas=lambdas, grown=smooth.grown, **chosen)


def _random_fit(fitted: FittedModel, which: str, term: RandomTerm, edf: float, lam: float) -> SmoothFit:
    """A term with several effects a level has an index of (effect, level), and no one sd."""
    own, single = effects_of(fitted, which, [term]), len(term.names) == 1
    index = pd.Index(own.group.levels) if single else pd.MultiIndex.from_product([term.names, own.group.levels])
    index = own.labels(fitted) if term.kernel else index
    coef, se = (
        pd.Series(a.T.ravel(), index)
        for a in (own.group.values @ own.mapping.T, own.standard_errors(fitted.covariance))
    )
    return SmoothFit(term.label, term, coef, edf, lam, float(np.sqrt(own.covariance.item())) if single else np.nan, se)
