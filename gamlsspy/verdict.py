"""Putting a fit's troubles into words: which parameter, which term, and what to try."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from .estimation import Solution
from .exceptions import AliasedWarning, LimitWarning, NoMaximumWarning, UnboundedWarning
from .fitting import Trouble


@dataclass
class Verdict:
    converged: bool
    warnings: list[ConvergenceWarning]


def judge(solution: Solution, data: Callable[[], pd.DataFrame], method: str = "auto") -> Verdict:
    """`data()` gives the fitted rows, should they be needed."""
    found: list[ConvergenceWarning] = [
        AliasedWarning(
            f"In {name}, {', '.join(predictor.aliased)} is collinear with earlier columns. "
            "It is left out and its coefficient is NaN."
        )
        for name, predictor in solution.predictors.items()
        if predictor.aliased
    ]
    fit = solution.fit
    if method == "rs" and not fit.certified:
        advice = "Raise n_cyc, lower c_crit, or use the default method='auto'."
        return Verdict(False, [*found, ConvergenceWarning(f"RS did not converge to the maximum. {advice}")])
    with np.errstate(all="ignore"):
        found += [_explain(solution, trouble, data()) for trouble in fit.troubles]
    if fit.troubles and not fit.certified and all(trouble.kind == "limit" for trouble in fit.troubles):
        found.append(ConvergenceWarning("The fit did not converge: the deviance was still falling towards that limit."))
    return Verdict(fit.certified and not any(isinstance(w, NoMaximumWarning) for w in found), found)


def _explain(solution: Solution, trouble: Trouble, data: pd.DataFrame) -> ConvergenceWarning:
    family, k = solution.spec.family, trouble.parameter
    name, parameter = family.parameter_names[k], family.parameters[k]
    change = np.atleast_1d(solution.likelihood.eta(k, trouble.direction, offset=False))
    rows = solution.predictors[name].rows(data, caution=False)
    reach = {label: np.ptp(part) for label, part in solution.estimates().parts(name, rows, trouble.direction).items()}
    terms = [label for label, size in reach.items() if size > 0.3 * max(np.abs(change).max(), *reach.values())]
    through = f" through the term {', '.join(terms)}" if terms else ""

    row, link = np.abs(change).argmax(), family.links[name]
    eta = np.broadcast_to(solution.likelihood.eta(k, solution.fit.coefs), change.shape)[row]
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
    if terms and not simpler and (k == 0 or parameter.domain.high == 1 or family.categories):
        return NoMaximumWarning(
            f"The data are separated: {goes}{through}, so the likelihood has no maximum and those coefficients "
            "mean nothing. Drop the term, merge its levels, or use random()."
        )
    advice = f"The simpler family {simpler} fits as well" if simpler else "Try fixed= or a simpler family"
    return LimitWarning(
        f"{family.name} is at a limit: {goes}{through}. The fit is the limiting one, and {name}'s standard errors "
        f"mean nothing. {advice}{' there; or simplify its formula' if terms else ''}."
    )
