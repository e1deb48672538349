"""Fitting a large fixed factor level by level, as a random one is.

Each such factor becomes a block of unpenalised effects, which a `BlockMatrix` eliminates at a cost that is linear in
the levels. That is only a change of basis, and the answer is changed back.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..design import Block, Factored, Levels, LinearPredictor, Thetas, part_of
from ..design.factored import noise_and_root
from ..families.derived.mixtures import mixture_of
from ..likelihood import Likelihood
from ..linalg import LinearMap, SelectedInverse
from ..linalg.linear_map import along_diagonal, in_basis
from . import driver
from .control import Control, Optimum


def _by_level(predictor: LinearPredictor, whole: Factored) -> LinearPredictor:
    widths = [block.columns.width for block in predictor.blocks]
    widths[0] -= sum(own.size for own in whole.factors)
    ends = np.cumsum([0, *widths]).tolist()
    blocks = [replace(b, columns=part_of(whole.others, slice(*s))) for b, *s in zip(predictor.blocks, ends, ends[1:])]
    for own in whole.factors:
        blocks.append(Block(Levels(own.codes, own.size, None if own.multiplier is None else own.multiplier[None])))
    return replace(predictor, blocks=blocks, lines=tuple(line[: widths[0]] for line in predictor.lines))


class Elimination:
    """The `inner` likelihood has the large factors of the `outer` one as blocks of levels."""

    def __init__(self, outer: Likelihood, factored: dict[int, Factored]) -> None:
        self.outer, self.factored = outer, factored
        predictors = [_by_level(own, factored[k]) if k in factored else own for k, own in enumerate(outer.predictors)]
        self.inner = Likelihood(outer.family, outer.observations, predictors)
        #: The inner coefficients, block by block.
        self.places = np.r_[tuple(where for _, (_, where) in sorted(self.inner.layout.blocks.items()))]

    @classmethod
    def of(cls, likelihood: Likelihood, control: Control) -> Elimination | None:
        """None without a large factor, or if the estimator treats fixed coefficients as one dense set.

        So do random effects, correlated errors, REML, constraints and mixtures, and the prior on the level of a shape.
        """
        factored = {
            k: columns
            for k in likelihood.free
            for columns in likelihood.predictors[k].fixed
            if isinstance(columns, Factored) and not likelihood.is_shape(k)
        }
        layout = likelihood.layout
        if not factored or layout.factors or likelihood.observations.series:
            return None
        if layout.constraints or control.reml or mixture_of(likelihood.family):
            return None
        return cls(likelihood, factored)

    def inward(self, coefs: np.ndarray) -> np.ndarray:
        coefs, found = coefs.copy(), np.empty(len(coefs))
        for k, columns in self.factored.items():
            coefs[self.outer.layout.columns[k]] = columns.map.times(coefs[self.outer.layout.columns[k]])
        found[self.places] = coefs
        return found

    def outward(self, found: Optimum) -> Optimum:
        back = along_diagonal(
            self.factored[k].inverse if k in self.factored else np.eye(own.stop - own.start)
            for k, own in self.outer.layout.columns.items()
        )[:, np.argsort(self.places)]
        noise, root = noise_and_root(found.covariance)
        covariance = in_basis(back, LinearMap(noise, root, root), back)
        return replace(
            found,
            coefs=back @ found.coefs,
            covariance=SelectedInverse(covariance, np.zeros((0, len(back))), np.zeros((0, 0, 0))),  # type: ignore[arg-type]
            conditional=[],
            troubles=[replace(trouble, direction=back @ trouble.direction) for trouble in found.troubles],
        )


def fit(
    likelihood: Likelihood, control: Control, start: Mapping[int, Any] | None = None, thetas: Thetas | None = None
) -> Optimum:
    """`driver.fit`, with any large factor eliminated."""
    if (by_level := Elimination.of(likelihood, control)) is None:
        return driver.fit(likelihood, control, start, thetas)
    return by_level.outward(driver.fit(by_level.inner, control, start, thetas))


def refine(likelihood: Likelihood, control: Control, coefs: np.ndarray, thetas: Thetas) -> Optimum:
    """`driver.refine`, likewise."""
    if (by_level := Elimination.of(likelihood, control)) is None:
        return driver.refine(likelihood, control, coefs, thetas)
    return by_level.outward(driver.refine(by_level.inner, control, by_level.inward(coefs), thetas))
