"""One parameter's right-hand side, as columns for the fitter and for any new rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..design import Block, Columns, LinearPredictor, part_of
from ..formula import Design, Sheet
from ..linalg import LinearMap, Whitening, block_diagonal
from ..terms.base import CONSTANT
from .design_values import DesignValues
from .large_factor import FactoredDesign, large_factor
from .random_curves import RandomCurves
from .random_terms import RandomTerm
from .smooth_terms import Curve, SmoothTerm
from .stored_design import StoredDesign, dense_columns

#: The most columns in one parameter, smooth terms included. Those of a large factor do not count.
MAX_COLUMNS = 5_000


@dataclass
class Predictor:
    """A parameter's ordinary terms (`design`) and its smooth and random `terms`, as learned in training.

    Its natural columns are the design's, then each curve's unpenalised ones, then each curve's penalised ones.
    The fitter's working columns are the first two kinds whitened, without the aliased ones, and then the third.
    """

    design: Design
    terms: list[SmoothTerm | RandomTerm]  # one for each of the design's specials
    whitening: Whitening
    means: np.ndarray  # of the natural columns, over the training rows

    @classmethod
    def assemble(
        cls, design: Design, terms: list[SmoothTerm | RandomTerm], values: DesignValues, weights: np.ndarray | None
    ) -> tuple[Predictor, LinearPredictor]:
        """The predictor and its training columns, given a learned term for each of the design's specials."""
        terms = [replace(t, curves=[replace(c) for c in t.curves]) if isinstance(t, SmoothTerm) else t for t in terms]
        smooths = [term for term in terms if isinstance(term, SmoothTerm)]
        curves = [curve for smooth in smooths for curve in smooth.curves]
        unpenalised = len(design.column_names) + sum(len(curve.names) for curve in curves)
        free, bound = len(design.column_names), unpenalised
        factor = large_factor(values)
        levels = 0 if factor is None else len(values.ordinary.terms[factor].source)
        for curve in curves:
            named, rest = len(curve.names), curve.matrix.shape[1] - len(curve.names)
            curve.columns = np.concatenate([free + np.arange(named), bound + np.arange(rest)])
            free, bound = free + named, bound + rest
            if bound - levels > MAX_COLUMNS:
                raise ValueError(
                    f"The term {curve.label} takes the design to {bound:,} columns. The limit is {MAX_COLUMNS:,}."
                )
        # A constraint is on the whole curve, so such a curve keeps its own line when an ordinary term repeats it.
        priority = np.ones(unpenalised)
        for smooth in smooths:
            if smooth.keeps_its_line:
                for curve in smooth.curves:
                    priority[curve.columns[: len(curve.names)]] = [n.endswith(".constant") for n in curve.names]
        priority[: int(design.has_intercept)] = -1
        order, parts = priority.argsort(kind="stable"), (terms, values, design.has_intercept, unpenalised, bound)
        learned = None if factor is None else FactoredDesign(*parts, factor).learn(order, weights)
        if learned is None and bound > MAX_COLUMNS:
            raise ValueError(
                f"The design has {bound:,} columns, and some are nearly collinear with its largest factor. The limit "
                f"is then {MAX_COLUMNS:,}. Drop any column that hardly varies within the levels."
            )
        whitening, means, columns = learned or StoredDesign(*parts).learn(order, weights)
        predictor = cls(design, terms, whitening, means)
        return predictor, predictor._linear(columns, values)

    @cached_property
    def smooths(self) -> list[SmoothTerm]:
        return [term for term in self.terms if isinstance(term, SmoothTerm)]

    @cached_property
    def randoms(self) -> list[RandomTerm]:
        return [term for term in self.terms if isinstance(term, RandomTerm)]

    @cached_property
    def curves(self) -> list[tuple[SmoothTerm, Curve]]:
        return [(smooth, curve) for smooth in self.smooths for curve in smooth.curves]

    @property
    def width(self) -> int:
        """The number of working columns."""
        return self.to_natural.shape[1]

    @cached_property
    def to_natural(self) -> np.ndarray:
        penalised = sum(len(curve.columns) - len(curve.names) for _, curve in self.curves)
        return (
            block_diagonal([self.whitening.to_natural, np.eye(penalised)]) if penalised else self.whitening.to_natural
        )

    @cached_property
    def reported(self) -> dict[str, int]:
        """The natural columns that appear in tables, by name. A curve's aliased columns are simply redundant."""
        names = {name: i for i, name in enumerate(self.design.column_names)}
        kept = self.whitening.kept
        listed = [curve for smooth, curve in self.curves if smooth.term.in_params]
        return names | {n: int(i) for curve in listed for n, i in zip(curve.names, curve.columns) if kept[i]}

    @property
    def to_reported(self) -> np.ndarray:
        return self.to_natural[list(self.reported.values())]

    @property
    def unpenalised_df(self) -> int:
        return self.whitening.matrix.shape[1] + sum(smooth.term.extra_df for smooth in self.smooths)

    @property
    def aliased(self) -> list[str]:
        return [name for name, kept in zip(self.design.column_names, self.whitening.kept.tolist()) if not kept]

    @cached_property
    def term_columns(self) -> dict[str, np.ndarray]:
        """The natural columns of each term but the random ones."""
        ordinary = {term.label: np.arange(term.columns.start, term.columns.stop) for term in self.design.terms}
        return ordinary | {s.label: np.concatenate([c.columns for c in s.curves]) for s in self.smooths if s.curves}

    @cached_property
    def penalised_curves(self) -> list[tuple[SmoothTerm, Curve]]:
        return [(smooth, curve) for smooth, curve in self.curves if len(curve.columns) > len(curve.names)]

    @cached_property
    def penalised_blocks(self) -> dict[int, str]:
        """The label of each of the fitter's blocks but the first, which holds all the unpenalised columns."""
        labels = [curve.label for _, curve in self.penalised_curves] + [term.label for term in self.randoms]
        return dict(enumerate(labels, 1))

    def block_of(self, term: RandomTerm) -> int:
        """The position of a random term among the fitter's blocks."""
        return next(j for j, label in self.penalised_blocks.items() if label == term.label)

    def evaluate(
        self,
        data: pd.DataFrame | Sheet,
        random: Any = True,
        caution: bool = True,
        column_range: Callable[[str], str | None] = lambda _: None,
    ) -> DesignValues:
        """The design on any data. If `random` is "marginal" no level is read, and if False no random term at all.

        With `caution`, a smooth warns beyond its training range, which `column_range` may put in a column's own units.
        """
        unread = [i for i, term in enumerate(self.terms) if isinstance(term, RandomTerm) and random is not True]
        values = DesignValues.of(
            self.design.evaluate(data, **{"ungrouped" if random else "skip": unread} if unread else {})
        )
        for term, inputs in zip(self.terms, values.specials):
            if caution and inputs is not None and isinstance(term, SmoothTerm | RandomCurves):
                term.warn_of_extrapolation(inputs, column_range)
        return values

    def evaluate_term(self, data: Sheet, j: int) -> DesignValues:
        """The design with just one of the smooth and random terms, so that the data need no other's columns."""
        return DesignValues.of(self.design.evaluate(data, skip=[i for i in range(len(self.terms)) if i != j]))

    def fixed_part(self, values: DesignValues, coefs: np.ndarray) -> np.ndarray:
        """The sum of the ordinary and smooth terms and the offset, on the complete rows."""
        natural = self.to_natural @ coefs
        eta = values.times(natural)
        for term, inputs in zip(self.terms, values.specials):
            if isinstance(term, SmoothTerm):
                eta += term.value(inputs, natural)
        return eta if values.offset is None else eta + values.offset

    def fixed_terms(self, values: DesignValues, coefs: np.ndarray) -> dict[str, np.ndarray]:
        """Each ordinary and smooth term's share of that."""
        natural = self.to_natural @ coefs
        ordinary = {
            info.label: np.zeros(len(values)) + term.times(natural[term.columns])
            for info, term in zip(self.design.terms, values.ordinary.terms)
        }
        pairs = zip(self.terms, values.specials)
        return ordinary | {t.label: t.value(inputs, natural) for t, inputs in pairs if isinstance(t, SmoothTerm)}

    def natural_columns(self, values: DesignValues) -> np.ndarray:
        """A new array, with one row a column."""
        return dense_columns(self.terms, values, len(self.means))

    def stored_columns(self, values: DesignValues) -> Columns:
        """The natural columns in a compact storage, for products over many rows."""
        return StoredDesign(*self._parts(values)).natural()

    def _parts(self, values: DesignValues) -> tuple[Any, DesignValues, bool, int, int]:
        return self.terms, values, self.design.has_intercept, len(self.whitening.centre), len(self.means)

    def _working(self, values: DesignValues) -> Columns:
        factor = large_factor(values) if isinstance(self.whitening.matrix, LinearMap) else None
        parts = self._parts(values)
        found = None if factor is None else FactoredDesign(*parts, factor).working(self.whitening)
        return found or StoredDesign(*parts).working(self.whitening)

    def working_columns(self, values: DesignValues) -> np.ndarray:
        """The fitter's columns as an array, one row a column, not to be changed."""
        return self._working(values).dense()

    def linear(self, values: DesignValues) -> LinearPredictor:
        """The fitter's view of training rows."""
        return self._linear(self._working(values), values)

    def _linear(self, columns: Columns, values: DesignValues) -> LinearPredictor:
        unpenalised, kept = self.whitening.matrix.shape
        blocks = [Block(part_of(columns, slice(0, kept)))]
        for smooth, curve in self.penalised_curves:
            own = curve.columns[len(curve.names) :] - (unpenalised - kept)
            blocks.append(smooth.block(curve, part_of(columns, slice(int(own[0]), int(own[-1]) + 1)), self.to_natural))
        blocks += [t.block(inputs) for t, inputs in zip(self.terms, values.specials) if isinstance(t, RandomTerm)]
        slopes = [i for _, c in self.penalised_curves for i, n in zip(c.columns, c.names) if not n.endswith(CONSTANT)]
        lines = tuple(self.whitening.matrix[i] for i in slopes if self.whitening.kept[i])
        offset = 0.0 if values.offset is None else values.offset
        return LinearPredictor(blocks, self.design.has_intercept, offset, lines)


def coefficient_names(predictors: Mapping[str, Predictor]) -> list[str]:
    """The labels of ``params``, such as ``sigma.year``."""
    return [f"{name}.{column}" for name, predictor in predictors.items() for column in predictor.reported]
