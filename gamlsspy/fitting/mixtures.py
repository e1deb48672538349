"""Fitting a finite mixture: several starts, a guard against collapsed components, and a stable order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..design import Thetas
from ..families.derived.mixtures import Mixture, log_memberships, mixture_of
from ..likelihood import Likelihood
from . import tolerances as tol
from .control import Optimum, Path, Trouble
from .estimator import Estimator
from .starts.default import starting_point
from .starts.mixtures import arguments, positions, starts, with_shares
from .starts.pilot import on_rows

#: Starts are tried on at most this many rows, which is enough to tell their maxima apart.
_SCREENED_ROWS = 4000
#: The likelihood has a spurious maximum wherever a few rows happen to lie close together. A component has collapsed
#: if, for one of these pairs, its width is under that share of another's and it holds under so many rows a coefficient.
_SPURIOUS = ((0.1, 4.0), (0.5, 1.25))


def search(estimator: Estimator, start: Mapping[int, Any], thetas: Thetas) -> Optimum:
    """The best of the many maxima of a mixture's likelihood.

    1. Divide the rows among the components in several seeded ways, and fit each component to its own rows.
    2. Climb from each of those starts by Newton steps. A given start that leads to a sound maximum replaces them.
       On many rows a sample chooses the two best ways. Its coefficients are not used, as it may lack a rare level.
    3. Keep the highest maximum at which no component has collapsed onto a few rows.
    4. Number the components that are alike in the order of their first parameter.
    5. Integrate out any random effects, from there.
    """
    likelihood, control, mixture = estimator.likelihood, estimator.control, mixture_of(estimator.likelihood.family)
    assert mixture is not None
    whole = Estimator(likelihood, control, jointly=True)

    def climb(on: Estimator, coefs: np.ndarray, thetas: Thetas) -> Optimum:
        return _guarded(on.likelihood, mixture, on.climb([coefs], thetas, Path()))

    found = [climb(whole, starting_point(likelihood, start)[1], thetas)] if start else []
    if not found or found[0].troubles:
        finalists = None
        if sample := _thinned(likelihood):
            part = Estimator(sample, control)
            ranks = {i: _rank(climb(part, coefs, {}))[0] for i, coefs in starts(sample, mixture).items()}
            first = min(i for i in ranks if ranks[i] <= min(ranks.values()) + tol.SAME_MAXIMUM)
            others = [i for i in ranks if ranks[i] > ranks[first] + tol.SAME_MAXIMUM]
            finalists = {1, first, min(others, key=ranks.__getitem__, default=first)}
        found += [climb(whole, coefs, {}) for coefs in starts(likelihood, mixture, finalists).values()]
    best = min(found, key=_rank)
    if ordered := _reordered(likelihood, mixture, best):
        best = replace(climb(whole, *ordered), path=best.path)
    path = Path(control.report)
    for deviance in best.path.deviances:
        path.add("Newton", deviance)
    return estimator.climb([best.coefs], best.thetas, path, True) if estimator.is_marginal else replace(best, path=path)


def _rank(fit: Optimum) -> tuple[float, float]:
    """A fit that stopped short counts as a little worse, so that one at the same maximum is preferred."""
    return fit.score + tol.SAME_MAXIMUM * (not fit.certified), fit.deviance


def _thinned(likelihood: Likelihood) -> Likelihood | None:
    """The likelihood of rows taken evenly through the sorted responses, the least and the greatest among them."""
    observations = likelihood.observations
    if len(observations) <= _SCREENED_ROWS or any(predictor.randoms for predictor in likelihood.predictors):
        return None
    places = np.linspace(0, len(observations) - 1, _SCREENED_ROWS).astype(int)
    return on_rows(likelihood, np.sort(np.argsort(observations.y, kind="stable")[places]))


def _guarded(likelihood: Likelihood, mixture: Mixture, fit: Optimum) -> Optimum:
    """The fit, marked as unbounded if one of its components has collapsed. Counts have no spikes to collapse into."""
    if mixture.kind == "discrete":
        return fit
    observations, values = likelihood.observations, arguments(likelihood, fit.coefs)
    ends = (observations.censoring.low, observations.censoring.high) if observations.censoring else None
    memberships = np.exp(log_memberships(likelihood.family, observations.y, ends, values))
    held = np.nan_to_num(memberships) * observations.row_weights * ~np.isin(observations.y, mixture.atoms)
    # A component's width is one over its density, averaged on the log scale over the rows that it holds.
    widths, spread = [], np.subtract(*np.quantile(observations.y, [0.9, 0.1]))
    for rows, (component, own) in zip(held, mixture.parts(values)):
        heights = component.log_density_anywhere(observations.y, **own)
        counted = (rows > 0) & ~observations.is_censored
        widths.append(-(rows[counted] @ heights[counted]) / rows[counted].sum())
    for k, ratio in enumerate(np.exp(widths - np.fmax.reduce(widths))):
        free = [m for m in positions(mixture, k) if m in likelihood.free]
        df = sum(_df(likelihood, fit, m) for m in free)
        spurious = any(ratio < narrow and held[k].sum() < rows * df for narrow, rows in _SPURIOUS)
        is_tied = np.exp(widths[k]) < tol.LOOSE / 10 * spread
        if free and (spurious or is_tied):
            scale = next((m for m in free if likelihood.roles[m] == "scale"), free[-1])
            direction = np.zeros(len(fit.coefs))
            direction[likelihood.layout.columns[scale].start] = -1.0
            return replace(fit, certified=False, troubles=[Trouble("unbounded", scale, direction)])
    return fit


def _df(likelihood: Likelihood, fit: Optimum, k: int) -> float:
    """The degrees of freedom that parameter k spends."""
    layout = likelihood.layout
    penalised = {key: where for key, (_, where) in layout.precisions.items() if key[0] == k}
    return (layout.owner == k).sum() + sum(fit.edf[key] - (at.stop - at.start) for key, at in penalised.items())


def _reordered(likelihood: Likelihood, mixture: Mixture, fit: Optimum) -> tuple[np.ndarray, Thetas] | None:
    """The coefficients and thetas with alike components in order; None if they are so already, or cannot be.

    Components are alike if they have the same family and terms. They are ordered by the mean of their first
    parameter, and where that ties, of the next.
    """
    layout, weights, values = likelihood.layout, likelihood.observations.row_weights, arguments(likelihood, fit.coefs)
    count = len(mixture.components)
    kinds = [
        (component, [int((layout.owner == m).sum()) for m in positions(mixture, k)])
        for k, component in enumerate(mixture.components)
    ]
    means = [[weights @ values[name] for name in mixture.names_of(k).values()] for k in range(count)]
    queues = {k: sorted((j for j in range(count) if kinds[j] == kinds[k]), key=means.__getitem__) for k in range(count)}
    order = [queues[k][kinds[:k].count(kinds[k])] for k in range(count)]
    if order == sorted(order):
        return None
    moves = {old: new for k, j in enumerate(order) for new, old in zip(positions(mixture, k), positions(mixture, j))}
    coefs = fit.coefs.copy()
    for old, new in moves.items():
        coefs[layout.owner == new] = fit.coefs[layout.owner == old]
    shares = np.exp(mixture.log_shares(values))
    coefs = with_shares(likelihood, mixture, coefs, list(shares[order]))
    if (
        not abs(likelihood.deviance(coefs) - fit.deviance) < 10 * tol.SAME_MAXIMUM
    ):  # their terms or fixed values differ after all
        return None
    return coefs, {(moves.get(k, k), j): theta for (k, j), theta in fit.thetas.items()}
