"""Running the fitter for a model, and putting names on what it finds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import fitting
from .fitting import Control, Fit, Likelihood, LinearPredictor
from .fitting.screening import screen
from .predictors import Estimates, Predictor
from .predictors.estimates import Effects
from .specification import Specification
from .terms import fp

#: How many of the best-looking sets of powers are fitted in full at each round.
_FINALISTS = 3


@dataclass
class Solution:
    spec: Specification
    predictors: dict[str, Predictor]
    likelihood: Likelihood
    fit: Fit

    def position(self, name: str) -> int:
        return self.spec.family.parameter_names.index(name)

    def etas(self) -> dict[int, Any]:
        return {k: self.likelihood.eta(k, self.fit.coefs) for k in self.likelihood.free}

    def estimates(self) -> Estimates:
        layout = self.likelihood.layout
        starts = {name: layout.columns.get(self.position(name), slice(0, 0)).start for name in self.predictors}
        effects = {
            name: {s.label: Effects(layout.groups[self.position(name), j].start) for j, s in enumerate(p.randoms)}
            for name, p in self.predictors.items()
        }
        covariance = self.fit.covariance
        if self.fit.dispersions:
            factors = np.sqrt([self.fit.dispersions.get(k, 1.0) for k in range(len(self.likelihood.predictors))])
            covariance = covariance.rescaled(factors[layout.owner])
        return Estimates(
            self.spec.family, self.predictors, self.spec.fixed, self.fit.coefs, covariance, starts, effects
        )

    def penalties(self) -> dict[str, dict[str, dict[str, float]]]:
        """By parameter and curve or random term: lambda, and the df of its penalised coefficients."""
        return {
            name: {
                (curve or smooth).label: {"lambda": float(self.fit.lambdas[key]), "edf": self.fit.edf[key]}
                for j, (smooth, curve) in enumerate(predictor.penalised)
                for key in [(self.position(name), j)]
            }
            for name, predictor in self.predictors.items()
        }

    @property
    def df_fit(self) -> float:
        return sum(p.unpenalised_df for p in self.predictors.values()) + sum(self.fit.edf.values())


def solve(
    spec: Specification,
    predictors: dict[str, Predictor],
    likelihood: Likelihood,
    data: Any,
    control: Control,
    start: Mapping[int, Any] | None = None,
) -> Solution:
    """Fit, choosing the powers of any fp terms. `data()` gives the likelihood's rows, should they be needed."""
    open_terms = [
        (name, j) for name, p in predictors.items() for j, smooth in enumerate(p.smooths) if isinstance(smooth.term, fp)
    ]
    if open_terms:
        quiet = replace(control, report=None)
        best = Solution(spec, predictors, likelihood, fitting.fit(likelihood, quiet, start))
        tried = {_powers(best.predictors, open_terms)}
        while True:
            before = best
            for name, j in open_terms:
                best = _improve_powers(best, name, j, data(), quiet, open_terms, tried)
            if best is before:
                break
        predictors, likelihood, start = best.predictors, best.likelihood, best.etas()
    return Solution(spec, predictors, likelihood, fitting.fit(likelihood, control, start))


def _powers(predictors: Mapping[str, Predictor], open_terms: list[tuple[str, int]]) -> tuple[Any, ...]:
    return tuple(tuple(vars(predictors[name].smooths[j].term)["powers"]) for name, j in open_terms)


def _improve_powers(
    best: Solution, name: str, j: int, data: Any, control: Control, open_terms: list[tuple[str, int]], tried: set[Any]
) -> Solution:
    """Rank every set of powers for one term by a weighted regression, and fit the most promising."""
    predictor, likelihood, k = best.predictors[name], best.likelihood, best.position(name)
    smooth, rows = predictor.smooths[j], predictor.rows(data, caution=False)
    assert isinstance(smooth.term, fp)

    def with_smooth(other: Any) -> tuple[Predictor, LinearPredictor]:
        smooths = [*predictor.smooths[:j], other, *predictor.smooths[j + 1 :]]
        return Predictor.assemble(
            predictor.design, smooths, replace(rows, x=rows.x.copy(order="F")), likelihood.weights
        )

    every, choices = smooth.term.candidates()
    candidates = np.concatenate(
        [
            np.concatenate([basis.T * (1.0 if by is None else by) for by in multipliers])
            for _, basis, multipliers in replace(smooth, term=every).blocks(rows.specials[j])
        ],
        axis=1,
    )
    shifts = len(every.powers) * np.arange(len(smooth.curves))
    sets = np.array([np.add.outer(shifts, columns).ravel() for columns in choices.values()])
    with np.errstate(all="ignore"):
        merits = screen(likelihood, best.fit, k, with_smooth(replace(smooth, curves=[]))[1], candidates, sets)

    incumbent = best
    for choice in np.argsort(-merits, kind="stable")[:_FINALISTS]:
        term = smooth.term.with_powers(list(choices)[choice])
        other, columns = with_smooth(smooth.with_term(term, rows.specials[j], likelihood.weights))
        predictors = incumbent.predictors | {name: other}
        if (powers := _powers(predictors, open_terms)) in tried:
            continue
        tried.add(powers)
        linear = [*likelihood.predictors[:k], columns, *likelihood.predictors[k + 1 :]]
        rival = Likelihood(likelihood.family, likelihood.y, linear, likelihood.weights, likelihood.bd)
        fit = fitting.fit(rival, control, incumbent.etas(), incumbent.fit.lambdas)
        if fit.score < best.fit.score - 1e-6:
            best = Solution(best.spec, predictors, rival, fit)
    return best
