"""Scoring steps on a large fixed factor and on the location's other columns in turn.

A joint step costs the levels times the square of those other columns, which is most of a fit when they include a second
large factor. A sweep over the two costs only a pass. Its error shrinks by their squared canonical correlation, so it
converges at once if the levels are well mixed, and otherwise it soon hands over.
"""

from __future__ import annotations

import numpy as np

from ...design import Coded, gram
from ...likelihood import Likelihood
from ...linalg import BlockMatrix, Penalty, factorise
from .. import tolerances as tol
from ..control import Control, Path
from . import rules

#: Sweeps pay if eliminating the levels takes this many multiplications for each row, which is about the time of a pass.
_DEAR = 300
#: A mean is divided by at most 1 / (1 - this) in one sweep, so that a level of zeros stays finite.
_DEEPEST = 0.99


def pays(likelihood: Likelihood, control: Control) -> bool:
    """Whether the location has an eliminated factor beside many other columns, an intercept and no penalty."""
    predictor = likelihood.predictors[0]
    if control.method == "rs" or predictor.is_penalised or not (predictor.randoms and predictor.intercept):
        return False
    *others, levels = sorted(own.size for own in predictor.randoms.values())
    is_dear = levels * (predictor.fixed_width + sum(others)) ** 2 > _DEAR * len(likelihood.observations)
    return is_dear and len(predictor.fixed) == 1 and likelihood.derivatives.stated[0]


def sweeps(likelihood: Likelihood, control: Control, coefs: np.ndarray, path: Path) -> tuple[np.ndarray, bool]:
    """Sweep until the gains crawl or vanish. Returns the coefficients, and whether they are the location's best."""
    sweep, best, deviance, last_gain = _Sweep(likelihood), coefs, np.inf, np.inf
    for _ in range(control.n_cyc):
        reached, swept, gain = sweep(coefs)
        if not reached <= deviance + tol.COARSE:
            break
        best, deviance = coefs, reached
        path.add("RS", deviance)
        if gain * (gain / last_gain if last_gain < np.inf else 1.0) < tol.LOOSE / 10:  # what the next one would gain
            return swept, True
        if not gain <= rules.CRAWL * last_gain:
            break
        coefs, last_gain = swept, gain
    return best, False


class _Sweep:
    """Each factor's reference level is listed after its others. It moves too, by way of the intercept."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, (self.others, *factors) = likelihood, likelihood.layout.parts[0]
        self.factors = [
            (np.where(own.multiplier, own.codes, own.size), where)
            for own, where, _ in factors
            if isinstance(own, Coded) and own.multiplier is not None
        ]
        self.has_ratios = likelihood.derivatives.is_glm and next(iter(likelihood.family.links.values())).name == "log"

    def __call__(self, coefs: np.ndarray) -> tuple[float, np.ndarray, float]:
        """The deviance at `coefs`, the coefficients after one sweep, and its gain, which is NaN if it fails."""
        (others, fixed, _), weights = self.others, self.likelihood.observations.weights
        rows = self.likelihood.by_row(coefs, (0,), "scoring")
        loglik, score, weight = rows if weights is None else rows * weights
        coefs, deviance, gain = coefs.copy(), -2 * loglik.sum(), 0.0
        for codes, own in self.factors:
            slopes, bends = (np.bincount(codes, values, own.stop - own.start + 1) for values in (score, weight))
            moves = np.divide(slopes, bends, out=np.zeros(len(bends)), where=bends > 0)
            score -= np.multiply(moves.take(codes), weight, out=loglik)
            gain += float(slopes @ moves)
            if self.has_ratios:  # scoring finds the ratio of the new mean to the old, less 1
                moves = np.log1p(np.maximum(moves, -_DEEPEST))
            coefs[fixed.start] += moves[-1]
            coefs[own] += moves[:-1] - moves[-1]
        gradient = others.transposed_times(score)
        if (factor := factorise(BlockMatrix.of(gram(others, weight)), Penalty(np.zeros(len(gradient))))) is None:
            return deviance, coefs, np.nan
        coefs[fixed] += (step := factor.solve(gradient))
        return deviance, coefs, gain + float(gradient @ step)
