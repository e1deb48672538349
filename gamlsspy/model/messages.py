"""Putting a fit's troubles into words: which parameter, which term, and what to try."""

from __future__ import annotations

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..exceptions import AliasedWarning, LimitWarning, NoMaximumWarning, UnboundedWarning
from ..fitting import Trouble
from .structure import Trial
from .training import TrainingData

#: A term is named if it carries over this share of a runaway parameter's change.
_INVOLVED = 0.3


def judge(training: TrainingData, trial: Trial, method: str) -> tuple[bool, list[ConvergenceWarning]]:
    """Whether a fit converged, and what it should warn of."""
    found: list[ConvergenceWarning] = [
        AliasedWarning(
            f"In {name}, {', '.join(predictor.aliased)} is collinear with earlier columns. "
            "It is left out and its coefficient is NaN."
        )
        for name, predictor in trial.predictors.items()
        if predictor.aliased
    ]
    fit = trial.optimum
    if method == "rs" and not fit.certified:
        advice = "Raise n_cyc, lower c_crit, or use the default method='auto'."
        return False, [*found, ConvergenceWarning(f"RS did not converge to the maximum. {advice}")]
    with np.errstate(all="ignore"):
        found += [_explain(training, trial, trouble) for trouble in fit.troubles]
    if fit.troubles and not fit.certified and all(trouble.kind == "limit" for trouble in fit.troubles):
        found.append(ConvergenceWarning("The fit did not converge: the deviance was still falling towards that limit."))
    return fit.certified and not any(isinstance(w, NoMaximumWarning) for w in found), found


def _terms_involved(training: TrainingData, trial: Trial, trouble: Trouble, change: np.ndarray) -> list[str]:
    """The terms through which a parameter runs away."""
    layout, k = trial.likelihood.layout, trouble.parameter
    predictor = trial.predictors[training.spec.family.parameter_names[k]]
    parts = predictor.fixed_terms(training.values(predictor), trouble.direction[layout.columns[k]])
    parts |= {
        term.label: trouble.direction[layout.blocks[k, predictor.block_of(term)][1]] for term in predictor.randoms
    }
    reach = {label: np.ptp(part) for label, part in parts.items()}
    return [label for label, size in reach.items() if size > _INVOLVED * max(np.abs(change).max(), *reach.values())]


def _explain(training: TrainingData, trial: Trial, trouble: Trouble) -> ConvergenceWarning:
    family, k = training.spec.family, trouble.parameter
    name, parameter = family.parameter_names[k], family.parameters[k]
    change = np.atleast_1d(trial.likelihood.eta(k, trouble.direction, offset=False))
    terms = _terms_involved(training, trial, trouble, change)
    through = f" through the term {', '.join(terms)}" if terms else ""

    row, link = np.abs(change).argmax(), family.links[name]
    eta = np.broadcast_to(trial.likelihood.eta(k, trial.optimum.coefs), change.shape)[row]
    rising = link.inverse(np.float64(2.0)) > link.inverse(np.float64(1.0))
    end = "high" if (change[row] > 0) == rising else "low"
    low, high = family.reach(name)
    goes = f"{name} goes to {high if end == 'high' else low:g}".replace("inf", "infinity")
    simpler = family.limits.get((name, end))

    if trouble.kind == "unbounded":
        return UnboundedWarning(
            f"The likelihood is unbounded: {goes}{through}, on rows that mu fits exactly. "
            f"Simplify {name} or mu, merge small groups, or use random()."
        )
    if trouble.kind == "flat":
        return LimitWarning(
            f"The data do not determine {name}{through}, and its standard errors mean nothing. "
            "Fix it with fixed=, simplify its formula, or use a simpler family."
        )
    if trouble.kind == "stalled":
        return ConvergenceWarning(
            f"The fit did not converge: {name}{through} stopped at {link.inverse(eta):.4g} short of a maximum. "
            "It may be at the edge of its range; try another link or family, fewer terms, or start_from."
        )
    if terms and not simpler and (parameter.role == "location" or parameter.domain.high == 1 or family.categories):
        return NoMaximumWarning(
            f"The data are separated: {goes}{through}, so the likelihood has no maximum and those coefficients "
            "mean nothing. Drop the term, merge its levels, or use random()."
        )
    advice = f"The simpler family {simpler} fits as well" if simpler else "Try fixed= or a simpler family"
    return LimitWarning(
        f"{family.name} is at a limit: {goes}{through}. The fit is the limiting one, and {name}'s standard errors "
        f"mean nothing. {advice}{' there; or simplify its formula' if terms else ''}."
    )
