"""Coefficients from which to climb the likelihood of a finite mixture."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...families import Mixture
from ...families.derived.mixtures import slices
from ...likelihood import Likelihood
from ..control import Control, Path
from ..rs.cycles import warm_up
from ..rs.tuner import Tuner
from .default import project, starting_point

#: How many starts cut the rows at random places, and how many along random directions of the covariates.
_RANDOM_STARTS = 4
#: The share of rows in a start that looks for a small component at one end.
_SMALL = 0.08


def positions(mixture: Mixture, k: int) -> list[int]:
    """Where the parameters of component k are among the mixture's."""
    return [mixture.parameter_names.index(name) for name in mixture.names_of(k).values()]


def arguments(likelihood: Likelihood, coefs: np.ndarray) -> dict[str, np.ndarray]:
    """The family's parameters and row data on every row."""
    links, count = likelihood.family.links, len(likelihood.observations)
    values = {name: link.inverse(likelihood.eta(k, coefs)) for k, (name, link) in enumerate(links.items())}
    return {name: np.broadcast_to(value, count) for name, value in values.items()} | likelihood.observations.row_data


def with_shares(likelihood: Likelihood, mixture: Mixture, coefs: np.ndarray, shares: Sequence[Any]) -> np.ndarray:
    """A copy of `coefs` that gives the components these shares, as nearly as their terms allow."""
    names = mixture.parameter_names
    etas = {names.index(name): mixture.links[name].link(value) for name, value in mixture.share_values(shares).items()}
    return project(likelihood, coefs, {k: eta for k, eta in etas.items() if k in likelihood.free})


def starts(likelihood: Likelihood, mixture: Mixture, wanted: Container[int] | None = None) -> dict[int, np.ndarray]:
    """The default start, and one for each way of dividing the rows, by number; or only those that are `wanted`.

    They do not depend on the order of the rows, and the numbers mean the same on any sample of the rows.
    """
    origin = starting_point(likelihood, {})[0]
    orders = [1] if len(set(mixture.components)) == 1 else [1, -1]
    divisions = (groups[::order] for groups in _divisions(likelihood, mixture, origin) for order in orders)
    found, seen = {0: origin} if wanted is None or 0 in wanted else {}, set()
    for number, groups in enumerate(divisions, 1):
        if (wanted is None or number in wanted) and groups.any(axis=1).all() and groups.tobytes() not in seen:
            seen.add(groups.tobytes())
            found[number] = _from_groups(likelihood, mixture, origin, groups)
    return {i: b for i, b in found.items() if np.isfinite(likelihood.evaluate(b, likelihood.free, "observed").deviance)}


def _divisions(likelihood: Likelihood, mixture: Mixture, origin: np.ndarray) -> Iterator[np.ndarray]:
    """Ways to deal the rows out: by the response, by the residual from one component, by its size, and at random."""
    observations, count, rng = likelihood.observations, len(mixture.components), np.random.default_rng(0)
    y, weights, equal = observations.y, observations.row_weights, np.full(count, 1 / count)
    k = int(np.argmax([component.support.contains(y).sum() for component in mixture.components]))
    pooled = _component_fitted(likelihood, mixture, origin, k, np.ones(len(y), dtype=bool))
    component, own = list(mixture.parts(arguments(likelihood, pooled)))[k]
    z = np.round(np.nan_to_num(component.zscore_of_rows(y, np.full(len(y), 0.5), **own)).clip(-10, 10), 8)
    for key in (z, y, np.abs(z)):
        yield slices(key, weights, equal)
    lopsided = np.append(np.full(count - 1, (1 - _SMALL) / (count - 1)), _SMALL)
    for shares in (lopsided, lopsided[::-1], *rng.dirichlet(np.full(count, 1.5), _RANDOM_STARTS * (count - 1))):
        yield slices(z, weights, shares)
    # Lines that cross are told apart by a residual times a covariate.
    first = positions(mixture, k)[0]
    for _ in range(_RANDOM_STARTS if first in likelihood.free and not likelihood.scalar[first] else 0):
        tilt = likelihood.eta(first, rng.standard_normal(len(origin)) / np.sqrt(likelihood.mass), offset=False)
        yield slices(z * (tilt - np.average(tilt, weights=weights)), weights, equal)


def _from_groups(likelihood: Likelihood, mixture: Mixture, coefs: np.ndarray, groups: np.ndarray) -> np.ndarray:
    for k, rows in enumerate(groups):
        coefs = _component_fitted(likelihood, mixture, coefs, k, rows)
    return with_shares(likelihood, mixture, coefs, list(groups @ likelihood.observations.row_weights))


def _component_fitted(
    likelihood: Likelihood, mixture: Mixture, coefs: np.ndarray, k: int, chosen: np.ndarray
) -> np.ndarray:
    """A copy of `coefs` with component k roughly fitted to the chosen rows alone; unchanged if that cannot be."""
    component, own = mixture.components[k], positions(mixture, k)
    rows = np.flatnonzero(chosen & component.support.contains(likelihood.observations.y))
    if not (len(rows) and set(own) & set(likelihood.free)):
        return coefs
    observations = likelihood.observations.take(rows)
    # Censoring and truncation are left out: a start need not be exact, and a slice of the rows may be all censored.
    row_data = {name: observations.row_data[name] for name in component.row_data}
    plain = replace(observations, row_data=row_data, censoring=None)
    part = Likelihood(component, plain, [likelihood.predictors[m].take(rows) for m in own])
    try:
        start = starting_point(part, {})[0]
    except ValueError:
        return coefs
    reached = start if all(part.scalar) else warm_up(Tuner(part), Control(n_cyc=2), start, Path())
    coefs = coefs.copy()
    for j, m in enumerate(own):
        coefs[likelihood.layout.owner == m] = reached[part.layout.owner == j]
    return coefs
