"""Putting a fit's troubles into words: which parameter, which term, and what to try."""

from __future__ import annotations

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..exceptions import (
    AliasedWarning,
    LimitWarning,
    NoMaximumWarning,
    StandardErrorWarning,
    TiesWarning,
    UnboundedWarning,
    WeakDataWarning,
)
from ..families.derived.mixtures import mixture_of
from ..families.derived.wrapper import Wrapper
from ..fitting import Optimum, Trouble
from ..fitting.diagnose import end_reached
from ..likelihood import Likelihood
from ..priors import Stationary
from .structure import Trial
from .training import TrainingData

#: A term is named if it carries over this share of a runaway parameter's change.
_INVOLVED = 0.3
#: A value is heavily tied if it has this share of the rows, and at least this many.
_TIED_SHARE, _TIED_ROWS = 0.1, 10
#: At an end of the data it is a detection limit if it also has this many times the rows of each of the next values.
_SPIKE, _NEIGHBOURS = 3, 10
#: On this many rows, ties are a likelier reason for a restrained fit than the want of data.
_ENOUGH_ROWS = 300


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
    found += _ties(trial.likelihood, fit) + _irregular(trial.likelihood, fit)
    if fit.restrained:
        names = [training.spec.family.parameter_names[k] for k in fit.restrained]
        found.append(_weak_data(" and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))))
    if method == "rs" and not fit.certified:
        advice = "Raise n_cyc, lower c_crit, or use the default method='auto'."
        return False, [*found, ConvergenceWarning(f"RS did not converge to the maximum. {advice}")]
    with np.errstate(all="ignore"):
        found += [_explain(training, trial, trouble) for trouble in fit.troubles]
    if fit.troubles and not fit.certified and all(trouble.kind == "limit" for trouble in fit.troubles):
        found.append(ConvergenceWarning("The fit did not converge: the deviance was still falling towards that limit."))
    return fit.certified and not any(isinstance(w, NoMaximumWarning) for w in found), found


def _weak_data(names: str) -> WeakDataWarning:
    return WeakDataWarning(
        f"The data say little about {names}, so the fit is restrained there: weak priors have drawn it materially "
        "towards a constant and an ordinary shape. The fit is meant for use. To lean less on the priors, use simpler "
        "formulas or a family with fewer parameters; restrain=False removes them."
    )


def _irregular(likelihood: Likelihood, fit: Optimum) -> list[ConvergenceWarning]:
    """A warning if the typical row's shape is one at which the estimates are not normal, however many the rows."""
    family = likelihood.family
    for name, (low, high) in family.regular.items():
        eta = np.median(likelihood.eta(family.parameter_names.index(name), fit.coefs))
        if not low < (value := family.links[name].inverse(eta)) < high:
            return [
                StandardErrorWarning(
                    f"{family.name}'s {name} is {value:.3g}, and standard errors are not valid "
                    f"{f'under {low:.3g}' if value <= low else f'over {high:.3g}'}. The estimates are usable, but Wald "
                    "tests are withheld and bands are rough. Use bootstrap(fit, kind='parametric')."
                )
            ]
    return []


def _ties(likelihood: Likelihood, fit: Optimum) -> list[ConvergenceWarning]:
    """A warning of many equal responses, if they look like a detection limit or may have upset the fit."""
    family, observations = likelihood.family, likelihood.observations
    if family.kind == "discrete":
        return []
    y = observations.y
    if family.atoms or observations.censoring:
        y = y[~observations.is_censored & ~np.isin(y, family.atoms)]
    is_troubled = not fit.certified or any(trouble.kind == "unbounded" for trouble in fit.troubles)
    is_troubled |= bool(fit.restrained) and len(observations) >= _ENOUGH_ROWS
    least = max(_TIED_ROWS, _TIED_SHARE * len(observations))
    if len(y) < least or not (is_troubled or max((y == y.min()).sum(), (y == y.max()).sum()) >= least):
        return []
    values, counts = np.unique(y, return_counts=True)
    most = int(counts.argmax())
    nearby = np.delete(counts, most)[max(most - _NEIGHBOURS, 0) : most + _NEIGHBOURS]
    at_an_end = most in (0, len(values) - 1)
    is_limit = at_an_end and len(nearby) == _NEIGHBOURS and counts[most] >= _SPIKE * nearby.max()
    if counts[most] < least or not (is_limit or is_troubled):
        return []
    side = "right" if at_an_end and most else "left"
    return [
        TiesWarning(
            f"{counts[most] / len(observations):.0%} of the responses are tied at {values[most]:g}, which the "
            f"continuous family {family.name} cannot describe. If that is a detection limit, write the response as "
            f"Surv(y, detected, type='{side}'); if the values are rounded, as Surv(low, high, type='interval2')."
        )
    ]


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

    (row, end), link = end_reached(trial.likelihood, trouble), family.links[name]
    eta = np.broadcast_to(trial.likelihood.eta(k, trial.optimum.coefs), change.shape)[row]
    low, high = family.reach(name)
    goes = f"{name} goes to {high if end == 'high' else low:g}".replace("inf", "infinity")
    simpler = family.limits.get((name, end))

    if trouble.kind == "unbounded" and mixture_of(family):
        return UnboundedWarning(
            f"A component of the mixture collapsed onto a few close or tied rows ({name} goes to 0) from every start. "
            "Use fewer components, or Surv(low, high, type='interval2') for rounded values."
        )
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
    alike = f", {family.how} alike," if isinstance(family, Wrapper) else ""
    advice = f"The simpler family {simpler}{alike} fits as well" if simpler else "Try fixed= or a simpler family"
    randoms = (term for predictor in trial.predictors.values() for term in predictor.randoms)
    if parameter.role == "scale" and end == "low" and not simpler:
        for term in (term for term in randoms if term.kernel or isinstance(term.structure, Stationary)):
            advice = f"The effects of {term.label} hold all the variance, and the other results stand"
    return LimitWarning(
        f"{family.name} is at a limit: {goes}{through}. The fit is the limiting one, and {name}'s standard errors "
        f"mean nothing. {advice}{' there; or simplify its formula' if terms else ''}."
    )
